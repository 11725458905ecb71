"""An exhaustive search over votes, deputies, reassignments, escalations and changes of rule.

Each state is compared with a model that knows only who stepped aside and which seats each vote
could fill. The model matches votes to seats by brute force.
"""

from collections import defaultdict
from datetime import timedelta
from itertools import combinations, product
from typing import NamedTuple

import pytest

from sayso.core.calls.verdicts import Escalation, Terms
from sayso.core.people.principals import Absent, Principal
from sayso.core.people.roster import Roster
from sayso.core.requests import machine
from sayso.core.requests.decisions import GrantTerms, Refusal
from sayso.core.requests.permissions import permissions
from sayso.core.requests.reassigning import reassign
from sayso.core.requests.recount import recount
from sayso.core.requests.state import RequestState
from tests.unit.requests.test_machine import START, decision, opened

ADMIN = Principal(name="ana", admin=True)
PEOPLE = {name: Principal(name=name, groups=("finance",)) for name in ("ben", "cy")}
PEOPLE |= {name: Principal(name=name) for name in ("dee", "eve")}
ROSTER = Roster(PEOPLE | {"ana": ADMIN})
LATER = START + timedelta(seconds=5)


def rule(name, *approvers, **terms):
    terms = {"quorum": 2, "delegation": True} | terms
    return Terms(name=name, fingerprint=name, timeout=100, approvers=approvers, **terms)


def as_deputy(name, *absent):
    stands_for = (Absent(name=each, groups=PEOPLE[each].groups, until=LATER) for each in absent)
    return PEOPLE[name].but(stands_for=tuple(stands_for))


class Search(NamedTuple):
    rules: list[Terms]
    """The request opens under the first. An edit, a reopening or a recount moves it to any."""
    people: tuple[str, ...]
    most_absent: int
    """For how many people one deputy may stand in."""
    movers: tuple[str, ...]
    """Whose seats may be handed on."""


TO_DEE = (Escalation(after=5, approvers=("dee",)),)
FOUR, THREE = tuple(PEOPLE), ("ben", "cy", "dee")
EDITED = [
    rule("one", "ben", quorum=1),
    rule("either", "finance", quorum=1),
    rule("both", "finance"),
    rule("in person", "finance", delegation=False),
    rule("escalating", "ben", escalate=TO_DEE),
]
SEARCHES = {
    "two votes": Search([rule("two", "finance", escalate=TO_DEE)], FOUR, 2, FOUR),
    "three votes": Search([rule("three", "finance", quorum=3, escalate=TO_DEE)], FOUR, 2, ()),
    "changing rules": Search(EDITED, THREE, 1, THREE),
}


class Node(NamedTuple):
    state: RequestState
    aside: frozenset = frozenset()
    """Who has handed on a seat, and has not been handed it back."""
    ballots: frozenset = frozenset()
    """Each counted vote, as its voter and the seats that it could fill."""
    story: tuple = ()

    @property
    def rule(self):
        return self.state.rules[0]

    @property
    def key(self):
        rule, latest = self.rule, {moved.holder: moved.to for moved in self.state.reassignments}
        paths = frozenset((name, latest[name]) for name in self.aside)
        seated = frozenset(rule.reassigned.items()), frozenset(rule.stood_for)
        return self.state.status, rule.name, rule.escalated, *seated, paths, self.ballots


def named_by(approvers):
    return [name for name, person in PEOPLE.items() if {name, *person.groups} & {*approvers}]


def seats_of(node, *, to_come=False):
    """List the seats that can be voted from, each as its owner and holder."""
    later = (name for step in node.rule.escalate if to_come for name in step.approvers)
    owners = named_by([*node.rule.approvers, *later])
    seats = ((owner, node.rule.reassigned.get(owner, owner)) for owner in owners)
    gone = node.aside - {*node.rule.votes, *node.rule.stood_for}
    return {(owner, holder) for owner, holder in seats if holder not in gone}


def ballot(node, voter):
    absent = (each.name for each in voter.stands_for if node.rule.delegation)
    holders = set() if voter.name in node.aside else {voter.name, *absent} - node.aside
    return voter.name, frozenset(s for s in seats_of(node, to_come=True) if s[1] in holders)


def can_all_count(node, ballots):
    """Tell whether each vote can have a seat, with no human behind two of the votes."""
    present = seats_of(node)
    options = ([{voter, *seat} for seat in seats & present] for voter, seats in ballots)
    return any(sum(map(len, way)) == len(set().union(*way)) for way in product(*options))


def sent(node, voter, **fields):
    state = node.state
    at = LATER if node.rule.escalated else START
    id = str(len(state.decisions) + len(state.reassignments))
    return decision("approve", voter.name, at, id, revision=state.revision, **fields)


