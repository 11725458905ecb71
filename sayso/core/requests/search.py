"""Searching requests: the text that is indexed, and how a query is parsed.

A bare word in a query matches anywhere, and a quoted phrase matches only whole words. The stored
text has `EDGE` at both ends of each word, so that both are plain substring searches. The ledger
also indexes the first 500 characters of each call's result.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from sayso.core.requests.state import MaskedSubject, RequestState
from sayso.core.runs.withholding import without_notes
from sayso.core.wording.statements import rule_briefly, status_line
from sayso.core.wording.text import as_text, visible

EDGE = "\x1f"
_MOST_TERMS = 20
# Scripts that put no spaces between words, such as Thai and Chinese, get no `EDGE`.
_LETTER = r"[^\W\u0e00-\u0eff\u2e80-\u9fff\uf900-\ufaff]"
# C-1, 84.50, 1,200 and lena@example.com are each one word.
_WORD = re.compile(rf"{_LETTER}+(?:(?:[-.@]|(?<=\d),(?=\d)){_LETTER}+)*")
_ACCENTS = re.compile(r"[\u0300-\u036f]")
_TERM = re.compile(r'"([^"]+)"[,;.]?(?!\S)|\S+')
_QUOTES = str.maketrans("\u201c\u201d\u201e\u2018\u2019", '"""\'\'')


class Term(NamedTuple):
    """One word or quoted phrase of a query."""

    text: str
    exact: bool
    """True for a quoted phrase, which matches only whole words. A bare word matches anywhere."""

    def is_in(self, stored: str) -> bool:
        return self.text in (stored if self.exact else stored.replace(EDGE, ""))


def terms(query: str) -> list[Term]:
    found = []
    for match in _TERM.finditer(query.translate(_QUOTES)):
        # Text copied from a row of a list may include the row's separators.
        text = indexed(match[1]) if match[1] else _folded(match[0].strip('"·…'))
        found += [Term(text, bool(match[1]))] if text else []
    return found[:_MOST_TERMS]


def indexed(*texts: str | None) -> str:
    """Make texts ready to be searched. A phrase cannot match across two of them."""
    return "\n".join(_WORD.sub(rf"{EDGE}\g<0>{EDGE}", _folded(text)) for text in texts if text)


def of_subject(state: RequestState, masked: MaskedSubject, opened_by: str | None) -> str:
    """Return the searchable text for what a request is about."""
    arguments: dict[str, Any] = masked.arguments or {}
    return indexed(
        *(state.id, state.run_id, state.session, state.started_by, opened_by),
        *(masked.agent, masked.server, masked.tool, masked.question and "question"),
        *(masked.question, *(state.choices or ()), masked.preview, masked.task, masked.last_words),
        *(f"{name} {as_text(value)}" for name, value in arguments.items()),
        *(f"{name} {as_text(value)}" for name, value in (masked.context or {}).items()),
        *(f"{name} {as_text(value)}" for name, value in (masked.facts or {}).items()),
        *masked.above,
        *(text for value in arguments.values() for text in _escaped_texts(value)),
    )


def of_state(state: RequestState) -> str:
    """Return the searchable text for a request's status, approvers and comments."""
    state = state.masked()
    notes = (each.comment for each in state.decisions)
    edited = any(each.edited for each in state.approvals)
    revised = "edited" if edited else "asked again" if state.revision > 1 else None
    waits = [*map(rule_briefly, state.unmet), revised] if state.pending else []
    return indexed(without_notes(status_line(state)), *waits, *notes)


def _folded(text: str) -> str:
    plain = visible(" ".join(text.split())).translate(_QUOTES)
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", plain))
    return unicodedata.normalize("NFC", bare).casefold()


def _escaped_texts(value: Any) -> Iterator[str]:
    """Yield the nested strings that JSON would escape, so that they can be found as typed."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, str) and as_text([item])[2:-2] != item:
                yield item
            yield from _escaped_texts(item)
