"""The short fault test, and proof that each check can fail. `make chaos` is the long one."""

import copy
import json
from dataclasses import replace
from datetime import UTC, datetime

import psutil
import pytest

from tests.chaos import checks, drills, logbook, plans, rewinding
from tests.chaos.evidence import Evidence, Story
from tests.chaos.people import CHANNEL, Sent
from tests.chaos.report import findings, keep
from tests.chaos.trial import trial
from tests.support.processes import is_alive

pytestmark = pytest.mark.timeout(600)

SEED = 7
# Four of the runs kill a worker each, and one kills an API.
FAULTS = [("worker", "freeze"), ("api", "kill"), ("postgres", "kill"), ("temporal", "kill")]
FAULTS += [("link to postgres", "mute"), ("link to temporal", "cut"), ("config", "reload")]
TIPS = [("tip", {"ref": f"tips.{n}", "pool": "tips"}) for n in range(3)]
POST = ("post", {"ref": "post", "amount": 100})
OF_EACH_KIND = [
    plans.Plan("tips", [TIPS], "agreeing"),
    plans.Plan("delegated", [[plans.delegated([POST])]], "agreeing"),
    plans.Plan("outside", [[("post", {"ref": "outside", "amount": 9})]], "agreeing", external=True),
    plans.unsignalled("run"),
    plans.killed_between_steps("between"),
    plans.killed_in_a_read("reading"),
]
RUNS = [plans.crash("claimed"), plans.crash("unclaimed"), plans.absent("absent"), *OF_EACH_KIND]
RUNS += [plans.draw(SEED, number) for number in range(6)]


@pytest.fixture(scope="module")
async def evidence(tmp_path_factory):
    """The workers skip the execution claim for one run, whose id is `unclaimed`."""
    before, folder = set(psutil.Process().children()), tmp_path_factory.mktemp("chaos")
    how = {"without_claim": "unclaimed", "hurried": True}
    found = await trial(folder, RUNS, seed=SEED, faults=FAULTS, **how)
    assert not list(filter(is_alive, set(psutil.Process().children()) - before))
    return found


def story_of(evidence, id):
    return copy.deepcopy(next(story for story in evidence.stories if story.id == id))


def rewound(evidence, id):
    return copy.deepcopy(next(run for run in evidence.rewound if run.id == id))


def made(story, tool):
    """Count the calls of a tool that ran, or that a fault stopped between claim and tool.

    Under the random load that can happen to any call, and people are then asked for its outcome.
    """
    ran = [effect["arguments"]["ref"] for effect in story.effects if effect["tool"] == tool]
    asked = [r["call_id"] for r in story.requests.values() if r["status"] == "answered"]
    return len(ran) + sum(
        (call["tool"], call["status"]) == (tool, "unknown") and call["id"] in asked
        for call in story.calls
        if call["arguments"].get("ref") not in ran
    )


def test_every_promise_holds_while_each_part_is_killed(evidence):
    def guarded(stories):
        return [story for story in stories if story.id != "unclaimed"]

    kept = replace(evidence, stories=guarded(evidence.stories), waited=guarded(evidence.waited))
    assert findings(kept) == []
    told = {story.id.removeprefix("request/") for story in kept.stories if story.status}
    assert told >= {plan.id for plan in RUNS} - {"unclaimed"}


def test_each_fault_was_asked_for_and_one_that_never_happens_is_a_failure(evidence):
    kills = [logbook.AFTER_PAYING, logbook.BEFORE_SIGNAL, logbook.BETWEEN_STEPS, logbook.IN_A_READ]
    for fault in [*map(" ".join, FAULTS), *kills, *drills.FAULTS]:
        faults = evidence.faults.copy()
        assert faults.pop(fault) > 0
        spared = Evidence(asked_for=evidence.asked_for, faults=faults)
        assert findings(spared) == [f"{fault} never happened"]


def test_a_budget_a_sub_agent_and_an_outside_agent_were_among_them(evidence):
    tips = story_of(evidence, "tips")
    approvals = [request for request in tips.requests.values() if request["kind"] == "approval"]
    assert (made(tips, "tip"), len(approvals)) == (3, 1)
    (below,) = (story for story in evidence.stories if story.parent == "delegated")
    assert made(below, "post") == 1
    # A fault may lose the answer to its claim, and the outside agent then makes no call.
    assert [call["claims"] for call in story_of(evidence, "request/outside").calls] == [1]


def test_a_wait_outlasts_the_faults_and_then_goes_on(evidence):
    assert "absent" in [story.id for story in evidence.waited]
    story = story_of(evidence, "absent")
    assert (story.status, len(story.effects)) == ("completed", 1)


