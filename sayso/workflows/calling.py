"""The two ways in which a workflow calls an activity."""

import asyncio
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, FailureError

from sayso.core.wire.lanes import Lane

# Temporal retries an ordinary activity without writing to the history, so retries need no limit.
# An activity that should give up raises a non-retryable error itself.
RETRY_FOREVER = RetryPolicy(timedelta(seconds=1), maximum_interval=timedelta(seconds=60))
_LEDGER_RETRY = RetryPolicy(timedelta(seconds=0.5), maximum_interval=timedelta(seconds=20))
_LOCAL_RETRY = RetryPolicy(timedelta(seconds=0.2), maximum_attempts=2)


async def run_activity(
    name: str,
    argument: Any,
    returns: Any,
    lane: Lane,
    summary: str,
    seconds: float,
    retry: RetryPolicy = RETRY_FOREVER,
    on_cancel: workflow.ActivityCancellationType = workflow.ActivityCancellationType.TRY_CANCEL,
) -> Any:
    """Run an ordinary activity on a lane's task queue. The worker adds its heartbeat timeout."""
    return await workflow.execute_activity(
        name,
        argument,
        result_type=returns,
        task_queue=lane.task_queue(workflow.info().task_queue),
        summary=label(summary) or None,
        start_to_close_timeout=timedelta(seconds=seconds),
        retry_policy=retry,
        cancellation_type=on_cancel,
    )


class LedgerActivities:
    """Runs short, idempotent activities as local ones, and as ordinary ones if that fails.

    A local activity is quick, but its retries add to the history. An ordinary activity's do not, so
    the history does not grow during an outage of the ledger.
    """

    def __init__(self) -> None:
        self.running = 0
        """How many local activities run. Temporal refuses to close a workflow before they end."""
        self.is_closed = False
        """Set once the workflow is about to close or continue as new. Nothing starts after that."""

    async def __call__(self, name: str, argument: Any, returns: Any = None) -> Any:
        if self.is_closed:
            await workflow.wait_condition(lambda: False)  # Hang until this execution closes.
        local = workflow.start_local_activity(
            name,
            argument,
            result_type=returns,
            start_to_close_timeout=timedelta(seconds=30),
            retry_policy=_LOCAL_RETRY,
        )
        self.running += 1
        local.add_done_callback(self._ended)
        try:
            return await asyncio.shield(local)
        except FailureError as error:
            if (failure := _own_error(error)) and failure.non_retryable:
                raise
        summary = "Wait for the ledger"
        return await run_activity(name, argument, returns, Lane.GATE, summary, 60, _LEDGER_RETRY)

    def _ended(self, local: asyncio.Future[Any]) -> None:
        self.running -= 1
        ignore_failure(local)


def ignore_failure(task: asyncio.Future[Any]) -> None:
    """Read the failure of a task that might never be awaited, so that asyncio does not log it."""
    if not task.cancelled():
        task.exception()


def label(text: str) -> str:
    """Fit a summary within Temporal's 400 bytes, with room for the payload around it.

    In JSON, a character that needs escaping can take 11 more bytes, as in `\\ud83d\\ude00`.
    """
    text = text[:160]
    while len(text) + 11 * sum(not char.isascii() or char in '"\\' for char in text) > 340:
        text = text[:-10]
    return text


def _own_error(error: FailureError) -> ApplicationError | None:
    failure = error.cause if isinstance(error, ActivityError) else error
    return failure if isinstance(failure, ApplicationError) else None


def failure_of(error: FailureError, kind: str) -> ApplicationError | None:
    """Return an activity's own error, if it is of this type."""
    return failure if (failure := _own_error(error)) and failure.type == kind else None


def cause_of(error: FailureError) -> str:
    cause = error.cause or error
    return cause.message if isinstance(cause, ApplicationError) else str(cause)
