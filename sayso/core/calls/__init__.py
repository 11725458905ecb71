"""A tool call: its arguments, its budgets, and policy's verdict with the terms of an approval.

`outcomes.py` has the ways in which a call ends, and the sentence that the model reads for each.
"""
