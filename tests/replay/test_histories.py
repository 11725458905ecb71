"""Runs that this format's workflows began, and users' own workflows, must replay."""

import shutil
from importlib.metadata import version

import pytest
from temporalio.worker import Replayer

from sayso.replay import in_files, replayed
from sayso.runtime.migration.leftovers import is_current
from sayso.runtime.temporal.payloads import CONVERTER
from tests.replay.caller import Caller
from tests.replay.record import HERE, RELEASED, history_path, read, record, record_again
from tests.replay.reordered import ClockReadingRun, ReorderedRun, UnchangedRun
from tests.replay.scenarios import SCENARIOS
from tests.support.histories import marks

# Each path that must have a history, and what shows that the history really took it. `name*2`
# means exactly twice.
REQUIRED = {
    "allowed-and-denied": "execute_tool timer_started*0 completed",
    "joined-reads": "take_turns*2 approve execute_tool*1 completed",
    "approve": "approve execute_tool*2 completed",
    "approve-by-hand": "approve*4 judge_signals execute_tool*1 completed",
    "untrusted-signal": "approve reject judge_signals execute_tool*0 completed",
    "decided-without-worker": "approve*2 execute_tool*1 completed",
    "edit": "review_request execute_tool completed",
    "queued-edit": "approve review_request execute_tool completed",
    "stricter-rule": "approve*2 execute_tool*2 completed",
    "reject": "reject check_call execute_tool*0 completed",
    "reject-and-stop": "finish_run take_turns*1 completed",
    "reply": "reply completed",
    "parallel": "reply reject approve execute_tool*1 completed",
    "expire": "timer_fired check_call finish_run completed",
    "quorum": "approve*2 execute_tool*1 completed",
    "escalate": "timer_fired approve completed",
    "remind": "timer_fired approve completed",
    "cancel": "cancel_requested finish_run canceled",
    "cancel-through-api": "cancel_requested finish_run canceled",
    "cancel-beside-a-running-tool": "execute_tool cancel_requested finish_run wake canceled",
    "continue-as-new": "approve continued_as_new",
    "continued": "reject completed",
    "external-approve": "sayso.request approve completed",
    "external-session-grant": "sayso.request approve completed",
    "external-withdraw": "cancel_requested check_external completed",
    "external-expire": "sayso.request timer_fired completed",
    "external-for-a-workflow": "approve check_external completed",
    "external-stricter-rule": "sayso.request wake approve*1 completed",
    "grant": "approve*1 execute_tool*2 completed",
    "decider": "review_request approve*0 execute_tool completed",
    "preview-reopened": "approve*2 execute_tool*2 completed",
    "unknown-outcome": "execute_tool*1 reply completed",
    "late-result": "execute_tool*1 wake reply*0 completed",
    "reset": "workflow_task_failed execute_tool completed",
    "failed": "activity_task_failed finish_run failed",
    "revived": "workflow_task_failed take_turns failed",
    "moved": "workflow_task_failed approve*2 execute_tool completed",
    "notice": "deliver_notice completed",
    "vote-before-decider": "review_request approve execute_tool*0 completed",
    "repeated-signal": "approve*4 execute_tool*1 completed",
    "stray-signals": "reject*4 judge_signals completed",
    "ledger-outage": "check_call activity_task_scheduled*3 completed",
    "slow-tool-beside-reminders": "execute_tool timer_fired continued_as_new",
    "sub-agent": "child_workflow_execution_started wake completed",
    "sub-agent-child": "approve execute_tool completed",
    "sub-agent-cancel": "child_workflow_execution_started cancel_requested canceled",
    "sub-agent-cancelled-child": "cancel_requested canceled",
    "sub-agent-reset": "workflow_task_failed start_child_workflow_execution_failed completed",
    "sub-agent-continue-as-new": "child_workflow_execution_started continued_as_new",
    "sub-agent-continued": "start_child_workflow_execution_failed wake completed",
    "message": "message judge_signals completed",
    "form": "reply review_request execute_tool*2 completed",
    "several-choices": "reply completed",
    "external-form": "sayso.request reply completed",
    "follow-up": "take_turns*1 completed",
    "answered-while-waiting": "wake approve take_turns*3 execute_tool*1 completed",
    "waiting-answered": "wake take_turns*2 timer_started*1 timer_canceled*0",
    "scheduled": "approve execute_tool completed",
    "scheduled-wrongly": "finish_run failed",
    "run-ended": "deliver_notice completed",
    "waiting-sub-agent": "child_workflow_execution_started",
    "waiting-child": "timer_started",
    "waiting-message": "judge_signals timer_started",
    "waiting-form": "execute_tool timer_started",
    "facts-ask-late": "execute_tool*2 approve*1 completed",
    "facts-reopened": "approve*2 execute_tool*2 completed",
    "over-budget": "approve*1 execute_tool*2 completed",
    "external-over-budget": "sayso.request approve completed",
    "deputy": "approve execute_tool completed",
    "reassign": "reassign*2 approve completed",
    "waiting-reassigned": "reassign timer_started",
    "waiting-approval": "timer_started",
    "waiting-question": "timer_started",
    "waiting-quorum": "approve timer_started",
    "waiting-edited": "review_request timer_started",
    "waiting-escalated": "timer_fired timer_started",
    "waiting-reopened": "execute_tool timer_started",
    "waiting-unknown-outcome": "execute_tool timer_started",
    "waiting-reset": "workflow_task_failed timer_started",
    "waiting-continued": "timer_started",
    "waiting-external": "sayso.request timer_started",
}