def vote(node, voter):
    """Return the node after an approval, or None if it changes nothing. Check it either way."""
    state, approval = node.state, sent(node, voter)
    refusal = machine.check(state, approval, voter) or machine.uncounted(state, approval, voter)
    after, ballots = machine.decide(state, approval, voter), [*node.ballots, ballot(node, voter)]
    counted = after.rules[0].votes != node.rule.votes
    story = (*node.story, ("vote", voter.name, *(each.name for each in voter.stands_for)))
    assert not (counted and voter.name in node.aside), ("whoever stepped aside stays aside", story)
    assert refusal or voter.name in after.rules[0].votes, ("an accepted vote counts", story)
    assert not (refusal and counted), ("a refused vote does not count", story)
    if can_all_count(node, ballots):
        assert counted, ("no vote takes the seat that a later voter needs", story)
    else:
        assert not counted, ("no human counts twice", story)
    return Node(after, node.aside, frozenset(ballots), story) if counted else None


def check_aside(node):
    for person in (PEOPLE[name] for name in node.aside):
        grant = sent(node, person, role="grant", rules=(node.rule.name,))
        gives = sent(node, person, grant=GrantTerms())
        assert (
            machine.use_grant(node.state.but(revision=1), grant).pending
            and machine.check(node.state, gives, person)
            and not permissions(node.state, person, START).reject
        ), ("whoever stepped aside stays aside", node.story, person.name)


def handed_on(node, search):
    for holder, to in product(search.movers, search.people):
        by, giver = (ADMIN if holder == "cy" else PEOPLE[holder]), PEOPLE[holder]
        after = reassign(node.state, sent(node, by), by, giver, PEOPLE[to])
        if not isinstance(after, Refusal):
            aside = node.aside - {to} if to in node.aside else node.aside | {holder}
            yield Node(after, aside, node.ballots, (*node.story, ("hand", holder, to)))


def under_other_rules(node, search, voters):
    """Yield what an edit makes of a pending request, and a reopening or a recount of another."""
    state, aside = node.state, node.aside
    for terms in search.rules if search.rules[1:] else ():
        story = (*node.story, ("to rule", terms.name))
        if state.pending:
            edits = (
                (v, machine.edit(state, sent(node, v), v, "s", [terms], ROSTER)) for v in voters
            )
            found = [(voter, after) for voter, after in edits if after is not state]
        else:
            found = [(None, machine.reopen(state, "s", [terms], ROSTER, START))]
            again = recount(state, [terms], ROSTER, START)
            if again.pending:
                assert aside.isdisjoint(again.rules[-1].votes), ("recounted though aside", story)
                check_aside(Node(again.but(rules=again.rules[-1:]), aside, story=story))
        for editor, after in found:
            new = Node(after, aside, frozenset(), story)
            assert not editor or editor.name not in aside, ("edited though aside", story)
            check_handed_over(new)
            yield new._replace(ballots=frozenset([ballot(new, editor)] if new.rule.votes else ()))


def check_handed_over(node):
    """Check that under a new rule each seat is with its last holder, unless they have another."""
    latest, ends = {moved.holder: moved.to for moved in node.state.reassignments}, defaultdict(list)
    for owner in named_by(node.rule.approvers) if node.rule.delegation else ():
        holder = owner
        while holder in node.aside:
            holder = latest[holder]
        ends[holder].append(owner)
    for holder, (owner, *others) in ends.items():
        holds = node.rule.reassigned.get(owner, owner) == holder
        assert holds or (others and node.rule.quorum > 1), ("a hand-over lasts", node.story)


def explore(search):
    """Check every state that the search can reach, and return them."""
    voters = [
        as_deputy(name, *absent)
        for name, count in product(search.people, range(search.most_absent + 1))
        for absent in combinations([each for each in search.people if each != name], count)
    ]
    first = Node(opened(search.rules[:1]).but(started_by=None))
    nodes, sources = {first.key: first}, defaultdict(set)
    for node in (waiting := [first]):
        same_call = []
        if node.state.pending:
            check_aside(node)
            same_call += filter(None, (vote(node, voter) for voter in voters))
            same_call += handed_on(node, search)
            escalated = machine.escalate(node.state, LATER)
            same_call.append(node._replace(state=escalated, story=(*node.story, "escalate")))
        for after in same_call:
            sources[after.key].add(node.key)
        for after in (*same_call, *under_other_rules(node, search, voters)):
            if nodes.setdefault(after.key, after) is after:
                waiting.append(after)
    check_approvable(nodes, sources)
    return waiting


def check_approvable(nodes, sources):
    """Check that votes alone approve a request while enough different people hold its seats.

    Where too few do, handing a seat on or back must put that right, with no edit.
    """
    for node in nodes.values():
        holders = {holder for _, holder in seats_of(node)} - node.aside
        state = node.state
        for person in (PEOPLE[name] for name in sorted(holders)):
            state = machine.decide(state, sent(node._replace(state=state), person), person)
        enough = len(holders) >= node.rule.quorum
        assert not (enough and state.pending), ("a request stays approvable", node.story)
    approvable = [key for key, node in nodes.items() if not node.state.pending]
    for key in approvable:
        approvable += sources.pop(key, ())
    stuck = [nodes[key].story for key in nodes.keys() - set(approvable)]
    assert not stuck, ("no state is a dead end", min(stuck, key=len))


@pytest.mark.parametrize("name", SEARCHES)
def test_every_state_that_people_can_reach_keeps_the_rules_of_seats(name):
    nodes = explore(SEARCHES[name])
    assert len(nodes) > 100
    assert {node.rule.name for node in nodes} == {each.name for each in SEARCHES[name].rules}
