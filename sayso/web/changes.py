"""Laying out the difference between two values, line by line."""

import difflib
from collections.abc import Iterator
from typing import Any

from sayso.core.revisions import Change
from sayso.core.text import visible_json
from sayso.web.formatting import is_prose

# Matching lines takes quadratic time. Longer values are shown whole, before and after.
_MOST_MATCHED = 500

Line = tuple[str, str]
"""One of "-", "+" and " ", and the line."""


def lines_of(change: Change) -> list[Line]:
    old = [] if change.kind == "added" else _lines(change.before)
    new = [] if change.kind == "removed" else _lines(change.after)
    return list(_compare(old, new))


def lines_between(before: str | None, after: str | None) -> list[Line]:
    old, new = (text.split("\n") if text else [] for text in (before, after))
    return list(_compare(old, new))


def _lines(value: Any) -> list[str]:
    return str(value if is_prose(value) else visible_json(value, 2)).split("\n")


def _compare(old: list[str], new: list[str]) -> Iterator[Line]:
    short = max(len(old), len(new)) <= _MOST_MATCHED
    whole = [("replace", 0, len(old), 0, len(new))]
    for tag, a, b, c, d in (
        difflib.SequenceMatcher(None, old, new).get_opcodes() if short else whole
    ):
        yield from ((" " if tag == "equal" else "-", line) for line in old[a:b])
        yield from (("+", line) for line in new[c:d] if tag != "equal")
