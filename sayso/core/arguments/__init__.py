"""Tool arguments and form answers: checking them, and converting between JSON and Python.

- `changes`: what an edit changed. `wording/differences.py` puts that into words.
- `form_builder`: the `fields` that people fill in, chosen by the `shapes` in a JSON Schema.
- `schemas`: checking arguments against a JSON Schema that someone else wrote.
"""
