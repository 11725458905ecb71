"""Calling a user's function so that it can neither stall nor stop the worker."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from sayso.agents.user_loop import Outcome, user_loop


async def invoke(owner: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await a sync or async function. `owner` names it in the log, as in "the tool refund".

    Cancelling a sync one abandons it: its thread goes on.
    """
    if inspect.iscoroutinefunction(function):
        result = function(*args, **kwargs)
    else:
        result = _unpack(await _on_a_thread(lambda: function(*args, **kwargs)))
    # A sync decorator around an async function hands back a coroutine too.
    return _unpack(await user_loop().run(owner, result)) if inspect.isawaitable(result) else result


async def ends_within(seconds: float, task: asyncio.Task[Any], owner: str) -> bool:
    """Wait for a task that runs `owner`'s code, not counting time for which others blocked it."""
    loop = user_loop()
    while seconds > 0:
        before = loop.blocked_by_others(owner)
        if (await asyncio.wait([task], timeout=seconds))[0]:
            return True
        seconds = loop.blocked_by_others(owner) - before
    return False


async def _on_a_thread(work: Callable[[], Any]) -> Outcome:
    """Run work on a thread of its own. In a pool, a hung tool would block others, and exit."""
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


def _unpack(outcome: Outcome) -> Any:
    result, error = outcome
    if error is None:
        return result
    task = asyncio.current_task()
    cancelled = isinstance(error, asyncio.CancelledError) and task and task.cancelling()
    if isinstance(error, Exception) or cancelled:
        raise error
    # Out of a task, SystemExit would stop the worker's loop and every other run with it.
    raise RuntimeError(f"the function ended with {error!r}") from error