def test_a_worker_killed_after_paying_pays_once_and_people_are_asked(evidence):
    assert made(story_of(evidence, "claimed"), "pay") == 1
    story = story_of(evidence, "down-paying-0")
    assert len(story.effects) == 1
    assert [call["status"] for call in story.calls] == ["unknown"]
    assert [r["status"] for r in story.requests.values() if r["kind"] == "question"] == ["answered"]


def test_a_run_goes_on_after_a_kill_before_its_signal_or_among_its_reads(evidence):
    for id in ("unsignalled-run", "unsignalled-drill-0", "between", "reading"):
        story = story_of(evidence, id)
        assert (story.status, made(story, "pay")) == ("completed", 1)
    assert len(story_of(evidence, "unsignalled-drill-0").effects) == 1
    reads = [effect for effect in story_of(evidence, "reading").effects if effect["tool"] == "look"]
    assert len(reads) > len({effect["arguments"]["ref"] for effect in reads})


def test_decisions_made_with_temporal_down_take_effect(evidence):
    ran = {
        "down-approved-0": ("completed", ["pay", "confirm"]),
        "down-rejected-0": ("completed", ["confirm"]),
        "down-answered-0": ("completed", []),
        "down-cancelled-0": ("cancelled", []),
        "request/down-claimed-0": ("completed", ["pay"]),
        "request/down-withdrawn-0": ("completed", []),
    }
    for id, expected in ran.items():
        story = story_of(evidence, id)
        assert [sent.in_outage for sent in story.sent] == [True]
        assert (story.status, [effect["tool"] for effect in story.effects]) == expected


def test_a_workers_clock_refills_no_budget_and_moves_no_deadline(evidence):
    def statuses(id):
        return [request["status"] for request in story_of(evidence, id).requests.values()]

    for id, wrong_by in {"slow-tips-0": -600, "fast-tips-0": 600}.items():
        for effect in story_of(evidence, id).effects:
            assert effect["clock"] - effect["at"] == pytest.approx(wrong_by, abs=60)
    assert (statuses("slow-tips-0"), statuses("fast-tips-0")) == ([], ["approved"] * 2)
    assert statuses("slow-hurry-0") == statuses("fast-hurry-0") == ["expired"]
    assert statuses("five-minutes-0") == ["approved"]


def test_after_a_restore_of_temporal_a_cancelled_run_stays_so_and_others_go_on(evidence):
    ran = {
        "old-cancelled-0": ("cancelled", 0),
        "old-completed-0": ("completed", 2),
        "old-halfway-0": ("completed", 3),
        "young-waiting-0": ("cancelled", 0),
    }
    for id, expected in ran.items():
        story = story_of(evidence, id)
        assert (story.status, len(story.effects)) == expected
        assert story.forgotten == id.startswith("young")


def test_what_runs_again_after_a_restore_of_the_ledger(evidence):
    """The last three are limits: an accepted run repeats its calls, and a claim is forgotten."""
    fates = {
        "back-still-0": ("had lost no step", 0),
        "back-completed-0": ("had ended", 0),
        "back-stopped-0": ("had ended", 0),
        "back-cancelled-0": ("stuck and cancelled", 0),
        "back-rejected-0": ("stuck and cancelled", 0),
        "back-young-0": ("stuck and cancelled", 0),
        "request/back-settled-0": ("external", 0),
        "back-running-0": ("stuck and accepted", 1),
        "back-accepted-0": ("stuck and accepted", 2),
        "request/back-claimed-0": ("external", 1),
    }
    for id, fate in fates.items():
        run = rewound(evidence, id)
        before, since = (
            {e["arguments"]["ref"] for e in s.effects} for s in (run.before, run.since)
        )
        assert (run.ending, len(before & since)) == fate, id


def test_without_the_execution_claim_the_same_crash_pays_twice_and_the_check_fails(evidence):
    assert any(line.startswith("nothing_runs_twice: unclaimed:") for line in findings(evidence))


def test_a_failed_test_keeps_every_story(evidence, tmp_path):
    keep(evidence, tmp_path)
    kept = {story["id"]: story for story in json.loads((tmp_path / "stories.json").read_text())}
    assert len(kept) == len(evidence.stories)
    assert len(kept["slow-tips-0"]["free_tips"]["clock-pool-0"]) == checks.TIPS_IN_A_POOL
    assert len(json.loads((tmp_path / "rewound.json").read_text())) == len(evidence.rewound)
    assert {sent["action"] for sent in kept["absent"]["sent"]} == {"approve"}


