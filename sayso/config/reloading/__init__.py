"""Reading the file again while a process runs, and what to do with a truncated or refused one."""
