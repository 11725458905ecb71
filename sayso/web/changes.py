"""Laying out the difference between two values, line by line."""

from typing import Any

from sayso.core.layouts import Line, compare
from sayso.core.revisions import Change
from sayso.core.text import visible_json
from sayso.web.formatting import is_prose


def lines_of(change: Change) -> list[Line]:
    old = [] if change.kind == "added" else _lines(change.before)
    new = [] if change.kind == "removed" else _lines(change.after)
    return list(compare(old, new))


def _lines(value: Any) -> list[str]:
    return str(value if is_prose(value) else visible_json(value, 2)).split("\n")
