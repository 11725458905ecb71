"""From the bytes of a YAML file to plain data, keeping the line of every value.

The config is YAML 1.2, so `yes` and `no` are text. It may be in UTF-8, UTF-16 or UTF-32, with or
without a byte-order mark, and with any line endings. Tags other than `!!str` are refused, because
YAML would take the `!` that starts a condition for a tag, and drop it.
"""

import json
import re
import warnings
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from sayso.config.openings import opening_in
from sayso.config.source import Place, Source
from sayso.core.limits import MAX_DEPTH

# For scale, a config of 3,000 people and 1,000 rules takes about 330 kB.
_MOST_BYTES = 2 * 1024 * 1024
_MOST_VALUES = 300_000
_TOO_MANY = f"{_MOST_VALUES:,} keys and values"
# Only this much of a line is searched for `_SYNTAX_HINTS`, since some take quadratic time.
_HINTED_CHARS = 1000
_TYPED = tuple(f"tag:yaml.org,2002:{kind}" for kind in ("null", "bool", "int", "float"))
_SYNTAX_HINTS = {
    r"^\s*\t": "Indent with spaces, not tabs.",
    "\xa0": "Replace the no-break space on this line or the one above with a plain one.",
    r"^\.\.\.\s*$": "Three dots end the file, so move them to its last line.",
    "^```": "Remove the Markdown fence.",
    r"[{\[][^\"']*\$\{": 'Inside { } or [ ], put "${NAME}" in quotes.',
    r"[:,\[-]\s*[*!@`%&]": "Put a value that starts with * ! @ ` % or & in quotes.",
    r"\bwhen: +[^'\"].*(: |,| #)|\bwhen: +(['\"]).*?\2 *[^,}\s]": (
        "Put the whole condition in single quotes."
    ),
}


def read(file: Path) -> bytes:
    """Read a file, or just enough of it for `decode` to see that it is too large."""
    with file.open("rb") as stream:
        return stream.read(_MOST_BYTES + 1)


def decode(raw: bytes, source: Source, errors: str = "strict") -> str:
    """Decode a file as UTF-8, UTF-16 or UTF-32.

    YAML detects the encoding in the same way as JSON does, so `json.detect_encoding` serves.
    """
    _check_size(len(raw), source)
    encoding = json.detect_encoding(raw)
    try:
        return _with_line_feeds(raw.decode(encoding, errors))
    except UnicodeDecodeError as error:
        line = raw[: error.start].decode(encoding, errors="ignore").count("\n") + 1
        source.fault((), "This line is not valid UTF-8 or UTF-16. Save the file as UTF-8.", line)
        return ""


def _check_size(size: int, source: Source) -> None:
    if size > _MOST_BYTES:
        source.refuse_as_too_large("2 MiB")


def _with_line_feeds(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))


def parse(text: str, source: Source) -> Any:
    """Parse YAML text into plain data, or return None if it is empty.

    A syntax error raises `ConfigError` at once, since it leaves no data to check for other
    mistakes.
    """
    _check_size(len(text), source)
    text = _with_line_feeds(text)
    try:
        with warnings.catch_warnings(action="ignore"):  # ruamel's warnings quote the file.
            yaml = YAML(typ="safe", pure=True)
            yaml.Scanner, yaml.Composer = _refusing_tags(source), _counting(source)
            source.raise_faults()
            # ruamel refuses a closing `...` that has only comments before it.
            root = yaml.compose(re.sub(r"(?m)^\.\.\.\s*\Z", "", text))
            source.raise_faults()
            builder = _Builder(yaml, source)
            data = None if root is None else builder.build(root, ())
            source.opening = opening_in(text, root, builder.sections.get("rules"))
            return data
    except YAMLError as error:
        _report_syntax(error, text, source)
    except RecursionError:
        source.fault((), "It is nested too deeply, or its aliases loop.")
    return source.raise_faults()


