"""The TOML config: `schema` says what it may hold, and `reading` turns a file into it."""
