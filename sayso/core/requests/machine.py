"""The request state machine: pure functions from a state, an input and a time to a new state."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from sayso.core.calls.verdicts import Terms
from sayso.core.people.principals import Principal, Someone
from sayso.core.people.roster import Roster
from sayso.core.requests import handovers, seats
from sayso.core.requests.decisions import Action, Decision, Refusal
from sayso.core.requests.state import Opinion, RequestState, RequestStatus, RuleState
from sayso.core.wording.text import as_text, listed, union

TOO_LATE = Refusal(code="settled", message="The deadline of this request has passed.")


def open_request(terms: Sequence[Terms], now: datetime, **fields: Any) -> RequestState:
    """Make a pending request. `fields` are those of `RequestState` that identify it."""
    if not terms:
        raise ValueError("a request needs at least one rule to meet")
    rules = tuple(fresh_rule(rule, _after(now, rule.timeout)) for rule in terms)
    expires_at = min(rule.deadline for rule in rules)
    return RequestState(rules=rules, created_at=now, opened_at=now, expires_at=expires_at, **fields)


# Time


def advance(state: RequestState, now: datetime) -> RequestState:
    """Apply every escalation, reminder and deadline that is due."""
    if not state.pending:
        return state
    if now >= state.expires_at:
        missed = [rule for rule in state.unmet if rule.deadline == state.expires_at]
        stop = any(rule.on_timeout == "stop" for rule in missed)
        return _settle(state, "expired", state.expires_at, stop_run=stop)
    state = escalate(state, now)
    return state.but(rules=tuple(_remind(rule, state.opened_at, now) for rule in state.rules))


def catch_up(state: RequestState, now: datetime) -> RequestState:
    """Apply what is due, as `advance` does, unless the request `awaits_worker`.

    A decision that arrived before the deadline must still count, so the request may not expire
    until a worker has judged that decision.
    """
    return state if awaits_worker(state, now) else advance(state, now)


def awaits_worker(state: RequestState, now: datetime) -> bool:
    """Tell whether the deadline has passed while a worker still has to judge an earlier decision.

    That decision is either queued, or a vote that waits for a decider's opinion.
    """
    return (
        state.pending
        and now >= state.expires_at
        and bool(state.queued or waits_for_decider(state, now))
    )


def waits_for_decider(state: RequestState, now: datetime) -> bool:
    """Tell whether the request is past its deadline only because deciders have yet to answer.

    That is so if some rule is overdue, and every overdue rule already has enough votes.
    """
    overdue = [rule for rule in state.unmet if rule.deadline <= now]
    return bool(overdue) and all(rule.held for rule in overdue)


def escalate(state: RequestState, now: datetime) -> RequestState:
    """Add the approvers and channels of each escalation that is due. Existing votes are kept."""
    rules = []
    for rule in state.rules:
        for step in () if rule.met or not state.pending else rule.escalate[rule.escalated :]:
            if _after(state.opened_at, step.after) <= now:
                rule = rule.but(
                    approvers=rule.approvers and union(rule.approvers, step.approvers),
                    notify=union(rule.notify, step.notify),
                    escalated=rule.escalated + 1,
                )
        rules.append(rule)
    return state.but(rules=tuple(rules))


def next_wake(state: RequestState) -> datetime:
    """Return the next time at which `advance` would change a pending request."""
    waits = [rule.remind_every * (rule.reminded + 1) for rule in state.unmet if rule.remind_every]
    waits += [step.after for rule in state.unmet for step in rule.escalate[rule.escalated :]]
    return min([state.expires_at, *(_after(state.opened_at, wait) for wait in waits)])


def _remind(rule: RuleState, opened_at: datetime, now: datetime) -> RuleState:
    if rule.met or not rule.remind_every:
        return rule
    # Count the reminders that are due. Division could round differently from `next_wake`, so start
    # one below its result, and step up with the same arithmetic as `next_wake` uses.
    count = max(rule.reminded, int((now - opened_at).total_seconds() / rule.remind_every) - 1)
    while _after(opened_at, rule.remind_every * (count + 1)) <= now:
        count += 1
    return rule.but(reminded=count)


# Who may decide


def eligible_rules(state: RequestState, voter: Principal) -> tuple[RuleState, ...]:
    """Return the rules under which this voter has a seat, filled or not."""
    if voter.end_user and voter.end_user != state.end_user:
        return ()
    return tuple(rule for rule in state.rules if seats.of(rule, voter, state.starters))


def is_repeat(state: RequestState, decision: Decision) -> bool:
    key = decision.by, decision.id
    return bool(state.decision(*key) or state.reassignment(*key))


def check(state: RequestState, decision: Decision, voter: Principal) -> Refusal | None:
    """Return why a person's or channel's decision is refused, or None if it can be counted."""
    if not state.pending:
        return already_settled(state)
    # Past its deadline, a request stays pending only for decisions that came in time.
    if decision.at >= state.expires_at:
        return TOO_LATE
    if refusal := ineligible(state, voter) or stale(state, decision):
        return refusal
    fault = _fault(state, decision, voter)
    return Refusal(code="invalid", message=fault) if fault else None


def stale(state: RequestState, decision: Decision) -> Refusal | None:
    """Refuse a decision on any revision but the current one.

    An approval that names no revision means revision 1, so it never approves an unseen edit.
    """
    named = decision.revision or (1 if decision.action == "approve" else state.revision)
    if named == state.revision:
        return None
    editors = [old.by for old in state.decisions if old.edited and (old.revision or 0) > named]
    cause = f"{editors[-1]} edited it" if editors else "it changed"
    return Refusal(
        code="stale",
        message=f"This request is at revision {state.revision}, not {named}"
        + (f": {cause}." if named < state.revision else ".")
        + " Look again, and name the revision that you saw.",
    )


def already_settled(state: RequestState) -> Refusal:
    via = [f" (via {last.via})" for last in state.decisions[-1:] if state.settled_by]
    message = f"This request is already {state.outcome}{''.join(via)}."
    return Refusal(code="settled", message=message)


def is_barred(state: RequestState, voter: Principal) -> bool:
    """For a voter who has no seat, tell whether a ban on self-approval is the reason."""
    return bool(eligible_rules(state.but(started_by=None, instructed_by=()), voter))


def why_no_seat(state: RequestState, voter: Principal) -> str | None:
    """Tell someone who might expect a vote why they have none."""
    people: tuple[Someone, ...] = (voter, *voter.stands_for)
    if is_barred(state, voter):
        barred = next((p for p in people if set(p.names) & set(state.starters)), None)
        started = barred is None or state.started_by in barred.names
        did = "started this" if started else "instructed this run"
        name = "You" if barred is voter else barred.name if barred else state.started_by
        return f"{name} {did}, and its rule does not allow self-approval."
    handed = handovers.standing(state)
    for person in people:
        holders = [rule.reassigned.get(name) for rule in state.rules for name in person.names]
        holders += (handovers.path(handed, n)[-1].to for n in person.names if n in handed)
        if holder := next(filter(None, holders), None):
            whose = "Your" if person is voter else f"{person.name}'s"
            return f"{whose} seat was handed to {holder}, so you have no vote on this request."
    for rule in state.rules:
        if not rule.delegation and seats.of(rule.but(delegation=True), voter, state.starters):
            return f"Rule {rule.name} takes no deputy's vote."
    return None


def ineligible(state: RequestState, voter: Principal) -> Refusal | None:
    """Refuse a voter who has no seat under any rule, and say why. Otherwise return None."""
    if eligible_rules(state, voter):
        return None
    named = (
        [rule.reassigned.get(name, name) for name in rule.approvers or ("any person",)]
        for rule in state.rules
    )
    asked = ", ".join(union(*named))
    stranger = f"{voter.name} is not an approver of this request. It asks: {asked}."
    return Refusal(code="ineligible", message=why_no_seat(state, voter) or stranger)


def uncounted(state: RequestState, decision: Decision, voter: Principal) -> Refusal | None:
    """Refuse an approval that passes `check`, but would count for nothing. An edit needs no seat.

    Someone who has already approved is not refused, so that sending an approval again is safe.
    """
    if decision.action != "approve" or _adds_something(state, decision, voter):
        return None
    if not any(seats.has_voted(rule, voter) for rule in state.rules):
        return Refusal(code="ineligible", message=why_filled(state, voter))
    nothing = "Your approval is already counted, and no rule that it met allows a grant."
    return Refusal(code="invalid", message=nothing) if decision.grant else None


def why_filled(state: RequestState, voter: Principal) -> str:
    """Tell a voter whose seats are all filled who has voted from them."""
    theirs = (seat for rule in state.rules for seat in seats.of(rule, voter, state.starters))
    names = {voter.name, *(name for seat in theirs for name in seat.stands_for(voter))}
    earlier = [vote for vote in state.approvals if names & {vote.by, *vote.stands_for}]
    who = listed(union(vote.credit for vote in earlier), "and") or "someone else"
    return f"Your approval cannot count, because {who} already voted from your seat."


def _adds_something(state: RequestState, decision: Decision, voter: Principal) -> bool:
    """Tell whether an approval fills a seat, or adds a grant to its sender's earlier vote."""
    gives = decision.grant and any(r.grantable and voter.name in r.votes for r in state.rules)
    return bool(gives) or any(seats.fillable(rule, voter, state.starters) for rule in state.rules)


