"""Parsing a shell line into its simple commands.

Tree-sitter gives the structure. That parser is made for editors, so it tolerates errors, and in
places it splits the text differently from Bash. `_Walk` therefore accepts only node types that it
knows, and checks every character between them. Anything else makes the line unclear.
"""

import re
import time
from dataclasses import dataclass, field
from functools import lru_cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from sayso.policy.shell.disguise import HEREDOC, body_of, disguised
from sayso.policy.shell.words import SUBSTITUTIONS, TYPES, Unclear, Word, read_word

MAX_CHARS = 100_000
_MOST_SECONDS = 0.5
_BASH = Language(tree_sitter_bash.language())
_GROUPS = {
    *("program", "list", "pipeline", "compound_statement", "negated_command"),
    *("if_statement", "elif_clause", "else_clause", "do_group"),
    *("redirected_statement", "variable_assignments"),
}
_OPERATORS = {";", "&", "&&", "||", "|", "|&", "(", ")"}
_KEYWORDS = {"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "{", "}", "!"}
_TESTS = {"[", "]", "!", "=", "==", "!=", "test_operator"}
_GAP = re.compile(rb"(?:[ \t\n]|\\\n)*")
_ENDS_A_WORD = re.compile(rb"(?:\\\n)*(?:[ \t\n;&|)`]|[<>](?!\()|\Z)")
_VARIABLE_NAME = re.compile(rb"\\.|\$\{?(\w+)", re.DOTALL)
_WHILE_READ = re.compile(rb"while +read(?: +-r)?((?: +\w+)+) *[;\n]\s*do\s")
_CHANGING_FOLDER = {"cd", "chdir", "pushd", "popd"}
_ACTS_IN_A_HEREDOC = re.compile(rb"`|\$[([]|\$\{(?!\w+\})|\\\n")
# The names that a `for` loop can set without affecting any program: lower-case letters and digits.
# Programs read variables whose names are in capitals or have underscores. Names that end in `path`
# are excluded too, because zsh ties `path` to PATH.
_OWN_VARIABLE = re.compile(r"(?!\w*path$)[a-z][a-z0-9]*")


@dataclass
class Line:
    """What a shell line runs, reads and sets."""

    commands: list[list[Word]] = field(default_factory=list)
    """Each command as a list of words, including those in substitutions, loops and subshells."""
    redirects_out: bool = False
    """Whether a redirection writes a file, or may open a connection."""
    assigned: list[Word] = field(default_factory=list)
    """The values that it gives to variables which programs may read."""
    words: list[Word] = field(default_factory=list)
    """Every word, with the targets of redirections and the values of loops."""
    looped: list[Word] = field(default_factory=list)
    """The values that its `for` loops go through."""
    inherited: set[str] = field(default_factory=set)
    """The variables that it expands without having set them, which come from the environment."""
    moved: set[int] = field(default_factory=set)
    """The index of each command that may run after a `cd`, outside the starting folder."""


@lru_cache(16)  # Several rules usually test the same call.
def parse(text: str) -> Line | None:
    """Return what a line runs, or None if that is unclear. The `Line` is cached: do not change it.

    Unclear syntax includes arithmetic, `[[ ]]`, `case`, function definitions, most forms of
    `${...}`, a substitution in a here-document, and two here-documents on one line.
    """
    if len(text) > MAX_CHARS or "\0" in text:
        return None
    try:
        source = text.encode()
        root = _tree_of(disguised(source))
        if root.has_error:
            return None
        line = Line()
        _Walk(source, line, 0, {}, moved=False).finish([root], len(source))
    except (Unclear, RecursionError, ValueError):
        return None
    return line


def _tree_of(source: bytes) -> Node:
    """Parse, or raise `ValueError` on a timeout. Recovery from some errors would take minutes."""
    until = time.thread_time() + _MOST_SECONDS
    return (
        Parser(_BASH)
        .parse(
            lambda at, _: source[at : at + 65536],
            progress_callback=lambda *_: time.thread_time() > until,
        )
        .root_node
    )


class _Walk:
    """Goes through one line, or one substitution in it, from left to right."""

    def __init__(
        self, source: bytes, line: Line, at: int, own: dict[bytes, int], moved: bool
    ) -> None:
        self._source, self._line, self._at, self._nested = source, line, at, at > 0
        self._words: list[Word] | None = None
        """The words of the command that Bash is still reading here, or None between commands."""
        self._closed: list[Word] | None = None
        """The words of the last command that had a `&>` redirection.

        Shells disagree about any word that follows the redirection, so such a word makes the line
        unclear.
        """
        self._body: range | None = None
        """The text of a here-document that has been opened, which starts on the next line."""
        self._own = own
        """Each variable that a loop sets, and the offset at which that loop ends."""
        self._moved = moved
        self._latest: list[Word] = []
        """The words of the latest command in this shell.

        `_moved` says whether a command before this one changed folder. `_has_moved` checks this one
        too.
        """

    def finish(self, nodes: list[Node], end: int) -> None:
        self._through(nodes, end)
        if self._body:
            raise Unclear

    def _through(self, nodes: list[Node], end: int) -> None:
        waiting = nodes[::-1]  # A long chain of `&&` nests too deeply for recursion.
        while waiting:
            node = waiting.pop()
            if node.type in _GROUPS:
                waiting += node.children[::-1]
            else:
                self._take(node)
        self._skip_to(end)

    def _take(self, node: Node) -> None:
        match node.type:
            case "command":
                self._begin(node)
                for child in node.children:
                    self._part_of_command(child)
            case "variable_assignment":
                self._assignment(node)
            case "declaration_command" | "unset_command":
                self._export(node)
            case "test_command":
                self._begin(node)
                self._test(node)
            case "for_statement":
                self._for(node)
            case "while_statement":
                reading = _WHILE_READ.match(self._source, node.start_byte)
                self._repeat(node.children, node.end_byte, reading[1].split() if reading else [])
            case "subshell":
                outside = self._moved, self._latest
                self._through(node.children, node.end_byte)
                self._moved, self._latest = outside
            case "file_redirect" | "herestring_redirect":
                self._redirect(node)
            case "comment":
                self._comment(node)
            case kind if kind in _OPERATORS:
                self._token(node)
                if self._source[node.start_byte : node.start_byte + 2] in (b"((", b";;", b";&"):
                    raise Unclear
                self._words = None
            case kind if kind in _KEYWORDS:
                self._keyword(node)
            case _:
                raise Unclear

    def _skip_to(self, start: int) -> bytes:
        if (body := self._body) and start > body.start:
            self._skip_to(body.start)
            self._at, self._words, self._body = body.stop, None, None
        gap = self._source[self._at : start]
        if start < self._at or not _GAP.fullmatch(gap):
            raise Unclear
        gap, self._at = gap.replace(b"\\\n", b""), start
        if b"\n" in gap:
            self._words = None
        return gap

    def _token(self, node: Node) -> bytes:
        self._skip_to(node.start_byte)
        self._at = node.end_byte
        text = self._source[node.start_byte : node.end_byte]
        if not node.is_named and text.decode() != node.type:
            raise Unclear
        return text

    def _check_word_end(self) -> None:
        """Check that Bash would end a word here too."""
        if not _ENDS_A_WORD.match(self._source, self._at):
            raise Unclear
        if not self._nested and self._source[self._at : self._at + 1] == b"`":
            raise Unclear

    def _keyword(self, node: Node) -> None:
        self._token(node)
        self._check_word_end()
        if self._words is not None:  # To Bash it would be an argument.
            raise Unclear

    def _comment(self, node: Node) -> None:
        before = self._source[: node.start_byte].rstrip(b"\\\n")[-1:]
        gap = self._skip_to(node.start_byte)
        if not gap and before not in (b"", b";"):  # To Bash it may be part of a word.
            raise Unclear
        end = self._source.find(b"\n", self._at)
        if node.end_byte != (end if end >= 0 else len(self._source)):
            raise Unclear
        self._at = node.end_byte

    def _begin(self, node: Node) -> None:
        self._skip_to(node.start_byte)
        if self._words is not None:
            raise Unclear
        self._words = []

    def _word(self, node: Node) -> Word:
        if node.type not in TYPES:
            raise Unclear
        self._token(node)
        self._check_word_end()
        word = read_word(node, self._source, self._enter)
        self._line.words.append(word)
        return word

    def _enter(self, node: Node) -> None:
        if node.type not in SUBSTITUTIONS:
            self._note_variables(node.start_byte, node.end_byte)
            return
        opening, *inside, closing = node.children
        walk = _Walk(self._source, self._line, opening.end_byte, self._own, self._has_moved())
        walk.finish(inside, closing.end_byte - 1)

    def _note_variables(self, start: int, end: int) -> None:
        for name in filter(None, _VARIABLE_NAME.findall(self._source, start, end)):
            if self._own.get(name, 0) <= start:
                self._line.inherited.add(name.decode())

    def _has_moved(self) -> bool:
        return self._moved or (self._latest is not self._words and _changes_folder(self._latest))

    def _add(self, word: Word) -> None:
        if self._words is None or self._words is self._closed:
            raise Unclear
        if not self._words:
            self._moved, self._latest = self._has_moved(), self._words
            if self._moved:
                self._line.moved.add(len(self._line.commands))
            self._line.commands.append(self._words)
        self._words.append(word)

    def _argument(self, node: Node) -> None:
        word = self._word(node)
        # Just before a redirection, a number is a descriptor, and `{NAME}` assigns one to NAME.
        if re.match(rb"[\d}](?:\\\n)*[<>]", self._source[self._at - 1 : self._at + 64]) and (
            word.text.isdecimal() or self._source[node.start_byte] == ord("{")
        ):
            raise Unclear
        self._add(word)

    def _part_of_command(self, node: Node) -> None:
        if node.type == "command_name" and node.child_count == 1:
            self._argument(node.children[0])
        elif node.type == "variable_assignment":
            self._assignment(node)
        elif node.type in ("file_redirect", "herestring_redirect"):
            self._redirect(node)
        else:
            self._argument(node)

    def _assignment(self, node: Node) -> None:
        name, sign, *value = node.children
        if name.type != "variable_name" or len(value) > 1:
            raise Unclear
        if not re.fullmatch(rb"[A-Za-z_]\w*", self._token(name)):  # Bash runs `--a=b` as a program.
            raise Unclear
        self._token(sign)
        if self._words or (value and value[0].start_byte != self._at):
            raise Unclear
        self._line.assigned.append(self._word(value[0]) if value else Word(""))
        self._check_word_end()
        self._words = []

    def _export(self, node: Node) -> None:
        self._begin(node)
        if self._token(node.children[0]) not in (b"export", b"unset"):
            raise Unclear
        self._line.assigned.append(Word(""))
        for child in node.children[1:]:
            if child.type == "variable_assignment":
                self._assignment(child)
            elif child.type != "variable_name" or not self._token(child).isascii():
                raise Unclear
            self._check_word_end()

    def _test(self, node: Node) -> None:
        """Read `[ … ]` as an ordinary command.

        `[[ … ]]` makes the line unclear, because Bash can evaluate its operands as code.
        """
        for child in node.children:
            if child.type in ("unary_expression", "binary_expression"):
                self._test(child)
            elif child.type in _TESTS:
                text = self._token(child)
                self._check_word_end()
                if not re.fullmatch(rb"[][!=]+|-[a-zA-Z]+", text):
                    raise Unclear
                self._add(Word(text.decode()))
            else:
                self._argument(child)

    def _for(self, node: Node) -> None:
        keyword, name, within, *rest = node.children
        self._keyword(keyword)
        variable = self._token(name)
        is_own = _OWN_VARIABLE.fullmatch(variable.decode())
        self._check_word_end()
        if keyword.type != "for" or within.type != "in":
            raise Unclear
        self._keyword(within)
        self._words = [Word("in")]  # Not empty, so that `_add` does not list it as a command.
        while rest and rest[0].type in TYPES:
            self._add(self._word(rest.pop(0)))
        self._line.looped += self._words or []
        self._line.assigned += [] if is_own else self._words or [Word("")]
        self._repeat(rest, node.end_byte, [variable])

    def _repeat(self, nodes: list[Node], end: int, variables: list[bytes]) -> None:
        """Go through the part of a loop that runs many times, with these variables set."""
        for name in variables:
            self._own[name] = max(end, self._own.get(name, 0))
        first = len(self._line.commands)
        self._through(nodes, end)
        if self._has_moved():  # After a `cd`, the next iteration starts in the new folder.
            self._line.moved.update(range(first, len(self._line.commands)))

    def _sign(self, node: Node) -> tuple[str, list[Node]]:
        """Read the start of a redirection. Return its operator, and the nodes after that."""
        sign, *rest = node.children
        if sign.type == "file_descriptor":
            if not self._token(sign).isdigit() or rest[0].start_byte != self._at:
                raise Unclear
            sign = rest.pop(0)
        self._token(sign)
        if self._words is None:
            self._words = []
        return sign.type, rest

    def _redirect(self, node: Node) -> None:
        sign, rest = self._sign(node)
        if sign == "<" and self._source[self._at : self._at + 1] == b"<":
            self._heredoc(rest.pop(0))
        elif sign not in (">&-", "<&-"):
            target = self._word(rest.pop(0))
            if self._words is None:
                raise Unclear
            self._line.redirects_out |= not _stays_inside(sign, target)
        self._check_word_end()
        if sign.startswith("&"):
            # In a shell without `&>`, the `&` ends the command, and later words are a new command.
            self._closed = self._words
        # The parser puts a command's later words here, as in `find . 2>/dev/null -delete`.
        for child in rest:
            self._argument(child)

    def _heredoc(self, target: Node) -> None:
        """Read a here-document's delimiter, which `disguised` made look like a file after a `<`."""
        start = HEREDOC.match(self._source, self._at - 1)
        if not start or start.end() != target.end_byte or self._body:
            raise Unclear
        # Bash ends the text at the first line that equals the delimiter, or, inside `$(…)`, that
        # starts with the delimiter.
        body = body_of(start, whole_line=not self._nested)
        if not body or self._source[body.start - 1] == ord("\\"):
            raise Unclear
        if self._source[body.stop : body.stop + 1] not in (b"\n", b""):
            raise Unclear
        if start["word"] == start["name"]:  # The delimiter is not quoted, so Bash expands the text.
            if _ACTS_IN_A_HEREDOC.search(self._source, body.start, body.stop):
                raise Unclear
            self._note_variables(body.start, body.stop)
        self._at, self._body = start.end(), body


def _changes_folder(words: list[Word]) -> bool:
    if words[1:] in ([Word(".")], [Word("./")]) and words[0] == Word("cd"):
        return False
    is_wrapped = bool(words) and words[0].text in ("time", "command", "builtin")
    return any(word.text in _CHANGING_FOLDER for word in (words if is_wrapped else words[:1]))


def _stays_inside(sign: str, target: Word) -> bool:
    """Tell whether a redirection surely writes no file and opens no connection."""
    if sign == "<<<":
        return True
    if sign == "<":  # Bash itself connects to /dev/tcp/HOST/PORT.
        return not (target.may_start("/dev/tcp") or target.may_start("/dev/udp"))
    if sign in (">&", "<&") and target.known and target.text in ("0", "1", "2"):
        return True
    # Not /dev/stdout: opening it again truncates whatever file it stands for.
    return target == Word("/dev/null")
