"""Storing calls: each one's next step, its claim, its budgets and its outcome."""
