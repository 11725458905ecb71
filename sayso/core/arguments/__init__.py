"""Tool arguments and form answers: checking them, and converting between JSON and Python.

- `schemas`: checking arguments against a JSON Schema that someone else wrote.
"""
