"""Calling a user's function so that it can neither stall nor stop the worker."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await a sync or async function. Cancelling a sync one abandons it: its thread goes on."""
    try:
        if inspect.iscoroutinefunction(function):
            return await function(*args, **kwargs)
        result = await _on_a_thread(lambda: function(*args, **kwargs))
        # A sync decorator around an async function hands back a coroutine.
        return await result if inspect.isawaitable(result) else result
    except (Exception, GeneratorExit):
        raise
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        if isinstance(error, KeyboardInterrupt):
            raise
        # Out of a task, SystemExit would stop the event loop and every other run with it.
        raise _ordinary(error) from error


async def _on_a_thread(work: Callable[[], Any]) -> Any:
    """Run work on a thread of its own. In a pool, a hung tool would block others, and exit."""
    # The error travels as a result, because an asyncio future refuses a StopIteration.
    done: Future[tuple[Any, BaseException | None]] = Future()
    done.set_running_or_notify_cancel()
    context = contextvars.copy_context()

    def main() -> None:
        try:
            done.set_result((context.run(work), None))
        except BaseException as raised:
            done.set_result((None, raised))

    threading.Thread(target=main, name="sayso-user-code", daemon=True).start()
    result, error = await asyncio.wrap_future(done)
    if error is None:
        return result
    if isinstance(error, Exception):
        raise error
    raise _ordinary(error) from error


def _ordinary(error: BaseException) -> Exception:
    return RuntimeError(f"the function ended with {error!r}")
