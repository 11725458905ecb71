"""No mix of absences, reassignments, grants and edits gives a human two seats, or a starter one."""

from datetime import timedelta
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.core.calls.verdicts import Escalation, Terms
from sayso.core.people.principals import Away, Principal
from sayso.core.people.roster import Roster
from sayso.core.requests import grants, machine
from sayso.core.requests.decisions import GrantTerms, Refusal
from sayso.core.requests.permissions import permissions
from sayso.core.requests.reassigning import reassign
from sayso.core.requests.state import RequestState
from tests.unit.requests.test_machine import START, decision, opened

STARTER = "ben"
# `benny` is what the provider calls ben, and `cyd` cy. Each may come and vote under either name.
HUMAN = {"benny": "ben", "cyd": "cy"}
PEOPLE = {
    person.name: person
    for person in [
        Principal(name="ana", groups=("support",), admin=True),
        Principal(name="ben", groups=("finance",), admin=True, aliases=("benny",)),
        Principal(name="benny", groups=("finance",), aliases=("ben",)),
        Principal(name="cy", groups=("finance",), aliases=("cyd",)),
        Principal(name="cyd", groups=("finance",), aliases=("cy",)),
        Principal(name="dee", groups=("finance", "support")),
        Principal(name="eve"),
        Principal(name="flo"),
    ]
}
thorough = settings(derandomize=True, max_examples=300, deadline=None, database=None)

names = st.sampled_from(list(PEOPLE))
approvers = st.sampled_from(
    [("finance",), ("finance",), ("support",), ("cy", "dee"), ("ben", "ana")]
)
terms = st.builds(
    Terms,
    name=st.sampled_from("ab"),
    timeout=st.just(100),
    approvers=approvers | approvers | st.none(),
    quorum=st.sampled_from([1, 2, 2, 3]),
    self_approval=st.booleans(),
    delegation=st.sampled_from([True, True, True, False]),
    escalate=st.lists(st.builds(Escalation, after=st.just(5), approvers=approvers), max_size=1),
)
rule_sets = st.lists(terms, min_size=1, max_size=2, unique_by=lambda rule: rule.name)
events = st.one_of(
    st.tuples(st.sampled_from(["approve", "approve", "approve", "grant", "back"]), names),
    st.tuples(st.just("approve"), names),
    st.tuples(st.just("away"), names, names),
    st.tuples(st.just("reassign"), names, names, names),
    st.tuples(st.just("hand on"), names, names),
    st.tuples(st.just("edit"), names, st.none() | rule_sets),
    st.tuples(st.sampled_from(["wait", "reopen"])),
)
absences = st.dictionaries(names, names)
stories = given(rule_sets, absences, st.lists(events, min_size=6, max_size=25))


def human(name):
    return HUMAN.get(name, name)


def roster(away):
    until = START + timedelta(days=1)
    absent = [Away(name=name, to=to, until=until) for name, to in away.items() if name != to]
    return Roster(PEOPLE).with_absences(absent, START)


def play(rules, away, story):
    """Yield the state after each event, and the roster of that moment."""
    state, now, away = opened(rules), START, dict(away)
    for number, (action, *rest) in enumerate(story):
        people = roster(away).people
        who = people[rest[0]] if rest else None
        vote = who and decision("approve", who.name, now, str(number), revision=state.revision)
        if action == "approve":
            state = machine.decide(state, vote, who)
        elif action == "grant":
            state = machine.decide(state, vote.but(grant=GrantTerms()), who)
            given = grants.Grant.model_construct(id=vote.id, by=who.name, rules={"a": "", "b": ""})
            met = grants.rules_met(given, who, state.rules, state.started_by)
            state = machine.use_grant(state, given.vote(met, now).but(id=f"used {number}"))
        elif action == "edit":
            state = machine.edit(state, vote, who, f"s{number}", rest[1] or rules, roster(away))
        elif action in ("reassign", "hand on"):
            holder, to = people[rest[-2]], people[rest[-1]]
            moved = reassign(state, vote.but(action="reassign"), who, holder, to)
            state = state if isinstance(moved, Refusal) else moved
        elif action in ("away", "back"):
            away[who.name] = rest[-1]
        elif action == "reopen":
            state = machine.reopen(state, f"s{number}", rules, roster(away), now)
        else:
            state = machine.advance(state, now := now + timedelta(seconds=5))
        yield state, roster(away)


def is_named(rule, name):
    return rule.approvers is None or bool({name, *PEOPLE[name].groups} & set(rule.approvers))


