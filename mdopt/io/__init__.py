"""Reading and writing files. Import the modules themselves: each loads only what its formats need."""
