"""The difference between two sets of arguments, for a person to check."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sayso.core.base import JsonObject
from sayso.core.text import visible_json
from sayso.web.fields import ABSENT
from sayso.web.formatting import is_prose

# Matching lines takes quadratic time. Longer values are shown whole, before and after.
_MOST_MATCHED = 500


@dataclass(frozen=True)
class Change:
    label: str
    lines: list[tuple[str, str]]
    """Each is "-", "+" or " ", and the line."""


def changes(before: JsonObject, after: JsonObject, prefix: str = "") -> Iterator[Change]:
    for key in {**before, **after}:
        old, new = before.get(key, ABSENT), after.get(key, ABSENT)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from changes(old, new, f"{prefix}{key}.")
        # Compared as JSON, because to Python 1, 1.0 and true are equal.
        elif old is ABSENT or new is ABSENT or visible_json(old) != visible_json(new):
            yield Change(prefix + key, list(_compare(_lines(old), _lines(new))))


def _lines(value: Any) -> list[str]:
    if value is ABSENT:
        return []
    return str(value if is_prose(value) else visible_json(value, 2)).split("\n")


def _compare(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    short = max(len(old), len(new)) <= _MOST_MATCHED
    whole = [("replace", 0, len(old), 0, len(new))]
    for tag, a, b, c, d in (
        difflib.SequenceMatcher(None, old, new).get_opcodes() if short else whole
    ):
        yield from ((" " if tag == "equal" else "-", line) for line in old[a:b])
        yield from (("+", line) for line in new[c:d] if tag != "equal")