def _refusing_tags(source: Source) -> type[Scanner]:
    """Refuse YAML tags. The `!` of `when: ! has(args.x)` would be read as one, and dropped."""

    class Refusing(Scanner):
        def scan_tag(self) -> Any:
            token = super().scan_tag()
            if token.value != ("!!", "str"):
                message = "YAML reads a value that starts with ! as a tag. Put the value in quotes."
                source.fault((), message, token.start_mark.line + 1)
            return token

    return Refusing


def _counting(source: Source) -> type[Composer]:
    """Make a composer that refuses a file as soon as it has too many values.

    Counting afterwards would be too late: two bytes of YAML can take a kilobyte of memory.
    """

    class Counting(Composer):
        nodes = 0

        def compose_node(self, parent: Any, index: Any) -> Any:
            self.nodes += 1
            if self.nodes > _MOST_VALUES:
                source.refuse_as_too_large(_TOO_MANY)
            return super().compose_node(parent, index)

    return Counting


def _report_syntax(error: Any, text: str, source: Source) -> None:
    if isinstance(error, ReaderError):
        line = text[: error.position].count("\n") + 1
        source.fault((), "This line has a control character. Remove it.", line)
        return
    mark, opened = error.problem_mark or error.context_mark, error.context_mark
    # The library's own message has the line's text, and even its summary may quote a value.
    problem = " ".join(filter(None, [error.context, error.problem]))
    problem = re.sub(r""" ?(['"])[^'"\s<]{3,}\1""", "", problem)
    if opened and opened.line != mark.line:
        problem += f" (begun on line {opened.line + 1})"
    # The parser often notices a mistake only on the next line.
    lines = text.split("\n")[max(0, mark.line - 1) : mark.line + 1]
    suspects = [line[:_HINTED_CHARS] for line in reversed(lines)]
    hints = (f" {h}" for line in suspects for s, h in _SYNTAX_HINTS.items() if re.search(s, line))
    hint = next(hints, " Check the indentation, quotes and brackets here and just above.")
    source.fault((), f"This is not valid YAML: {problem}.{hint}", mark.line + 1)


class _Builder:
    """Turns YAML nodes into plain data, and records the line of each value in the `Source`."""

    def __init__(self, yaml: YAML, source: Source) -> None:
        self._yaml, self._source, self._values = yaml, source, 0
        self.sections: dict[str, tuple[Node, Node]] = {}
        """The key and the value of each top-level entry."""

    def build(self, node: Node, place: Place) -> Any:
        self._count(1)
        if len(place) > MAX_DEPTH:
            raise RecursionError
        self._source.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, SequenceNode):
            return [self.build(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            pairs = self._pairs(node, place)
            if not place:
                self.sections = pairs
            for name, (key, _) in pairs.items():
                self._source.lines[*place, name] = key.start_mark.line + 1
            return {name: self.build(value, (*place, name)) for name, (_, value) in pairs.items()}
        try:
            typed = node.tag in _TYPED
            return self._yaml.constructor.construct_object(node) if typed else node.value
        except ValueError:
            return node.value

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > _MOST_VALUES:
            limit = f"{_TOO_MANY}, and each use of an alias counts. They may be nested too deeply"
            self._source.refuse_as_too_large(limit)

    def _pairs(self, node: MappingNode, place: Place) -> dict[str, tuple[Node, Node]]:
        merged: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        self._count(len(node.value))
        for key, value in node.value:
            line = key.start_mark.line + 1
            bases = value.value if isinstance(value, SequenceNode) else [value]
            if not isinstance(key, ScalarNode):
                self._source.fault(place, "A key must be a plain name.", line)
            elif key.value == "<<" and all(isinstance(base, MappingNode) for base in bases):
                self._count(len(bases))
                for base in bases:
                    for name, pair in self._pairs(base, place).items():
                        merged.setdefault(name, pair)
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                message = f"This key is already on line {first}. Keep one of the two."
                self._source.fault((*place, key.value), message, line)
            else:
                own[key.value] = key, value
        return merged | own
