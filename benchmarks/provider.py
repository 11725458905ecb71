"""The model that every contender calls: a Chat Completions server on loopback.

It asks for `reads` lines of an order, one in each turn, and then for a refund, with no delay. Its
answer repeats every tool's result. It answers the input "Think." only when it is told to, which
stands for a slow model.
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
    def __init__(self, reads: int = 0) -> None:
        self.reads = reads
        self._port, self._wire = free_port(), Chat()
        self.url = f"http://127.0.0.1:{self._port}"
        self.slow_calls = 0
        self.answer_slow_calls = asyncio.Event()

    async def _complete(self, request: web.Request) -> web.Response:
        body = await request.json()
        seen, text, calls = self._wire.read(body), None, {}
        if seen.input == THINK:
            self.slow_calls += 1
            await self.answer_slow_calls.wait()
            text = THOUGHT
        elif seen.step > self.reads:
            results = [each["content"] for each in body["messages"] if each["role"] == "tool"]
            text = " ".join(["Done.", *results])
        else:
            order_id, amount = seen.input.split()
            calls[f"call_{seen.step}"] = (
                call("look_up", order_id=order_id, line=seen.step)
                if seen.step < self.reads
                else call("refund", order_id=order_id, amount=float(amount))
            )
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
