"""Writing JSON as words, for a line that people skim: `lines: (sku: A, qty: 1; sku: B, qty: 2)`.

This rewrites the text token by token, and never parses it whole. So a number keeps its digits, and
JSON that was cut short, as an event's is, still reads.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_TOKEN = re.compile(
    r"""\s*(?:
        "(?P<text>(?:[^"\\]|\\.)*+)(?:"(?P<is_name>\s*:)?|\\?\Z)
        | (?P<name>[^\s=,"\[\]{}]+)=
        | (?P<literal>-?\d[\d.eE+-]*|true|false|null|NaN|-?Infinity|(?:-|[tfn][a-z]{0,3})\Z)
        | (?P<sign>[][{},])
    )""",
    re.VERBOSE | re.DOTALL,
)
_LITERALS = {"true": "yes", "false": "no", "null": "none"}
# Text that could pass for several values, for a name, or for a value of another type.
_AMBIGUOUS = re.compile(r"[,;()“”]|: |\A(?:\s|(?:yes|no|none|-?[\d.]*)\Z)|\s\Z")
_MOST_NESTED = 3


def in_words(text: str, titles: Mapping[str, str] | None = None, between: str = ", ") -> str:
    """Reword a JSON object or array. Any other text is returned as it is.

    With `titles`, names are written as a form labels its fields. `between` parts the outermost
    values.
    """
    return _reworded(text, titles, between, 0) or text


def arguments_in_words(text: str) -> str:
    """Reword arguments that are written as `a=1, b="x"`, which may be cut short with "…"."""
    return _reworded("{" + text + ("" if text.endswith("…") else "}"), None, ", ", 0) or text


def titles_in(schema: Any) -> dict[str, str]:
    """Map the name of each field of a form's JSON Schema, at any depth, to its title."""
    found: dict[str, str] = {}
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            found |= titles_in(inner)
    if isinstance(schema, dict) and isinstance(fields := schema.get("properties"), dict):
        for name, field in fields.items():
            if isinstance(field, dict) and isinstance(field.get("title"), str):
                found[name] = field["title"]
    return found


def title_of(name: str, titles: Mapping[str, str]) -> str:
    return titles.get(name) or name.replace("_", " ").capitalize()


def _reworded(text: str, titles: Mapping[str, str] | None, between: str, depth: int) -> str | None:
    whole = text.strip().removesuffix("…").rstrip()
    cut = "…" if text.rstrip().endswith("…") else ""
    if not whole.startswith(("{", "[")) or depth > _MOST_NESTED:
        return None
    words: list[str] = []
    inside: list[tuple[str, str]] = []  # Each open bracket, with the words that will close it.
    at, last = 0, ""
    while at < len(whole) and (inside or not at):
        if not (token := _TOKEN.match(whole, at)):
            # Where a text was cut, part of a name may be left.
            return "".join(words) + cut if cut and whole[at:].strip().isidentifier() else None
        at, sign = token.end(), token["sign"]
        if sign in ("{", "["):
            # The objects of a list are parted by semicolons, and need no brackets of their own.
            bare = not inside or (sign, inside[-1][0]) == ("{", "[")
            inside.append((sign, "" if bare else ")"))
            words.append("" if bare else "(")
        elif sign in ("}", "]"):
            closing = inside.pop()[1]
            if last in ("{", "["):
                words[-1], closing = "none", ""
            words.append(closing)
        elif sign:
            comma = "; " if last == "}" and inside[-1][0] == "[" else ", "
            words.append(between if len(inside) == 1 and between != ", " else comma)
        elif token["name"] or token["is_name"]:
            name = token["name"] or _unescaped(token["text"])
            words.append(f"{_quoted(name) if titles is None else title_of(name, titles)}: ")
        elif last == "value":
            return None
        elif token["literal"]:
            words.append(_LITERALS.get(token["literal"], token["literal"]))
        else:
            value = _unescaped(token["text"])
            rest = "" if whole.endswith('"', 0, at) else cut
            nested = _reworded(value + rest, titles, ", ", depth + 1)
            words.append(f"({nested.removesuffix('…')})" if nested else _quoted(value))
        last = sign or ("name" if token["name"] or token["is_name"] else "value")
    is_whole = at == len(whole) and (cut or not inside)
    return "".join(words) + cut if is_whole else None


def _unescaped(escaped: str) -> str:
    for text in (escaped, escaped.rpartition("\\")[0]):  # A cut may fall inside an escape.
        with suppress(ValueError):
            if len(escaped) - len(text) < len(r"\u0000"):
                return str(json.loads(f'"{text}"', strict=False))
    return escaped


def _quoted(text: str) -> str:
    # A new line in a command starts another command, so it must stay visible.
    line = text.replace("\n", " ↵ ")
    return f"“{line}”" if _AMBIGUOUS.search(text) else line