async def test_every_history_of_this_version_replays_in_the_sandbox():
    folder = history_path(HERE, "approve").parent
    # One that passed for an earlier release's would not be replayed at all.
    assert [file.name for file in folder.iterdir() if not is_current(read(file))] == []
    faults = {name: fault async for name, fault in replayed(in_files([folder]))}
    assert len(faults) == len(SCENARIOS) - 1  # The caller's is kept apart.
    assert {name: fault for name, fault in faults.items() if fault} == {}


@pytest.mark.parametrize("release", dict.fromkeys([*RELEASED, version("sayso")]))
async def test_a_users_workflow_that_asked_for_approval_replays(release):
    history = read(HERE / "callers" / release / "caller.json")
    await Replayer(workflows=[Caller], data_converter=CONVERTER).replay_workflow(history)


def test_this_version_has_recorded_every_path():
    assert set(REQUIRED) <= set(SCENARIOS)
    missing = [name for name in SCENARIOS if not history_path(HERE, name).exists()]
    assert not missing, "Run `python -m tests.replay.record`, and commit what it adds."


@pytest.mark.parametrize("name", REQUIRED)
def test_each_history_took_the_path_that_it_is_named_for(name):
    found = marks(read(history_path(HERE, name)))
    for mark, _, count in (each.partition("*") for each in REQUIRED[name].split()):
        assert found[mark] == int(count) if count else found[mark], mark
    ends = found.keys() & {"completed", "failed", "canceled", "continued_as_new"}
    assert bool(ends) != name.startswith("waiting-")


@pytest.mark.parametrize(("run", "caught"), [(UnchangedRun, False), (ReorderedRun, True)])
async def test_replay_catches_a_workflow_whose_steps_were_reordered(run, caught):
    files = [history_path(HERE, "waiting-approval"), history_path(HERE, "approve")]
    faults = [fault async for _, fault in replayed(in_files(files), [run])]
    assert [bool(fault) for fault in faults] == [caught, caught]
    assert all("Nondeterminism" in fault for fault in filter(None, faults))


async def test_replay_has_the_sandbox_on():
    files = in_files([history_path(HERE, "approve")])
    ((_, fault),) = [each async for each in replayed(files, [ClockReadingRun])]
    assert "Cannot access time.time" in fault


async def test_the_recorder_adds_what_is_missing_and_changes_nothing_else(tmp_path):
    for kind in ("histories", "callers", "ledgers"):
        shutil.copytree(HERE / kind, tmp_path / kind)
    history_path(tmp_path, "approve").write_text("released")
    (lost := history_path(tmp_path, "waiting-quorum")).unlink()

    assert await record(tmp_path) == [lost]
    assert history_path(tmp_path, "approve").read_text() == "released"
    assert [fault async for _, fault in replayed(in_files([lost]))] == [None]


async def test_the_recorder_never_replaces_a_release(tmp_path, monkeypatch):
    monkeypatch.setitem(RELEASED, version("sayso"), "0000")
    with pytest.raises(SystemExit, match="is released"):
        await record_again(tmp_path)
