"""The model that every contender calls: a Chat Completions server on loopback.

It asks for `reads` lines of an order, one in each turn, and then for a refund, with no delay. Its
answer repeats every tool's result. It answers the input "Think." only when it is told to, which
stands for a slow model. A request for a stream gets one, with an event for each word.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web

from sayso.agents.scripted import call
from tests.support.model_wire import Chat, server_sent
from tests.support.servers import free_port

THINK, THOUGHT = "Think.", "Thought."
SPEAK, UNSTREAMED = "Speak", "Do not stream."
_EVENTS = {"content-type": "text/event-stream"}


class Speech:
    """The paced replies to the inputs "Speak 0" and up. They begin once all are being read."""

    def __init__(self, replies: Sequence[Sequence[str]], pace: float) -> None:
        self.replies, self._pace = replies, pace
        self.ready = asyncio.Barrier(2 * len(replies))
        """Each request to the model waits here, and so does each reader."""
        self.written: list[list[float]] = [[] for _ in replies]
        """For each reply, when each of its pieces was written."""

    async def write(self, number: int, response: web.StreamResponse) -> None:
        def chunk(delta: dict[str, str], reason: str | None = None) -> bytes:
            head = {"id": "chatcmpl-0", "object": "chat.completion.chunk", "created": 1}
            choice = {"index": 0, "delta": delta, "finish_reason": reason}
            return server_sent(head | {"model": "bench", "choices": [choice]})

        chunks = [chunk({"content": piece}) for piece in self.replies[number]]
        await self.ready.wait()
        began = time.monotonic() + self._pace * number / len(self.replies)  # Not all in step.
        for place, each in enumerate(chunks):
            await asyncio.sleep(began + place * self._pace - time.monotonic())
            self.written[number].append(time.monotonic())
            await response.write(each)
        await response.write(chunk({}, "stop") + server_sent("[DONE]"))


class Provider:
    def __init__(self, reads: int = 0) -> None:
        self.reads = reads
        self._port, self._wire = free_port(), Chat()
        self.url = f"http://127.0.0.1:{self._port}"
        self.slow_calls = 0
        self.speech: Speech | None = None
        self.answer_slow_calls = asyncio.Event()

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        seen, text, calls = self._wire.read(body), None, {}
        if seen.input.startswith(SPEAK):
            await (response := web.StreamResponse(headers=_EVENTS)).prepare(request)
            await self.speech.write(int(seen.input.split()[1]), response)
            return response
        if seen.input == UNSTREAMED:
            if body.get("stream"):
                return web.json_response(self._wire.error(400, "No streams.", None), status=400)
            text = "Done."
        elif seen.input == THINK:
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
        reply = self._wire.reply("bench", seen.step, text, calls, False)
        if not body.get("stream"):
            return web.json_response(reply)
        events = b"".join(map(server_sent, self._wire.events(reply)))
        return web.Response(body=events, headers=_EVENTS)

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
