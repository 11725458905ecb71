"""Recording the outcome of a call that a user's own workflow has made."""

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, FailureError

from sayso.core.wire.external_outcome import ReportInput, ReportStep
from sayso.core.wire.names import IN_CLEAR, REPORT_WORKFLOW, Activity
from sayso.workflows.calling import LedgerActivities, cause_of


@workflow.defn(name=REPORT_WORKFLOW)
class RecordReport:
    """A child of the user's workflow, since Temporal vouches for a child's parent.

    Anyone can send a signal, in any name. The parent may lack Sayso's codec, so a failure is left
    in clear, and holds nothing of the report.
    """

    @workflow.run
    async def run(self, raw: RawValue) -> None:
        if (parent := workflow.info().parent) is None:
            raise _refusal("Only the workflow that got a call can report its outcome.")
        try:
            sent: ReportInput = workflow.payload_converter().from_payload(raw.payload, ReportInput)
        except Exception:  # Left to the SDK, the workflow task would be retried for ever.
            raise _refusal("The report cannot be read.") from None
        step = ReportStep(**dict(sent), workflow_id=parent.workflow_id, run_id=parent.run_id)
        try:
            await LedgerActivities()(Activity.RECORD_REPORT, step)
        except FailureError as error:
            raise _refusal(cause_of(error)) from None


def _refusal(message: str) -> ApplicationError:
    return ApplicationError(message, type=IN_CLEAR, non_retryable=True)
