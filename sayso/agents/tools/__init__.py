"""Users' tools: defining them, validating their arguments, and reading their results."""
