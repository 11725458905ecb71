"""A tool call: its arguments, its budgets, and policy's verdict with the terms of an approval.

`outcomes.py` has the ways in which a call ends, and the sentence that the model reads for each.
`external.py`, `external_claims.py` and `sessions.py` are for calls from agents that run outside
Sayso. The `mcp_*.py` modules read an MCP server's tools and results.
"""
