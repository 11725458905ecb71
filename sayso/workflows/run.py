"""The agent run: model turns and their calls, until the model has its answer."""

import asyncio

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError, FailureError

from sayso.core.base import JsonObject
from sayso.core.lanes import Lane
from sayso.core.messages import FinishInput, RunInput, Turn, TurnInput
from sayso.core.names import (
    LATE_RESULT_REASON,
    LATE_RESULT_SIGNAL,
    MESSAGE_SIGNAL,
    RUN_WORKFLOW,
    SUB_RUN_ENDED_SIGNAL,
    Activity,
)
from sayso.core.text import shorten
from sayso.workflows import legacy
from sayso.workflows.gate import Gate
from sayso.workflows.run_messages import RunMessages
from sayso.workflows.scheduler import cause_of
from sayso.workflows.signals import GatedWorkflow, raw_signal
from sayso.workflows.sub_runs import SubRuns
from sayso.workflows.tool_call import ToolCall

_MODEL_SECONDS = 3600
_CRON = "a cron job starts every run under one id. Use a Schedule"
NO_INPUT = RunInput(agent="", fault="it has no input. Give a JSON object with `agent` and `input`")


@workflow.defn(name=RUN_WORKFLOW)
class AgentRun(GatedWorkflow):
    @workflow.init
    def __init__(self, start: RunInput = NO_INPUT) -> None:
        info = workflow.info()
        self._id = info.workflow_id
        if start.ledger is None:
            fault = _CRON if info.cron_schedule else start.fault
            start = start.but(first_execution=info.first_execution_run_id, fault=fault)
        self._state = start.but(signals=())
        """All that continue-as-new carries over. The conversation is in the ledger."""
        self.gate = Gate(start.agent, start.signals)
        self._messages = RunMessages(self.gate, self._state)
        self._sub_runs = SubRuns(self.gate)
        self._failure: str | None = None

    @workflow.run
    async def run(self, start: RunInput = NO_INPUT) -> JsonObject:
        gate = self.gate
        result = await gate.run(self._main())
        if result is None:
            workflow.continue_as_new(self._state.but(signals=gate.signals.unanswered()))
        gate.ui.show([], result["status"])
        if result["status"] == "failed":
            raise ApplicationError(result["error"], type="RunFailed", non_retryable=True)
        if result["status"] == "cancelled" and gate.cancel_requested:
            raise asyncio.CancelledError
        return result

    async def _main(self) -> JsonObject:
        while turn := await self._take_turn():
            if turn.final:
                return {"status": "completed", "output": turn.said}
            await self._make_calls(turn)
            await self.gate.between_turns()
        return await self._finish_early()

    async def _take_turn(self) -> Turn | None:
        """Ask the model for its next turn. Return None if the run has failed or been stopped."""
        gate, state = self.gate, self._state
        await self._messages.until_stored()
        if gate.close_reason:
            return None
        start = None if state.step else state
        turn_input = TurnInput(run_id=self._id, agent=state.agent, step=state.step, start=start)
        turn = None
        try:
            if legacy.has_quick_turns():
                turn = await legacy.quick_turn(gate, turn_input)
            if not (turn or gate.close_reason):
                summary = f"Model, step {state.step + 1}"
                work = gate.scheduler.activity(
                    Activity.TAKE_TURN, turn_input, Turn, Lane.MODEL, summary, _MODEL_SECONDS
                )
                turn = await gate.unless_closed(work)
        except FailureError as error:
            self._fail(error)
        except asyncio.CancelledError:
            if not gate.close_reason:
                raise
        return turn

    async def _make_calls(self, turn: Turn) -> None:
        """Run a turn's calls together. `_state` changes last, so a new execution can redo them."""
        rejected = dict(self._state.rejected)
        started_by = self._state.started_by
        calls = [ToolCall(self.gate, self._sub_runs, each, started_by) for each in turn.calls]

        async def make(position: int, call: ToolCall) -> None:
            try:
                await call.run(calls[:position], rejected.get(call.call.digest))
            except ActivityError as error:
                call.status = "failed"
                self._fail(error)

        await asyncio.gather(*(make(position, call) for position, call in enumerate(calls)))

        # The model may not repeat a rejected call until a person has answered a question.
        settled = [(request, each.call) for each in calls for request in each.requests]
        for request, call in sorted(settled, key=lambda pair: pair[0].settled_at or workflow.now()):
            if request.status == "answered":
                rejected.clear()
            elif request.status == "rejected" and request.kind == "approval":
                rejected[call.digest] = shorten(request.outcome, 300)
        self._state = self._state.but(step=self._state.step + 1, rejected=rejected)

    async def _finish_early(self) -> JsonObject:
        """Record that the run failed or was cancelled, once its sub-agents have stopped."""
        ending = FinishInput(
            run_id=self._id,
            start=self._state,
            status="failed" if self._failure else "cancelled",
            error=self._failure or self.gate.close_reason,
        )
        while True:
            seed = workflow.random_seed()
            status = await self.gate.scheduler.local_activity(Activity.FINISH_RUN, ending, str)
            if status != "waiting":
                break
            await self._sub_runs.until_one_ends(seed)
        # The run has completed after all if the model's answer was stored just before a cancel.
        return {"status": status, "error": None if status == "completed" else ending.error}

    def _fail(self, error: FailureError) -> None:
        if not self.gate.close_reason:
            self._failure = cause_of(error)
            self.gate.close("the run failed")

    message = raw_signal(MESSAGE_SIGNAL, "{text, by, id?}", lambda run, d: run._messages.receive(d))

    @workflow.signal(name=SUB_RUN_ENDED_SIGNAL, description="Sent by workers, not by people.")
    def sub_run_ended(self, *run_ids: object) -> None:
        for run_id in run_ids:
            self._sub_runs.on_ended(str(run_id))

    @workflow.signal(name=LATE_RESULT_SIGNAL, description="Sent by workers, not by people.")
    def late_result(self, *request_ids: object) -> None:
        """Cancel a "Did it take effect?" question, because the tool has reported after all."""
        for request_id in request_ids:
            self.gate.cancel(str(request_id), LATE_RESULT_REASON)
