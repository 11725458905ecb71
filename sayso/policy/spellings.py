"""Matching names that differ only in case, width, full stops, spaces or invisible characters.

Whatever runs the tool may treat such names as the same, so ask, deny and budget rules cover every
spelling. A rule allows only the exact name.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from sayso.core.wording.invisible_characters import is_unseen

_SEPARATORS = ". "
_PARTS = (str.startswith, str.endswith, str.__contains__)
# Keep a separator that is beside a wildcard: `db.*` is not meant to cover `dbt_run`.
_BETWEEN_LETTERS = re.compile(r"(?<![*?. ])[. ]+(?![*?. ])")


def is_alike(name: str, patterns: tuple[str, ...] | None) -> bool:
    """Tell whether some spelling of a name matches one of a rule's names or globs."""
    if patterns is None or name in patterns:
        return True
    globs = (glob for pattern in patterns for glob in _globs(pattern))
    return any(fnmatchcase(each, glob) for glob in globs for each in _spellings(name))


def respelt(name: str, texts: Sequence[str]) -> Iterator[str]:
    """Yield the spellings of `name` that would match the `texts` in a condition."""
    _, folded, bare = _spellings(name)
    yield from (text for text in texts if _spellings(text)[2] == bare)
    for spelling in (folded, bare):  # For a part of a name, as in `tool.startsWith('Drop_')`.
        for text in filter(_folded, texts):
            spelling = spelling.replace(_folded(text), text)
        if any(has(spelling, text) and not has(name, text) for text in texts for has in _PARTS):
            yield spelling


@lru_cache(8192)
def _spellings(name: str) -> tuple[str, str, str]:
    folded = _folded(name)
    return name, folded.strip(_SEPARATORS), re.sub("[. ]", "", folded)


@lru_cache(8192)
def _globs(pattern: str) -> frozenset[str]:
    folded = _folded(pattern).rstrip(_SEPARATORS)
    return frozenset({pattern, folded, _BETWEEN_LETTERS.sub("", folded)})


@lru_cache(8192)
def _folded(text: str) -> str:
    seen = "".join(char for char in text if char.isspace() or not is_unseen(char))
    # Upper-case first, so that Turkish's dotless i becomes an i too.
    plain = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", seen).upper().casefold())
    plain = plain.replace("i\u0307", "i").replace("\u3002", ".").replace("\u2800", " ")
    return re.sub(r"\.+", ".", re.sub(r"\s+", " ", plain))
