"""Sessions, which are to an agent that runs elsewhere what runs are to Sayso's own.

Grants and budgets file a session's key where they would a run's id. No run id has a slash.
"""

from urllib.parse import quote, unquote

LASTS_SECONDS = 86400
"""Nothing says when a session ends, so this bounds its grants, and how long it is listed."""


def key_of(opened_by: str | None, name: str) -> str:
    """Join a session's name to its opener, so that nobody can use another's grants by naming it."""
    return f"{quote(opened_by or '', safe='')}/{quote(name, safe='', errors='replace')}"


def name_in(key: str) -> str | None:
    """Return a session's name, or None if this is a run's id."""
    return unquote(key.partition("/")[2]) or None
