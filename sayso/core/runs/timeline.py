"""Every kind of event, with its wording.

Nothing else builds an event. Text from a model, a tool or a run's input comes in as `Masked`. A
plain `str` here is a name, an id, Sayso's own words or a reviewer's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sayso.core.base import JsonObject
from sayso.core.calls.outcomes import CallStatus
from sayso.core.calls.verdicts import Verdict
from sayso.core.limits import EVENT_CHARS
from sayso.core.masking.masks import Masked, scrub
from sayso.core.people.members import Member
from sayso.core.people.principals import Away
from sayso.core.requests.decisions import Decision, Receipt, Refusal
from sayso.core.requests.grants import Grant
from sayso.core.requests.notices import Notice
from sayso.core.requests.reveals import Reveal
from sayso.core.requests.state import RequestState, RuleState
from sayso.core.runs.compaction import Compaction
from sayso.core.runs.run import Event
from sayso.core.runs.turns import PlannedCall
from sayso.core.wire.lanes import Lane
from sayso.core.wording.durations import format_duration
from sayso.core.wording.statements import PAST_TENSE
from sayso.core.wording.text import counted, listed, shorten, with_reason
from sayso.core.wording.values import titles_in

_PLANS = {"allow": "Allowed", "ask": "Policy asks about", "deny": "Denied", "invalid": "Invalid"}


@dataclass(frozen=True)
class NewEvent:
    """An event that is not stored yet. If `at` is None, it gets its transaction's time."""

    kind: str
    summary: Masked
    data: JsonObject
    at: datetime | None

    def event(self, now: datetime, run_id: str | None, request_id: str | None) -> Event:
        fields = {**vars(self), "at": self.at or now}
        return Event(**fields, run_id=run_id, request_id=request_id)


def _event(kind: str, summary: str, at: datetime | None = None, /, **data: Any) -> NewEvent:
    return NewEvent(kind, Masked(summary), data, at)


RUN_DELAYED = _event("run.delayed", "No worker is up. The run waits for one")
_FAILING = "Its workflow task keeps failing, so it cannot go on. The Temporal UI has the error."
_MISSING = "Temporal has no workflow for it. Check that every process uses the same namespace."
TASK_FAILING = _event("run.stuck", _FAILING)
WORKFLOW_MISSING = _event("run.stuck", _MISSING)
LEDGER_BEHIND = _event(
    "run.stuck",
    "The ledger has lost some of this run's steps, as after restoring an older backup, so a call "
    "that has run could run again. Check what its tools did. Then cancel it, or let it go on with "
    "`sayso accept`.",
)
LOSS_ACCEPTED = _event("run.unstuck", "An operator accepted the loss of its steps, so it goes on")
RUN_UNSTUCK = _event("run.unstuck", "The run goes on")
RUN_RESET = _event("run.reset", "Run reset in Temporal")
ID_REUSED = _event("run.refused", "Another workflow was started under this run's id, and refused")
ANSWER_OVERTAKEN = _event("model.overtaken", "A message came meanwhile, so the agent goes on")
RUN_OUTCOMES = ("run.completed", "run.failed", "run.cancelled")
NOTABLE_DELAY_SECONDS = 5


def cannot_go_on(cause: Masked) -> NewEvent:
    return _event("run.stuck", f"A step keeps failing, and is retried until it is mended. {cause}")


def waits_for_slot(lane: Lane) -> NewEvent:
    summary = f"Waits for a slot. Every worker is busy with {lane.work}"
    return _event("slot.delayed", summary, lane=lane)


def waited_for_slot(lane: Lane, seconds: float) -> NewEvent:
    summary = f"Waited {format_duration(round(seconds))} for a worker with a slot for {lane.work}"
    return _event("slot.taken", summary, lane=lane, seconds=seconds)


def run_started(by: str | None, task: Masked) -> NewEvent:
    return _event("run.started", f"Started{f' by {by}' if by else ''}: {shorten(task, 300)}")


def run_ended(status: str, error: Masked | None, parent_id: str | None = None) -> NewEvent:
    data = {"parent_id": parent_id} if parent_id else {}
    return _event(f"run.{status}", f"Run {with_reason(status, error)}", **data)


def erased(noun: str, by: str) -> NewEvent:
    return _event(f"{noun}.erased", f"Its content was erased by {by}")


def run_continued(by_run: str) -> NewEvent:
    return _event("run.continued", f"Followed up in the run {by_run}", follow_up_id=by_run)


