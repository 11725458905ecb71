"""Scheduling activities and background tasks, and knowing when none is running."""

import asyncio
from collections import deque
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    FailureError,
    WorkflowAlreadyStartedError,
)

from sayso.core.lanes import Lane
from sayso.core.names import OUTAGE, Activity

# Temporal retries an ordinary activity without writing to the history, so these need no limit. One
# that should give up raises a non-retryable error itself.
RETRY_FOREVER = RetryPolicy(timedelta(seconds=1), maximum_interval=timedelta(seconds=60))
_PROBE_RETRY = RetryPolicy(timedelta(seconds=0.5), maximum_interval=timedelta(seconds=20))
# Every longer retry of a local activity would add to the history.
_LOCAL_RETRY = RetryPolicy(timedelta(seconds=0.2), maximum_attempts=2)
_MOST_OUTAGES = 5


class Scheduler:
    """Starts a workflow's work and counts it, so that the workflow never ends in the middle."""

    def __init__(self) -> None:
        self._running = {"tools": 0, "others": 0}
        self._tasks: deque[asyncio.Task[None]] = deque()
        self._probe: asyncio.Task[None] | None = None
        self._defect: Exception | None = None

    async def local_activity(self, name: str, argument: Any, returns: Any = None) -> Any:
        """Run a short, idempotent activity on this worker. History keeps only its result.

        It waits out an outage of the ledger, however long. Any other lasting failure fails the
        workflow task: the run then shows as stuck, and goes on once the cause is mended.
        """
        with self._counted("others"):
            for _ in range(_MOST_OUTAGES):
                if self._probe and not self._probe.done():
                    await asyncio.shield(self._probe)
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
                    if _is_final(failure):
                        raise
                if not _is_outage(failure):
                    break
                if self._probe is None or self._probe.done():
                    self._probe = asyncio.create_task(self._await_ledger())
            self._defect = RuntimeError(f"{name} keeps failing: {failure}")
            raise self._defect

    async def activity(
        self,
        name: str,
        argument: Any,
        returns: Any,
        lane: Lane,
        summary: str,
        seconds: float,
        **options: Any,
    ) -> Any:
        """Run an ordinary activity for users' code or a service. The worker adds heartbeats."""
        with self._counted("tools" if name == Activity.EXECUTE_TOOL else "others"):
            return await workflow.execute_activity(
                name,
                argument,
                result_type=returns,
                task_queue=lane.task_queue(workflow.info().task_queue),
                summary=label(summary),
                start_to_close_timeout=timedelta(seconds=seconds),
                **{"retry_policy": RETRY_FOREVER, **options},
            )

    async def start_child(self, name: str, argument: Any, **options: Any) -> None:
        """Start a child workflow that outlives this execution, unless its id is taken."""
        with self._counted("others"), suppress(WorkflowAlreadyStartedError):
            child = await workflow.start_child_workflow(
                name,
                argument,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
                **options,
            )
            # Nothing awaits it, and asyncio would log the failure that nobody read.
            child.add_done_callback(lambda task: task.cancelled() or task.exception())

    def background(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task that only the end of the workflow waits for."""
        self._tasks.append(task := asyncio.create_task(work))
        return task

    def is_idle(self, *, but_for_tools: bool = False) -> bool:
        """Tell whether no activity or background task is running.

        The workflow asks after every step, so an error raised here fails the present workflow task.
        """
        if self._defect:
            raise self._defect
        while self._tasks and self._tasks[0].done():
            if not (task := self._tasks.popleft()).cancelled():
                task.result()
        tools = 0 if but_for_tools else self._running["tools"]
        return not (self._tasks or tools or self._running["others"])

    async def _await_ledger(self) -> None:
        """Wait in one ordinary activity, which all the work that the outage holds up shares."""
        summary = "Wait for the ledger"
        await self.activity(
            Activity.AWAIT_LEDGER, None, None, Lane.GATE, summary, 60, retry_policy=_PROBE_RETRY
        )

    @contextmanager
    def _counted(self, kind: str) -> Iterator[None]:
        self._running[kind] += 1
        try:
            yield
        finally:
            self._running[kind] -= 1


def _is_final(failure: BaseException | None) -> bool:
    refused = isinstance(failure, ApplicationError) and failure.non_retryable
    return refused or isinstance(failure, exceptions.CancelledError)


def _is_outage(failure: BaseException | None) -> bool:
    return isinstance(failure, exceptions.TimeoutError) or getattr(failure, "type", "") == OUTAGE


def label(text: str) -> str:
    """Fit a summary within Temporal's 400 bytes, even when every character is escaped."""
    text = text[:160]
    while len(text) + 11 * sum(not char.isascii() or char in '"\\' for char in text) > 340:
        text = text[:-10]
    return text


def cause_of(error: FailureError) -> str:
    cause = error.cause or error
    return cause.message if isinstance(cause, ApplicationError) else str(cause)
