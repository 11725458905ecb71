"""Whether a path is under a folder, judged from its text alone."""

import posixpath
import re
import unicodedata

_ROOT = re.compile(r"/|~[^/]*|[A-Za-z]:/?|[A-Za-z][\w+.-]*://?|")


def under(path: str, folder: str) -> bool | None:
    """Tell whether `path` is `folder` or inside it, or return None if the text cannot say.

    The tool may run on a system that ignores case or splits on backslashes. An answer is given
    only when it is the same on all of them.
    """
    answers = {
        _under(spell(path).replace(slash, "/"), spell(folder).replace("\\", "/"))
        for spell in (str, _folded)
        for slash in (("\\",) if "\\" in folder else ("/", "\\"))
    }
    return answers.pop() if len(answers) == 1 else None


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _under(path: str, folder: str) -> bool | None:
    (root, parts), (folder_root, folder_parts) = _split(path), _split(folder)
    # From another root, or from above the working folder, a path can lead anywhere.
    if root != folder_root or parts.count("..") != folder_parts.count(".."):
        return None
    return parts[: len(folder_parts)] == folder_parts


def _split(path: str) -> tuple[str, list[str]]:
    root = match[0] if (match := _ROOT.match(path)) else ""
    rest = path[len(root) :].lstrip("/")
    normal = posixpath.normpath(f"/{rest}" if root == "/" else rest)
    return root, [part for part in normal.split("/") if part not in ("", ".")]