def message_sent(id: str, by: str, text: Masked, files: int = 0) -> NewEvent:
    data = {"message_id": id, "by": by, "text": shorten(text, EVENT_CHARS)}
    how = f", with {counted(files, 'file')}" if files else ""
    return _event("message.sent", f"{by} told the agent{how}: {shorten(text, 300)}", **data)


def message_refused(by: str, cause: Masked, signal_id: str) -> NewEvent:
    summary = f"Ignored a message from {by}: {cause}"
    return _event("message.refused", summary, by=by, signal_id=signal_id)


def messages_unread(ids: Sequence[str]) -> NewEvent:
    count = "a message" if len(ids) == 1 else f"{len(ids)} messages"
    summary = f"The run ended before the agent had read {count}"
    return _event("message.unread", summary, message_ids=list(ids))


def sub_run_started(call_id: str, agent: str, run_id: str) -> NewEvent:
    summary = f"{agent} took the task, in the run {run_id}"
    return _event("subrun.started", summary, call_id=call_id, sub_run_id=run_id)


def sub_run_request(agent: str, run_id: str, *, pending: bool) -> NewEvent:
    """Report on a parent's timeline that a sub-agent's request was opened or settled.

    The event has no details, because the parent's reviewers may not be allowed to see that request.
    `sub_run_settled` adds them for those who may.
    """
    if pending:
        return _event("subrun.asked", f"{agent} waits for a person", sub_run_id=run_id)
    return _event("subrun.settled", f"A request of {agent} was settled", sub_run_id=run_id)


def sub_run_settled(event: Event, ending: Event | None) -> Event:
    """Say in a `subrun.settled` event how the request ended, or that the viewer may not know.

    `ending` is the sub-agent's own event for that, if the viewer sees it.
    """
    which = event.summary.removesuffix(" was settled")
    if which == event.summary:  # The run was erased.
        which = "A sub-agent's request"
    if ending is None:
        return event.but(summary=Masked(f"{which} to another team was settled"))
    status, by = ending.kind.removeprefix("request."), ending.data.get("by")
    how = ending.summary.removeprefix("Request ")
    summary = f"{which} {how if status == 'expired' else f'was {how}'}"
    data = {**event.data, "request_id": ending.request_id, "status": status, "by": by}
    return event.but(summary=Masked(summary), data=data)


def answer_refused(fault: Masked) -> NewEvent:
    return _event("model.corrected", f"The answer was sent back: {shorten(fault, 300)}")


def cancelling(by: str) -> NewEvent:
    return _event("run.cancelling", f"{by} asked to cancel the run", by=by)


def model_said(step: int, text: Masked) -> NewEvent:
    return _event("model.said", shorten(text, 300), step=step, text=shorten(text, EVENT_CHARS))


def compacted(how: Compaction) -> NewEvent:
    """Report that the model reads a shortened conversation. The summary itself is not shown."""
    done = [f"a summary stands for {counted(how.summarised, 'turn')}"] * bool(how.summarised)
    done += [f"{counted(how.hidden, 'turn')} will be summarised later"] * bool(how.hidden)
    done += ["old results and files are set aside"] * (how.old > how.hidden)
    done += ["what is too long is cut"] * (how.most_chars is not None)
    done += ["some files are left out"] * (how.most_files is not None)
    summary = f"Shortened for the model's context window: {listed(done, 'and')}"
    summary += f". The summary failed: {how.fault}" if how.fault else ""
    return _event("model.compacted", summary, summarised=how.summarised, hidden=how.hidden)


def model_retrying(cause: Masked) -> NewEvent:
    return _event("model.retrying", f"Will try again: {cause}")


def model_gave_no_answer(cause: Masked) -> NewEvent:
    return _event("model.failed", f"The agent could not answer, and goes on waiting. {cause}")


def call_assessed(
    call: PlannedCall, tool: str | None, verdict: Verdict | None, facts_error: Masked | None
) -> NewEvent:
    """Report policy's verdict on a call. A verdict never quotes an argument's value."""
    summary = f"{_PLANS[call.plan]}: {call.summary}"
    data: JsonObject = {"call_id": call.id, "tool": tool or "", "effect": call.plan}
    if verdict:
        data |= verdict.model_dump(mode="json", exclude={"terms", "charges"})
        summary += "".join(f" ({terms.budget})" for terms in verdict.terms if terms.budget)
        summary += "".join(f" ({error})" for error in verdict.errors)
        summary += f" (The lookup: {shorten(facts_error, 300)})" if facts_error else ""
        summary += "" if verdict.mode == "default" else f" (mode {verdict.mode})"
    return _event("call.assessed", summary, **data)