def check_seats(state):
    for rule in state.rules:
        assert len({human(name) for name in rule.votes}) == len(rule.votes)
        # Each vote spends someone whom the rule names, and another one than every other vote.
        spent = {human(n) for n in (*rule.votes, *rule.stood_for) if is_named(rule, n)}
        assert len(spent) >= len(rule.votes)
        granted = any(d.role == "grant" and rule.name in d.rules for d in state.approvals)
        assert rule.met == (len(rule.votes) >= rule.quorum or granted)
        assert rule.quorum == 1 or not granted
    if len(state.rules) == 1:
        votes = {d.by: d for d in state.approvals[::-1] if d.rules and d.role == "person"}
        involved = [{human(n) for n in (d.by, *d.stands_for)} for d in votes.values()]
        assert sum(map(len, involved)) == len(set().union(*involved))


def check_starter(state):
    for rule in (rule for rule in state.rules if not rule.self_approval):
        voters = [d.by for d in state.approvals if rule.name in d.rules]
        choosers = (*rule.moved_by, *rule.reassigned.values())
        assert STARTER not in map(human, (*voters, *rule.votes, *rule.stood_for, *choosers))


@thorough
@stories
def test_no_human_fills_two_seats_and_no_seat_is_filled_twice(rules, away, story):
    for state, _ in play(rules, away, story):
        check_seats(state)
        assert RequestState.model_validate_json(state.model_dump_json()) == state


@thorough
@stories
def test_no_starter_gets_round_self_approval(rules, away, story):
    for state, _ in play(rules, away, story):
        check_starter(state)


def test_both_hold_in_every_state_that_five_people_can_reach():
    """Random stories seldom line up a reassignment and two deputies, so this tries them all."""
    cast = [PEOPLE[name] for name in ("ana", "ben", "cy", "dee", "eve")]
    voters = [roster({away.name: by.name}).people[by.name] for by, away in product(cast, cast)]
    moves = [move for move in product(cast, repeat=3) if move[0].admin or move[0] is move[1]]
    rule = Terms(name="a", timeout=100, approvers=("finance",), quorum=2, delegation=True)
    waiting, seen, approved = [opened([rule.but(self_approval=False)])], set(), 0
    for state in waiting:
        check_seats(state)
        check_starter(state)
        approved += state.status == "approved"
        id = str(len(state.decisions) + len(state.reassignments))
        sent = {by.name: decision("approve", by.name, START, id) for by in cast}
        voted = (machine.decide(state, sent[by.name], by) for by in voters)
        moved = (reassign(state, sent[move[0].name], *move) for move in moves)
        for after in (*voted, *moved) if state.pending else ():
            if not isinstance(after, Refusal):
                (now,) = after.rules
                key = (
                    now.votes,
                    now.stood_for,
                    *map(frozenset, (now.reassigned.items(), now.moved_by)),
                )
                if key not in seen:
                    seen.add(key)
                    waiting.append(after)
    assert approved > 50


