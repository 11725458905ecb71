"""Agents that were written for another framework, and that `sayso.adopt` serves as they are.

The framework's own loop runs in the activity `take_turns`. A hook in front of every tool asks the
`Session` for the call's answer. With no answer yet, the framework stops, and its state and its
calls are stored as a turn. From there on they are ordinary calls, with the usual policy, requests
and claims.

To check or execute a stored call, a worker restores that state. The framework stops at the same
calls again, without asking its model, and so hands over each tool with the context that it needs.
Once the calls have ended, the framework is restored once more, and the hook gives it the results.

Read `framework.py` and `session.py` first. `frameworks/` has one module for each framework.
"""
