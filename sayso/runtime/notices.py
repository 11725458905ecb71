"""Starting the notices that no workflow starts."""

from contextlib import suppress

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from sayso.core.names import NOTICE_WORKFLOW
from sayso.core.notices import Notice
from sayso.runtime.runtime import Runtime


async def start_notice(runtime: Runtime, notice: Notice) -> None:
    """Start a notice's workflow, unless it has ever been started."""
    with suppress(WorkflowAlreadyStartedError):
        async with runtime.temporal.calling() as client:
            await client.start_workflow(
                NOTICE_WORKFLOW,
                notice,
                id=notice.workflow_id,
                task_queue=runtime.settings.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )
