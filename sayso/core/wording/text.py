"""Small helpers for text: escaping invisible characters, shortening, listing and suggesting."""

import difflib
import json
from collections.abc import Iterable
from typing import Any, TypeVar, cast

from sayso.core.json.exact import write_json
from sayso.core.masking.masks import Masked, MaskedJson
from sayso.core.wording.invisible_characters import replace_invisible, without_loose_end

Text = TypeVar("Text", bound=str)
"""`str` or `Masked`. Masked text stays masked when it is shortened or escaped."""
SUMMARY_CHARS = 160


def visible(text: Text) -> Text:
    """Spell out the characters that could conceal something, as Python would escape them."""
    return cast(Text, replace_invisible(text, lambda char: ascii(char)[1:-1]))


def visible_json(value: Any, indent: int | None = None) -> str:
    """Dump JSON that reads back as the same value, escaping only the invisible characters."""
    text = write_json(value, ensure_ascii=False, indent=indent)
    return replace_invisible(text, lambda char: json.dumps(char)[1:-1])


def as_text(value: Any) -> str:
    """Return text as it is, and anything else as its JSON."""
    return value if isinstance(value, str) else write_json(value, ensure_ascii=False)


def well_formed(text: str) -> str:
    """Replace lone surrogates, which no UTF-8 encoder takes."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def shorten(text: Text, limit: int) -> Text:
    return text if len(text) <= limit else cast(Text, without_loose_end(text[: limit - 1]) + "…")


def summary_line(text: Masked) -> Masked:
    """Cut text to one short line, for a list or a label."""
    return Masked(shorten(visible(text[:200]).replace("\n", " "), SUMMARY_CHARS))


def call_summary(tool: str, arguments: MaskedJson | None) -> Masked:
    pairs = ", ".join(
        f"{k}={write_json(v, ensure_ascii=False)}" for k, v in (arguments or {}).items()
    )
    return summary_line(Masked(f"{tool}({pairs})"))


def listed(names: Iterable[str], word: str = "or") -> str:
    """Join names as in "ana, ben or cy"."""
    *first, last = list(names) or [""]
    return f"{', '.join(first)} {word} {last}" if first else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def file_size(size: int) -> str:
    if size < 1000:
        return counted(size, "byte")
    return f"{size / 1e3:.0f} kB" if size < 999_500 else f"{size / 1e6:.1f} MB"


def with_reason(outcome: str, reason: str | None) -> str:
    """Join an outcome and its reason, as in "failed: no key".

    A reason that already starts with the outcome, such as "cancelled by sam", is returned alone.
    """
    if not reason:
        return outcome
    return reason if reason.startswith(f"{outcome} ") else f"{outcome}: {reason}"


def union(*groups: Iterable[str]) -> tuple[str, ...]:
    """Return each name once, in the order of its first appearance."""
    return tuple(dict.fromkeys(name for group in groups for name in group))


def nearest(word: str, known: Iterable[str]) -> str | None:
    """Find the known name that `word` most likely meant, across case, prefixes and typos."""
    by_fold = {name.casefold(): name for name in known}
    folded = word.casefold()
    close = difflib.get_close_matches(folded, by_fold, n=1, cutoff=0.6)
    close += [name for name in by_fold if name.endswith(folded) or folded.endswith(name)]
    return by_fold[close[0]] if close else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Suggest the nearest name, in a sentence to append to an error, or return nothing."""
    match = nearest(word, known)
    return f" Did you mean {match!r}?" if match else ""


def describe(error: BaseException) -> str:
    return well_formed(f"{type(error).__name__}: {error}".removesuffix(": "))


def fit(texts: Iterable[str], budget: int = 1500) -> list[str]:
    """Take distinct texts up to `budget` bytes of JSON. The default fits a search attribute."""
    kept: dict[str, None] = {}
    for text in texts:
        if text not in kept and (budget := budget - len(write_json(text)) - 2) < 0:
            break
        kept[text] = None
    return list(kept)
