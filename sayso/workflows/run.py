"""The agent run: the model's turns and their calls, until the model has its answer."""

import asyncio
from contextlib import suppress
from typing import Any, Literal

from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    FailureError,
    WorkflowAlreadyStartedError,
)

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
from sayso.core.wire.handovers import MOVED
from sayso.core.wire.lanes import Lane
from sayso.core.wire.names import MESSAGE_SIGNAL, RUN_WORKFLOW, Activity
from sayso.core.wire.steps import Done, RunSubAgent, RunTool, Step, Stop, Wait, WaitForCalls
from sayso.core.wire.workflow_inputs import RunInput
from sayso.workflows.calling import cause_of, failure_of, ignore_failure, label, run_activity
from sayso.workflows.waiting import WaitingWorkflow, raw_signal

_CRON = "a cron job starts every run under one id. Use a Schedule"
NO_INPUT = RunInput(agent="", fault="it has no input. Give a JSON object with `agent` and `input`")


class _Stopped(Exception):
    """The run has been stopped, in the ledger or in Temporal."""


@workflow.defn(name=RUN_WORKFLOW)
class AgentRun(WaitingWorkflow):
    """One run of an agent. Its workflow id is the run's id."""

    message = raw_signal(MESSAGE_SIGNAL, "{text, by, id?}")
    """Steers the run, if `by` is its starter or an admin."""

    @workflow.init
    def __init__(self, start: RunInput = NO_INPUT) -> None:
        super().__init__(start.agent)
        info = workflow.info()
        if start.ledger is None:  # It was started in Temporal, as by a Schedule, not by the API.
            fault = _CRON if info.cron_schedule else start.fault
            start = start.but(first_execution=info.first_execution_run_id, fault=fault)
        self.unstored_input = None if start.progress else start
        self._position = Position(
            run_id=info.workflow_id, agent=start.agent, ledger=start.ledger, progress=start.progress
        )
        """Names the run to each activity.

        Its `progress` counts turns and claims. A ledger with a lower count has been restored.
        """
        self._ended_calls: set[str] = set()
        self._moves = 0
        """Counts the times that a call was taken in hand, came back from its tool, or ended."""
        self._children: list[asyncio.Task[Any]] = []

    @workflow.run
    async def run(self, start: RunInput = NO_INPUT) -> JsonObject:
        outcome = await self.drive(self._run_to_its_end())
        if outcome is None:
            kept = self._position.model_dump(exclude={"run_id"})
            carried = self.unstored_input or RunInput(**kept)
            workflow.continue_as_new(carried, task_queue=self.next_task_queue)
        self.ui.show([], outcome.status)
        if outcome.status == "completed":
            return {"status": outcome.status, "output": outcome.output}
        if outcome.status == "failed":
            raise ApplicationError(outcome.error or "", type="RunFailed", non_retryable=True)
        if self.cancel_reason:
            raise asyncio.CancelledError
        return {"status": outcome.status, "error": outcome.error}

    async def _take_turns(self) -> RunOutcome:
        """Let the model take turns, make the calls that it leaves open, and repeat.

        The activity makes allowed read-only calls itself. It returns when a call has an effect or
        needs a person, or when the run has ended. It is not a local activity, during which the
        workflow would hear no signal or cancel.

        Usually all calls end before the next turn. But a conversation's message is answered while
        calls wait, so those go on waiting beside the next turns.
        """
        calls: dict[str, asyncio.Task[None]] = {}
        try:
            while True:
                await self.between_turns()
                wakes_seen, messages_seen, moves_seen = self.wakes, self.messages, self._moves
                turns = await self._until_calls(tuple(calls))
                if turns.outcome:
                    return turns.outcome
                self._stop_if_cancelled(turns.is_stopping)
                for call in turns.calls:
                    if call.id not in calls:
                        calls[call.id] = asyncio.create_task(self._make_call(call, wakes_seen))
                        calls[call.id].add_done_callback(ignore_failure)
                if turns.calls:
                    await self._until_news(calls, messages_seen, moves_seen, turns.is_talking)
                if all(call.done() for call in calls.values()):
                    calls.clear()
                    self._ended_calls.clear()
                    self.has_progressed = True
        finally:
            for task in calls.values():
                task.cancel()

    async def _until_calls(self, following: tuple[str, ...]) -> TurnsTaken:
        info = workflow.info()
        input = TurnsInput(
            position=self._position,
            start=self.unstored_input,
            was_reset=info.original_execution_run_id != info.run_id,
            following=following,
        )
        work = run_activity(Activity.TAKE_TURNS, input, TurnsTaken, Lane.MODEL, "", TURNS_SECONDS)
        turns: TurnsTaken = await self.in_this_execution(work)
        self.ui.display = turns.display
        # The next execution would be handed the same open calls, so they must move on before
        # continue-as-new is worthwhile.
        self.has_progressed = not turns.calls
        self._record_progress(turns.position)
        return turns

    async def _until_news(
        self, calls: dict[str, asyncio.Task[None]], messages: int, moves: int, is_talking: bool
    ) -> None:
        """Wait until all calls have ended, or a turn may be due sooner. Raise a call's failure."""

        def is_over() -> bool:
            ended = [call for call in calls.values() if call.done()]
            return len(ended) == len(calls) or any(call.exception() for call in ended)

        await workflow.wait_condition(
            lambda: is_over() or self.messages != messages or (is_talking and self._moves != moves)
        )
        for call in calls.values():
            if call.done():
                call.result()

    async def _make_call(self, call: OpenCall, wakes_seen: int) -> None:
        """Take one call to its end: wait for a signal under a timer, and then run the tool.

        A signal proves nothing. The tool's activity claims only what the ledger shows approved.
        """
        step = call.step
        self._moves += 1
        while not isinstance(step, Done):
            self._stop_if_cancelled(isinstance(step, Stop))
            wait = step if isinstance(step, Wait) else None
            waited_for = wait.request_id if wait else None
            self.track_wait(call.id, wait)
            match step:
                case Wait():
                    # On "approved", skip `check_call`: the tool's activity reads the ledger anyway,
                    # and returns `Wait` again if the request is still pending.
                    if await self.wait(step, wakes_seen) == "approved":
                        step = RunTool.once_approved(step)
                        self.track_wait(call.id, None)
                case WaitForCalls():
                    await self._until_ended(step.call_ids)
                case RunSubAgent():
                    await self._start_sub_agent(step, call.summary)
                    await self.until_woken(step.run_id, wakes_seen)
            wakes_seen = self.wakes
            has_run = isinstance(step, RunTool)
            step = await self._run_or_check(call, step, waited_for)
            self._moves += has_run or isinstance(step, Done)
        self.track_wait(call.id, None)
        self._ended_calls.add(call.id)

    async def _run_or_check(self, call: OpenCall, step: Step, waited_for: str | None) -> Step:
        """Run the call's tool if that is its step, or else ask the ledger how the call stands."""
        self._stop_if_cancelled()
        input = CallInput(position=self._position, call_id=call.id, after=waited_for)
        result: CallResult
        if isinstance(step, RunTool):
            name, lane = Activity.EXECUTE_TOOL, step.lane
            result = await run_activity(name, input, CallResult, lane, step.summary, call.seconds)
        else:
            result = await self.ledger_activity(Activity.CHECK_CALL, input, CallResult)
        self._record_progress(self._position.but(progress=result.progress))
        next_step: Step = result.step
        return next_step

    async def _until_ended(self, call_ids: tuple[str, ...]) -> None:
        await workflow.wait_condition(lambda: self._ended_calls.issuperset(call_ids))

    async def _start_sub_agent(self, step: RunSubAgent, summary: str) -> None:
        """Start a sub-agent's workflow, unless an earlier execution has started it.

        The commit that ends the child signals this run. The parent close policy is `ABANDON`,
        because any other would also end the child when this run continues as new.
        """
        with suppress(WorkflowAlreadyStartedError):
            child = await self.in_this_execution(
                workflow.start_child_workflow(
                    RUN_WORKFLOW,
                    step.start,
                    id=step.run_id,
                    task_queue=step.task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                    cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
                    search_attributes=self.ui.of_child(step.start.agent),
                    static_summary=label(summary),
                )
            )
            child.add_done_callback(ignore_failure)
            self._children.append(child)

    async def _take_turns_or_move(self) -> RunOutcome:
        """Take turns, unless a worker says that the agent is now served on another task queue."""
        try:
            return await self._take_turns()
        except FailureError as error:
            if not (moved := failure_of(error, MOVED)):
                raise
            self.next_task_queue = moved.details[0]
        return await asyncio.Future[RunOutcome]()  # Hang until this execution continues as new.

    async def _run_to_its_end(self) -> RunOutcome:
        """Take turns until the run ends. After a cancel or a failure, end it in the ledger too."""
        turns = asyncio.create_task(self._take_turns_or_move())
        turns.add_done_callback(ignore_failure)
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
        """End the run in the ledger. If a tool with effects is running, wait for its result."""
        error = cause or self.cancel_reason or status
        input = FinishInput(
            position=self._position, start=self.unstored_input, status=status, error=error
        )
        self.is_finishing, pause = True, 2
        while True:
            wakes_seen = self.wakes
            if outcome := await self.ledger_activity(Activity.FINISH_RUN, input, RunOutcome | None):
                return RunOutcome.model_validate(outcome)
            pause = min(pause * 2, 60)  # The timer is for a tool whose worker has died.
            await self.until_woken(None, wakes_seen, pause, "Wait for a running tool")

    def _stop_if_cancelled(self, in_ledger: bool = False) -> None:
        if in_ledger or self.cancel_reason:
            raise _Stopped

    def _record_progress(self, position: Position) -> None:
        if position.progress >= self._position.progress:
            self._position = position
        if position.progress:
            self.unstored_input = None