def _fault(state: RequestState, decision: Decision, voter: Principal) -> str | None:
    if decision.action == "approve" and state.kind == "question":
        return "This request is a question: reply to it, or reject it."
    if decision.action == "reply":
        if state.kind != "question":
            return "This request is an approval: approve or reject it."
        if not (decision.answer or "").strip():
            return "The answer is empty."
        if state.multiple and decision.answer == "[]":
            return "Pick one or more of the choices."
        if state.choices and _chosen(state, decision.answer) is None:
            how_many = "a list of one or more of" if state.multiple else "one of"
            return f"The answer must be {how_many}: {', '.join(state.choices)}."
    if decision.grant:
        if decision.role != "person":
            return "Only a person can give a grant."
        if any(vote.grant and vote.by == decision.by for vote in state.approvals):
            return "You have already given a grant on this request."
        own = [r for r in eligible_rules(state, voter) if seats.may_vote(r, voter, state.starters)]
        if not own:
            return "A grant cannot be given in someone else's place."
        if all(rule.quorum > 1 for rule in own):
            return "A grant cannot stand in for a rule that needs several people."
        if decision.grant.scope == "run" and not (state.run_id or state.session):
            return "This request belongs to no run or session, so its grant needs `scope: agent`."
    return None


def takes_text(state: RequestState, text: str) -> bool:
    """Tell whether a request is a question to which this text is a valid answer."""
    fits = not state.choices or _chosen(state, text) is not None
    return state.kind == "question" and not state.has_form and fits


