"""The agent run: the model's turns and their calls, until the model has its answer."""

import asyncio
from contextlib import suppress
from typing import Any, Literal

from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import ActivityError, ApplicationError, WorkflowAlreadyStartedError

from sayso.core.base import JsonObject
from sayso.core.limits import TURNS_SECONDS
from sayso.core.wire.activity_payloads import (
    CallInput,
    CallResult,
    FinishInput,
    OpenCall,
    Position,
    RunOutcome,
    TurnsInput,
    TurnsTaken,
)
from sayso.core.wire.lanes import Lane
from sayso.core.wire.names import MESSAGE_SIGNAL, RUN_WORKFLOW, Activity
from sayso.core.wire.steps import Done, RunSubAgent, RunTool, Step, Stop, Wait, WaitForCalls
from sayso.core.wire.workflow_inputs import RunInput
from sayso.workflows.calling import cause_of, ignore_outcome, in_lane, label
from sayso.workflows.gate import Gate, raw_signal

_CRON = "a cron job starts every run under one id. Use a Schedule"
NO_INPUT = RunInput(agent="", fault="it has no input. Give a JSON object with `agent` and `input`")


class _Stopped(Exception):
    """The run has been stopped, in the ledger or in Temporal."""


@workflow.defn(name=RUN_WORKFLOW)
class AgentRun(Gate):
    message = raw_signal(MESSAGE_SIGNAL, "{text, by, id?}")

    @workflow.init
    def __init__(self, start: RunInput = NO_INPUT) -> None:
        super().__init__(start.agent)
        info = workflow.info()
        if start.ledger is None:
            fault = _CRON if info.cron_schedule else start.fault
            start = start.but(first_execution=info.first_execution_run_id, fault=fault)
        self.start = None if start.progress else start
        self._position = Position(
            run_id=info.workflow_id, agent=start.agent, ledger=start.ledger, progress=start.progress
        )
        self._ended_calls: set[str] = set()
        self._children: list[asyncio.Task[Any]] = []

    @workflow.run
    async def run(self, start: RunInput = NO_INPUT) -> JsonObject:
        outcome = await self.drive(self._run_to_its_end())
        if outcome is None:
            kept = self._position.model_dump(exclude={"run_id"})
            workflow.continue_as_new(self.start or RunInput(**kept))
        self.ui.show([], outcome.status)
        if outcome.status == "completed":
            return {"status": outcome.status, "output": outcome.output}
        if outcome.status == "failed":
            raise ApplicationError(outcome.error or "", type="RunFailed", non_retryable=True)
        if self.cancel_reason:
            raise asyncio.CancelledError
        return {"status": outcome.status, "error": outcome.error}

    async def _take_turns(self) -> RunOutcome:
        """Let the model take turns until it needs the workflow, make its calls, and repeat."""
        while True:
            await self.between_turns()
            seen, info = self.wakes, workflow.info()
            was_reset = info.original_execution_run_id != info.run_id
            input = TurnsInput(position=self._position, start=self.start, was_reset=was_reset)
            work = in_lane(Activity.TAKE_TURNS, input, TurnsTaken, Lane.MODEL, "", TURNS_SECONDS)
            turns: TurnsTaken = await self.holding(work)
            self.ui.display, self.has_progressed = turns.display, not turns.calls
            self._advance(turns.position)
            if turns.outcome:
                return turns.outcome
            self._stop_if_cancelled(turns.is_stopping)
            calls = [asyncio.create_task(self._make_call(call, seen)) for call in turns.calls]
            try:
                await asyncio.gather(*calls)
            finally:
                for call in calls:
                    call.cancel()
            self._ended_calls.clear()
            self.has_progressed = True

    async def _make_call(self, call: OpenCall, seen: int) -> None:
        """Take one call to its end: wait for a signal under a timer, and then run the tool.

        A signal proves nothing. The tool's activity claims only what the ledger shows approved.
        """
        step = call.step
        while not isinstance(step, Done):
            self._stop_if_cancelled(isinstance(step, Stop))
            wait = step if isinstance(step, Wait) else None
            waited_for = wait.request_id if wait else None
            self.show(call.id, wait)
            match step:
                case Wait():
                    if await self.wait(step, seen) == "approved":
                        step = RunTool(summary=step.summary, approved_by=())
                        self.show(call.id, None)
                case WaitForCalls():
                    await self._until_ended(step.call_ids)
                case RunSubAgent():
                    await self._start_sub_agent(step, call.summary)
                    await self.until_woken(step.run_id, seen)
            seen, step = self.wakes, await self._run_or_check(call, step, waited_for)
        self.show(call.id, None)
        self._ended_calls.add(call.id)

    async def _run_or_check(self, call: OpenCall, step: Step, after: str | None) -> Step:
        """Run the call's tool if that is its step, or else ask the ledger how the call stands."""
        self._stop_if_cancelled()
        input = CallInput(position=self._position, call_id=call.id, after=after)
        result: CallResult
        if isinstance(step, RunTool):
            lane = Lane.ALLOWED_TOOL if step.approved_by is None else Lane.APPROVED_TOOL
            name = Activity.EXECUTE_TOOL
            result = await in_lane(name, input, CallResult, lane, step.summary, call.seconds)
        else:
            result = await self.on_ledger(Activity.CHECK_CALL, input, CallResult)
        self._advance(self._position.but(progress=result.progress))
        next_step: Step = result.step
        return next_step

    async def _until_ended(self, call_ids: tuple[str, ...]) -> None:
        await workflow.wait_condition(lambda: self._ended_calls.issuperset(call_ids))

    async def _start_sub_agent(self, step: RunSubAgent, summary: str) -> None:
        """Start a child, unless it has been. Its end is in the ledger, which then wakes this run.

        It is abandoned, because any other parent close policy also strikes on continue-as-new.
        """
        with suppress(WorkflowAlreadyStartedError):
            child = await self.holding(
                workflow.start_child_workflow(
                    RUN_WORKFLOW,
                    step.start,
                    id=step.run_id,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                    cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
                    search_attributes=self.ui.of_child(step.start.agent),
                    static_summary=label(summary),
                )
            )
            child.add_done_callback(ignore_outcome)
            self._children.append(child)

    async def _run_to_its_end(self) -> RunOutcome:
        turns = asyncio.create_task(self._take_turns())
        turns.add_done_callback(ignore_outcome)
        try:
            await workflow.wait_condition(lambda: turns.done() or bool(self.cancel_reason))
        finally:
            turns.cancel()
        try:
            outcome = turns.result() if turns.done() else await self._finish("cancelled")
        except _Stopped:
            outcome = await self._finish("cancelled")
        except ActivityError as error:
            outcome = await self._finish("failed", cause_of(error))
        with suppress(TimeoutError):  # So that the Temporal UI shows how each child ended.
            if not all(child.done() for child in self._children):
                await workflow.wait_condition(
                    lambda: all(child.done() for child in self._children), timeout=5
                )
        return outcome

    async def _finish(self, status: Literal["failed", "cancelled"], cause: str = "") -> RunOutcome:
        """End the run in the ledger. A cancelled one ends only when no tool with effects runs."""
        error = cause or self.cancel_reason or status
        input = FinishInput(position=self._position, start=self.start, status=status, error=error)
        self.is_ending, pause = True, 2
        while True:
            seen = self.wakes
            if outcome := await self.on_ledger(Activity.FINISH_RUN, input, RunOutcome | None):
                return RunOutcome.model_validate(outcome)
            pause = min(pause * 2, 60)  # The timer is for a tool whose worker has died.
            await self.until_woken("", seen, pause, "Wait for a running tool")

    def _stop_if_cancelled(self, in_ledger: bool = False) -> None:
        if in_ledger or self.cancel_reason:
            raise _Stopped

    def _advance(self, position: Position) -> None:
        if position.progress >= self._position.progress:
            self._position = position
        if position.progress:
            self.start = None
