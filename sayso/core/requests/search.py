"""The text that a search of requests looks in.

The ledger also indexes the first 500 characters of each call's result.
"""

from collections.abc import Iterator
from typing import Any

from sayso.core.requests.state import MaskedSubject, RequestState
from sayso.core.runs.withholding import without_notes
from sayso.core.search import indexed
from sayso.core.wording.statements import rule_briefly, status_line
from sayso.core.wording.text import as_text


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
    """Return the searchable text for a request's status, its tags, its approvers and comments."""
    state = state.masked()
    edits = sum(each.edited for each in state.decisions)
    tags = {
        "edited": edits,
        "asked again": state.revision > 1 + edits,
        "over budget": state.pending and any(rule.budget for rule in state.rules),
        "decision queued": state.queued,
    }
    return indexed(
        without_notes(status_line(state)),
        *map(rule_briefly, state.unmet if state.pending else ()),
        *(tag for tag, applies in tags.items() if applies),
        *(each.comment for each in state.decisions),
        *(text for each in state.reassignments for text in (each.headline, each.reason)),
    )


def _escaped_texts(value: Any) -> Iterator[str]:
    """Yield the nested strings that JSON would escape, so that they can be found as typed."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, str) and as_text([item])[2:-2] != item:
                yield item
            yield from _escaped_texts(item)
