"""Rewriting the syntax that tree-sitter's Bash parser gets wrong, before the parser sees it.

The text keeps its length, so the tree's offsets fit the real line. `lines.py` reads and checks only
the real line, so a wrong guess here can make a line unclear, but cannot change its meaning.
"""

import re

HEREDOC = re.compile(rb"""<<(?P<tabs>-?)[ \t]*(?P<word>(?:(['"])|\\)?(?P<name>[\w.-]+)(?(3)\3))""")
# The parser treats `==` and `=~` as operators outside `[ … ]` too, and joins a lone `-` to a
# redirection.
_MISREAD = re.compile(rb"\[ [^][\n]*\]|(?<=[ \t])(-(?=[ \t<])|=[=~](?!\S))")
# The parser mistakes the 0 of `0<` for an argument.
_STANDARD_INPUT = re.compile(rb"(?<=[ \t])0(?=<)")
_MOST_FALSE_STARTS = 100


def disguised(source: bytes) -> bytes:
    """Turn each here-document into `<xxx` and blanks, and each misread word into letters.

    Around a here-document the parser drops words, such as the `-` of `cat - <<EOF`, and fails on
    `;`.
    """
    rewritten, at, false_starts = bytearray(source), 0, 0
    while false_starts < _MOST_FALSE_STARTS and (start := HEREDOC.search(source, at)):
        at = start.end()
        if source[start.start() - 1 : start.start()] == b"<":
            continue
        if not (body := body_of(start, whole_line=True)):  # As in `python -c 'print(1 << n)'`.
            false_starts += 1
            continue
        rewritten[start.start() + 1 : at] = b"x" * (len(start[0]) - 1)
        rewritten[body.start + 1 : body.stop] = b" " * (len(body) - 1)
        at = body.stop
    text = _STANDARD_INPUT.sub(b"3", bytes(rewritten))
    return _MISREAD.sub(lambda found: b"x" * len(found[1]) if found[1] else found[0], text)


def body_of(start: re.Match[bytes], whole_line: bool) -> range | None:
    """Find a here-document's text, from the newline before it to the end of its delimiter."""
    first = start.string.find(b"\n", start.end())
    indent = rb"\t*" if start["tabs"] else b""
    terminator = re.compile(rb"\n" + indent + re.escape(start["name"]) + rb"$" * whole_line, re.M)
    found = terminator.search(start.string, first) if first >= 0 else None
    return range(first, found.end()) if found else None
