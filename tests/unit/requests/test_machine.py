"""Properties of the request state machine, over any rules and any order of events."""

from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.core.calls.verdicts import Escalation, Terms
from sayso.core.people.principals import Principal
from sayso.core.people.roster import Roster
from sayso.core.requests import machine, notices, seats
from sayso.core.requests.decisions import Decision
from sayso.core.requests.state import Opinion, RequestState

START = datetime(2030, 1, 1, tzinfo=UTC)
GROUPS = {"ana": ["support"], "ben": ["finance"], "cy": ["finance"], "dee": ["directors"]}
seeded = settings(derandomize=True, max_examples=80, deadline=None, database=None)

approvers = st.lists(
    st.sampled_from(["ana", "support", "finance", "directors"]), min_size=1, max_size=2, unique=True
)
seconds = st.integers(1, 100).map(float)


@st.composite
def rule_sets(draw, min_size=1):
    names = draw(st.lists(st.sampled_from("abc"), min_size=min_size, max_size=3, unique=True))
    return [
        Terms(
            name=name,
            timeout=draw(seconds),
            approvers=draw(st.none() | approvers),
            quorum=draw(st.sampled_from([1, 1, 2, 3])),
            self_approval=draw(st.booleans()),
            remind_every=draw(st.none() | st.floats(1, 50)),
            escalate=draw(
                st.lists(st.builds(Escalation, after=seconds, approvers=approvers), max_size=1)
            ),
            decider=draw(st.sampled_from([None, None, "judge"])),
            notify=("ops",),
        )
        for name in names
    ]


people = st.sampled_from(list(GROUPS))
votes = st.tuples(
    st.sampled_from(["approve"] * 6 + ["reject", "reply"]), people, st.sampled_from([None, "seen"])
)
events = st.one_of(
    votes,
    votes,
    st.tuples(st.just("wait"), st.integers(0, 30)),
    st.tuples(st.just("edit"), people, rule_sets(min_size=0)),
    st.tuples(
        st.just("advise"), st.sampled_from("abc"), st.sampled_from(["approve", "reject", "pass"])
    ),
)
stories = given(rule_sets(), st.lists(events, max_size=15))


def opened(terms, kind="approval"):
    ids = {"id": "r", "run_id": "run", "call_id": "c", "subject": "s0"}
    return machine.open_request(terms, START, kind=kind, started_by="ben", **ids)


def person(name):
    return Principal(name=name, groups=GROUPS[name])


def decision(action, by, at=START, id="d", **fields):
    return Decision(id=id, action=action, by=by, via="test", at=at, **fields)


def play(terms, story, kind="approval"):
    """Yield each state before and after an event, the time, and the event as a function."""
    state, now = opened(terms, kind), START
    for number, (action, *rest) in enumerate(story):
        now += timedelta(seconds=rest[0] if action == "wait" else 0)
        seen = state.revision

        def step(state, action=action, rest=rest, now=now, id=str(number), seen=seen):
            state = machine.advance(state, now)
            if action == "wait":
                return state
            if action == "advise":
                return machine.advise(
                    state, rest[0], seen, [Opinion(decider="judge", verdict=rest[1])], now
                )
            if action == "edit":
                vote = decision("approve", rest[0], now, id, revision=seen)
                return machine.edit(state, vote, person(rest[0]), f"s{id}", rest[1], Roster())
            vote = decision(action, rest[0], now, id, revision=rest[1] and seen, answer="Yes")
            return machine.decide(state, vote, person(rest[0]))

        before, state = state, step(state)
        yield before, state, now, step


@seeded
@stories
def test_approved_means_that_every_rule_had_its_quorum_in_time(terms, story):
    for before, state, now, _ in play(terms, story):
        if before.pending and state.status == "approved":
            assert now < before.expires_at
            present = [d for d in state.decisions if d.revision == state.revision]
            assert present
            for rule in state.rules:
                voters = {
                    d.by
                    for d in present
                    if d.role == "person"
                    and (rule.self_approval or d.by != "ben")
                    and (rule.approvers is None or {d.by, *GROUPS[d.by]} & set(rule.approvers))
                }
                judged = any(d.role == "decider" and d.rules == (rule.name,) for d in present)
                assert len(voters) >= rule.quorum or (judged and rule.decider)


