"""The histories of releases are the migration's input. It must find all that they hold."""

from datetime import UTC

import pytest

from sayso.core.requests.decisions import BODIES, GrantTerms, action_of
from sayso.core.wire.names import FORMAT_MARK
from sayso.runtime.migration.leftovers import first_task, is_current, is_old, leftovers, was_moved
from tests.replay.record import HERE, RELEASED, history_path, read

each_release = pytest.mark.parametrize("release", RELEASED)


def history(release, name):
    return read(HERE / "histories" / release / f"{name}.json")


def everything(release):
    files = sorted((HERE / "histories" / release).iterdir())
    assert len(files) > 40
    return map(read, files)


def signals(history):
    return [e for e in history.events if e.HasField("workflow_execution_signaled_event_attributes")]


def decisions(release, name):
    return [
        (
            stamp.by,
            action_of(body),
            {key: value for key, value in body if value and key not in ("decision_id", "revision")},
        )
        for stamp, body in leftovers(history(release, name)).decisions
    ]


@each_release
def test_each_is_recognised_as_old(release):
    for each in everything(release):
        assert (is_old(each), is_current(each), was_moved(each)) == (True, False, False)


def test_a_moved_history_is_current_and_one_of_another_format_is_old():
    moved = read(history_path(HERE, "moved"))
    assert (is_old(moved), is_current(moved), was_moved(moved)) == (False, True, True)
    assert not was_moved(read(history_path(HERE, "reset")))
    task = first_task(moved).workflow_task_completed_event_attributes
    task.identity = task.identity.replace(FORMAT_MARK, " (sayso format 1)")
    assert is_old(moved)


@each_release
def test_every_decision_that_the_api_sent_is_found_with_its_time(release):
    for each in everything(release):
        sent = [
            event
            for event in signals(each)
            if (signal := event.workflow_execution_signaled_event_attributes).signal_name in BODIES
            and b'"via":"api"' in signal.input.payloads[0].data
        ]
        found = leftovers(each).decisions
        assert len(found) == len(sent), each.workflow_id
        for (stamp, body), event in zip(found, sent, strict=True):
            assert stamp.at <= event.event_time.ToDatetime(UTC)
            assert body.decision_id.encode() in event.SerializeToString()


@each_release
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("waiting-approval", []),
        ("approve-by-hand", []),
        ("quorum", [("ben", "approve", {}), ("cy", "approve", {})]),
        ("reject", [("ana", "reject", {"reason": "Too much"})]),
        ("reject-and-stop", [("ana", "reject", {"stop_run": True})]),
        ("reply", [("ana", "reply", {"answer": "A1"})]),
        ("grant", [("ana", "approve", {"grant": GrantTerms(scope="run")})]),
    ],
)
def test_decisions_keep_their_voter_their_body_and_their_order(release, name, expected):
    assert decisions(release, name) == expected


def test_what_only_0_2_0_could_send_is_read_too():
    assert decisions("0.2.0", "form") == [("ana", "reply", {"value": {"town": "Leeds"}})]
    handed_on, _ = decisions("0.2.0", "reassign")
    assert handed_on == ("ben", "reassign", {"to": "dee", "reason": "On a course"})
    ((stamp, _),) = leftovers(history("0.2.0", "deputy")).decisions
    assert [absent.name for absent in stamp.voter.stands_for] == ["ben"]


@each_release
def test_an_edit_is_found_with_its_reference_and_its_voters_groups(release):
    ((stamp, _),) = leftovers(history(release, "waiting-edited")).decisions
    assert (bool(stamp.arguments_ref), stamp.voter.groups) == (True, ("finance",))


@each_release
def test_each_cancel_is_found_and_no_other_history_has_one(release):
    found = {each.workflow_id: leftovers(each).cancel_reason for each in everything(release)}
    expected = {"cancel": "cancelled in Temporal"}
    if release == "0.2.0":
        child = "sub-agent-cancelled-child"
        expected |= {
            "external-withdraw": "withdrawn by backend",
            "sub-agent-cancel": "cancelled in Temporal",
            child: f"cancelled with the run {child}, which it worked for",
        }
    assert {name: reason for name, reason in found.items() if reason} == expected


@each_release
def test_a_signal_by_hand_is_sent_again_only_if_temporal_will_not_deliver_it(release):
    ((action, carried),) = leftovers(history(release, "continued")).by_hand
    assert (action, carried["by"]) == ("approve", "ben")

    by_hand = history(release, "approve-by-hand")
    assert leftovers(by_hand).by_hand == []
    again = [body for _, body in leftovers(by_hand, will_be_reset=False).by_hand]
    assert [body["by"] for body in again] == ["ana", "stranger", "ana"]
    # It has the id under which the release recorded it, and so does not count twice.
    recorded = b"".join(event.SerializeToString() for event in by_hand.events)
    assert again[-1]["decision_id"].encode() in recorded
