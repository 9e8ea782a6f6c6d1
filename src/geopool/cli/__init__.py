"""The command line. Modules load only when one of their commands is called."""
