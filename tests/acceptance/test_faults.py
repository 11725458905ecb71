"""The short fault test, and proof that each check can fail. `make chaos` is the long one."""

import copy
import json
from dataclasses import replace

import psutil
import pytest

from tests.chaos import checks, plans
from tests.chaos.evidence import Story
from tests.chaos.people import CHANNEL, Sent
from tests.chaos.report import findings, keep
from tests.chaos.trial import trial
from tests.support.processes import is_alive

pytestmark = pytest.mark.timeout(600)

SEED = 7
# The two runs that crash kill a worker each.
FAULTS = [("worker", "freeze"), ("api", "kill"), ("postgres", "kill"), ("temporal", "kill")]
FAULTS += [("link to postgres", "mute"), ("link to temporal", "cut"), ("config", "reload")]
TIPS = [("tip", {"ref": f"tips.{n}", "pool": "tips"}) for n in range(3)]
POST = ("post", {"ref": "post", "amount": 100})
OF_EACH_KIND = [
    plans.Plan("tips", [TIPS], "agreeing"),
    plans.Plan("delegated", [[plans.delegated([POST])]], "agreeing"),
    plans.Plan("outside", [[("post", {"ref": "outside", "amount": 9})]], "agreeing", external=True),
]


@pytest.fixture(scope="module")
async def evidence(tmp_path_factory):
    """The workers skip the execution claim for one run, whose id is `unclaimed`."""
    drawn = [*OF_EACH_KIND, *(plans.draw(SEED, number) for number in range(9))]
    runs = [plans.crash("claimed"), plans.crash("unclaimed"), plans.absent("absent"), *drawn]
    before, folder = set(psutil.Process().children()), tmp_path_factory.mktemp("chaos")
    found = await trial(folder, runs, seed=SEED, faults=FAULTS, without_claim="unclaimed")
    assert not list(filter(is_alive, set(psutil.Process().children()) - before))
    return found


def story_of(evidence, id):
    return copy.deepcopy(next(story for story in evidence.stories if story.id == id))


def test_every_promise_holds_while_each_part_is_killed(evidence):
    def guarded(stories):
        return [story for story in stories if story.id != "unclaimed"]

    kept = replace(evidence, stories=guarded(evidence.stories), waited=guarded(evidence.waited))
    assert findings(kept) == []
    assert evidence.faults.total() == len(FAULTS)
    assert len([story for story in kept.stories if not story.parent]) == 14


def test_a_budget_a_sub_agent_and_an_outside_agent_were_among_them(evidence):
    tips = story_of(evidence, "tips")
    assert (len(tips.effects), tips.free_tips["tips"]) == (3, 2)
    (below,) = (story for story in evidence.stories if story.parent == "delegated")
    assert len(below.effects) == len(story_of(evidence, "request/outside").effects) == 1


def test_a_wait_outlasts_the_faults_and_then_goes_on(evidence):
    assert "absent" in [story.id for story in evidence.waited]
    story = story_of(evidence, "absent")
    assert (story.status, len(story.effects)) == ("completed", 1)


def test_a_worker_killed_after_paying_pays_once_and_people_are_asked(evidence):
    story = story_of(evidence, "claimed")
    assert len(story.effects) == 1
    assert [call["status"] for call in story.calls] == ["unknown"]
    assert [r["status"] for r in story.requests.values() if r["kind"] == "question"] == ["answered"]


def test_without_the_execution_claim_the_same_crash_pays_twice_and_the_check_fails(evidence):
    assert any(line.startswith("nothing_runs_twice: unclaimed:") for line in findings(evidence))


def test_a_failed_test_keeps_every_story(evidence, tmp_path):
    keep(evidence, tmp_path)
    kept = {story["id"]: story for story in json.loads((tmp_path / "stories.json").read_text())}
    assert len(kept) == len(evidence.stories)
    assert kept["tips"]["free_tips"]["tips"] == 2
    assert {sent["action"] for sent in kept["absent"]["sent"]} == {"approve"}


@pytest.mark.parametrize(
    "change", [{"parent": None}, {"status": "completed"}, {"calls": [{"status": "cancelled"}]}]
)
def test_only_a_sub_agent_cancelled_before_it_began_may_lack_a_workflow(change):
    story = Story("child", parent="parent", status="cancelled")
    assert list(checks.the_ledger_agrees_with_temporal(story)) == []
    assert list(checks.the_ledger_agrees_with_temporal(replace(story, **change)))


@pytest.mark.parametrize(
    ("by", "answers", "codes", "may_be_recorded", "may_run"),
    [
        (CHANNEL, [200, 409], ["used"], None, True),
        (CHANNEL, [None, 409], ["settled"], None, True),
        (CHANNEL, [409], ["used"], None, False),
        (CHANNEL, [None, 409], ["cancelling"], None, False),
        ("ana", [409, 200], ["cancelling"], True, False),
        ("ana", [409], ["cancelling"], False, False),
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


TAMPERINGS = {
    checks.nothing_runs_without_approval: lambda s: approval(s).update(status="rejected"),
    checks.what_ran_is_what_was_approved: lambda s: s.effects[0]["arguments"].update(amount=999),
    checks.nothing_runs_twice: lambda s: s.effects.append(s.effects[0]),
    checks.no_budget_is_overdrawn: lambda s: s.free_tips.update(["tips"]),
    checks.the_channel_hears_how_it_stands: lambda s: s.notices["outside"].clear(),
    checks.no_200_is_lost: lambda s: (answered(s, 200), approval(s).update(decisions=[])),
    checks.every_202_is_accounted_for: lambda s: (answered(s, 202), s.receipts.clear()),
    checks.no_refused_decision_counts: lambda s: answered(s, 409),
    checks.every_run_ends_or_waits_for_a_person: lambda s: setattr(s, "status", "running"),
    checks.an_approved_call_runs_or_someone_is_told: lambda s: s.effects.clear(),
    checks.the_ledger_agrees_with_the_tools: lambda s: s.calls[0].update(status="rejected"),
    checks.the_ledger_agrees_with_temporal: lambda s: setattr(s, "workflow", "running"),
}


STORIES = {
    checks.no_budget_is_overdrawn: "tips",
    checks.the_channel_hears_how_it_stands: "request/outside",
}


@pytest.mark.parametrize("check", checks.CHECKS, ids=lambda check: check.__name__)
def test_each_check_notices_a_story_that_breaks_its_promise(evidence, check):
    story = story_of(evidence, STORIES.get(check, "absent"))
    assert list(check(story)) == []
    TAMPERINGS[check](story)
    assert list(check(story))