@seeded
@stories
def test_a_settled_request_never_changes(terms, story):
    for before, state, *_ in play(terms, story):
        assert before.pending or state == before


@seeded
@stories
def test_an_event_delivered_twice_counts_once(terms, story):
    for _, state, now, step in play(terms, story):
        assert step(state) == machine.advance(state, now)


@seeded
@stories
def test_a_pending_request_always_has_a_timer_ahead_that_does_something(terms, story):
    for _, state, now, _ in play(terms, story):
        state = machine.advance(state, now)
        if state.pending:
            wake = machine.next_wake(state)
            assert now < wake <= state.expires_at == min(rule.deadline for rule in state.unmet)
            assert machine.advance(state, wake - timedelta(microseconds=1)) == state
            assert machine.advance(state, wake) != state
            assert machine.advance(state, now + timedelta(days=1)).status == "expired"


@seeded
@stories
def test_nothing_approves_a_question(terms, story):
    for _, state, *_ in play(terms, story, "question"):
        assert state.status != "approved"
        assert all(d.role == "person" for d in state.decisions)


@seeded
@stories
def test_a_state_survives_being_stored(terms, story):
    for _, state, *_ in play(terms, story):
        assert RequestState.model_validate_json(state.model_dump_json()) == state


@seeded
@stories
def test_an_edit_is_approved_only_once_its_deciders_have_seen_it(terms, story):
    for _, state, *_ in play(terms, story):
        if state.status == "approved" and [d.edited for d in state.approvals] == [True]:
            assert all(rule.opinions for rule in state.rules if rule.decider)
        assert all(rule.awaits_decider for rule in state.rules if rule.held)


def test_an_edit_clears_votes_and_keeps_deadlines():
    terms = [Terms(name="two", timeout=60, quorum=2)]
    voted = machine.decide(opened(terms), decision("approve", "ana"), person("ana"))
    later = decision("approve", "cy", START + timedelta(seconds=30))
    edited = machine.edit(voted, later, person("cy"), "s1", terms, Roster())
    assert (edited.pending, edited.revision, edited.rules[0].votes) == (True, 2, ("cy",))
    assert edited.expires_at == voted.expires_at


def test_a_channel_votes_where_it_is_named_or_where_any_one_person_would_do():
    def may(**terms):
        return seats.may_vote(
            Terms(name="r", timeout=1, **terms), Principal(name="hook", role="channel"), None
        )

    assert [may(), may(approvers=("hook",), quorum=2)] == [True, True]
    assert [may(quorum=2), may(approvers=("finance",))] == [False, False]


def test_people_hear_of_a_request_only_once_its_deciders_have_passed():
    state = notices.announce(opened([Terms(name="r", timeout=9, decider="judge", notify=("ops",))]))
    assert notices.due(state) == []

    def after(verdict):
        opinions = [Opinion(decider="judge", verdict=verdict)]
        return notices.due(notices.announce(machine.advise(state, "r", 1, opinions, START)))

    assert [(notice.kind, notice.channel) for notice in after("pass")] == [("opened", "ops")]
    assert after("approve") == []


def test_a_stale_vote_blames_only_an_edit_that_came_after_the_revision_it_names():
    edit = Decision(id="d1", action="approve", by="ana", at=START, via="api", revision=2)
    ids = {"id": "req", "run_id": None, "call_id": "call", "kind": "approval", "subject": "s"}
    state = machine.open_request([Terms(name="a", timeout=9)], START, **ids)
    state = state.but(revision=4, decisions=(edit.but(edited=True),))
    told = [machine.stale(state, edit.but(revision=seen)).message for seen in (1, 2, 3)]
    assert ["ana edited it" in message for message in told] == [True, False, False]
