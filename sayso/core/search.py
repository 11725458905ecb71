"""Searching text: how it is indexed, and how a query is parsed.

A bare word in a query matches anywhere, and a quoted phrase matches only whole words. The stored
text has `EDGE` at both ends of each word, so that both are plain substring searches.

Ledgers hold text that `indexed` made in earlier releases. So a query is widened to the other
spellings of what it asks for, and the stored text keeps the spelling that it came in.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from sayso.core.json.exact import read_json
from sayso.core.wording.text import as_text, union, visible

EDGE = "\x1f"
_MOST_TERMS = 20
_MOST_DECIMALS = 4
# Scripts that put no spaces between words, such as Thai and Chinese, get no `EDGE`.
_LETTER = r"[^\W\u0e00-\u0eff\u2e80-\u9fff\uf900-\ufaff]"
# C-1, 84.50, 1,200 and lena@example.com are each one word.
_WORD = re.compile(rf"({_LETTER}+(?:(?:[-.@]|(?<=\d),(?=\d)){_LETTER}+)*)")
_ACCENTS = re.compile(r"[\u0300-\u036f]")
_TERM = re.compile(r'"([^"]+)"[,;.]?(?!\S)|\S+')
_QUOTES = str.maketrans("\u201c\u201d\u201e\u2018\u2019", '"""\'\'')
_BETWEEN_WORDS = re.compile(r"""[\s"=;|`<>()\[\]{}、]|(?<!\d),|,(?!\d)|'s\b""")
# An amount with a decimal point, as in 1,200.50, and with a decimal comma, as in 1.200,50.
_AMOUNTS = (
    re.compile(r"(0|[1-9]\d*|[1-9]\d{0,2}(?:[,']\d{2,3})*[,']\d{3})(?:\.(\d+))?", re.ASCII),
    re.compile(r"(0|[1-9]\d*|[1-9]\d{0,2}(?:\.\d{3})+),(\d\d?)", re.ASCII),
)


class Term(NamedTuple):
    """One word or quoted phrase of a query. A text has the term if either field matches."""

    part: str = ""
    """A bare word, which matches anywhere."""
    wholes: tuple[str, ...] = ()
    """Indexed texts, which match only whole words: a phrase, or the spellings of an amount."""

    def is_in(self, stored: str) -> bool:
        if any(whole in stored for whole in self.wholes):
            return True
        return bool(self.part) and self.part in stored.replace(EDGE, "")

    def names(self, label: str) -> bool:
        """Tell whether the term asks for a label, such as "Completed". "Ed" does not."""
        stored = indexed(label)
        starts_a_word = bool(self.part) and f"{EDGE}{self.part}" in stored
        return starts_a_word or any(whole in stored for whole in self.wholes)

    @property
    def stems(self) -> list[str]:
        """List substrings, one of which is in every text that has the term."""
        texts = union(filter(None, (each.replace(EDGE, "") for each in (self.part, *self.wholes))))
        return [text for text in texts if not any(o != text and o in text for o in texts)]


def terms(query: str) -> list[Term]:
    """Parse a query. Punctuation and currency signs round a bare word are ignored."""
    found: list[Term] = []
    signs: list[Term] = []
    for match in _TERM.finditer(query.translate(_QUOTES)):
        if match[1]:
            spellings = _spellings(_trimmed(_folded(match[1])))
            found += (
                [Term(wholes=union([phrase], spellings))] if (phrase := indexed(match[1])) else []
            )
        elif words := [*filter(None, map(_trimmed, _BETWEEN_WORDS.split(_folded(match[0]))))]:
            found += (Term(word, _spellings(word)) for word in words)
        elif sign := _folded(match[0]).strip('"'):
            signs.append(Term(sign))
    # A query of nothing but signs looks for them. With no terms, it would match everything.
    return (found or signs)[:_MOST_TERMS]


def indexed(*texts: str | None) -> str:
    """Make texts ready to be searched. A phrase cannot match across two of them."""
    return "\n".join(EDGE.join(_WORD.split(_folded(text))) for text in texts if text)


def texts_in(value: Any, name: str = "") -> Iterator[str]:
    """Yield each single value inside a JSON value, after its name and without JSON's escapes."""
    if isinstance(value, dict | list):
        yield name
        for key, item in value.items() if isinstance(value, dict) else (("", v) for v in value):
            yield from texts_in(item, key)
    elif value is not None:
        yield f"{name} {as_text(value)}" if name else as_text(value)
        if isinstance(value, str) and "\\" in value and value.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                yield from texts_in(read_json(value))


def _folded(text: str) -> str:
    plain = visible(" ".join(text.split())).translate(_QUOTES)
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", plain))
    return unicodedata.normalize("NFC", bare).casefold()


def _trimmed(word: str) -> str:
    """Take punctuation and currency signs off both ends of a word, but neither % nor _."""
    signs = [c for c in set(word) - {"%", "_"} if unicodedata.category(c).startswith(("P", "Sc"))]
    return re.sub(r"^[a-z]{1,3}\$(?=\d)", "", word.strip("".join(signs)))  # As in US$5.


def _spellings(word: str) -> tuple[str, ...]:
    """List how an amount may be written: with or without thousands separators and final zeros."""
    amount = next(filter(None, (each.fullmatch(word) for each in _AMOUNTS)), None)
    if amount is None:
        return ()
    digits, decimals = re.sub(r"\D", "", amount[1]), (amount[2] or "").rstrip("0")
    grouped = ",".join(re.findall(r"\d{1,3}", digits[::-1]))[::-1]
    endings = union(decimals.ljust(places, "0") for places in range(_MOST_DECIMALS + 1))
    return union(
        indexed(f"{whole}.{ending}".rstrip("."))
        for whole in (digits, grouped)
        for ending in endings
    )
