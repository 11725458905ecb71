"""Making untrusted text safe to store and honest to show."""

import difflib
import json
import unicodedata
from collections.abc import Iterable

from sayso.core.base import JsonObject

_HIDDEN = {"Cc", "Cf", "Cs", "Co", "Zl", "Zp"}


def visible(text: str) -> str:
    """Spell out every control and format character except newline and tab."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if char not in "\n\t" and unicodedata.category(char) in _HIDDEN else char
        for char in text
    )


def well_formed(text: str) -> str:
    """Replace lone surrogates, which no UTF-8 encoder takes."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def call_summary(tool: str, shown: JsonObject) -> str:
    """One short line for a call whose arguments are already masked."""
    pairs = ", ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in shown.items())
    return shorten(visible(f"{tool}({pairs})"[:200]).replace("\n", " "), 160)


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` most likely meant, across case, prefixes and typos."""
    by_fold = {name.casefold(): name for name in known}
    folded = word.casefold()
    close = difflib.get_close_matches(folded, by_fold, n=1, cutoff=0.6)
    close += [name for name in by_fold if name.endswith(folded) or folded.endswith(name)]
    return by_fold[close[0]] if close else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing."""
    match = nearest(word, known)
    return f" Did you mean {match!r}?" if match else ""


def describe(error: BaseException) -> str:
    return well_formed(f"{type(error).__name__}: {error}".removesuffix(": "))