@pytest.mark.parametrize(
    "fields", [{"parent": None}, {"status": "completed"}, {"calls": [{"status": "cancelled"}]}]
)
def test_only_a_sub_agent_cancelled_before_it_began_may_lack_a_workflow(fields):
    story = Story("child", parent="parent", status="cancelled")
    assert list(checks.the_ledger_agrees_with_temporal(story)) == []
    assert list(checks.the_ledger_agrees_with_temporal(replace(story, **fields)))


@pytest.mark.parametrize(
    ("by", "answers", "codes", "may_be_recorded", "may_run"),
    [
        (CHANNEL, [200, 409], ["used"], None, True),
        (CHANNEL, [None, 409], ["settled"], None, True),
        (CHANNEL, [409], ["used"], None, False),
        (CHANNEL, [None, 409], ["stale"], None, False),
        ("ana", [None, 200], [], True, True),
        ("ana", [200, 409], ["settled"], False, False),
    ],
)
def test_which_refusals_of_a_repeat_leave_the_first_sending_standing(
    by, answers, codes, may_be_recorded, may_run
):
    arguments = {"ref": "a", "amount": 1}
    sent = Sent("run", "approve", by, 0, "vote", "req", arguments, answers=answers, codes=codes)
    story = Story("run", [{"tool": "post", "arguments": arguments, "at": 1}], [sent])
    story.requests["req"] = {"decisions": [{"id": "vote"}]}
    assert any(checks.what_ran_is_what_was_approved(story)) != may_run
    if by != CHANNEL:
        assert any(checks.no_refused_decision_counts(story)) != may_be_recorded


def approval(story):
    return next(iter(story.requests.values()))


def answered(story, status):
    for sent in story.sent:
        sent.answers[:] = [status]


def event(story, kind, number=0):
    return [each for each in story.events if each["kind"] == kind][number]


def change(target, **fields):
    vars(target).update(fields)


def in_seconds(story, seconds):
    return datetime.fromtimestamp(story.read_at + seconds, UTC).isoformat()


def shift(events, seconds):
    for each in events:
        each["at"] += seconds


def claim_after_the_cancel(story):
    story.events.append({"kind": "call.started"})


def invent_a_result(story):
    story.calls[0]["observation"] = "Saw it."
    event(story, "model.said", 1)["data"]["text"] = '["Saw it."]'


# A check, a story that it passes, and a change to that story that it must notice.
TAMPERINGS = {
    checks.nothing_runs_without_approval: [
        ("absent", lambda s: approval(s).update(status="rejected"))
    ],
    checks.what_ran_is_what_was_approved: [
        ("absent", lambda s: s.effects[0]["arguments"].update(amount=999))
    ],
    checks.nothing_runs_twice: [("absent", lambda s: s.effects.append(s.effects[0]))],
    checks.every_execution_has_its_own_claim: [
        ("between", lambda s: s.effects.extend([s.effects[0]] * s.calls[0]["claims"]))
    ],
    checks.no_turn_is_lost_or_doubled: [
        ("between", lambda s: s.events.remove(event(s, "model.said", -1))),
        ("between", lambda s: s.events.append(event(s, "model.said", 2))),
        ("between", lambda s: s.calls.pop(1)),
    ],
    checks.no_result_is_lost_or_doubled: [
        ("between", lambda s: event(s, "model.said", 2)["data"].update(text="[]")),
        ("between", lambda s: event(s, "model.said", 2)["data"].update(text='["Saw it."]')),
        ("between", invent_a_result),
    ],
    checks.no_budget_is_overdrawn: [
        ("slow-tips-0", lambda s: s.free_tips["clock-pool-0"].append(s.effects[-1]["at"]))
    ],
    checks.the_ledger_keeps_true_time: [
        ("absent", lambda s: shift(s.events, -600)),
        ("absent", lambda s: shift(s.events, 600)),
        ("absent", lambda s: shift(s.events[-1:], -600)),
    ],
    checks.deadlines_hold: [
        ("slow-hurry-0", lambda s: approval(s).update(expires_at=in_seconds(s, 300))),
        (
            "slow-hurry-0",
            lambda s: (approval(s).update(status="pending"), change(s, read_at=s.read_at + 600)),
        ),
        ("five-minutes-0", lambda s: [change(sent, at=sent.at + 300) for sent in s.sent]),
    ],
    checks.the_channel_hears_how_it_stands: [
        ("request/outside", lambda s: s.notices["outside"].clear())
    ],
    checks.no_200_is_lost: [
        ("absent", lambda s: (answered(s, 200), approval(s).update(decisions=[]))),
        ("down-cancelled-0", lambda s: change(s, status="completed")),
    ],
    checks.a_200_is_final: [("down-approved-0", lambda s: approval(s).update(status="expired"))],
    checks.every_202_is_accounted_for: [
        ("absent", lambda s: answered(s, 202)),
        (
            "down-approved-0",
            lambda s: (
                change(s.sent[0], answers=[202], edit=True),
                s.receipts[s.sent[0].id].update(queued=True),
            ),
        ),
        ("down-cancelled-0", lambda s: (answered(s, 202), change(s, status="completed"))),
    ],
    checks.no_refused_decision_counts: [("absent", lambda s: answered(s, 409))],
    checks.a_decision_needs_only_the_ledger: [("down-approved-0", lambda s: answered(s, 503))],
    checks.no_claim_follows_a_cancel: [
        ("down-cancelled-0", lambda s: s.calls[0].update(claimed_at=s.stopped_at + 0.01)),
        ("down-cancelled-0", claim_after_the_cancel),
        ("request/down-withdrawn-0", lambda s: s.calls[0].update(claimed_at=s.stopped_at + 0.01)),
    ],
    checks.every_signal_is_sent: [("unsignalled-run", lambda s: s.unsent.append("approve"))],
    checks.every_run_ends_or_waits_for_a_person: [
        ("absent", lambda s: change(s, status="running")),
        ("absent", lambda s: change(s, stuck="Its workflow is gone.")),
    ],
    checks.an_approved_call_runs_or_someone_is_told: [("absent", lambda s: s.effects.clear())],
    checks.the_ledger_agrees_with_the_tools: [
        ("absent", lambda s: s.calls[0].update(status="rejected"))
    ],
    checks.the_ledger_agrees_with_temporal: [
        ("absent", lambda s: change(s, workflow="running")),
        ("old-cancelled-0", lambda s: change(s, workflow="completed", shown="completed")),
        ("young-completed-0", lambda s: change(s, forgotten=False)),
    ],
}


