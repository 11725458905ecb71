"""Whether a line may print environment variables, or other processes' command lines.

Both often hold secrets. Any program prints an argument that it cannot use in its error message, and
on Linux any program that reads files finds both under /proc.
"""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from sayso.policy.shell.lines import Line
from sayso.policy.shell.programs import PATTERNS, matches, reader_of
from sayso.policy.shell.words import Word

_EXPANSION = re.compile(r"\$\([^()]*\)|`[^`]*`|\$?\{[^{}]*\}|\$\w+|\[[^][]*\]+")
_QUOTING = re.compile(r"""\$?['"]|\\""")
# /dev/fd is a link into /proc.
_PROCESS_FILE = re.compile(r"/(?:environ|cmdline)$|\bfd/+(?:\./+)*\.\.")
_LONGEST_NAME = 255


def may_show_environment(line: Line, commands: Sequence[Sequence[Word]]) -> bool:
    """`commands` are the line's own, and those that `xargs` and the like start."""
    if not all(re.fullmatch(PATTERNS["public_variable"], name) for name in line.inherited):
        return True
    if any(_is_in_proc(_path(word)) for word in line.words if _is_private(word)):
        return True
    rows = [row for row in map(reader_of, commands) if row and row[0].descends]
    from_root = {reader.descends for reader, words in rows if any(map(_may_be_root, words))}
    if from_root and not all(word.known for words in commands for word in words):
        return True  # As in `find / -name 'env*' | xargs cat`.
    searches = any(reader.descends == "content" for reader, _ in rows)
    return searches and not from_root <= {"names"}


def _may_be_root(word: Word) -> bool:
    return set(posixpath.normpath(_path(word)).split("/")) <= {"", ".."}


def _is_private(word: Word) -> bool:
    return not matches(word, PATTERNS["public_proc_file"])


def _path(word: Word) -> str:
    """Return a word as a glob, with `*` for each part whose value is unknown."""
    return word.text if word.known else _QUOTING.sub("", _EXPANSION.sub("*", word.written))


def _is_in_proc(path: str) -> bool:
    if "/" not in path:
        return False
    normal = posixpath.normpath(path.partition("=")[2] if re.match(r"-[\w-]+=", path) else path)
    first = next((name for name in normal.split("/") if name not in ("", "..")), "")
    if first == "proc" or _PROCESS_FILE.search(path):
        return True
    is_outside = normal.startswith(("/", "../")) and len(first) <= _LONGEST_NAME
    return is_outside and fnmatchcase("proc", first)
