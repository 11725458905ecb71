"""What a person is offered, and how they are told what came of it."""

from datetime import timedelta
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.core.calls.verdicts import Terms
from sayso.core.errors import Conflict, Unavailable
from sayso.core.people.principals import Principal
from sayso.core.requests import machine
from sayso.core.requests.decisions import Decision
from sayso.core.requests.permissions import permissions
from sayso.core.requests.state import CallProgress, Request
from sayso.core.wording import statements
from tests.unit.requests.test_machine import GROUPS, START, people, person, rule_sets, seeded

TWO = Terms(name="big", timeout=60, approvers=("finance",), quorum=2)


def opened(terms, started_by=None):
    about = {"id": "req_1", "run_id": "run_1", "call_id": "call_1", "subject": "entry_1"}
    return machine.open_request(terms, START, kind="approval", started_by=started_by, **about)


def vote(by, action="approve", at=START, **fields):
    id = f"{by} {action} {at}"
    return Decision(id=id, action=action, by=by, role="person", via="api", at=at, **fields)


def after(state, *votes):
    for each in votes:
        if not machine.check(state, each, person(each.by)):
            state = machine.decide(state, each, person(each.by))
    return state


@seeded
@given(rule_sets(), st.none() | people, st.lists(people, max_size=3), people, st.integers(0, 120))
def test_what_is_offered_is_what_the_state_machine_would_count(terms, starter, before, name, late):
    state, now = after(opened(terms, starter), *map(vote, before)), START + timedelta(seconds=late)
    can = permissions(state, Principal(name=name, role="person", groups=GROUPS[name]), now)
    state = machine.advance(state, now)

    def needed(state):
        return [rule.quorum - len(rule.votes) for rule in state.unmet]

    approved = after(state, vote(name, at=now))
    assert can.approve == (needed(approved) != needed(state))
    assert can.settles == (state.pending and approved.status == "approved")
    assert can.reject == (state.pending and not after(state, vote(name, "reject", now)).pending)
    assert can.approve or not (can.awaited or can.grant)
    assert bool(can.why_not) != can.approve


@pytest.mark.parametrize(
    ("votes", "said", "kind"),
    [
        (
            [vote("ben")],
            "Vote counted. It still needs 1 more from finance (rule big).",
            "accepted",
        ),
        ([vote("ben"), vote("cy")], "Approved by ben and cy. The call is done.", "accepted"),
        ([vote("ben", "reject")], "Rejected by ben. The agent is told.", "ended"),
        (
            [vote("ben", "reject", stop_run=True)],
            "Rejected by ben, which stopped the run.",
            "ended",
        ),
    ],
)
def test_a_decision_is_answered_with_how_the_request_now_stands(votes, said, kind):
    state = after(opened([TWO]), *votes)
    statement = statements.of_decision(shown(state, "succeeded"), state.decisions[-1])
    assert (str(statement), statement.kind) == (said, kind)


def test_a_vote_on_a_request_that_then_expired_does_not_read_as_a_yes():
    state = machine.advance(after(opened([TWO]), vote("ben")), START + timedelta(days=1))
    statement = statements.of_decision(state, state.decisions[0])
    assert (statement.kind, statement.title) == ("refused", "It was not approved")


@pytest.mark.parametrize(
    ("extra", "title"),
    [
        ({"code": "stale", "revision": 2}, "This request changed. Look again"),
        ({"code": "settled", "settled_by": "cy"}, "Someone else decided first"),
        ({"code": "settled", "settled_by": "ben"}, "You had already decided this"),
        ({"code": "settled", "settled_by": None}, "Too late"),
        ({}, "Nothing changed"),
    ],
)
def test_a_refusal_is_worded_by_its_code_whatever_its_message_says(extra, title):
    error = Conflict("It is already stale, and has changed.", **extra)
    assert statements.of_refusal(error, "ben").title == title


def test_the_holder_of_a_link_is_not_told_which_server_is_down():
    error = Unavailable("Temporal at temporal.internal is unreachable")
    assert "temporal.internal" in str(statements.of_refusal(error))
    assert "temporal.internal" not in str(statements.of_refusal(error, signed_in=False))


def shown(state, call_status, result=None):
    return Request(**dict(state), agent="support", call_status=call_status, call_result=result)


@pytest.mark.parametrize("status", sorted(set(get_args(CallProgress)) - {"answered", "invalid"}))
def test_an_approval_is_drawn_as_a_yes_only_once_its_call_is_done(status):
    request = shown(after(opened([TWO]), vote("ben"), vote("cy")), status, "Its words.")
    statement = statements.of_request(request)
    assert (statement.kind == "accepted") == (status in ("succeeded", "handed_over"))
    assert "the call " in str(statement).lower() and str(statement).endswith("Its words.")
    in_a_channel = str(statements.of_request(request, results=False))
    assert ("Its words." in in_a_channel) == (statement.kind == "failed")
