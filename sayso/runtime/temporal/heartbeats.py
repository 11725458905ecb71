"""How often a worker's activities send heartbeats.

Each heartbeat is a write to Temporal's database. At a fixed pace, a few hundred slow model calls
would keep Temporal too busy to deliver a decision promptly. So work that is scheduled on a busy
lane gets a longer heartbeat timeout, and each activity spaces its heartbeats by its timeout.

Temporal treats a worker as lost after five missed heartbeats. An activity learns that it was
cancelled only when it sends a heartbeat, so a cancelled model call or read-only tool goes on until
then.
"""

from collections import Counter
from datetime import timedelta
from typing import Any

from temporalio import activity, workflow
from temporalio.worker import (
    ActivityInboundInterceptor,
    ExecuteActivityInput,
    Interceptor,
    StartActivityInput,
    WorkflowInboundInterceptor,
    WorkflowOutboundInterceptor,
)

from sayso.core.wire.lanes import HEARTBEATS_MISSED

_AT_FULL_PACE = 10
_SLOWEST_SECONDS = 24.0


class Heartbeats(Interceptor):
    """Sets each activity's heartbeat timeout by how busy its lane is on this worker.

    Workers may choose different timeouts without breaking determinism, since replay ignores them.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._running: Counter[str] = Counter()

    def timeout(self, task_queue: str) -> timedelta:
        stretched = self._seconds * self._running[task_queue] / _AT_FULL_PACE
        seconds = max(self._seconds, min(stretched, _SLOWEST_SECONDS))
        return timedelta(seconds=seconds * HEARTBEATS_MISSED)

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        running = self._running

        class Counting(ActivityInboundInterceptor):
            async def execute_activity(self, input: ExecuteActivityInput) -> Any:
                info = activity.info()
                weight = 0 if info.is_local else 1
                running[info.task_queue] += weight
                try:
                    return await super().execute_activity(input)
                finally:
                    running[info.task_queue] -= weight

        return Counting(next)

    def workflow_interceptor_class(self, input: object) -> type[WorkflowInboundInterceptor]:
        timeout = self.timeout

        class Outbound(WorkflowOutboundInterceptor):
            def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:
                input.heartbeat_timeout = timeout(input.task_queue or workflow.info().task_queue)
                return super().start_activity(input)

        class Inbound(WorkflowInboundInterceptor):
            def init(self, outbound: WorkflowOutboundInterceptor) -> None:
                super().init(Outbound(outbound))

        return Inbound
