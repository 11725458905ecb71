"""Calling a user's function so that it can neither stall nor stop the worker."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from sayso.agents.user_loop import Outcome, UserLoop, user_loop


async def invoke(owner: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await a sync or async function. `owner` names it in the log, as in "the tool refund".

    A sync function runs on a thread. Cancelling stops only the wait, and the thread runs on.
    """
    if inspect.iscoroutinefunction(function):
        result = function(*args, **kwargs)
    else:
        result = _unpack(await _on_a_thread(lambda: function(*args, **kwargs)))
    # A sync decorator around an async function hands back a coroutine too.
    return await run_on(user_loop(), owner, result) if inspect.isawaitable(result) else result


async def run_on(loop: UserLoop, owner: str, work: Awaitable[Any]) -> Any:
    return _unpack(await loop.run(owner, work))


@asynccontextmanager
async def time_limit(seconds: float | None, owner: str) -> AsyncIterator[asyncio.Timeout]:
    """Like `asyncio.timeout`, but not counting time in which other code blocked the users' loop.

    Otherwise one tool's blocking call would time out a payment beside it, and leave that payment's
    outcome unknown.
    """
    loop, blocked = asyncio.get_running_loop(), partial(user_loop().blocked_by_others, owner)
    timer: asyncio.TimerHandle | None = None

    def check(before: float) -> None:
        nonlocal timer
        if (lost := (now := blocked()) - before) > 0:
            timer = loop.call_later(lost, check, now)
        else:
            limit.reschedule(loop.time())

    async with asyncio.timeout(None) as limit:
        if seconds is not None:
            timer = loop.call_later(seconds, check, blocked())
        try:
            yield limit
        finally:
            if timer:
                timer.cancel()


async def ends_within(seconds: float, task: asyncio.Task[Any], owner: str) -> bool:
    """Return whether `task` ends within `seconds`, counted as `time_limit` counts them.

    The task is not cancelled if it takes longer.
    """
    with suppress(TimeoutError):
        async with time_limit(seconds, owner):
            await asyncio.wait([task])
    return task.done()


async def _on_a_thread(work: Callable[[], Any]) -> Outcome:
    """Run `work` on a new daemon thread.

    With a thread pool, a hung tool would keep other tools waiting and stop the process exiting.
    """
    done: Future[Outcome] = Future()
    done.set_running_or_notify_cancel()
    context = contextvars.copy_context()

    def main() -> None:
        try:
            done.set_result((context.run(work), None))
        except BaseException as raised:
            done.set_result((None, raised))

    threading.Thread(target=main, name="sayso-user-code", daemon=True).start()
    return await asyncio.wrap_future(done)


def is_being_cancelled() -> bool:
    """Tell a real cancellation from a `CancelledError` that the user's code let escape."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


def _unpack(outcome: Outcome) -> Any:
    result, error = outcome
    if error is None:
        return result
    cancelled = isinstance(error, asyncio.CancelledError) and is_being_cancelled()
    if isinstance(error, Exception) or cancelled:
        raise error
    # If SystemExit escaped from a task, it would stop the worker's event loop and all its runs.
    raise RuntimeError(f"the function ended with {error!r}") from error
