"""The base class and decorator of all activities: heartbeats, outages and masked failures."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from tenacity import RetryCallState, retry, retry_if_exception_type, wait_exponential

from sayso.agents.serving import ServedAgent
from sayso.core.errors import Erased, Unavailable
from sayso.core.masking.masks import scrub
from sayso.core.runs import timeline
from sayso.core.runs.withholding import with_parent
from sayso.core.wire.activity_payloads import Display, LedgerBehind
from sayso.core.wire.handovers import MOVED
from sayso.core.wire.lanes import HEARTBEATS_MISSED, Lane, base_of, lane_of
from sayso.core.wire.names import CANNOT_GO_ON, OUTAGE, Activity
from sayso.core.wire.steps import Step, Wait
from sayso.runtime.deputies import show_request
from sayso.runtime.granting import meeting
from sayso.runtime.jobs.reconciler import STUCK_AT_ATTEMPT
from sayso.runtime.runtime import Runtime
from sayso.runtime.telemetry import tracing
from sayso.runtime.temporal.connection import OPEN

log = logging.getLogger(__name__)

A = TypeVar("A", bound="Activities")
T = TypeVar("T")
R = TypeVar("R")
Method = Callable[[A, T], Coroutine[Any, Any, R]]

_ACCEPT_SECONDS = 10
heartbeat_details: ContextVar[list[Any]] = ContextVar("heartbeat_details")
"""The details that the activity's next heartbeat sends. They start as the last attempt's."""


class Activities:
    """A group of activities, which are its methods that have `@activity_named`."""

    def __init__(self, runtime: Runtime, agents: Mapping[str, ServedAgent]) -> None:
        self.runtime = runtime
        self.ledger = runtime.ledger
        self.agents = agents
        self.meets = meeting(runtime)

    @property
    def display(self) -> Display:
        runtime = self.runtime
        return Display(indexed=runtime.temporal.indexed, trusts_signals=runtime.trusts_signals)

    def definitions(self) -> list[Callable[..., Any]]:
        members = vars(type(self)).items()
        return [getattr(self, name) for name, member in members if hasattr(member, "is_activity")]

    def agent(self, name: str) -> ServedAgent:
        """Return an agent, or fail retryably: during a deploy, another worker may serve it."""
        if name not in self.agents:
            served = ", ".join(self.agents) or "none"
            message = f"This worker does not serve the agent {name!r}. It serves: {served}."
            raise expected_failure(message, ())
        return self.agents[name]

    async def note_delay(self, run_id: str | None, request_id: str | None = None) -> None:
        """Say on the timeline if this activity waited long for a worker to take it."""
        info = activity.info()
        waited = (info.started_time - info.scheduled_time).total_seconds()
        if info.attempt == 1 and waited >= timeline.NOTABLE_DELAY_SECONDS:
            lane = lane_of(info.task_queue, self.runtime.queues.own)
            await self.ledger.events.add(timeline.waited_for_slot(lane, waited), run_id, request_id)

    async def trace_wait(self, request_id: str | None) -> None:
        """Add a finished wait to the workflow's trace. The decision is in a separate trace."""
        is_due = request_id and tracing.is_on() and activity.info().attempt == 1
        if is_due and (request := await self.ledger.requests.state(str(request_id))):
            tracing.wait(request)

    def require_ledger(self, id: str | None) -> None:
        """Raise `Unavailable` if a run belongs in another ledger than this worker's.

        Requests that were stored in this worker's ledger would never reach the run's reviewers.
        """
        if id not in (None, self.ledger.id):
            raise Unavailable(
                f"The run belongs in another ledger than this worker's, {self.ledger.db.place}. "
                "Give the API and every worker the same SAYSO_DATABASE_URL or data folder."
            )

    def require_task_queue(self, agent: str) -> None:
        """Have the run's workflow move, if its agent is served only on another task queue."""
        queues, queue = self.runtime.queues, activity.info().task_queue
        if agent in self.agents and queue in (lane.task_queue(queues.own) for lane in Lane):
            return
        if better := queues.move_from(base_of(queue), agent):
            message = f"The run moves to the task queue {better!r}, which serves its agent."
            benign = ApplicationErrorCategory.BENIGN
            raise ApplicationError(message, better, type=MOVED, non_retryable=True, category=benign)

    async def show_to_deputies(self, *steps: Step) -> None:
        """Let the deputies of absent approvers see the requests that these steps wait for."""
        for step in steps if self.runtime.config.policy.delegates else ():
            if isinstance(step, Wait):
                await show_request(self.runtime, step.request_id)

    async def stop_if_orphaned(self, run_id: str) -> bool:
        """Stop a sub-agent's run if a workflow above it has been cancelled or has closed.

        The ledger hears of a termination only some seconds later.
        """
        for ancestor in await self.ledger.runs.above(run_id):
            with suppress(RPCError):
                workflow = await self.runtime.temporal.describe(ancestor.id)
                extended = workflow.raw_description.workflow_extended_info
                if workflow.status in OPEN and not extended.cancel_requested:
                    continue
            await self.ledger.stopping.cancel(run_id, with_parent(ancestor.id))
            return True
        return False

    async def cannot_go_on(self, cause: str) -> ApplicationError:
        """Make the failure for a fault that only a deploy or a repair can mend.

        Temporal keeps retrying the activity. From attempt `STUCK_AT_ATTEMPT` on, the run is marked
        stuck.
        """
        if activity.info().attempt >= STUCK_AT_ATTEMPT:
            entry = timeline.cannot_go_on(scrub(cause, ()))
            await self.ledger.orphans.set_stuck(workflow_id(), entry)
        return expected_failure(cause, (), kind=CANNOT_GO_ON)


