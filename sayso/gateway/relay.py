"""One client's conversation with the server. Every message from the client comes through here."""

import asyncio
import logging
from functools import partial
from typing import Any

from mcp.types import CONNECTION_CLOSED, INTERNAL_ERROR, INVALID_REQUEST

from sayso.core.base import member_of
from sayso.gateway import ask_human, edits
from sayso.gateway.caller import Caller
from sayso.gateway.calls import Calls
from sayso.gateway.catalog import Catalog
from sayso.gateway.endpoints import Endpoint
from sayso.gateway.gate import Gate
from sayso.gateway.link import Down
from sayso.gateway.messages import CALL, CANCELLED, Id, Message, RpcError, Send, is_id
from sayso.gateway.tasks import Tasks
from sayso.gateway.upstream import Upstream

log = logging.getLogger(__name__)

_LISTEN = "subscriptions/listen"


class Relay:
    """Relays a client's messages to the server, and sends each `tools/call` through the gate.

    `unasked` takes the server's messages that belong to no request of the client's. A `shared`
    relay serves many stateless clients, whose ids may be the same.
    """

    def __init__(
        self, endpoint: Endpoint, gate: Gate, unasked: Send, *, shared: bool = False
    ) -> None:
        self._options = gate.options
        self._shared = shared
        self._upstream = Upstream(endpoint, lambda message: unasked(self._heard(message)))
        self._catalog = Catalog(self._upstream)
        self._server_tasks = Tasks(gate, self._upstream)
        self._calls = Calls(gate, self._upstream, self._catalog, self._server_tasks)
        self._tasks: dict[asyncio.Task[None], Caller] = {}
        self._by_id: dict[Id, asyncio.Task[None]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._tasks) or self._server_tasks.running

    def request(self, caller: Caller) -> "asyncio.Task[None]":
        """Start answering a request in a task. Cancel the returned task if the client goes away."""
        id = caller.request["id"]
        in_use = id in self._by_id and not self._by_id[id].done()
        task = asyncio.create_task(self._answer(caller, in_use))
        self._tasks[task] = caller
        task.add_done_callback(partial(self._forget, id))
        if not self._shared and not in_use:
            self._by_id[id] = task
        return task

    def tell(self, message: Message) -> None:
        """Take a notification, or the client's answer to the server."""
        if message.get("method") != CANCELLED:
            # Deferred, so that it is not sent ahead of requests that arrived before it.
            asyncio.get_running_loop().call_soon(self._upstream.tell, message)
        elif is_id(id := member_of(message, "params").get("requestId", [])) and id in self._by_id:
            self._by_id.pop(id).cancel()

    def wind_down(self) -> "asyncio.Future[Any]":
        """Cancel unforwarded calls and subscriptions. Return a future for the remaining answers."""
        for task, caller in self._tasks.items():
            method = caller.request["method"]
            if method == _LISTEN or (method == CALL and not caller.forwarded):
                task.cancel()
        return asyncio.gather(*self._tasks, return_exceptions=True)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._calls.close()
        await self._server_tasks.close()
        await self._upstream.close()

    def _forget(self, id: Id, task: "asyncio.Task[None]") -> None:
        del self._tasks[task]
        if self._by_id.get(id) is task:
            del self._by_id[id]

    def _heard(self, message: Message) -> Message:
        self._catalog.notice(message)
        return self._server_tasks.notified(message)

    async def _answer(self, caller: Caller, id_in_use: bool) -> None:
        try:
            if id_in_use:
                raise RpcError(INVALID_REQUEST, "Another open request has this id. Use a new one.")
            if caller.request["method"] == CALL:
                answer = await self._calls.answer(caller)
            else:
                answer = await self._pass(caller)
        except RpcError as error:
            answer = error.reply
        except Down as down:
            answer = RpcError(CONNECTION_CLOSED, f"The MCP server did not answer: {down}.").reply
        except Exception:
            log.exception("Could not answer a request for %a.", caller.request["method"])
            answer = RpcError(INTERNAL_ERROR, "The gateway failed. Its log says why.").reply
        caller.send({"jsonrpc": "2.0", **answer, "id": caller.request["id"]})

    async def _pass(self, caller: Caller) -> Message:
        caller.forwarded = True
        if caller.request["method"] == _LISTEN:
            caller.overhear = self._heard
        answer = await self._upstream.request(caller.request, caller)
        if caller.request["method"] == "tools/list":
            self._catalog.learn(member_of(answer, "result"))
            answer = edits.in_listing(answer)
        answer = self._server_tasks.answered(caller.request, answer)
        return ask_human.offered(caller.request, answer) if self._options.ask_human else answer
