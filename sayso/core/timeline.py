"""The events that a change of a request puts on the timeline."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from sayso.core.decisions import Decision, Receipt
from sayso.core.requests import RequestState, RuleState
from sayso.core.runs import Event
from sayso.core.text import shorten

_PAST = {"approve": "approved", "reject": "rejected", "reply": "replied", "pass": "passed"}


def changes(
    before: RequestState | None, after: RequestState, about: str, now: datetime
) -> list[Event]:
    """`about` is the masked one-line summary of the call or question."""

    def event(kind: str, summary: str, at: datetime = now, **data: Any) -> Event:
        return Event(
            kind=kind, at=at, summary=summary, run_id=after.run_id, request_id=after.id, data=data
        )

    def events() -> Iterator[Event]:
        if before is None:
            asks = "Question" if after.kind == "question" else "Approval needed"
            lead = asks if after.pending else "Call"
            yield event("request.opened", f"{lead}: {about}", after.created_at)
        elif not before.pending and after.pending:
            summary = f"The preview changed, so approval is needed again: {about}"
            yield event("request.reopened", summary, after.opened_at, revision=after.revision)
        earlier = {rule.name: rule for rule in before.rules} if before else {}
        for rule in after.rules:
            if old := earlier.get(rule.name):
                yield from rule_events(old, rule)
        for decision in after.decisions[len(before.decisions) if before else 0 :]:
            data = decision.model_dump(mode="json", exclude_defaults=True, exclude={"at"})
            yield event("decision.accepted", _describe(decision, about), decision.at, **data)
        if after.settled_at and (before is None or before.pending):
            outcome = "expired: nobody answered" if after.status == "expired" else after.outcome
            summary = f"Request {shorten(outcome, 300)}"
            yield event(f"request.{after.status}", summary, after.settled_at, by=after.settled_by)

    def rule_events(old: RuleState, rule: RuleState) -> Iterator[Event]:
        for step in rule.escalate[old.escalated : rule.escalated]:
            to = ", ".join(step.approvers or step.notify)
            yield event("request.escalated", f"Rule {rule.name} escalated to {to}", rule=rule.name)
        if rule.reminded > old.reminded:
            yield event("request.reminded", f"Reminder for rule {rule.name}", rule=rule.name)
        for opinion in rule.opinions[len(old.opinions) :]:
            summary = f"Decider {opinion.decider} {_PAST[opinion.verdict]}"
            summary += f": {opinion.reason}" if opinion.reason else ""
            yield event("decider.opinion", summary, rule=rule.name, **opinion.model_dump())

    return list(events())


def refusal(receipt: Receipt, run_id: str | None, request_id: str | None) -> Event:
    assert receipt.refusal is not None
    return Event(
        kind="decision.refused",
        at=receipt.at,
        summary=f"Ignored {receipt.action} from {receipt.by}: {receipt.refusal.message}",
        run_id=run_id,
        request_id=request_id,
        data={"by": receipt.by, "action": receipt.action, "code": receipt.refusal.code},
    )


def _describe(decision: Decision, about: str) -> str:
    did = f"edited the call to {about} and approved" if decision.edited else _PAST[decision.action]
    if decision.role == "grant":
        return f"A grant from {decision.by} met {', '.join(decision.rules)}"
    if decision.role == "decider":
        return f"{decision.by} {did} for rule {', '.join(decision.rules)}"
    note = decision.answer or decision.reason or decision.comment
    via = "" if decision.via == decision.by else f" via {decision.via}"
    return f"{decision.by} {did}{via}" + (f": {shorten(note, 300)}" if note else "")
