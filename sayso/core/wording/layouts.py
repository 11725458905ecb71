"""Laying out a call's arguments as a command, a query or a diff, for reviewers.

Arguments are recognised by name, so a layout is a guess about their meaning. Nothing is ever left
out: each argument is either complete in a block, or returned with the remaining arguments.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from sayso.core.base import JsonObject
from sayso.core.json.aligning import equal_runs
from sayso.core.wording.differences import Piece, by_line, word_by_word

COMMAND_KEYS = ("command", "cmd")
SQL_KEYS = ("sql", "query", "statement")
_PATH_KEYS = ("file_path", "path", "filename")
_CONTENT_KEYS = ("content", "file_text")
_OLD_AND_NEW = (
    *(("old_string", "new_string"), ("old_str", "new_str")),
    *(("old_text", "new_text"), ("oldText", "newText")),
)
_SQL_START = re.compile(
    r"\s*(--|/\*|(select|with|insert|update|delete|merge|create|alter|drop|truncate|grant)\s)", re.I
)
_MOST_EDITS = 10

Line = tuple[str, str]
"""A sign ("-", "+" or " ") and the line's text. The headings in a patch have no sign."""


@dataclass(frozen=True)
class Block:
    kind: Literal["Command", "Query", "Edit", "File", "Patch"]
    lines: list[Line]

    @property
    def is_difference(self) -> bool:
        return self.kind not in ("Command", "Query")

    @property
    def text(self) -> str:
        """The block's lines. In a diff, each starts with its sign."""
        signed = self.is_difference
        return "\n".join(f"{sign} {line}" if signed and sign else line for sign, line in self.lines)

    @property
    def marked(self) -> Iterator[tuple[str, list[Piece]]]:
        """The block's lines, with the words marked that differ where some lines replace others."""
        for _, group in groupby(self.lines, lambda line: line[0] in ("-", "+")):
            lines = list(group)
            old, new = ([line for each, line in lines if each == sign] for sign in "-+")
            if not (old and new):
                yield from ((sign, [Piece(line)]) for sign, line in lines)
                continue
            parts = word_by_word("\n".join(old), "\n".join(new))
            sides = {
                "-": iter(by_line([Piece(text, differs) for text, _, differs in parts])),
                "+": iter(by_line([Piece(text, differs) for _, text, differs in parts])),
            }
            yield from ((sign, next(sides[sign], [])) for sign, _ in lines)

    @property
    def heading(self) -> str:
        return {"File": "Contents of the file"}.get(self.kind, self.kind)


def lay_out(tool: str | None, arguments: JsonObject | None) -> tuple[list[Block], JsonObject]:
    """Return the blocks, and the arguments that are in no block, such as a file's path."""
    rest = dict(arguments or {})
    texts = {key: value for key, value in rest.items() if isinstance(value, str) and value.strip()}
    blocks = []
    for keys, found in _blocks(tool or "", rest, texts):
        blocks += found
        rest = {key: value for key, value in rest.items() if key not in keys}
    return blocks, rest


def _blocks(
    tool: str, arguments: JsonObject, texts: dict[str, str]
) -> Iterator[tuple[tuple[str, ...], list[Block]]]:
    # If two arguments could each be the command, lay out neither, so that both keep their names.
    def only(keys: tuple[str, ...]) -> str | None:
        given = [key for key in keys if key in arguments]
        return given[0] if len(given) == 1 and given[0] in texts else None

    has_path = not texts.keys().isdisjoint(_PATH_KEYS)
    if "patch" in tool.lower() and (key := only(("command", "patch", "diff", "input"))):
        yield (key,), [Block("Patch", [_of_patch(line) for line in texts[key].split("\n")])]
    elif (key := only(COMMAND_KEYS)) and not has_path:
        # In a file-editing tool, `command` is a verb and not a shell line.
        yield (key,), [Block("Command", _plain(texts[key]))]
    if (key := only(SQL_KEYS)) and (key == "sql" or looks_like_sql(texts[key])):
        yield (key,), [Block("Query", _plain(texts[key]))]
    if not has_path:
        return
    if key := only(_CONTENT_KEYS):
        yield (key,), [Block("File", [("+", line) for line in texts[key].split("\n")])]
    if pair := _pair_in(arguments):
        yield pair, [_edit(arguments, pair)]
    edits = arguments.get("edits")
    if isinstance(edits, list) and 0 < len(edits) <= _MOST_EDITS:
        pairs = [pair for edit in edits if (pair := _pair_in(edit)) and len(edit) == 2]
        if len(pairs) == len(edits):
            yield ("edits",), [_edit(*each) for each in zip(edits, pairs, strict=True)]


def looks_like_sql(text: str) -> bool:
    return bool(_SQL_START.match(text))


def _pair_in(edit: Any) -> tuple[str, str] | None:
    given = [p for p in _OLD_AND_NEW if isinstance(edit, dict) and not edit.keys().isdisjoint(p)]
    whole = len(given) == 1 and all(isinstance(edit.get(key), str) for key in given[0])
    return given[0] if whole else None


def _edit(edit: JsonObject, pair: tuple[str, str]) -> Block:
    """Give every line of both texts, as removed, added or kept."""
    old, new = (edit[key].split("\n") * bool(edit[key]) for key in pair)
    lines, a, b = [], 0, 0
    for start, at, size in equal_runs(old, new):
        for sign, run in ("-", old[a:start]), ("+", new[b:at]), (" ", new[at : at + size]):
            lines += [(sign, line) for line in run]
        a, b = start + size, at + size
    return Block("Edit", lines)


def _plain(text: str) -> list[Line]:
    return [(" ", line) for line in text.split("\n")]


def _of_patch(line: str) -> Line:
    return (line[0], line[1:]) if line[:1] in ("+", "-", " ") else ("", line)
