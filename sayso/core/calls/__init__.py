"""A tool call: its arguments, policy's verdict on it, its budgets and its outcome."""