@thorough
@stories
def test_a_stand_in_counts_only_where_delegation_is_on_and_is_offered_what_counts(
    rules, away, story
):
    steps = list(play(rules, away, story))
    for state, _ in steps:
        for rule in state.rules:
            if not rule.delegation:
                assert all(is_named(rule, name) for name in rule.votes)
                assert not (rule.stood_for or rule.reassigned)
    state, present = steps[len(steps) // 2]
    for person in present.people.values():
        vote = decision("approve", person.name, id="last", revision=state.revision)
        after = machine.decide(state, vote, person)
        helped = state.pending and any(
            not old.met and new.votes != old.votes
            for old, new in zip(state.rules, after.rules, strict=True)
        )
        assert permissions(state, person, START).approve == helped


FINANCE = Terms(name="a", timeout=100, approvers=("cy", "dee"), quorum=2, delegation=True)


def last(rules, away, *story):
    return [state for state, _ in play(rules, away, story)][-1]


@pytest.mark.parametrize(
    ("away", "story", "votes"),
    [
        ({"cy": "eve", "dee": "eve"}, ["eve", "eve"], ["eve (for cy and dee)"]),
        ({"cy": "eve", "dee": "eve"}, ["eve", "cy"], ["eve (for cy and dee)", "cy"]),
        ({"cy": "eve"}, ["eve", "cy", "dee"], ["eve (for cy)", "dee"]),
        ({"cy": "eve"}, ["cy", "eve"], ["cy"]),
        ({"cy": "dee"}, ["dee", "dee", "cy"], ["dee", "cy"]),
        ({"cy": "eve", "eve": "flo"}, ["flo"], []),
    ],
)
def test_deputies_fill_one_seat_each_and_do_not_chain(away, story, votes):
    state = last([FINANCE], away, *(("approve", name) for name in story))
    assert [vote.credit for vote in state.approvals] == votes
    assert state.pending == (len(votes) < 2)


def test_a_seat_goes_on_and_back_and_its_holders_deputy_fills_it():
    story = [("hand on", "cy", "eve"), ("approve", "cy"), ("hand on", "eve", "flo")]
    state = last([FINANCE], {"flo": "ana"}, *story, ("approve", "eve"), ("approve", "ana"))
    assert [vote.credit for vote in state.approvals] == ["ana (for flo and cy)"]
    back = last([FINANCE], {}, *story, ("hand on", "flo", "cy"), ("approve", "cy"))
    assert (back.rules[0].reassigned, back.approved_by) == ({}, ("cy",))


def test_an_admin_never_gets_a_seat_that_they_moved():
    moved = ("reassign", "ana", "cy", "eve")
    for way in [
        ("away", "eve", "ana"),
        ("hand on", "eve", "ana"),
        ("reassign", "ana", "eve", "ana"),
    ]:
        state = last([FINANCE], {}, moved, way, ("approve", "ana"))
        assert (state.rules[0].reassigned, state.approvals) == ({"cy": "eve"}, ())


def test_an_edit_that_names_another_owner_takes_the_vote_from_the_first():
    cys, dees = (FINANCE.but(approvers=(name,), quorum=1) for name in ("cy", "dee"))
    state = last([cys], {}, ("hand on", "cy", "eve"), ("edit", "eve", [dees]), ("approve", "cy"))
    assert (state.pending, state.rules[0].approvers, state.rules[0].votes) == (True, ("dee",), ())


def test_whoever_handed_a_seat_on_is_refused_as_a_deputy_and_the_new_holder_can_vote():
    story = [("hand on", "cy", "eve"), ("approve", "cy"), ("approve", "eve"), ("approve", "dee")]
    state = last([FINANCE], {"dee": "cy"}, *story)
    assert [vote.credit for vote in state.approvals] == ["eve (for cy)", "dee"]


def test_a_stored_request_whose_seat_was_blocked_by_its_owners_vote_as_a_deputy_goes_on():
    handed = last([FINANCE], {}, ("hand on", "cy", "eve"))
    stored = handed.model_dump(mode="json", exclude={"rules": {0: {"aside", "places"}}})
    stored["rules"][0] |= {"votes": ["cy"], "stood_for": ["dee"]}
    state = RequestState.model_validate(stored)
    assert machine.decide(state, decision("approve", "eve"), PEOPLE["eve"]).status == "approved"


def test_a_deputys_vote_never_moves_to_someone_who_voted_under_another_name():
    rule = FINANCE.but(approvers=("finance",), quorum=3)
    story = [("approve", "eve"), ("approve", "cyd"), ("approve", "dee")]
    state = last([rule], {"dee": "eve", "cy": "eve"}, *story)
    assert state.rules[0].votes == ("eve", "cyd")


def test_a_seat_that_could_not_be_handed_on_stays_with_its_owner_through_an_edit():
    one = FINANCE.but(approvers=("cy",), quorum=1)
    rules = [one, one.but(name="b", delegation=False)]
    story = [("hand on", "cy", "eve"), ("edit", "eve", None), ("approve", "cy")]
    state = last(rules, {}, *story)
    assert [rule.votes for rule in state.rules] == [("eve",), ("cy",)]


def test_an_escalation_of_another_rule_gives_no_vote_to_someone_who_stepped_aside():
    one, to_cy = FINANCE.but(approvers=("cy",), quorum=1), Escalation(after=5, approvers=("cy",))
    rules = [one, one.but(name="b", approvers=("dee",), escalate=(to_cy,), delegation=False)]
    state = last(rules, {}, ("hand on", "cy", "eve"), ("wait",), ("approve", "cy"))
    assert (state.rules[1].approvers, state.approvals) == (("dee", "cy"), ())


def test_a_seat_that_the_starter_moved_does_not_reach_a_rule_that_bans_self_approval():
    one = FINANCE.but(approvers=("cy",), quorum=1)
    strict = [one.but(name="b", self_approval=False)]
    state = last([one], {}, ("reassign", STARTER, "cy", "eve"), ("edit", "eve", strict))
    assert (state.pending, state.rules[0].reassigned) == (True, {})


def test_a_handed_seat_outlasts_its_owners_place_in_the_roster_through_an_edit():
    rule = FINANCE.but(approvers=("finance",), quorum=1)
    handed, eve = last([rule], {}, ("hand on", "cy", "eve")), PEOPLE["eve"]
    edit = decision("approve", "eve", id="edit")
    assert machine.edit(handed, edit, eve, "s1", [rule], Roster({"eve": eve})).status == "approved"
