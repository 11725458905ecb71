"""The agent run: model turns and their calls, until the model has its answer."""

import asyncio
from typing import cast

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError, FailureError

from sayso.core.base import JsonObject
from sayso.core.messages import (
    LATE_RESULT_SIGNAL,
    RUN_WORKFLOW,
    FinishInput,
    RunInput,
    Step,
    Turn,
    TurnInput,
)
from sayso.core.text import shorten
from sayso.workflows.call import LATE_RESULT, CallLife
from sayso.workflows.gate import Gate
from sayso.workflows.signals import GatedWorkflow
from sayso.workflows.steps import cause_of

_MODEL_SECONDS = 3600


@workflow.defn(name=RUN_WORKFLOW)
class AgentRun(GatedWorkflow):
    @workflow.init
    def __init__(self, start: RunInput) -> None:
        self._id = workflow.info().workflow_id
        self._state = start.but(signals=())
        self.gate = Gate(start.agent, start.signals)
        self._failure: str | None = None

    @workflow.run
    async def run(self, start: RunInput) -> JsonObject:
        gate = self.gate
        result = await gate.attend(self._story())
        if result is None:
            workflow.continue_as_new(self._state.but(signals=gate.mailbox.unanswered()))
        gate.display.show([], result["status"])
        if result["status"] == "failed":
            raise ApplicationError(result["error"], type="RunFailed", non_retryable=True)
        if result["status"] == "cancelled" and gate.cancel_requested:
            raise asyncio.CancelledError
        return result

    async def _story(self) -> JsonObject:
        while turn := await self._take_turn():
            if turn.final:
                return {"status": "completed", "output": turn.said}
            await self._make_calls(turn)
            await self.gate.checkpoint()
        return await self._cut_short()

    async def _take_turn(self) -> Turn | None:
        """None once the run has been stopped or has failed."""
        if self.gate.closed:
            return None
        state, steps, unless_closed = self._state, self.gate.steps, self.gate.unless_closed
        start = None if state.step else state
        order = TurnInput(run_id=self._id, agent=state.agent, step=state.step, start=start)
        terms = (f"Model, step {state.step + 1}", _MODEL_SECONDS)
        try:
            turn = await unless_closed(steps.record(Step.QUICK_TURN, order, Turn | None, *terms))
            if turn or self.gate.closed:
                return cast(Turn | None, turn)
            return await unless_closed(steps.perform(Step.TAKE_TURN, order, Turn, *terms))
        except FailureError as error:
            self._fail(error)
        except asyncio.CancelledError:
            if not self.gate.closed:
                raise
        return None

    async def _make_calls(self, turn: Turn) -> None:
        """All at once. `_state` changes only at the end, so a new execution can redo the turn."""
        rejected = dict(self._state.rejected)
        lives = [CallLife(self.gate, call, self._state.started_by) for call in turn.calls]

        async def live(position: int, life: CallLife) -> None:
            try:
                await life.live(lives[:position], rejected.get(life.call.digest))
            except ActivityError as error:
                life.status = "failed"
                self._fail(error)

        await asyncio.gather(*(live(position, life) for position, life in enumerate(lives)))

        settled = [(request, life.call) for life in lives for request in life.requests]
        for request, call in sorted(settled, key=lambda pair: pair[0].settled_at or workflow.now()):
            if request.status == "answered":
                rejected.clear()
            elif request.status == "rejected" and request.kind == "approval":
                rejected[call.digest] = shorten(request.outcome, 300)
        self._state = self._state.but(step=self._state.step + 1, rejected=rejected)

    async def _cut_short(self) -> JsonObject:
        ending = FinishInput(
            run_id=self._id,
            start=self._state,
            status="failed" if self._failure else "cancelled",
            error=self._failure or self.gate.closed,
        )
        # It has completed all the same, if the model's answer was stored just before a cancel.
        status = await self.gate.steps.record(Step.FINISH_RUN, ending, str)
        return {"status": status, "error": None if status == "completed" else ending.error}

    def _fail(self, error: FailureError) -> None:
        if not self.gate.closed:
            self._failure = cause_of(error)
            self.gate.close("the run failed")

    @workflow.signal(name=LATE_RESULT_SIGNAL, description="Sent by workers, not by people.")
    def late_result(self, *request_ids: object) -> None:
        for request_id in request_ids:
            self.gate.withdraw(str(request_id), LATE_RESULT)
