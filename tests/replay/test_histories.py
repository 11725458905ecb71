"""Runs that earlier releases began must replay under this one."""

import shutil

import pytest
from temporalio.worker import Replayer

from sayso.replay import in_files, replayed
from sayso.runtime.payloads import CONVERTER
from tests.replay.caller import Caller
from tests.replay.record import HERE, history_path, read, record
from tests.replay.reordered import ClockReadingRun, ReorderedRun, UnchangedRun
from tests.replay.scenarios import SCENARIOS
from tests.support.histories import marks

# Each path that must have a history, and what shows that the history really took it.
REQUIRED = {
    "approve": "approve execute_tool completed",
    "approve-slow-tool": "approve timer_fired save_request execute_tool completed",
    "edit": "check_edit execute_tool completed",
    "reject": "reject close_call completed",
    "reply": "reply completed",
    "expire": "timer_fired close_call completed",
    "quorum": "approve execute_tool completed",
    "escalate": "timer_fired sayso.notice approve completed",
    "cancel": "cancel_requested canceled",
    "continue-as-new": "approve continued_as_new",
    "let-cancel-in": "approve let_cancel_in continued_as_new",
    "continued": "reject completed",
    "external-approve": "sayso.request approve completed",
    "external-session-grant": "sayso.request approve completed",
    "external-withdraw": "cancel_requested close_call completed",
    "external-for-a-workflow": "spend_approval completed",
    "grant": "approve execute_tool completed",
    "decider": "consult_decider execute_tool completed",
    "preview-reopened": "approve execute_tool completed",
    "unknown-outcome": "execute_tool reply completed",
    "late-result": "late_result completed",
    "reset": "workflow_task_failed execute_tool completed",
    "failed": "failed",
    "notice": "deliver_notice completed",
    "vote-before-decider": "consult_decider approve close_call completed",
    "repeated-signal": "approve execute_tool completed",
    "stray-signals": "reject screen_signal screen_signals completed",
    "ledger-outage": "await_ledger save_request completed",
    "slow-tool-beside-reminders": "execute_tool timer_fired continued_as_new",
    "sub-agent": "child_workflow_execution_started sub_run_ended completed",
    "sub-agent-child": "approve execute_tool completed",
    "sub-agent-cancel": "cancel_requested external_workflow_execution_cancel_requested canceled",
    "sub-agent-cancelled-child": "cancel_requested canceled",
    "sub-agent-reset": "workflow_task_failed sub_run_ended completed",
    "sub-agent-continue-as-new": "child_workflow_execution_started continued_as_new",
    "sub-agent-continued": "start_child_workflow_execution_failed sub_run_ended completed",
    "message": "message store_messages completed",
    "form": "reply check_form execute_tool completed",
    "several-choices": "reply completed",
    "external-form": "sayso.request reply completed",
    "follow-up": "take_turn completed",
    "scheduled": "approve execute_tool completed",
    "scheduled-wrongly": "finish_run failed",
    "run-ended": "deliver_notice completed",
    "waiting-sub-agent": "child_workflow_execution_started",
    "waiting-child": "timer_started",
    "waiting-message": "store_messages timer_started",
    "waiting-form": "execute_tool timer_started",
    "facts-ask-late": "execute_tool open_request approve completed",
    "facts-reopened": "approve save_request execute_tool completed",
    "over-budget": "open_request approve execute_tool completed",
    "external-over-budget": "assess_outside timer_started approve completed",
    "deputy": "approve execute_tool completed",
    "reassign": "reassign identify_voter approve completed",
    "waiting-reassigned": "reassign timer_started",
    "waiting-approval": "timer_started",
    "waiting-question": "timer_started",
    "waiting-quorum": "approve timer_started",
    "waiting-edited": "check_edit timer_started",
    "waiting-escalated": "timer_fired timer_started",
    "waiting-reopened": "execute_tool timer_started",
    "waiting-unknown-outcome": "execute_tool timer_started",
    "waiting-reset": "workflow_task_failed timer_started",
    "waiting-continued": "timer_started",
    "waiting-external": "sayso.request timer_started",
}


async def test_every_committed_history_replays_in_the_sandbox():
    faults = {name: fault async for name, fault in replayed(in_files([HERE / "histories"]))}
    assert len(faults) >= len(REQUIRED)
    assert {name: fault for name, fault in faults.items() if fault} == {}


async def test_a_users_workflow_that_asked_for_approval_replays():
    files = list((HERE / "callers").rglob("*.json"))
    assert files
    for file in files:
        await Replayer(workflows=[Caller], data_converter=CONVERTER).replay_workflow(read(file))


def test_this_version_has_recorded_every_path():
    assert set(REQUIRED) <= set(SCENARIOS)
    missing = [name for name in SCENARIOS if not history_path(HERE, name).exists()]
    assert not missing, "Run `python -m tests.replay.record`, and commit what it adds."


@pytest.mark.parametrize("name", REQUIRED)
def test_each_history_took_the_path_that_it_is_named_for(name):
    found = set(marks(read(history_path(HERE, name))))
    assert set(REQUIRED[name].split()) <= found
    ends = found & {"completed", "failed", "canceled", "continued_as_new"}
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
