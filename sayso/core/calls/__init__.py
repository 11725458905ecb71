"""A tool call: what it asks for, policy's verdict, its budgets and its outcome."""
