"""How a workflow calls activities, and what it has in flight."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, FailureError

T = TypeVar("T")

# An outage of the ledger must not end a wait, so these never give up. An activity that should
# give up raises a non-retryable error itself.
_LEDGER_RETRY = RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(seconds=20))
PATIENT_RETRY = RetryPolicy(timedelta(seconds=1), maximum_interval=timedelta(seconds=60))
HEARTBEAT_TIMEOUT = timedelta(seconds=10)


class Steps:
    def __init__(self) -> None:
        self.in_flight = 0
        self._chores: list[asyncio.Task[None]] = []

    async def record(
        self, name: str, argument: Any, returns: Any = None, summary: str = "", seconds: float = 30
    ) -> Any:
        """A local activity, for a quick and idempotent step. Only its result goes into history."""
        with self._counted():
            return await workflow.execute_local_activity(
                name,
                argument,
                result_type=returns,
                summary=label(summary) or None,
                start_to_close_timeout=timedelta(seconds=seconds),
                local_retry_threshold=timedelta(seconds=4),
                retry_policy=_LEDGER_RETRY,
            )

    async def perform(
        self, name: str, argument: Any, returns: type[T], summary: str, seconds: float, **more: Any
    ) -> T:
        """An ordinary activity: one that runs users' code or calls outside. It must heartbeat."""
        with self._counted():
            result: T = await workflow.execute_activity(
                name,
                argument,
                result_type=returns,
                summary=label(summary),
                start_to_close_timeout=timedelta(seconds=seconds),
                heartbeat_timeout=HEARTBEAT_TIMEOUT,
                **{"retry_policy": PATIENT_RETRY, **more},
            )
            return result

    def chore(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Work that nothing waits for, except the end of the workflow."""
        self._chores.append(task := asyncio.create_task(work))
        return task

    def chores_done(self) -> bool:
        """A chore's bug surfaces here, where it fails the workflow task instead of vanishing."""
        for task in self._chores:
            if task.done() and not task.cancelled():
                task.result()
        self._chores = [task for task in self._chores if not task.done()]
        return not self._chores

    @contextmanager
    def _counted(self) -> Iterator[None]:
        self.in_flight += 1
        try:
            yield
        finally:
            self.in_flight -= 1


def label(text: str) -> str:
    """Fit a summary within Temporal's 400 bytes, even when every character is escaped."""
    text = text[:160]
    while len(text) + 11 * sum(not char.isascii() or char in '"\\' for char in text) > 340:
        text = text[:-10]
    return text


def cause_of(error: FailureError) -> str:
    cause = error.cause or error
    return cause.message if isinstance(cause, ApplicationError) else str(cause)
