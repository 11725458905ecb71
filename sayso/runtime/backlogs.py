"""How much work waits in Temporal because no worker has a slot for it."""

from contextlib import suppress

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.service import RPCError

from sayso.core.errors import Unavailable
from sayso.core.lanes import Lane
from sayso.runtime.runtime import Runtime


async def backlogs(runtime: Runtime) -> dict[Lane, tuple[int, float]]:
    """Return each lane's waiting activities and the oldest one's seconds, if Temporal answers."""
    found = {}
    with suppress(Unavailable, RPCError):
        async with runtime.temporal.calling() as client:
            for lane in Lane:
                asking = DescribeTaskQueueRequest(
                    namespace=client.namespace,
                    task_queue=TaskQueue(name=lane.task_queue(runtime.settings.task_queue)),
                    task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
                    report_stats=True,
                )
                stats = (await client.workflow_service.describe_task_queue(asking)).stats
                age = stats.approximate_backlog_age.ToTimedelta().total_seconds()
                found[lane] = stats.approximate_backlog_count, age
    return found
