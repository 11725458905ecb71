"""Reading the config again while a process runs, and handling a truncated or invalid file."""
