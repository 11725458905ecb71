"""From the bytes of a YAML file to plain data, keeping the line of every value."""

import json
import os
import re
import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from sayso.config.source import Place, Source
from sayso.core.limits import MAX_DEPTH

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-((?:(?!\$\{)[^}])*))?\})?")
_MOST_VALUES = 100_000
_TYPED = tuple(f"tag:yaml.org,2002:{kind}" for kind in ("null", "bool", "int", "float"))
_SYNTAX_HINTS = {
    r"^\s*\t": "Indent with spaces, not tabs.",
    "\xa0": "Replace the no-break space on this line or the one above with a plain one.",
    "^```": "Remove the Markdown fence.",
    r"[{\[][^\"']*\$\{": 'Inside { } or [ ], put "${NAME}" in quotes.',
    r"[:,\[-]\s*[*!@`%&]": "Put a value that starts with * ! @ ` % or & in quotes.",
    r"\bwhen: +[^'\"].*(: |,| #)|\bwhen: +(['\"]).*?\2 *[^,}\s]": (
        "Put the whole condition in single quotes."
    ),
}


def decode(raw: bytes, source: Source) -> str:
    """Decode a file as UTF-8, UTF-16 or UTF-32, which YAML and JSON tell apart alike."""
    encoding = json.detect_encoding(raw)
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw[: error.start].decode(encoding, errors="ignore").count("\n") + 1
        source.fault((), "This line is not valid UTF-8 or UTF-16. Save the file as UTF-8.", line)
        return ""


def parse(text: str, source: Source) -> Any:
    """Parse the file, or raise `ConfigError` at once if there is no data to go on with."""
    text = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))
    try:
        with warnings.catch_warnings(action="ignore"):  # They quote the file.
            yaml = YAML(typ="safe", pure=True)
            yaml.Scanner = _refusing_tags(source)
            source.raise_faults()
            root = yaml.compose(text)
            source.raise_faults()
            return None if root is None else _Builder(yaml, source).build(root, ())
    except YAMLError as error:
        _report_syntax(error, text, source)
    except RecursionError:
        source.fault((), "It is nested too deeply, or its aliases loop or expand without end.")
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
    # The parser often notices a slip only on the line after it.
    suspects = reversed(text.split("\n")[max(0, mark.line - 1) : mark.line + 1])
    hints = (f" {h}" for line in suspects for s, h in _SYNTAX_HINTS.items() if re.search(s, line))
    hint = next(hints, " Check the indentation, quotes and brackets here and just above.")
    source.fault((), f"This is not valid YAML: {problem}.{hint}", mark.line + 1)


class _Builder:
    def __init__(self, yaml: YAML, source: Source) -> None:
        self._yaml, self._source, self._values = yaml, source, 0

    def build(self, node: Node, place: Place) -> Any:
        self._values += 1
        if len(place) > MAX_DEPTH or self._values > _MOST_VALUES:
            raise RecursionError
        self._source.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, SequenceNode):
            return [self.build(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            pairs = self._pairs(node, place)
            for name, (key, _) in pairs.items():
                self._source.lines[*place, name] = key.start_mark.line + 1
            return {name: self.build(value, (*place, name)) for name, (_, value) in pairs.items()}
        try:
            typed = node.tag in _TYPED
            return self._yaml.constructor.construct_object(node) if typed else node.value
        except ValueError:
            return node.value

    def _pairs(self, node: MappingNode, place: Place) -> dict[str, tuple[Node, Node]]:
        merged: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        self._values += len(node.value)
        if self._values > _MOST_VALUES:
            raise RecursionError
        for key, value in node.value:
            line = key.start_mark.line + 1
            bases = value.value if isinstance(value, SequenceNode) else [value]
            if not isinstance(key, ScalarNode):
                self._source.fault(place, "A key must be a plain name.", line)
            elif key.value == "<<" and all(isinstance(base, MappingNode) for base in bases):
                for base in bases:
                    merged = self._pairs(base, place) | merged
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                message = f"This key is already on line {first}. Keep one of the two."
                self._source.fault((*place, key.value), message, line)
            else:
                own[key.value] = key, value
        return merged | own


def substitute(data: Any, source: Source, place: Place = ()) -> Any:
    """Fill in `${NAME}` and `${NAME:-default}`. After parsing, so a value can add no keys."""
    if isinstance(data, dict):
        return {str(k): substitute(v, source, (*place, str(k))) for k, v in data.items()}
    if isinstance(data, list | tuple):
        return [substitute(item, source, (*place, index)) for index, item in enumerate(data)]
    if not isinstance(data, str):
        return data
    faults = []

    def fill(match: re.Match[str]) -> str:
        name, default = match.groups()
        if match[0] == "$${":
            return "${"
        if name is None:
            faults.append("Write ${NAME} or ${NAME:-default}, or $${ for a literal ${.")
        elif value := os.environ.get(name):
            source.from_environment.append((place, name, value))
            return value
        elif default is None and name not in os.environ:
            faults.append(
                f"The environment variable {name} is not set. "
                f"Set it, or give a default: ${{{name}:-value}}."
            )
        return default or ""

    filled = _VARIABLE.sub(fill, data)
    for fault in faults:
        source.fault(place, fault)
    if faults:
        source.unreadable.add(place)
    return filled
