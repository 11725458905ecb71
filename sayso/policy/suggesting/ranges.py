"""A condition that keeps a tool's arguments to the ranges and values that people have approved."""

import json
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from sayso.core.requests.precedents import Precedent
from sayso.policy.bounds import argument, boundable
from sayso.policy.conditions import ConditionError, condition, is_exact

_MOST_VALUES, _MOST_ARGUMENTS = 5, 20
_IS_AN_ID = re.compile(r"(^|_)id$|Id$")
_IS_A_PATH = re.compile(r"path$|^file(name)?$", re.IGNORECASE)


def ranges_around(earlier: Sequence[Precedent]) -> tuple[str, list[str]] | None:
    """Write a condition that fits the approved calls, and that no rejected or edited call meets.

    Return it with the names of the arguments that it does not restrict, or None if there is no such
    condition.
    """
    approved = [each for each in earlier if each.approved]
    refused = [each for each in earlier if not each.approved]
    keys = sorted({key for each in approved for key in each.call.arguments})
    if not approved or len(keys) > _MOST_ARGUMENTS or not all(map(str.isprintable, keys)):
        return None
    # If the ranges include a refused call, narrow one argument's range to exclude the refusals.
    choices = [approved, *(_apart_from(approved, refused, key) for key in keys if refused)]
    for kept in sorted(filter(None, choices), key=len, reverse=True):
        tests = {key: _test(key, kept) for key in keys}
        # A call with an argument that nobody has reviewed, such as `force`, must still ask.
        known = f"args.all(name, name in {_written(keys)})" if keys else "size(args) == 0"
        when = " && ".join([*filter(None, tests.values()), known])
        if not any(may_meet(when, each) for each in refused):
            return when, [key for key in keys if not tests[key]]
    return None


def may_meet(when: str | None, precedent: Precedent) -> bool:
    try:
        return when is None or condition(when).holds(precedent.call)
    except ConditionError:
        return False  # An allow rule whose condition fails does not match.


def _apart_from(approved: list[Precedent], refused: list[Precedent], key: str) -> list[Precedent]:
    bad: list[Any] = [each.call.arguments.get(key) for each in refused]
    values: list[tuple[Precedent, Any]] = [
        (each, each.call.arguments.get(key)) for each in approved
    ]
    if all(map(is_exact, bad)) and not _IS_AN_ID.search(key):
        return [each for each, value in values if is_exact(value) and value < min(bad)]
    return [each for each, value in values if value not in bad]


def _test(key: str, approved: Sequence[Precedent]) -> str | None:
    given = [each for each in approved if key in each.call.arguments]
    absent = f"!({_written(key)} in args)"
    if not given:
        return absent
    if any(each.shown.get(key) != each.call.arguments[key] for each in given):
        return None  # A secret must not be printed.
    test = _bound(key, [each.call.arguments[key] for each in given])
    return test and (test if len(given) == len(approved) else f"({absent} || {test})")


def _bound(key: str, values: list[Any]) -> str | None:
    name, present = argument(key), [value for value in values if value is not None]
    if len(present) < len(values):
        if not present:
            return f"{name} == null"
        return (test := _bound(key, present)) and f"({name} == null || {test})"
    if all(map(is_exact, values)) and not _IS_AN_ID.search(key):
        return f"{name} >= {min(0, *values)!r} && {name} <= {max(values)!r}"
    if all(dict(boundable({key: value})) for value in values):
        few = sorted(set(map(_written, values)))
        if len(few) <= min(_MOST_VALUES, len(values) / 3):
            return f"{name} in [{', '.join(few)}]" if few[1:] else f"{name} == {few[0]}"
    if _IS_A_PATH.search(key) and all(isinstance(v, str) and v.isprintable() for v in values):
        folders = [posixpath.dirname(posixpath.normpath(value)) for value in values]
        if len({folder.startswith("/") for folder in folders}) == 1:
            shared = posixpath.commonpath(folders)
            return f"{name}.under({_written(shared)})" if shared.strip("/.") else None
    return None


def _written(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
