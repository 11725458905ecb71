"""Sessions: an external agent's conversations, which take the place of runs.

Grants and budgets store a session's key where they would store a run's id. The two cannot clash,
because a key contains a slash and a run's id cannot.
"""

from urllib.parse import quote, unquote

LASTS_SECONDS = 86400
"""How long a session's grants last, and how long it is listed. Nothing reports a session's end."""


def key_of(opened_by: str | None, name: str) -> str:
    """Return a session's key. It includes the opener, so nobody can use another caller's grants."""
    return f"{quote(opened_by or '', safe='')}/{quote(name, safe='', errors='replace')}"


def name_in(key: str) -> str | None:
    """Return the session's name in a key, or None if the key is a run's id."""
    return unquote(key.partition("/")[2]) or None
