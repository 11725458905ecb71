"""A call's arguments as text: to read, to edit, and to compare."""

import difflib
import json
from collections import Counter
from typing import Any

from sayso.core.base import JsonObject
from sayso.core.errors import Invalid
from sayso.core.limits import check_json
from sayso.core.text import visible

_ONE_LINE = 60


def readable(arguments: JsonObject) -> list[str]:
    """All of them, as in YAML. Text of several lines appears as those lines, not as escapes."""
    return [line for key, value in arguments.items() for line in _entry(_key(key), value)]


def _key(key: str) -> str:
    return f"{key if key.replace('-', '_').isidentifier() else _json(key)}:"


def _entry(lead: str, value: Any) -> list[str]:
    if isinstance(value, str) and "\n" in value:
        inner = value.split("\n")
        return [f"{lead} ({len(inner)} lines)", *(f"  > {line}" for line in inner)]
    text = _json(value)
    if not isinstance(value, dict | list) or (len(text) <= _ONE_LINE and "\\n" not in text):
        return [f"{lead} {text}"]
    if isinstance(value, dict):
        inner = readable(value)
    else:
        inner = [line for item in value for line in _entry("-", item)]
    return [lead, *(f"  {line}" for line in inner)]


def editable(arguments: JsonObject) -> str:
    """JSON that reads back as the same value, with every hidden character as an escape."""
    text = _json(arguments)
    if len(text) > _ONE_LINE:
        text = _json(arguments, indent=2)
    return "".join(char if visible(char) == char else _escape(char) for char in text)


def _escape(char: str) -> str:
    return json.dumps(char)[1:-1] if not char.isascii() else f"\\u{ord(char):04x}"


def parse(text: str) -> JsonObject:
    try:
        arguments = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"The arguments are not JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise Invalid('The arguments must be one JSON object, like {"amount": 50}.')
    check_json(arguments)
    return arguments


def _without_repeats(pairs: list[tuple[str, Any]]) -> JsonObject:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise Invalid(f"The arguments have the key {repeated[0]!r} twice. Keep one.")
    return dict(pairs)


def change(before: JsonObject, after: JsonObject) -> list[str]:
    """The lines that differ, marked - and +, among their neighbours. Empty if none does."""
    in_order = {key: after[key] for key in (*before, *after) if key in after}
    lines = difflib.unified_diff(readable(before), readable(in_order), lineterm="")
    return ["…" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in [*lines][3:]]


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
