"""What all activities share."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from datetime import timedelta
from typing import Any, ParamSpec, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from tenacity import RetryCallState, retry, retry_if_exception_type, wait_exponential

from sayso.agents.serving import ServedAgent
from sayso.core import timeline
from sayso.core.errors import Erased, Unavailable
from sayso.core.lanes import HEARTBEATS_MISSED, lane_of
from sayso.core.masking import scrub
from sayso.core.names import OUTAGE, Activity
from sayso.runtime.background import in_background
from sayso.runtime.runtime import Runtime
from sayso.runtime.sub_runs import cancel_sub_run, is_stopping

log = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")
Method = Callable[P, Coroutine[Any, Any, R]]


class Activities:
    """A group of activities, which are its methods that have `@activity_named`."""

    def __init__(self, runtime: Runtime, agents: Mapping[str, ServedAgent]) -> None:
        self.runtime = runtime
        self.ledger = runtime.ledger
        self.agents = agents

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
            lane = lane_of(info.task_queue, self.runtime.settings.task_queue)
            await self.ledger.events.add(timeline.waited_for_slot(lane, waited), run_id, request_id)

    async def is_cancelled(self, run_id: str) -> bool:
        """Ask Temporal whether the run is being cancelled. Raise if it has closed or been reset."""
        workflow = await self.runtime.temporal.describe(run_id)
        if workflow.close_time or workflow.run_id != activity.info().workflow_run_id:
            raise run_has_ended()
        return workflow.raw_description.workflow_extended_info.cancel_requested

    async def lost_its_parent(self, run_id: str) -> bool:
        """Tell whether a run above this one is ending. If so, have this one cancelled now.

        Temporal's own parent close policy cannot do it, as it also strikes on continue-as-new.
        """
        for ancestor in await self.ledger.sub_runs.above(run_id):
            if ancestor.status != "running" or await is_stopping(self.runtime, ancestor.id):
                await cancel_sub_run(self.runtime, run_id, ancestor.id)
                return True
        return False


def activity_named(name: Activity) -> Callable[[Method[P, R]], Method[P, R]]:
    """Define an activity that reports an outage in one line, and heartbeats unless it is local."""

    def define(function: Method[P, R]) -> Method[P, R]:
        @functools.wraps(function)
        async def run(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                async with in_background(_heartbeat()):
                    return await function(*args, **kwargs)
            except Unavailable as error:
                log.warning("%s will be tried again. %s", name, error)
                raise expected_failure(str(error), (), kind=OUTAGE) from None
            except Erased as error:  # Its workflow has been reset, or its id used again.
                raise expected_failure(str(error), (), final=True) from None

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
    """Make a failure that is no bug, so Temporal logs no traceback. It is retried unless `final`.

    Its message goes into the workflow's history, so `secrets` are masked in it.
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
    """Retry within this attempt of the activity, for a write whose loss could not be repaired."""
    return await work()


async def _heartbeat() -> None:
    info = activity.info()
    while info.heartbeat_timeout:
        await asyncio.sleep(info.heartbeat_timeout.total_seconds() / HEARTBEATS_MISSED)
        activity.heartbeat(*info.heartbeat_details)  # What an earlier attempt left must stay.