def _chosen(state: RequestState, answer: str | None) -> str | None:
    """Return the answer in the choices' own spelling and order, or None if it is not among them."""
    one = _choice(state, answer)
    if not state.multiple:
        return one
    named: Any = [one]
    if one is None:
        with suppress(ValueError, RecursionError):
            named = json.loads(answer or "")
    if not (named and isinstance(named, list) and all(isinstance(each, str) for each in named)):
        return None
    picked = {_choice(state, each) for each in named}
    return (
        None if None in picked else as_text([c for c in union(state.choices or ()) if c in picked])
    )


def _choice(state: RequestState, answer: str | None) -> str | None:
    choices = state.choices or ()
    if answer in choices:
        return answer
    loose = [c for c in choices if c.strip().casefold() == (answer or "").strip().casefold()]
    return loose[0] if len(loose) == 1 else None


# Decisions


def decide(state: RequestState, decision: Decision, voter: Principal) -> RequestState:
    """Count a person's or channel's decision. A retry, or what `check` refuses, changes nothing."""
    if is_repeat(state, decision) or check(state, decision, voter):
        return state
    if decision.action == "approve" and not _adds_something(state, decision, voter):
        return state
    return _count_seats(state, decision, voter)


def edit(
    state: RequestState,
    decision: Decision,
    voter: Principal,
    subject: str,
    terms: Sequence[Terms],
    roster: Roster,
) -> RequestState:
    """Start a revision with edited arguments, clear the votes, and count the editor's vote.

    `terms` are those of the rules that match the new arguments. Empty `terms` mean that policy
    allows the edited call. A new rule's deadline counts from when the request opened, not from the
    edit.
    """
    if is_repeat(state, decision) or check(state, decision, voter):
        return state
    before = {(rule.name, rule.fingerprint): rule for rule in state.rules}
    rules = []
    for new in terms:
        if kept := before.get((new.name, new.fingerprint)):
            rule = _renewed(kept, new)
        else:
            rule = fresh_rule(new, _after(state.opened_at, new.timeout))
        # The edit can bring in a rule whose own deadline has passed: a new rule, or one that had
        # been met. Give that rule the request's deadline, so that the request does not expire at
        # once.
        rules.append(rule if rule.deadline > decision.at else rule.but(deadline=state.expires_at))
    escalated = escalate(state.but(rules=tuple(rules)), decision.at).rules
    seated = tuple(handovers.applied(state, rule, roster) for rule in escalated)
    state = state.but(rules=seated, subject=subject, revision=state.revision + 1)
    return _count_seats(state, decision.but(edited=True), voter)


