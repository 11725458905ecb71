"""The external request: one approval or question, for an agent that runs elsewhere."""

from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, FailureError

from sayso.core import endings, ids
from sayso.core.endings import Ending
from sayso.core.external import Outcome, ending_of
from sayso.core.messages import Assessed, CloseInput, ExternalInput, SpendInput
from sayso.core.names import IN_CLEAR, REQUEST_WORKFLOW, WAS_ENCRYPTED, Activity
from sayso.core.requests import RequestState
from sayso.workflows.gate import Gate
from sayso.workflows.scheduler import cause_of
from sayso.workflows.signals import GatedWorkflow


@workflow.defn(name=REQUEST_WORKFLOW)
class ExternalRequest(GatedWorkflow):
    @workflow.init
    def __init__(self, raw: RawValue) -> None:
        start = _decoded(raw)
        self._id = ids.external_request_id(workflow.info().workflow_id) or ""
        came_encrypted = start.came_encrypted or WAS_ENCRYPTED in raw.payload.metadata
        self._state = start.but(signals=(), came_encrypted=came_encrypted)
        self.gate = Gate(start.agent, start.signals)

    @workflow.run
    async def run(self, raw: RawValue) -> Any:
        """Settle the request and return its `Outcome`, even if cancelled, for a parent to read."""
        in_clear = self._state.claimant and not self._state.came_encrypted
        try:
            outcome = await self.gate.run(self._main())
        except FailureError as error:
            if in_clear:
                raise ApplicationError(cause_of(error), type=IN_CLEAR, non_retryable=True) from None
            raise
        if outcome is None:
            workflow.continue_as_new(self._state.but(signals=self.gate.signals.unanswered()))
        result = outcome.model_dump(mode="json", exclude_defaults=True)
        payload = workflow.payload_converter().to_payload(result)
        if in_clear:
            payload.metadata[IN_CLEAR] = b"true"
        return RawValue(payload)

    async def _main(self) -> Outcome:
        request = await self._settle(self._state.assessed or await self._assess())
        claimant = self._state.claimant
        if request.status != "approved":
            outcome = await self._end(ending_of(request), request.answer)
            outcome = outcome.but(value=request.parsed_answer)
        elif claimant is None:  # Its opener will claim the approval through the API.
            outcome = Outcome(request_id=self._id, status="approved")
        elif self.gate.close_reason:
            outcome = await self._end(endings.cancelled(self.gate.close_reason))
        else:  # A user's workflow asked, and gets the real arguments as this one's result.
            spending = SpendInput(request_id=self._id, claimant=claimant)
            outcome = await self.gate.scheduler.local_activity(
                Activity.SPEND_APPROVAL, spending, Outcome
            )
        self.gate.ui.show([], request.status)
        return outcome

    async def _assess(self) -> Assessed:
        assessed: Assessed = await self.gate.scheduler.local_activity(
            Activity.ASSESS_EXTERNAL, self._state, Assessed
        )
        self._state = self._state.but(assessed=assessed, body=None, body_ref=None)
        return assessed

    async def _settle(self, assessed: Assessed) -> RequestState:
        started_by, opened_by = self._state.started_by, self._state.opened_by
        if assessed.asking is None:  # Policy allowed or denied the call, so nobody is asked.
            settled = assessed.settled(self._id, started_by, workflow.now())
            return await self.gate.settle(settled, assessed.summary, opened_by)
        return await self.gate.ask(
            self._id,
            assessed.asking,
            run_id=None,
            call_id=ids.external_call_id(self._id),
            started_by=started_by,
            opened_by=opened_by,
            session=assessed.session,
        )

    async def _end(self, ending: Ending, answer: str | None = None) -> Outcome:
        closing = CloseInput(call_id=ids.external_call_id(self._id), ending=ending)
        await self.gate.scheduler.local_activity(Activity.CLOSE_CALL, closing, str)
        status: Any = ending.status
        message = "" if status == "answered" else ending.observation
        return Outcome(request_id=self._id, status=status, message=message, answer=answer)


def _decoded(raw: RawValue) -> ExternalInput:
    """Read the input, or fail the workflow. The SDK would retry for ever, and show it nowhere."""
    try:
        start: ExternalInput = workflow.payload_converter().from_payload(raw.payload, ExternalInput)
    except Exception:
        if workflow.info().continued_run_id:  # Sayso wrote this one, and a request is waiting.
            raise
        encoding = raw.payload.metadata.get("encoding", b"").decode(errors="replace")
        raise ApplicationError(
            f"its input, of the encoding {encoding[:100]!r}, cannot be read. Give Sayso your "
            "payload codec with SAYSO_TEMPORAL_CLIENT.",
            type=IN_CLEAR,
            non_retryable=True,
        ) from None
    return start
