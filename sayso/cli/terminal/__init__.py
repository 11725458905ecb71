"""Printing to a terminal and prompting on it, for any command."""