def _renewed(kept: RuleState, new: Terms) -> RuleState:
    """Clear a rule's votes, and keep its timers. Its approvers may depend on the new arguments."""
    added = (step.approvers for step in kept.escalate[: kept.escalated])
    approvers = new.approvers and union(new.approvers, *added) if kept.escalated else new.approvers
    rule = kept.but(votes=(), stood_for=(), places={}, met=False, held=False, opinions=())
    rule = rule.but(error=new.error, decider=new.decider, budget=new.budget, note=new.note)
    return rule.but(approvers=approvers)


def wants_opinion(state: RequestState, rule_name: str, revision: int) -> bool:
    """Tell whether a rule's decider is still awaited on this revision of the request."""
    awaited = [rule.name for rule in state.rules if rule.awaits_decider]
    return state.pending and revision == state.revision and rule_name in awaited


def advise(
    state: RequestState, rule_name: str, revision: int, opinions: Sequence[Opinion], now: datetime
) -> RequestState:
    """Apply the opinions of a rule's decider and its fallbacks. The last opinion decides."""
    if not wants_opinion(state, rule_name, revision):
        return state
    if now >= state.expires_at:
        if not waits_for_decider(state, now):
            return state
        now = state.expires_at - timedelta(microseconds=1)  # The votes came in time.
    last = opinions[-1]
    passed = last.verdict == "pass" or state.kind == "question"

    def advised(rule: RuleState) -> RuleState:
        return rule.but(opinions=tuple(opinions), met=rule.held and passed, held=False)

    state = state.but(rules=tuple(advised(r) if r.name == rule_name else r for r in state.rules))
    if passed:
        return _tally(state, now, state.approvals[-1].by) if state.approvals else state
    decision = Decision(
        id=f"{rule_name}:{revision}",
        action="approve" if last.verdict == "approve" else "reject",
        by=last.decider,
        role="decider",
        via="decider",
        at=now,
        rules=(rule_name,),
    )
    return _count(state, _with_note(decision, last.reason or None))


def use_grant(state: RequestState, decision: Decision) -> RequestState:
    """Let a grant meet the rules of quorum 1 that `decision.rules` names."""
    giver = Someone(name=decision.by)
    open_to = (r for r in state.unmet if r.quorum == 1 and not seats.is_aside(r, giver))
    names = tuple(rule.name for rule in open_to if rule.name in decision.rules)
    if not state.pending or state.kind == "question" or state.revision > 1 or not names:
        return state
    return state if is_repeat(state, decision) else _count(state, decision.but(rules=names))


