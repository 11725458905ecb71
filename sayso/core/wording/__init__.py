"""Text that people read, written once for the API, the inbox, the terminal and the channels."""