@pytest.mark.parametrize("check", checks.CHECKS, ids=lambda check: check.__name__)
def test_each_check_notices_a_story_that_breaks_its_promise(evidence, check):
    for id, tamper in TAMPERINGS[check]:
        story = story_of(evidence, id)
        assert list(check(story)) == []
        tamper(story)
        assert list(check(story)), id


def pay_again(run):
    run.last.effects.append(run.before.effects[0] | {"at": run.restored_at + 0.001})


TAMPERINGS_AFTER_A_RESTORE = {
    rewinding.just_the_runs_that_are_behind_are_stuck: [
        ("back-untouched-0", lambda r: change(r.held, stuck=None)),
        ("back-still-0", lambda r: change(r.held, stuck="Use `sayso accept`.")),
    ],
    rewinding.a_stuck_run_runs_nothing_until_it_is_accepted: [
        ("back-accepted-0", pay_again),
        ("back-cancelled-0", pay_again),
    ],
    rewinding.a_run_that_had_ended_runs_nothing: [("back-completed-0", pay_again)],
    rewinding.no_call_that_ran_is_recorded_as_not_run: [
        ("back-completed-0", lambda r: r.last.calls[0].update(status="cancelled")),
        ("back-cancelled-0", lambda r: r.last.calls[0].update(status="cancelled")),
    ],
    rewinding.a_call_that_runs_again_has_the_same_key: [
        ("back-accepted-0", lambda r: r.since.effects[0].update(key="new")),
        ("request/back-claimed-0", lambda r: r.since.effects[0].update(key="new")),
    ],
    rewinding.only_a_run_that_the_backup_has_can_be_accepted: [
        ("back-young-0", lambda r: change(r, accepted_at=r.restored_at, refusal=None)),
        ("back-accepted-0", lambda r: change(r, accepted_at=None, refusal="No.")),
    ],
    rewinding.every_run_comes_to_its_end: [
        ("back-completed-0", lambda r: change(r.last, status="running")),
        ("back-stopped-0", lambda r: change(r.last, status="completed")),
        ("back-cancelled-0", lambda r: change(r.last, workflow="running")),
    ],
    rewinding.the_usual_promises_hold_from_then_on: [
        ("back-accepted-0", pay_again),
        ("back-half-voted-0", lambda r: change(r.last, sent=r.before.sent)),
    ],
}


@pytest.mark.parametrize("check", rewinding.CHECKS, ids=lambda check: check.__name__)
def test_each_check_of_a_restored_ledger_notices_a_run_that_breaks_it(evidence, check):
    for id, tamper in TAMPERINGS_AFTER_A_RESTORE[check]:
        run = rewound(evidence, id)
        assert list(check(run)) == []
        tamper(run)
        assert list(check(run)), id
