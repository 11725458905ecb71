"""A call's arguments as text: to read, to edit, and to compare."""

import difflib
from typing import Any

from sayso.core.base import JsonObject
from sayso.core.json.exact import write_json
from sayso.core.json.strict import parse_object
from sayso.core.limits import check_json
from sayso.core.requests.revisions import Revision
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


def change(before: JsonObject, after: JsonObject) -> list[str]:
    """Return a diff of two sets of arguments: lines marked - and +, with some context."""
    in_order = {key: after[key] for key in (*before, *after) if key in after}
    lines = difflib.unified_diff(readable(before), readable(in_order), lineterm="")
    return ["…" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in [*lines][3:]]


def revised(revision: Revision) -> list[str]:
    """List what a revision changed in the arguments, facts and preview, as lines marked - and +."""
    lines = []
    of_facts = (each.but(path=("facts", *each.path)) for each in revision.fact_changes)
    for each in (*revision.changes, *of_facts):
        before = {} if each.kind == "added" else {each.label: each.before}
        after = {} if each.kind == "removed" else {each.label: each.after}
        lines += change(before, after) or [f"  {each.label}: a masked value was replaced"]
    previews = (
        {"preview": text or ""} for text in (revision.preview_before, revision.preview_after)
    )
    return lines + change(*previews)


def _json(value: Any) -> str:
    return write_json(value, ensure_ascii=False)
