"""The client's method that streams a run."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import httpx2

from sayso.client import transport
from sayso.core.errors import Unavailable
from sayso.core.runs.run import Run
from sayso.core.runs.stream import (
    CallEvent,
    EndEvent,
    RequestEvent,
    ResetEvent,
    StreamEvent,
    TextEvent,
)

_KINDS: dict[str, type[StreamEvent]] = {
    kind.model_fields["event"].default: kind
    for kind in (TextEvent, ResetEvent, CallEvent, RequestEvent, EndEvent)
}
_RECONNECT_SECONDS = 0.2


class StreamCalls:
    """The part of `Client` that streams runs."""

    _http: transport.Transport

    async def stream(
        self, run: Run | str, *, end_user: str | None = None
    ) -> AsyncGenerator[StreamEvent, None]:
        """Yield what happens in a run, from its start until its end. Leaving cancels nothing.

        Once connected, the stream waits out restarts of the API, and loses and repeats nothing.
        Each event's `event` is one of these:

        text: more `text` of the agent's words in the turn `step`.
        reset: drop the words so far of the turn `step`, which is being written again.
        call: the call `id` of `tool` has a new `status`.
        request: the request `id` has opened or changed. `request` is None if you may not see it.
        end: the `run` as it ended. This is the last.

        With `end_user`, yield only what that customer may see.
        """
        path, headers = f"{transport.path_of('run', run)}/stream", transport.relayed(end_user)
        # After a reconnection, the server may say again how a call or a request stands.
        latest: dict[str, StreamEvent] = {}

        async def connect() -> httpx2.Response:
            return await self._http.exchange("GET", path, stream=True, headers=headers)

        response = await connect()
        while True:
            async with aclosing(self._read(response)) as events:
                async for id, event in events:
                    headers["Last-Event-ID"] = id
                    if isinstance(event, CallEvent | RequestEvent):
                        if latest.get(event.id) == event:
                            continue
                        latest[event.id] = event
                    yield event
                    if isinstance(event, EndEvent):
                        return
            await asyncio.sleep(_RECONNECT_SECONDS)
            response = await transport.retry_unavailable(connect, None)

    async def _read(
        self, response: httpx2.Response
    ) -> AsyncGenerator[tuple[str, StreamEvent], None]:
        """Yield one connection's events with their ids, until the connection ends or breaks."""
        async with aclosing(response):
            if not response.headers.get("content-type", "").startswith("text/event-stream"):
                raise self._http.foreign(response)
            with suppress(Unavailable), self._http.reaching():
                async for sent in httpx2.EventSource(response, max_event_size=None):
                    if kind := _KINDS.get(sent.event):  # A later release may add kinds.
                        yield sent.id, kind.model_validate_json(sent.data)
