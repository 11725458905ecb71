"""Building the `Wait` step that describes a pending request to its workflow."""

from datetime import datetime

from sayso.core.base import JsonObject
from sayso.core.masking.masks import Masked
from sayso.core.requests import machine
from sayso.core.requests.state import RequestState
from sayso.core.wire.steps import Chore, Wait
from sayso.core.wording.statements import still_needs
from sayso.core.wording.text import fit, shorten

_LONGEST_EXAMPLE = 100


def wait_for(state: RequestState, summary: Masked, now: datetime) -> Wait:
    """Say when to wake, which chores need a worker meanwhile, and what the Temporal UI shows."""
    is_overdue = now >= state.expires_at
    until = None if is_overdue else machine.next_wake(state)
    chores = [Chore(request_id=state.id)] if state.queued else []
    if not is_overdue or machine.waits_for_decider(state, now):
        chores += (
            Chore(request_id=state.id, decider=r.decider, rule=r.name, revision=state.revision)
            for r in state.rules
            if r.awaits_decider
        )
    return Wait(
        request_id=state.id,
        until=until,
        seconds=(until - now).total_seconds() if until else 0,
        chores=tuple(chores),
        summary=summary,
        deadline=state.expires_at,
        tool=summary.partition("(")[0] if state.kind == "approval" else None,
        approvers=tuple(fit(n for rule in state.unmet for n in rule.approvers or ["anyone"])),
        needs=shorten(still_needs(state), 500),
        example=_example(state),
    )


def _example(state: RequestState) -> JsonObject:
    if state.kind == "approval":
        return {"revision": state.revision}
    choices = [each for each in (state.choices or ())[:1] if len(each) <= _LONGEST_EXAMPLE]
    if state.has_form:
        return {"value": {"FIELD": "VALUE"}}
    answer = choices[0] if choices else "YOUR_ANSWER"
    return {"value": [answer]} if state.multiple else {"answer": answer}
