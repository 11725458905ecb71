"""What the Temporal UI shows of a workflow: its current details and search attributes."""

import json
from collections.abc import Collection
from typing import Any

from temporalio import workflow
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from sayso.core.wire import names
from sayso.core.wire.activity_payloads import Display
from sayso.core.wire.steps import Wait
from sayso.core.wording.text import fit

_AGENT = SearchAttributeKey.for_keyword(names.AGENT)
_STATUS = SearchAttributeKey.for_keyword(names.STATUS)
_TOOLS = SearchAttributeKey.for_keyword_list(names.PENDING_TOOL)
_APPROVERS = SearchAttributeKey.for_keyword_list(names.APPROVERS)
_DEADLINE = SearchAttributeKey.for_datetime(names.DEADLINE)
_DETAILS_BYTES = 15_000  # Temporal takes 20,000.


class TemporalUi:
    """The UI reads the current details by a query, so its User Metadata tab needs a live worker."""

    def __init__(self, agent: str) -> None:
        self._agent = agent
        # If the namespace lacks Sayso's attributes, setting one fails every workflow task.
        self.display = Display(indexed=bool(workflow.info().typed_search_attributes.get(_AGENT)))

    def show(self, waits: Collection[Wait], status: str | None = None) -> None:
        """Show the pending requests, or with `status` the outcome.

        The attributes list their tools (`question` for a question), the people and groups that are
        still needed (or `anyone`), and the soonest deadline.
        """
        status = status or ("waiting" if waits else "running")
        workflow.set_current_details(self._details(waits) or f"Sayso: {status}.")
        if not self.display.indexed:
            return
        wanted: dict[SearchAttributeKey[Any], Any] = {
            _AGENT: self._agent,
            _STATUS: status,
            _TOOLS: fit(wait.tool or "question" for wait in waits) or None,
            _APPROVERS: fit(name for wait in waits for name in wait.approvers) or None,
            _DEADLINE: min((wait.deadline for wait in waits), default=None),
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
        return TypedSearchAttributes(pairs) if self.display.indexed else None

    def _details(self, waits: Collection[Wait]) -> str:
        sections = fit(map(self._section, waits), _DETAILS_BYTES)
        if more := len(waits) - len(sections):
            sections.append(f"And {more} more: see `sayso requests`.")
        return "\n\n".join(sections)

    def _section(self, wait: Wait) -> str:
        def signal(name: str, fields: dict[str, Any]) -> str:
            body = {"request_id": wait.request_id, "by": "YOUR_NAME", **fields}
            return f"Signal `{name}` with: {_code(json.dumps(body))}"

        yes, what = ("approve", "approval") if wait.tool else ("reply", "an answer")
        in_sayso = f"To {yes}, use the inbox or `sayso {yes} {wait.request_id}`."
        return "\n\n".join(
            [
                f"**Waiting for {what}** until {wait.deadline:%Y-%m-%d %H:%M} UTC."
                f" Needs {wait.needs}.",
                _code(wait.summary),
                signal(yes, wait.example) if self.display.trusts_signals else in_sayso,
                signal("reject", {"reason": "WHY"}),
            ]
        )


def _code(text: str) -> str:
    """Make a code span. Markdown reads nothing into one, and the UI wraps it, unlike a block."""
    return "`" + text.replace("`", "\\u0060") + "`"
