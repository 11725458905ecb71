"""Calling a user's function so that it can neither stall nor stop the worker."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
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
    """Not the default executor: the ledger needs that, and a hung tool would also block exit."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    context = contextvars.copy_context()

    def deliver(result: Any, error: BaseException | None) -> None:
        if not done.done():
            done.set_result((result, error))

    def main() -> None:
        result, error = None, None
        try:
            result = context.run(work)
        except BaseException as raised:
            error = raised
        with suppress(RuntimeError):  # The loop closed meanwhile.
            loop.call_soon_threadsafe(deliver, result, error)

    threading.Thread(target=main, name="sayso-user-code", daemon=True).start()
    result, error = await done
    if error is None:
        return result
    if isinstance(error, Exception):
        raise error
    raise _ordinary(error) from error


def _ordinary(error: BaseException) -> Exception:
    return RuntimeError(f"the function ended with {error!r}")
