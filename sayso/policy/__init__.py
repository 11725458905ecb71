"""Policy: the rules that allow, deny or ask about a call, and their CEL conditions.

Start at `policy.py`, which turns rules and a call into a verdict. `rules.py` has the rules as they
are written, and `conditions.py` compiles and evaluates their CEL. The `sql*.py` modules implement
the condition function `onlySelects`.

- `shell`: the condition functions that analyse shell commands, such as `onlyReads` and `mayRun`.
- `suggesting`: learning allow rules from past decisions, for `sayso policy suggest`.
"""

from sayso.policy.policy import Policy

__all__ = ["Policy"]
