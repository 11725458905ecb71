"""Recounting an approved request's votes under the current rules, which may be stricter."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sayso.core.calls.verdicts import Terms
from sayso.core.people.principals import Absent, Principal
from sayso.core.people.roster import Roster
from sayso.core.requests import handovers, machine, seats
from sayso.core.requests.decisions import Decision
from sayso.core.requests.permissions import able_to_vote
from sayso.core.requests.state import RequestState, RuleState


def recount(
    state: RequestState, terms: Sequence[Terms], roster: Roster, now: datetime
) -> RequestState:
    """Count an approved request's votes under each rule that is new or has changed.

    If the votes meet all such rules, the state is returned unchanged. Otherwise the request is
    pending again: it keeps its votes, and asks for the rest. Only the votes of people, end users
    and channels carry over. So a grant never meets a changed rule, and a decider that had approved
    is asked again.
    """
    known = {rule.fingerprint for rule in state.rules}
    recounted = (_recounted(state, t, roster) for t in terms if t.fingerprint not in known)
    missing = {
        rule.name: rule.but(deadline=now + timedelta(seconds=rule.timeout))
        for rule in recounted
        if not rule.met
    }
    if not missing:
        return state
    return state.but(
        status="pending",
        settled_at=None,
        settled_by=None,
        opened_at=now,
        expires_at=min(rule.deadline for rule in missing.values()),
        rules=tuple(({rule.name: rule for rule in state.rules} | missing).values()),
        recounts=state.recounts + 1,
        announced=0,
    )


def may_need_more(state: RequestState, terms: Sequence[Terms], roster: Roster) -> list[str]:
    """Name the new or changed rules that a pending request's approval may fail in a recount."""

    def is_met_by(rule: RuleState, new: Terms) -> bool:
        voters = {voter.name for voter in able_to_vote(rule, roster, None)}
        return (
            voters <= {voter.name for voter in able_to_vote(new, roster, None)}
            and rule.quorum >= new.quorum
            and (new.self_approval or not rule.self_approval)
            and not (rule.decider or new.decider)
        )

    known = {rule.fingerprint for rule in state.rules}
    changed = (each for each in terms if each.fingerprint not in known)
    return [new.name for new in changed if not any(is_met_by(rule, new) for rule in state.rules)]


def _recounted(state: RequestState, terms: Terms, roster: Roster) -> RuleState:
    rule = handovers.applied(state, machine.fresh_rule(terms, state.expires_at), roster)
    old = next((each for each in state.rules if each.name == terms.name), None)
    if old and old.decider == rule.decider and old.opinions and old.opinions[-1].verdict == "pass":
        rule = rule.but(opinions=old.opinions)
    for vote in state.approvals:
        if vote.is_a_vote:
            rule = _with_vote(state, rule, vote, roster)
    has_quorum = len(rule.votes) >= rule.quorum
    return rule.but(
        met=has_quorum and not rule.awaits_decider, held=has_quorum and rule.awaits_decider
    )


def _with_vote(state: RequestState, rule: RuleState, vote: Decision, roster: Roster) -> RuleState:
    """Count an earlier vote under a new or changed rule, if its voter has a seat under that rule.

    Groups are taken from the current roster. Escalations, and whom the voter stood in for, are
    taken as they were at the time of the vote.
    """
    voter = next(
        (v for v in roster.named([vote.by]) if (v.name, v.role) == (vote.by, vote.role)), None
    )
    if vote.role == "end_user":
        voter = Principal(name=vote.by, role="end_user")
    if voter is None or not voter.was(vote.by, vote.at):
        return rule
    absent = (roster.people[name] for name in vote.stands_for if name in roster.people)
    voter = voter.but(stands_for=tuple(Absent.of(person, vote.at) for person in absent))
    (then,) = machine.escalate(state.but(status="pending", rules=(rule,)), vote.at).rules
    then = seats.fill(then, voter, state.starters)
    return rule.but(votes=then.votes, stood_for=then.stood_for, places=then.places)
