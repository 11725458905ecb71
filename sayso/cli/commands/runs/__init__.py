"""The commands under "Runs": starting, reading, steering and cancelling runs."""
