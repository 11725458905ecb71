"""The external request: one approval or question, for an agent that runs elsewhere."""

from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, FailureError

from sayso.core.wire.activity_payloads import ExternalResult, ExternalStep
from sayso.core.wire.names import IN_CLEAR, REQUEST_WORKFLOW, WAS_ENCRYPTED, Activity
from sayso.core.wire.workflow_inputs import ExternalInput
from sayso.workflows.calling import cause_of
from sayso.workflows.waiting import WaitingWorkflow


@workflow.defn(name=REQUEST_WORKFLOW)
class ExternalRequest(WaitingWorkflow):
    """Waits on one request. The caller runs the tool itself, so there is no tool activity.

    A user's own workflow can start this as a child, and is then its `claimant`. If that parent
    sent its input unencrypted, it has no key, so the result or the failure is marked for Sayso's
    codec to leave in clear.

    A cancel that is sent through Temporal counts only once a worker has seen it, so until then
    the caller can still claim an approval and run its tool.
    """

    @workflow.init
    def __init__(self, raw: RawValue) -> None:
        start = _decoded(raw)
        super().__init__(start.agent)
        came_encrypted = start.came_encrypted or WAS_ENCRYPTED in raw.payload.metadata
        self._input = start.but(came_encrypted=came_encrypted)

    @workflow.run
    async def run(self, raw: RawValue) -> Any:
        """Return the request's `Outcome`, even if it was cancelled, for a parent to read."""
        in_clear = self._input.claimant and not self._input.came_encrypted
        try:
            settled = await self.drive(self._until_settled())
        except FailureError as error:
            if in_clear:
                raise ApplicationError(cause_of(error), type=IN_CLEAR, non_retryable=True) from None
            raise
        if settled is None:
            workflow.continue_as_new(self._input)
        assert settled.outcome is not None
        self.ui.show([], settled.status)
        result = settled.outcome.model_dump(mode="json", exclude_defaults=True)
        payload = workflow.payload_converter().to_payload(result)
        if in_clear:
            payload.metadata[IN_CLEAR] = b"true"
        return RawValue(payload)

    async def _until_settled(self) -> ExternalResult:
        while True:
            wakes_seen = self.wakes
            input = ExternalStep(start=self._input, cancel_reason=self.cancel_reason)
            result: ExternalResult = await self.in_this_execution(
                self.ledger_activity(Activity.CHECK_EXTERNAL, input, ExternalResult)
            )
            self._input, self.ui.display = self._input.but(body=None, body_ref=None), result.display
            if result.wait is None:
                return result
            self.track_wait("request", result.wait)
            await self.wait(result.wait, wakes_seen)


def _decoded(raw: RawValue) -> ExternalInput:
    """Decode the input, or fail the workflow. Left to the SDK, the task would retry for ever."""
    try:
        start: ExternalInput = workflow.payload_converter().from_payload(raw.payload, ExternalInput)
    except Exception:
        if workflow.info().continued_run_id:  # A request is waiting, so keep retrying the task.
            raise
        encoding = raw.payload.metadata.get("encoding", b"").decode(errors="replace")
        raise ApplicationError(
            f"its input, of the encoding {encoding[:100]!r}, cannot be read. Give Sayso your "
            "payload codec with SAYSO_TEMPORAL_CLIENT.",
            type=IN_CLEAR,
            non_retryable=True,
        ) from None
    return start