def call_reassessed(call_id: str, about: Masked, verdict: Verdict, cause: str) -> NewEvent:
    why = " ".join(terms.budget for terms in verdict.terms if terms.budget)
    summary = f"Policy now asks about {about} ({why or cause})"
    return _event("call.reassessed", summary, call_id=call_id)


def call_blocked(call_id: str, tool: str, cause: Masked | None) -> NewEvent:
    """Report that no live worker can run a call or, with no `cause`, that one can again."""
    if cause is None:
        return _event("call.resumed", f"A worker can run {tool} again", call_id=call_id)
    return _event("call.delayed", f"No worker can run {tool}. {cause}", call_id=call_id)


def call_updated(call_id: str, change: Masked) -> NewEvent:
    return _event("call.updated", shorten(change, EVENT_CHARS), call_id=call_id)


def call_started(call_id: str, tool: str) -> NewEvent:
    return _event("call.started", f"{tool} started", call_id=call_id, tool=tool)


def call_outcome_unknown(call_id: str, tool: str) -> NewEvent:
    """Report an unknown outcome: the tool started, and has not reported back."""
    return _event("call.doubted", f"{tool} started but has not reported back", call_id=call_id)


def call_ended(call_id: str, tool: str | None, status: CallStatus, result: Masked) -> NewEvent:
    lead = f"{tool or 'Question'}{' returned' if status == 'succeeded' else ''}"
    data = {"call_id": call_id, "tool": tool, "result": shorten(result, EVENT_CHARS)}
    return _event(f"call.{status}", f"{lead}: {shorten(result, 300)}", **data)


def withheld(kind: str, summary: str, like: Event) -> Event:
    """Return a placeholder for an event whose content this viewer may not see."""
    return like.but(kind=kind, summary=Masked(summary), request_id=None, data={})


def signal_queued(by: str, action: str) -> NewEvent:
    summary = f"A decision by {by} to {action} is stored, and waits for a worker"
    return _event("signal.queued", summary, by=by, action=action)


def decision_refused(receipt: Receipt, refusal: Refusal) -> NewEvent:
    summary = f"Ignored {receipt.action} from {receipt.by}: {scrub(refusal.message, ())}"
    data = {"by": receipt.by, "action": receipt.action, "code": refusal.code}
    return _event("decision.refused", summary, receipt.at, **data)


def request_delegated(deputy: str, absent: Sequence[str], *, tell: bool) -> NewEvent:
    """Report that a deputy can vote on a request.

    The event causes a `delegated` notice. Pass `tell=False` to send none, if the notice of the
    request's opening reaches the deputy anyway.
    """
    verb = "is" if len(absent) == 1 else "are"
    summary = f"{deputy} stands in for {listed(absent, 'and')}, who {verb} away"
    return _event("request.delegated", summary, to=deputy, stands_for=list(absent), tell=tell)


def revealed(reveal: Reveal) -> NewEvent:
    data = reveal.model_dump(mode="json", exclude={"at"})
    return _event("request.revealed", reveal.headline, reveal.at, **data)


def went_away(away: Away) -> NewEvent:
    summary = f"{away.name} is away until {away.until:%Y-%m-%d %H:%M} UTC, and {away.to} stands in"
    return _event("person.away", summary, **away.model_dump(mode="json"))


def came_back(name: str) -> NewEvent:
    return _event("person.back", f"{name} is back", name=name)


def member_changed(member: Member) -> NewEvent:
    summary = f"The provider has {member.name} in: {', '.join(member.groups) or 'no mapped group'}"
    data = member.model_dump(mode="json", include={"name", "email", "subject", "groups"})
    return _event("person.admitted", summary, **data)


def member_forgotten(name: str) -> NewEvent:
    return _event("person.forgotten", f"The account of {name} was forgotten", name=name)


def config_changed(summary: str, changes: JsonObject, host: str) -> NewEvent:
    return _event("config.changed", summary, changes=changes, host=host)


def config_refused(fault: str, host: str) -> NewEvent:
    summary = f"A change to the config was refused on {host}: {shorten(fault, 2000)}"
    return _event("config.refused", summary, host=host)


