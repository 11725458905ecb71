"""The lone request: one approval or question, for an agent that runs elsewhere."""

from typing import Any

from temporalio import workflow

from sayso.core import calls as endings
from sayso.core import ids
from sayso.core.base import JsonObject
from sayso.core.calls import Ending
from sayso.core.messages import REQUEST_WORKFLOW, CloseInput, Step
from sayso.core.outside import (
    ASSESS_STEP,
    SPEND_STEP,
    Assessed,
    LoneInput,
    Outcome,
    SpendInput,
    ending_of,
)
from sayso.core.requests import RequestState
from sayso.workflows.gate import Gate
from sayso.workflows.signals import GatedWorkflow


@workflow.defn(name=REQUEST_WORKFLOW)
class LoneRequest(GatedWorkflow):
    @workflow.init
    def __init__(self, start: LoneInput) -> None:
        self._id = ids.lone_request_id(workflow.info().workflow_id) or ""
        self._state = start.but(signals=())
        self.gate = Gate(start.agent, start.signals)

    @workflow.run
    async def run(self, start: LoneInput) -> JsonObject:
        """Returns an `Outcome` even when cancelled, so that a parent always learns how it ended."""
        outcome = await self.gate.attend(self._story())
        if outcome is None:
            workflow.continue_as_new(self._state.but(signals=self.gate.mailbox.unanswered()))
        return outcome.model_dump(mode="json", exclude_defaults=True)

    async def _story(self) -> Outcome:
        request = await self._hold(self._state.assessed or await self._assess())
        claimant = self._state.claimant
        if request.status != "approved":
            outcome = await self._end(ending_of(request), request.answer)
        elif claimant is None:
            outcome = Outcome(request_id=self._id, status="approved")  # Claimed through the API.
        elif self.gate.closed:
            outcome = await self._end(endings.cancelled(self.gate.closed))
        else:
            spending = SpendInput(request_id=self._id, claimant=claimant)
            outcome = await self.gate.steps.record(SPEND_STEP, spending, Outcome)
        self.gate.display.show([], request.status)
        return outcome

    async def _assess(self) -> Assessed:
        assessed: Assessed = await self.gate.steps.record(ASSESS_STEP, self._state, Assessed)
        self._state = self._state.but(assessed=assessed, body=None, body_ref=None)
        return assessed

    async def _hold(self, assessed: Assessed) -> RequestState:
        started_by, opened_by = self._state.started_by, self._state.opened_by
        if assessed.asking is None:
            settled = assessed.settled(self._id, started_by, workflow.now())
            return await self.gate.hold(settled, assessed.summary, opened_by)
        return await self.gate.ask(
            self._id,
            assessed.asking,
            run_id=None,
            call_id=ids.lone_call_id(self._id),
            started_by=started_by,
            opened_by=opened_by,
        )

    async def _end(self, ending: Ending, answer: str | None = None) -> Outcome:
        closing = CloseInput(call_id=ids.lone_call_id(self._id), ending=ending)
        await self.gate.steps.record(Step.CLOSE_CALL, closing, str)
        status: Any = ending.status
        message = "" if status == "answered" else ending.observation
        return Outcome(request_id=self._id, status=status, message=message, answer=answer)
