"""Where a new rule can be pasted into a config file, and how to write it so that it fits there.

The text to paste holds nothing from the file, so it cannot carry one of the file's secrets.
"""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from sayso.core.base import JsonObject
from sayso.core.wording.text import visible

_DASH = re.compile(r"^( *)-\s", re.MULTILINE)


@dataclass(frozen=True)
class Opening:
    """A place in a file's text. The default suits a file that has no keys yet."""

    where: str = "as its first lines"
    """Words to follow "Paste this into FILE,"."""
    indent: int = 2
    is_flow: bool = False
    """Whether the place is inside brackets, where each rule needs braces and a comma."""
    before: str = "rules:\n"
    after: str = ""
    """`before` and `after` surround the rules, if the file has no list for them."""

    def around(self, rules: Sequence[str]) -> str:
        """Join rules from `written` into the text to paste."""
        return self.before + "\n".join(rules) + self.after

    def written(self, rule: JsonObject, comments: Sequence[str] = ()) -> str:
        """Write one rule as whole lines, below some comments."""
        lines = [f"{json.dumps(rule, ensure_ascii=False)},"] if self.is_flow else _block(rule)
        lines = list(map(_escaped, lines))
        return "".join(f"{' ' * self.indent}{line}\n" for line in [*comments, *lines])


def opening_in(text: str, root: Node | None, rules: tuple[Node, Node] | None) -> Opening:
    """Find the opening in a file, given its top-level node and the key and value of `rules`."""
    if not isinstance(root, MappingNode):
        if not (start := re.search("^---", text, re.MULTILINE)):
            return Opening()
        line = text.count("\n", 0, start.start()) + 1
        return Opening(f"on a new line below `---` (line {line})")
    first_key = root.value[0][0] if root.value else root
    margin = first_key.start_mark.column
    if rules is None and root.flow_style:
        where = f"just after the first `{{` (line {_line_of('{', text, root)})"
        return Opening(where, 4, True, '\n  "rules": [\n', "  ],\n")
    if rules is None:
        last = root.end_mark.line + bool(root.end_mark.column)
        return Opening(
            f"on a new line below line {last}", margin + 2, before=f"{' ' * margin}rules:\n"
        )
    key, value = rules
    line, margin = key.start_mark.line + 1, margin if not root.flow_style else 2
    if isinstance(value, SequenceNode) and value.flow_style:
        where = f"just after the `[` that opens `rules` (line {_line_of('[', text, value)})"
        return Opening(where, margin + 2, True, "\n", " " * margin)
    below = f"on a new line below `rules:` (line {line})"
    if isinstance(value, SequenceNode) and (dash := _DASH.search(text, key.end_mark.index)):
        return Opening(below, len(dash[1]), before="")
    if value.value or root.flow_style:  # As in `rules: null`.
        where = f"in place of the empty value of `rules` (line {line})"
        return Opening(where, margin + 2, True, f"{' ' * margin} [\n", f"{' ' * margin} ]")
    return Opening(below, margin + 2, before="")


def _line_of(bracket: str, text: str, node: Node) -> int:
    """Find the line of a node's bracket, which an anchor may precede."""
    return text.count("\n", 0, text.find(bracket, node.start_mark.index)) + 1


def _escaped(line: str) -> str:
    """Spell out the characters that cannot be seen, in a way that suits YAML's double quotes."""
    return "".join(c if c.isprintable() and visible(c) == c else f"\\U{ord(c):08x}" for c in line)


def _block(rule: JsonObject) -> list[str]:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1_000_000
    yaml.dump([{key: _styled(value) for key, value in rule.items()}], text)
    return text.getvalue().splitlines()


def _styled(value: Any) -> Any:
    if isinstance(value, str):
        return value if _escaped(value) == value else DoubleQuotedScalarString(value)
    items = CommentedSeq(map(_styled, value))
    items.fa.set_flow_style()
    return items
