"""What the Temporal UI shows of a workflow: its current details and search attributes."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from temporalio import workflow
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from sayso.core import names
from sayso.core.outcomes import still_needs
from sayso.core.requests import RequestState
from sayso.core.text import shorten

_AGENT = SearchAttributeKey.for_keyword(names.AGENT)
_STATUS = SearchAttributeKey.for_keyword(names.STATUS)
_TOOLS = SearchAttributeKey.for_keyword_list(names.PENDING_TOOL)
_APPROVERS = SearchAttributeKey.for_keyword_list(names.APPROVERS)
_DEADLINE = SearchAttributeKey.for_datetime(names.DEADLINE)
# Temporal takes 20,000 bytes of details, and 2 KiB for one attribute.
_DETAILS_BYTES = 15_000
_LIST_BYTES = 1500


class TemporalUi:
    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._sections: dict[str, tuple[RequestState, str]] = {}
        """The text last written for each request. A turn may have many, and few change at once."""
        self.indexed = workflow.info().typed_search_attributes.get(_AGENT) is not None
        """Whether the namespace has Sayso's attributes. If not, setting one fails every task."""

    def show(self, waits: Sequence[tuple[RequestState, str]], status: str | None = None) -> None:
        """Update the details and attributes. `waits` has each pending request and its summary."""
        status = status or ("waiting" if waits else "running")
        workflow.set_current_details(self._details(waits) or f"Sayso: {status}.")
        if not self.indexed:
            return
        tools = [
            text.partition("(")[0] if s.kind == "approval" else "question" for s, text in waits
        ]
        lists = dict.fromkeys(r.approvers for s, _ in waits for r in s.rules if not r.met)
        asked = (name for names in lists for name in names or ["anyone"])
        wanted: dict[SearchAttributeKey[Any], Any] = {
            _AGENT: self._agent,
            _STATUS: status,
            _TOOLS: _fit(tools, _LIST_BYTES) or None,
            _APPROVERS: _fit(asked, _LIST_BYTES) or None,
            _DEADLINE: min((state.expires_at for state, _ in waits), default=None),
        }
        present = workflow.info().typed_search_attributes
        updates = [
            key.value_unset() if value is None else key.value_set(value)
            for key, value in wanted.items()
            if value != (present.get(key) or None)
        ]
        if updates:
            workflow.upsert_search_attributes(updates)

    def of_child(self, agent: str) -> TypedSearchAttributes | None:
        pairs = [SearchAttributePair(_AGENT, agent), SearchAttributePair(_STATUS, "running")]
        return TypedSearchAttributes(pairs) if self.indexed else None

    def _details(self, waits: Sequence[tuple[RequestState, str]]) -> str:
        def section(state: RequestState, summary: str) -> str:
            if state.id not in self._sections or self._sections[state.id][0] is not state:
                self._sections[state.id] = state, _section(state, summary)
            return self._sections[state.id][1]

        sections = _fit((section(*wait) for wait in waits), _DETAILS_BYTES)
        if more := len(waits) - len(sections):
            sections.append(f"And {more} more: see `sayso requests`.")
        return "\n\n".join(sections)


def _section(state: RequestState, summary: str) -> str:
    sender: dict[str, object] = {"request_id": state.id, "by": "YOUR_NAME"}
    if state.has_form or state.multiple:
        value = list(state.choices or ())[:1] or {"FIELD": "VALUE"}
        yes = "reply", {**sender, "value": value}
    elif state.kind == "question":
        yes = "reply", {**sender, "answer": state.choices[0] if state.choices else "YOUR_ANSWER"}
    else:
        yes = "approve", {**sender, "revision": state.revision}
    signals = (yes, ("reject", {**sender, "reason": "WHY"}))
    return "\n\n".join(
        [
            f"**Waiting for {'an answer' if state.kind == 'question' else 'approval'}**"
            f" until {state.expires_at:%Y-%m-%d %H:%M} UTC."
            f" Needs {shorten(still_needs(state), 500)}.",
            _code(summary),
            *(f"Signal `{name}` with: {_code(json.dumps(body))}" for name, body in signals),
        ]
    )


def _code(text: str) -> str:
    """Make a code span. Markdown reads nothing into one, and the UI wraps it, unlike a block."""
    return "`" + text.replace("`", "\\u0060") + "`"


def _fit(texts: Iterable[str], budget: int) -> list[str]:
    """Take distinct texts until the budget is spent, and read no more of them than that."""
    kept: dict[str, None] = {}
    for text in texts:
        if text not in kept and (budget := budget - len(json.dumps(text)) - 2) < 0:
            break
        kept[text] = None
    return list(kept)
