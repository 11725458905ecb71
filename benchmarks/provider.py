"""The model that every contender calls: a Chat Completions server on loopback.

It asks for a refund and then reports it, with no delay. It answers the input "Think." only when
it is told to, which stands for a slow model.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from sayso.agents.scripted import call
from tests.support.model_wire import Chat
from tests.support.servers import free_port

THINK, THOUGHT = "Think.", "Thought."


class Provider:
    def __init__(self) -> None:
        self._port, self._wire = free_port(), Chat()
        self.url = f"http://127.0.0.1:{self._port}"
        self.slow_calls = 0
        self.answer_slow_calls = asyncio.Event()

    async def _complete(self, request: web.Request) -> web.Response:
        seen, text, calls = self._wire.read(await request.json()), None, {}
        if seen.input == THINK:
            self.slow_calls += 1
            await self.answer_slow_calls.wait()
            text = THOUGHT
        elif seen.step:
            text = f"Done. {seen.results[0]}"
        else:
            order_id, amount = seen.input.split()
            calls = {"call_0": call("refund", order_id=order_id, amount=float(amount))}
        return web.json_response(self._wire.reply("bench", seen.step, text, calls, False))

    @asynccontextmanager
    async def serving(self) -> AsyncIterator["Provider"]:
        app = web.Application()
        app.router.add_post("/chat/completions", self._complete)
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, "127.0.0.1", self._port, backlog=1024).start()
        try:
            yield self
        finally:
            self.answer_slow_calls.set()
            await runner.cleanup()