def retention_shortened(seconds: float, start: datetime) -> NewEvent:
    summary = (
        f"From {start.astimezone(UTC):%Y-%m-%d %H:%M} UTC, whatever ended over "
        f"{format_duration(seconds)} ago will be erased for good. To prevent that, change "
        "`retention` before then"
    )
    return _event("config.retention", summary, seconds=seconds, start=start.isoformat())


def grant_given(grant: Grant) -> NewEvent:
    return _event("grant.given", f"{grant.by} will always allow {grant.bounds}", grant_id=grant.id)


def grant_revoked(grant: Grant, by: str) -> NewEvent:
    return _event("grant.revoked", f"{by} revoked the grant for {grant.bounds}", grant_id=grant.id)


def delivery(notice: Notice, attempt: int, status: str, summary: Masked) -> NewEvent:
    data = {"status": status, "channel": notice.channel, "notice": notice.kind, "attempt": attempt}
    return _event("delivery.sent" if status == "sent" else "delivery.failed", summary, **data)


def request_changed(
    before: RequestState | None,
    after: RequestState,
    about: Masked,
    cause: str = "preview",
    form: JsonObject | None = None,
) -> Iterator[NewEvent]:
    """Yield an event for each difference between two states of a request.

    `about` is the summary of the call or question. `cause` names what changed, if the request was
    reopened with a new revision. `form` is the question's, whose titles label its answer.
    """
    after = after.masked()
    if before is None:
        asks = "Question" if after.kind == "question" else "Approval needed"
        lead = asks if after.pending else "Call"
        yield _event("request.opened", f"{lead}: {about}", after.created_at)
    elif not before.pending and after.pending:
        summary = f"The {cause} changed, so approval is needed again: {about}"
        if after.revision == before.revision:
            summary = f"A rule has become stricter, so more approval is needed: {about}"
        yield _event("request.reopened", summary, after.opened_at, revision=after.revision)
    earlier = {rule.name: rule for rule in before.rules} if before else {}
    for rule in after.rules:
        if old := earlier.get(rule.name):
            yield from _rule_changed(old, rule)
    for moved in after.reassignments[len(before.reassignments) if before else 0 :]:
        summary = with_reason(moved.headline, moved.reason and shorten(moved.reason, 300))
        data = moved.model_dump(mode="json", exclude={"at"})
        yield _event("request.reassigned", summary, moved.at, **data)
    for decision in after.decisions[len(before.decisions) if before else 0 :]:
        data = decision.model_dump(mode="json", exclude_defaults=True, exclude={"at", "note"})
        data |= {"titles": titles_in(form)} if form and decision.answer else {}
        summary = _describe(decision, about, counted=after.counts(decision))
        yield _event("decision.accepted", summary, decision.at, **data)
    if after.settled_at and (before is None or before.pending):
        outcome = "expired: nobody answered" if after.status == "expired" else after.outcome
        summary = f"Request {shorten(outcome, 300)}"
        data = {"by": after.settled_by, "opened_at": after.opened_at.isoformat()}
        yield _event(f"request.{after.status}", summary, after.settled_at, **data)


def _rule_changed(old: RuleState, rule: RuleState) -> Iterator[NewEvent]:
    for step in rule.escalate[old.escalated : rule.escalated]:
        to = ", ".join(step.approvers or step.notify)
        yield _event("request.escalated", f"Rule {rule.name} escalated to {to}", rule=rule.name)
    if rule.reminded > old.reminded:
        yield _event("request.reminded", f"Reminder for rule {rule.name}", rule=rule.name)
    for opinion in rule.opinions[len(old.opinions) :]:
        summary = f"Decider {opinion.decider} {PAST_TENSE[opinion.verdict]}"
        summary += f": {opinion.reason}" if opinion.reason else ""
        yield _event("decider.opinion", summary, rule=rule.name, **opinion.model_dump())


def _describe(decision: Decision, about: Masked, counted: bool) -> str:
    edited = f"edited the call to {about}" + (" and approved" if counted else "")
    did = edited if decision.edited else PAST_TENSE[decision.action]
    if decision.role == "grant":
        return f"A grant from {decision.by} met {', '.join(decision.rules)}"
    if decision.role == "decider":
        return f"{decision.by} {did} for rule {', '.join(decision.rules)}"
    note = decision.answer or decision.reason or decision.comment
    via = "" if decision.via == decision.by else f" via {decision.via}"
    whose = f" for {listed(decision.stands_for, 'and')}" if decision.stands_for else ""
    return f"{decision.by} {did}{whose}{via}" + (f": {shorten(note, 300)}" if note else "")
