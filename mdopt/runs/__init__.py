"""A fit as a process: its output file, the claim on it, signals, progress and MPI ranks."""
