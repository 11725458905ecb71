"""One word of a shell line: its value once quotes are removed, or as much of it as is known."""

import re
from collections.abc import Callable
from typing import NamedTuple

from tree_sitter import Node

_UNQUOTED = re.compile(rb"""(?:\\[^\n]|\$(?![^\s/;|)])|[^\s'"`$|&;<>()\\])*""")
_QUOTED = re.compile(rb'(?:\\.|\$(?![\w({[@*#?!$=~^+-]|\\\n)|[^\\$`"])*', re.DOTALL)
_ESCAPED = re.compile(rb"\\(.)")
_RAW = re.compile(rb"'[^']*'")
# A $'…' string with no escaped quote in it. A shell that lacks this syntax would end the string at
# such a quote, and run what follows.
_ESCAPES = re.compile(rb"\$'(?:\\[^'\n]|[^\\'])*'")
# The forms of variable that are understood. Others, such as ${x@P}, ${!x} and ${x[i]}, can run what
# a variable holds.
_VARIABLE = re.compile(rb"\$(?:[A-Za-z_]\w*|[\d@*#?$!])|\$\{\w+(?:(?::?-|##?|%%?)[\w./*-]*)?\}")
# A `…` substitution with no backslash, newline or `#` in it. Bash ends it at the next backtick,
# whatever the quotes, and unescapes its text, so anything more could be parsed differently.
_BACKTICKS = re.compile(rb"`[^`\\\n#]*`")
_PATTERN = re.compile(rb"[*?[]|\{(?=.*(?:,|\.\.).*\})|^~(?!/|$)|^=.", re.DOTALL)
_LITERALS = ("word", "number", "brace_expression", "$")
SUBSTITUTIONS = ("command_substitution", "process_substitution")
TYPES = (
    *(*_LITERALS, "concatenation", "string", "raw_string", "ansi_c_string"),
    *("simple_expansion", "expansion", *SUBSTITUTIONS),
)
_LONGEST_WITH_BRACES = 500  # Looking for a brace expansion takes more than linear time.


class Unclear(Exception):
    """The line has syntax that is not understood here, or that Bash may read in another way."""


class Word(NamedTuple):
    """A shell word, whose value may depend on variables, globs or substitutions."""

    text: str
    """The word's value or, if that is not `known`, the text that all its expansions start with."""
    known: bool = True
    single: bool = True
    """Whether it stays one word. A glob or an unquoted variable may become several."""
    written: str = ""
    """If it is not `known`, its text as written, for finding what it may mention."""

    def may_start(self, start: str) -> bool:
        return self.text.startswith(start) or (not self.known and start.startswith(self.text))


ANYTHING = Word("", known=False, single=False)


def read_word(node: Node, source: bytes, enter: Callable[[Node], None]) -> Word:
    """Work out a word's value, or raise `Unclear`.

    `enter` is called with the node of each substitution and variable in the word.
    """
    pieces: list[bytes | None] = []
    # In `bare`, each quoted character is replaced by "x".
    bare, splits, at = b"", False, node.start_byte
    for child in node.children if node.type == "concatenation" else [node]:
        start, end = child.start_byte, child.end_byte
        if start != at:
            raise Unclear
        at, text = end, source[start:end]
        if child.type in _LITERALS:
            found = _UNQUOTED.match(source, start, end + 1)
            if not found or found.end() < end or (text.endswith(b"\\") and found.end() > end):
                raise Unclear
            pieces.append(_ESCAPED.sub(rb"\1", text))
            bare += _ESCAPED.sub(b"x", text)
            continue
        if child.type == "raw_string" and _RAW.fullmatch(text):
            inner: list[bytes | None] = [text[1:-1]]
        elif child.type == "ansi_c_string" and _ESCAPES.fullmatch(text):
            inner = [None]
        elif child.type == "string":
            inner = _in_quotes(child, source, enter)
            splits |= b"$@" in text
        else:
            _expand(child, start, source, enter)
            inner = [b"/dev/fd/", None] if child.type == "process_substitution" else [None]
            splits |= child.type != "process_substitution"
        pieces += inner
        bare += b"x" * sum(1 if piece is None else len(piece) for piece in inner)
    return _joined(pieces, bare, splits, source[node.start_byte : at])


def _joined(pieces: list[bytes | None], bare: bytes, splits: bool, source: bytes) -> Word:
    if source.startswith(b"#") or (b"{" in bare and len(bare) > _LONGEST_WITH_BRACES):
        raise Unclear
    known = None not in pieces
    written = "" if known else source.decode()
    if splits:
        return ANYTHING._replace(written=written)
    start = b"".join(filter(None, pieces if known else pieces[: pieces.index(None)]))
    if pattern := _PATTERN.search(bare):
        text = start[: pattern.start()].decode(errors="ignore")
        return Word(text, known=False, single=False, written=source.decode())
    return Word(start.decode(), known, written=written)


def _in_quotes(node: Node, source: bytes, enter: Callable[[Node], None]) -> list[bytes | None]:
    pieces: list[bytes | None] = []
    at = node.start_byte + 1
    inside = iter(child for child in node.named_children if child.type != "string_content")
    while found := _QUOTED.match(source, at):
        pieces.append(re.sub(rb'\\(?:([$`"\\])|\n)', rb"\1", found[0]))
        child = next(inside, None)
        if child is None:
            if found.end() == node.end_byte - 1 and source[node.start_byte] == ord('"'):
                return pieces
            break
        # The parser counts the blanks before an expansion as part of it.
        if not at <= child.start_byte <= found.end() or child.type == "process_substitution":
            break
        _expand(child, found.end(), source, enter)
        pieces.append(None)
        at = child.end_byte
    raise Unclear


def _expand(node: Node, start: int, source: bytes, enter: Callable[[Node], None]) -> None:
    end = node.end_byte
    if source[node.start_byte : start].strip():
        raise Unclear
    if node.type in ("simple_expansion", "expansion"):
        found = _VARIABLE.match(source, start)
        if not found or found.end() != end or source[end : end + 1] == b"[":
            raise Unclear
    elif node.type not in SUBSTITUTIONS or not (
        _BACKTICKS.fullmatch(source, start, end)
        or re.match(rb"[$<>]\([^(]", source[start : start + 3])
    ):
        raise Unclear
    enter(node)
