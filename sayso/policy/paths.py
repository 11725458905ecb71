"""Whether a path is under a folder, judged from its text alone."""

import posixpath
import re
import unicodedata
from fnmatch import fnmatchcase
from urllib.parse import unquote

_ROOT = re.compile(r"/|~[^/]*|[A-Za-z]:/?|[A-Za-z][\w+.-]*://?|")
# A variable, a command or a choice in braces can become anything. `%C3%A9` is not a variable.
_EXPANDS = re.compile(
    r"\$[\w{(]|`|%(?![\da-f]{2}\w*%[\da-f]{2})[a-z_]\w*%|\{(?=[^{]*(?:,|\.\.))", re.I
)
_WILDCARD = re.compile(r"[*?[]")
_LONGEST_NAME = 255
_MOST_DECODINGS = 3


def under(path: str, folder: str) -> bool | None:
    """Tell whether `path` is `folder` or inside it, or return None if the text cannot say.

    The tool may ignore case, split on backslashes, decode `%2e`, or expand `$HOME` and `*`. This
    returns True or False only if the answer is the same under every such reading.
    """
    readings = [(path, folder)]
    while (decoded := (unquote(readings[-1][0]), unquote(readings[-1][1]))) != readings[-1]:
        if len(readings) > _MOST_DECODINGS:
            return None
        readings.append(decoded)
    answers = {
        _under(spell(path.replace(slash, "/")), spell(folder.replace("\\", "/")))
        for path, folder in readings
        for spell in (str, _folded)
        for slash in (("\\",) if "\\" in folder else ("/", "\\"))
    }
    return answers.pop() if len(answers) == 1 else None


def _folded(text: str) -> str:
    """Spell a path as the laxest systems read it. Windows drops a name's last dots and spaces."""
    names = unicodedata.normalize("NFKC", text).casefold().strip().split("/")
    return "/".join(name.rstrip(". ") or name.strip() for name in names)


def _under(path: str, folder: str) -> bool | None:
    (root, parts), (folder_root, folder_parts) = _split(path), _split(folder)
    # From another root, or from above the working folder, a path can lead anywhere.
    if root != folder_root or parts.count("..") != folder_parts.count(".."):
        return None
    if _may_leave(path, folder):
        return None
    for name, wanted in zip(parts, folder_parts, strict=False):
        if name != wanted:
            return None if _may_match(name, wanted) else False
    return len(parts) >= len(folder_parts)


def _may_leave(path: str, folder: str) -> bool:
    """Tell whether a variable or wildcard after the two paths' common start could lead anywhere."""
    names, folder_names = path.split("/"), folder.split("/")
    shared = len(posixpath.commonprefix([names, folder_names]))
    rest = names[shared:]
    if _EXPANDS.search("/".join([*rest, *folder_names[shared:]])):
        return True
    # `**` and variables stand for an unknown number of folders.
    if ".." in rest and ("**" in path or _EXPANDS.search(path)):
        return True
    return any(name.startswith(".") and _may_match(name, "..") for name in rest)


def _may_match(pattern: str, name: str) -> bool:
    if not _WILDCARD.search(pattern):
        return False
    is_unusual = len(pattern) > _LONGEST_NAME or "[^" in pattern or "[:" in pattern
    return is_unusual or fnmatchcase(name, pattern)


def _split(path: str) -> tuple[str, list[str]]:
    root = match[0] if (match := _ROOT.match(path)) else ""
    rest = path[len(root) :].lstrip("/")
    normal = posixpath.normpath(f"/{rest}" if root == "/" else rest)
    return root, [part for part in normal.split("/") if part not in ("", ".")]
