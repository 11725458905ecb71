"""The commands under "Requests": deciding, deputies, grants and budgets."""
