"""What a running process keeps up to date: the config, people, other processes and events."""
