"""A request and how it is decided.

Start at `state.py`, and at `machine.py`, the state machine. The other modules cover decisions,
seats, grants, permissions, revisions and notices, and what search, statistics and `sayso policy
suggest` read from a request.
"""
