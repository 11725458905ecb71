"""Whether a line may print environment variables, or other processes' command lines.

Both often hold secrets. Any program prints an argument that it cannot use in its error message, and
on Linux any program that reads files finds both under /proc.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from sayso.policy.shell.lines import Line
from sayso.policy.shell.programs import PATTERNS, matches, reader_of
from sayso.policy.shell.words import Word

_EXPANSION = re.compile(r"\$\([^()]*\)|`[^`]*`|\$?\{[^{}]*\}|\$\w+|\[[^][]*\]+")
_CHOICE = re.compile(r"\$\{\w+:?-(?P<default>[^{}]*)\}|(?<!\$)\{(?P<options>[^{},]*,[^{}]*)\}")
_QUOTING = re.compile(r"""\$?['"]|\\""")
_PROCESS_FILE = re.compile(r"/(?:environ|cmdline)$")
_LONGEST_NAME = 255
_MOST_PATHS = 64


def may_show_environment(line: Line, commands: Sequence[Sequence[Word]], folder: str) -> bool:
    """Tell whether a line may print the environment.

    `commands` are the line's own commands, and any that wrappers such as `xargs` start.
    """
    if not all(re.fullmatch(PATTERNS["public_variable"], name) for name in line.inherited):
        return True
    if any(map(_is_in_proc, _paths(filter(_is_private, line.words)))):
        return True
    rows = [row for row in map(reader_of, [[Word("cd"), Word(folder)], *commands]) if row]
    entered = _paths(word for reader, words in rows if reader.descends == "moves" for word in words)
    if any(_is_in_proc(f"{path}/") or _may_be("dev", path) for path in entered):
        return True
    from_root = {r.descends for r, words in rows if r.descends and _may_name_root(words)}
    is_known = all(word.known for words in commands for word in words)
    if not is_known and (from_root or _may_name_root(line.looped)):
        return True  # As in `find / -name 'env*' | xargs cat`.
    searches = any(reader.descends == "content" for reader, _ in rows)
    return searches and not from_root <= {"names"}


def _is_private(word: Word) -> bool:
    return not matches(word, PATTERNS["public_proc_file"])


def _paths(words: Iterable[Word]) -> Iterator[str]:
    """Yield each path that the words may become, as a glob with `*` for what is unknown."""
    for word in words:
        yield from [word.text] if word.known else _spelt_out(word.written)


def _spelt_out(written: str) -> Iterator[str]:
    """Yield each alternative of `{a,b}` and `${x:-a}`. If there are too many, assume /proc."""
    waiting = [written]
    for _ in range(_MOST_PATHS):
        text = waiting.pop()
        if choice := _CHOICE.search(text):
            options = (choice["options"] or f"*,{choice['default']}").split(",")
            waiting += [text[: choice.start()] + each + text[choice.end() :] for each in options]
        else:
            yield _QUOTING.sub("", _EXPANSION.sub("*", text))
        if not waiting:
            return
    yield "/proc"


def _normal(path: str) -> str:
    """Normalise a path's `..` segments, without looking at the file system.

    A home folder or a variable is at an unknown depth, so a `..` after one is assumed to reach the
    root.
    """
    return posixpath.normpath(re.sub(r"^(?:~[^/]*|\*)/(?=.*\.\.)", "../", path))


def _may_name_root(words: Iterable[Word]) -> bool:
    return any(set(_normal(path).split("/")) <= {"", ".."} for path in _paths(words))


def _is_in_proc(path: str) -> bool:
    if "/" not in path:
        return False
    path = path.partition("=")[2] if re.match(r"-[\w-]+=", path) else path
    # /dev/fd is a symlink into /proc, so a `..` after it leads there.
    through_dev = any(_may_match("dev", name) for name in path.rpartition("/..")[0].split("/"))
    return through_dev or _may_be("proc", path) or bool(_PROCESS_FILE.search(path))


def _may_be(top: str, path: str) -> bool:
    """Tell whether a path may be inside `/top`."""
    normal = _normal(path)
    first = next((name for name in normal.split("/") if name not in ("", "..")), "")
    return first == top or (normal.startswith(("/", "../")) and _may_match(top, first))


def _may_match(name: str, glob: str) -> bool:
    return len(glob) <= _LONGEST_NAME and fnmatchcase(name, glob)
