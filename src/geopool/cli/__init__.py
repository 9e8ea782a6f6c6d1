"""The command line. Each command is a module with a `run` and a `usage` function."""
