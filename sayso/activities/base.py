"""What all activities share."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, ParamSpec, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from sayso.agents.agent import Agent
from sayso.core.errors import Unavailable
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")
Step = Callable[P, Coroutine[Any, Any, R]]

HEARTBEAT_SECONDS = 2


class Activities:
    """A family of activities: its methods marked with `@step`."""

    def __init__(self, runtime: Runtime, agents: Mapping[str, Agent]) -> None:
        self.runtime = runtime
        self.ledger = runtime.ledger
        self.agents = agents

    def steps(self) -> list[Callable[..., Any]]:
        members = vars(type(self)).items()
        return [getattr(self, name) for name, member in members if hasattr(member, "step_name")]

    def agent(self, name: str) -> Agent:
        """Retryable when missing: during a deploy, another worker may have it."""
        if name not in self.agents:
            served = ", ".join(self.agents) or "none"
            raise expected(f"This worker does not serve the agent {name!r}. It serves: {served}.")
        return self.agents[name]

    async def is_cancelled(self, run_id: str) -> bool:
        """Asks Temporal. Raises if this activity's workflow has closed, or has been reset."""
        async with self.runtime.temporal.calling() as client:
            workflow = await client.get_workflow_handle(run_id).describe()
        if workflow.close_time or workflow.run_id != activity.info().workflow_run_id:
            raise expected("The run has ended.", final=True)
        return workflow.raw_description.workflow_extended_info.cancel_requested


def step(name: str) -> Callable[[Step[P, R]], Step[P, R]]:
    """Define an activity that heartbeats, and reports an outage in one line."""

    def define(function: Step[P, R]) -> Step[P, R]:
        @functools.wraps(function)
        async def run(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                with _heartbeats():
                    return await function(*args, **kwargs)
            except Unavailable as error:
                log.warning("%s will be tried again. %s", name, error)
                raise expected(str(error)) from None

        vars(run)["step_name"] = name
        return activity.defn(name=str(name))(run)

    return define


def expected(message: str, *, final: bool = False, wait: float | None = None) -> ApplicationError:
    """A failure that is no bug, so Temporal logs no traceback. It is retried unless `final`."""
    return ApplicationError(
        message,
        non_retryable=final,
        next_retry_delay=timedelta(seconds=wait) if wait else None,
        category=ApplicationErrorCategory.BENIGN,
    )


async def persist(work: Callable[[], Awaitable[R]]) -> R:
    """Outlast an outage in this process, for work whose loss would leave an outcome unknown."""
    pause = 0.2
    while True:
        try:
            return await work()
        except Unavailable as error:
            log.warning("Trying again in %.1f s. %s", pause, error)
        await asyncio.sleep(pause)
        pause = min(pause * 2, 5)


@contextmanager
def _heartbeats() -> Iterator[None]:
    if not activity.info().heartbeat_timeout:
        yield
        return
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def beat() -> None:
        nonlocal timer
        activity.heartbeat()
        timer = loop.call_later(HEARTBEAT_SECONDS, beat)

    timer = loop.call_later(HEARTBEAT_SECONDS, beat)
    try:
        yield
    finally:
        timer.cancel()
