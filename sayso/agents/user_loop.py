"""The event loop that runs users' async code, apart from the worker's own.

One blocking call in an async tool would otherwise stop every heartbeat and decision of the worker.
All such code shares one loop, because clients and pools belong to the loop that first used them.
Only C code that keeps the GIL can still stall the worker.
"""

import asyncio
import functools
import logging
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

log = logging.getLogger(__name__)

Outcome = tuple[Any, BaseException | None]
"""A pair of a result and an error, one of which is None.

The error is passed as a value, because futures treat some exceptions specially, such as
`StopIteration` and `CancelledError`.
"""

MOST_THREADS = 1000
"""How many sync tools and nodes of adopted agents may run at once. Python's default is a few."""
_WATCH_SECONDS = 0.25
_WARN_SECONDS = 1
_owner = ContextVar("owner", default="a callback")


class UserLoop:
    """An event loop on its own thread. If `watched`, a second thread logs code that blocks it."""

    def __init__(
        self,
        name: str = "sayso-user-loop",
        *,
        watched: bool = True,
        new_loop: Callable[[], asyncio.AbstractEventLoop] = asyncio.new_event_loop,
    ) -> None:
        self._loop = new_loop()
        self._loop.set_task_factory(_owned_task)
        self._loop.set_default_executor(ThreadPoolExecutor(MOST_THREADS))
        self._blocked: defaultdict[str, float] = defaultdict(float)
        """For how many seconds each owner's code has blocked the loop."""
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()
        if watched:
            threading.Thread(target=self._watch, name=f"{name}-watch", daemon=True).start()

    async def run(self, owner: str, work: Awaitable[Any]) -> Outcome:
        """Await work on this loop. If cancelled, cancel the work, and still wait for it to end."""
        done: Future[Outcome] = Future()
        done.set_running_or_notify_cancel()
        tasks: list[asyncio.Task[None]] = []

        async def main() -> None:
            try:
                done.set_result((await work, None))
            except BaseException as error:
                done.set_result((None, error))

        def start() -> None:
            _owner.set(owner)
            tasks.append(self._loop.create_task(main()))

        def cancel() -> None:
            # Wait one iteration, since a task that is cancelled before it starts sets no result.
            self._loop.call_soon(tasks[0].cancel)

        self._loop.call_soon_threadsafe(start)
        outcome = asyncio.wrap_future(done)
        while True:
            try:
                return await asyncio.shield(outcome)
            except asyncio.CancelledError:
                self._loop.call_soon_threadsafe(cancel)

    def blocked_by_others(self, owner: str) -> float:
        """Return for how long, in all, code other than this owner's has blocked the loop."""
        return sum(seconds for name, seconds in list(self._blocked.items()) if name != owner)

    def _serve(self) -> None:
        while True:
            # A task that the user's code started can end the loop by raising one of these.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()

    def _watch(self) -> None:
        """Notice when the loop stops answering, and name the code that holds it."""
        while True:
            time.sleep(_WATCH_SECONDS)
            answered, waited = threading.Event(), 0.0
            self._loop.call_soon_threadsafe(answered.set)
            while not answered.wait(_WATCH_SECONDS):
                task = asyncio.current_task(self._loop)
                owner = task.get_name() if task else _owner.get()
                self._blocked[owner] += _WATCH_SECONDS
                if (waited := waited + _WATCH_SECONDS) == _WARN_SECONDS:
                    self._warn(owner)

    def _warn(self, owner: str) -> None:
        frame = sys._current_frames()[self._thread.ident or 0]
        log.warning(
            "Async code is blocked by %s, at %s line %s. Other async tools wait for it. "
            "Await what is slow, or write the function with a plain `def`.",
            *(owner, frame.f_code.co_filename, frame.f_lineno),
        )


def _owned_task(loop: asyncio.AbstractEventLoop, work: Any, /, **options: Any) -> asyncio.Task[Any]:
    """Name each task for its owner, so that the tasks which a tool starts count as that tool."""
    options["name"] = _owner.get()
    return asyncio.Task(work, loop=loop, **options)


user_loop = functools.cache(UserLoop)