def _count_seats(state: RequestState, decision: Decision, voter: Principal) -> RequestState:
    """Count a decision under each rule where its voter has a seat, and note whose seat it was."""
    counted: dict[str, tuple[str, ...]] = {}
    for rule in eligible_rules(state, voter):
        if seats.fillable(rule, voter, state.starters):
            counted[rule.name] = seats.in_place_of(rule, voter, state.starters)
        elif decision.action != "approve":
            counted[rule.name] = seats.of(rule, voter, state.starters)[0].stands_for(voter)
        elif voter.name in rule.votes:
            counted[rule.name] = ()
    if decision.action == "approve":
        state = state.but(rules=tuple(seats.fill(r, voter, state.starters) for r in state.rules))
    return _count(state, decision.but(rules=tuple(counted), stands_for=union(*counted.values())))


def _count(state: RequestState, decision: Decision) -> RequestState:
    decision = decision.but(revision=state.revision)
    state = state.but(decisions=(*state.decisions, decision))
    by, at = decision.by, decision.at
    if decision.action == "reject":
        return _settle(
            state, "rejected", at, by, reason=decision.reason, stop_run=decision.stop_run
        )
    if decision.action == "reply":
        answer = _chosen(state, decision.answer) or decision.answer
        return _settle(state, "answered", at, by, answer=answer)
    rules = (_vote(r, decision) if r.name in decision.rules else r for r in state.rules)
    return _tally(state.but(rules=tuple(rules)), at, by)


def _tally(state: RequestState, at: datetime, by: str) -> RequestState:
    if not state.unmet:
        return _settle(state, "approved", at, by)
    return state.but(expires_at=min(rule.deadline for rule in state.unmet))


def _vote(rule: RuleState, decision: Decision) -> RuleState:
    if decision.role == "decider":
        return rule.but(met=True)
    if not (decision.role == "grant" or rule.met or len(rule.votes) >= rule.quorum):
        return rule
    # Votes must wait for the rule's decider, or a quick approval would get round a rejection.
    return rule.but(met=not rule.awaits_decider, held=rule.awaits_decider)


# Cancelling, reopening, and settling by policy


def cancel(state: RequestState, reason: str, now: datetime) -> RequestState:
    return _settle(state, "cancelled", now, reason=reason) if state.pending else state


def reopen(
    state: RequestState, subject: str, terms: Sequence[Terms], roster: Roster, now: datetime
) -> RequestState:
    """Ask again, from the start, about an approved call whose preview, facts or budget changed."""
    if state.status != "approved":
        return state
    kept = {"id", "run_id", "call_id", "kind", "started_by", "end_user", "session"}
    kept |= {"instructed_by", "version", "recounts", "decisions", "channels"}
    fields = {name: getattr(state, name) for name in kept}
    fresh = open_request(terms, now, subject=subject, revision=state.revision + 1, **fields)
    rules = tuple(handovers.applied(state, rule, roster) for rule in fresh.rules)
    return fresh.but(created_at=state.created_at, rules=rules, reassignments=state.reassignments)


def settled_by_policy(allowed: bool, reason: str, now: datetime, **fields: Any) -> RequestState:
    """Make an external request that policy allows or denies outright, so that it never waits."""
    state = RequestState(kind="approval", created_at=now, opened_at=now, expires_at=now, **fields)
    action: Action = "approve" if allowed else "reject"
    decision = Decision(
        id="policy", action=action, by="policy", role="policy", via="policy", at=now
    )
    return _count(state, _with_note(decision, reason))


def _with_note(decision: Decision, note: str | None) -> Decision:
    return decision.but(comment=note) if decision.action == "approve" else decision.but(reason=note)


def _settle(
    state: RequestState, status: RequestStatus, at: datetime, by: str | None = None, **more: Any
) -> RequestState:
    return state.but(status=status, settled_at=at, settled_by=by, **more)


def fresh_rule(terms: Terms, deadline: datetime) -> RuleState:
    """Return a rule's state with no votes or timers yet."""
    return RuleState(deadline=deadline, **{n: getattr(terms, n) for n in Terms.model_fields})


def _after(start: datetime, seconds: float) -> datetime:
    return start + timedelta(seconds=seconds)