def activity_named(name: Activity) -> Callable[[Method[A, T, R]], Method[A, T, R]]:
    """Define an activity that heartbeats, and whose failures put no content in the history."""

    def define(function: Method[A, T, R]) -> Method[A, T, R]:
        async def attempt(self: A, input: T) -> R:
            try:
                if position := getattr(input, "position", None):
                    self.require_ledger(position.ledger)
                    if name is not Activity.FINISH_RUN:
                        self.require_task_queue(position.agent)
                return await function(self, input)
            except LedgerBehind as behind:
                await self.ledger.orphans.note_loss(behind.position)
                pause = None if activity.info().is_local else _ACCEPT_SECONDS
                raise expected_failure(timeline.LEDGER_BEHIND.summary, (), wait=pause) from None
            except (Unavailable, Erased, ApplicationError):
                raise
            except Exception as error:
                log.exception("The activity %s failed.", name)
                cause = f"It failed with {type(error).__name__}; the worker's log says where."
                raise await self.cannot_go_on(cause) from None

        @functools.wraps(function)
        async def run(self: A, input: T) -> R:
            info = activity.info()
            heartbeat_details.set(list(info.heartbeat_details))
            timeout = info.heartbeat_timeout
            beating = asyncio.create_task(_heartbeat(timeout)) if timeout else None
            try:
                return await attempt(self, input)
            except Unavailable as error:
                log.warning("%s will be tried again. %s", name, error)
                raise expected_failure(str(error), (), kind=OUTAGE) from None
            except Erased as error:  # Its workflow has been reset, or its id used again.
                raise expected_failure(str(error), (), final=True) from None
            except asyncio.CancelledError:
                if (why := activity.cancellation_details()) and why.not_found:
                    # As after a cancel in mid-reply. The SDK would log this with a traceback.
                    raise expected_failure("Its workflow no longer waits for it.", ()) from None
                raise
            finally:
                if beating:
                    beating.cancel()

        vars(run)["is_activity"] = True
        return activity.defn(name=str(name))(run)

    return define


def expected_failure(
    message: str,
    secrets: Iterable[str],
    *,
    final: bool = False,
    wait: float | None = None,
    kind: str | None = None,
) -> ApplicationError:
    """Make an activity failure that is not a bug, so that Temporal logs no traceback.

    Temporal retries the activity unless `final` is set, after `wait` seconds if that is given. The
    message goes into the workflow's history, so `secrets` are masked in it.
    """
    return ApplicationError(
        scrub(message, secrets),
        type=kind,
        non_retryable=final,
        next_retry_delay=timedelta(seconds=wait) if wait else None,
        category=ApplicationErrorCategory.BENIGN,
    )


def workflow_id() -> str:
    return activity.info().workflow_id or ""


def run_has_ended() -> ApplicationError:
    return expected_failure("The run has ended.", (), final=True)


def _log_retry(state: RetryCallState) -> None:
    error = state.outcome and state.outcome.exception()
    log.warning("Trying again in %.1f s. %s", state.upcoming_sleep, error)


@retry(
    retry=retry_if_exception_type(Unavailable),
    wait=wait_exponential(0.2, max=5),
    before_sleep=_log_retry,
)
async def retry_outages(work: Callable[[], Awaitable[R]]) -> R:
    """Retry a ledger write until an outage ends, without failing the activity.

    Use this for data that only this attempt has, such as a tool's result or a model's reply.
    """
    return await work()


async def _heartbeat(timeout: timedelta) -> None:
    while True:
        await asyncio.sleep(timeout.total_seconds() / HEARTBEATS_MISSED)
        activity.heartbeat(*heartbeat_details.get())
