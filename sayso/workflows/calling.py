"""The two ways in which a workflow calls an activity."""

from datetime import timedelta
from typing import Any

from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, FailureError

from sayso.core.lanes import Lane

# Temporal retries an ordinary activity without writing to the history, so these need no limit. One
# that should give up raises a non-retryable error itself.
RETRY_FOREVER = RetryPolicy(timedelta(seconds=1), maximum_interval=timedelta(seconds=60))
_LEDGER_RETRY = RetryPolicy(timedelta(seconds=0.5), maximum_interval=timedelta(seconds=20))
_LOCAL_RETRY = RetryPolicy(timedelta(seconds=0.2), maximum_attempts=2)


async def in_lane(
    name: str,
    argument: Any,
    returns: Any,
    lane: Lane,
    summary: str,
    seconds: float,
    retry: RetryPolicy = RETRY_FOREVER,
) -> Any:
    """Run an ordinary activity. The worker adds its heartbeat timeout."""
    return await workflow.execute_activity(
        name,
        argument,
        result_type=returns,
        task_queue=lane.task_queue(workflow.info().task_queue),
        summary=label(summary) or None,
        start_to_close_timeout=timedelta(seconds=seconds),
        retry_policy=retry,
    )


async def on_ledger(name: str, argument: Any, returns: Any = None) -> Any:
    """Run a short, idempotent activity as a local one, and as an ordinary one if that fails.

    So it is quick, and yet an outage of any length adds nothing more to the history.
    """
    try:
        return await workflow.execute_local_activity(
            name,
            argument,
            result_type=returns,
            start_to_close_timeout=timedelta(seconds=30),
            retry_policy=_LOCAL_RETRY,
        )
    except FailureError as error:
        failure = error.cause if isinstance(error, ActivityError) else error
        is_refusal = isinstance(failure, ApplicationError) and failure.non_retryable
        if is_refusal or isinstance(failure, exceptions.CancelledError):
            raise
    summary = "Wait for the ledger"
    return await in_lane(name, argument, returns, Lane.GATE, summary, 60, _LEDGER_RETRY)


def label(text: str) -> str:
    """Fit a summary within Temporal's 400 bytes, even when every character is escaped."""
    text = text[:160]
    while len(text) + 11 * sum(not char.isascii() or char in '"\\' for char in text) > 340:
        text = text[:-10]
    return text


def cause_of(error: FailureError) -> str:
    cause = error.cause or error
    return cause.message if isinstance(cause, ApplicationError) else str(cause)
