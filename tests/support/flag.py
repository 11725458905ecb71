"""An event that a test can share with a tool, whose code runs on another loop or thread."""

import asyncio
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress


class Flag:
    def __init__(self):
        self._raised = Future()
        self._raised.set_running_or_notify_cancel()

    def set(self):
        with suppress(InvalidStateError):
            self._raised.set_result(None)

    def is_set(self):
        return self._raised.done()

    async def wait(self):
        await asyncio.wrap_future(self._raised)

    def block(self):
        """Hold this thread, and any loop that it runs, until the flag is set."""
        self._raised.result(120)
