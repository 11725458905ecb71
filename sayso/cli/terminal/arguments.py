"""A call's arguments as text, to read and to edit."""

from typing import Any

from sayso.core.base import JsonObject
from sayso.core.json.exact import write_json
from sayso.core.json.strict import parse_object
from sayso.core.limits import check_json
from sayso.core.wording.text import visible_json

_ONE_LINE = 60


def readable(arguments: JsonObject) -> list[str]:
    """Lay out all the arguments as in YAML. Text of several lines appears as those lines."""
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
    return visible_json(arguments, 2 if len(_json(arguments)) > _ONE_LINE else None)


def parse(text: str) -> JsonObject:
    check_json(arguments := parse_object(text, "The input"))
    return arguments


def _json(value: Any) -> str:
    return write_json(value, ensure_ascii=False)
