"""Scheduling activities and background tasks, and knowing when none is running."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, FailureError

# These never give up, because an outage of the ledger must not end a wait. An activity that
# should give up raises a non-retryable error itself.
_LOCAL_RETRY = RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(seconds=20))
RETRY_FOREVER = RetryPolicy(timedelta(seconds=1), maximum_interval=timedelta(seconds=60))
HEARTBEAT_TIMEOUT = timedelta(seconds=10)


class Scheduler:
    """Starts a workflow's work and counts it, so that the workflow never ends in the middle."""

    def __init__(self) -> None:
        self._activities = 0
        self._tasks: list[asyncio.Task[None]] = []

    async def local_activity(self, name: str, argument: Any, returns: Any = None) -> Any:
        """Run a short, idempotent activity on this worker. History keeps only its result."""
        with self._counted():
            return await workflow.execute_local_activity(
                name,
                argument,
                result_type=returns,
                start_to_close_timeout=timedelta(seconds=30),
                local_retry_threshold=timedelta(seconds=4),
                retry_policy=_LOCAL_RETRY,
            )

    async def activity(
        self, name: str, argument: Any, returns: Any, summary: str, seconds: float, **options: Any
    ) -> Any:
        """Run an ordinary activity with heartbeats, for users' code or a call to a service."""
        with self._counted():
            return await workflow.execute_activity(
                name,
                argument,
                result_type=returns,
                summary=label(summary),
                start_to_close_timeout=timedelta(seconds=seconds),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                **{"retry_policy": RETRY_FOREVER, **options},
            )

    def background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task that only the end of the workflow waits for."""
        self._tasks.append(task := asyncio.create_task(work))
        return task

    def is_idle(self) -> bool:
        """Tell whether no activity or background task is running."""
        for task in self._tasks:
            if task.done() and not task.cancelled():
                task.result()  # A bug in the task fails the workflow task here, and is not lost.
        self._tasks = [task for task in self._tasks if not task.done()]
        return not (self._tasks or self._activities)

    @contextmanager
    def _counted(self) -> Iterator[None]:
        self._activities += 1
        try:
            yield
        finally:
            self._activities -= 1


def label(text: str) -> str:
    """Fit a summary within Temporal's 400 bytes, even when every character is escaped."""
    text = text[:160]
    while len(text) + 11 * sum(not char.isascii() or char in '"\\' for char in text) > 340:
        text = text[:-10]
    return text


def cause_of(error: FailureError) -> str:
    cause = error.cause or error
    return cause.message if isinstance(cause, ApplicationError) else str(cause)
