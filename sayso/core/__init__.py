"""Sayso's data types and pure logic. Nothing here does I/O, and the time is always an argument.

- `arguments`: tool arguments and form answers, between JSON and Python values.
- `calls`: a tool call, policy's verdict on it, its budgets and its outcome.
- `json`: reading and writing JSON without changing its numbers.
- `masking`: finding secrets, masking them, and restoring them after an edit.
- `people`: people, services, groups and deputies.
- `requests`: the request state machine, with decisions, seats, grants and permissions.
- `runs`: a run, with its turns, timeline and transcript.
- `wire`: what workflows and activities exchange, which Temporal's histories hold.
- `wording`: text that people read.

The modules beside these serve every package: base models, errors, ids, limits, search, URL checks
and webhook signatures.
"""
