"""The gateway's use of Sayso's API: opening external requests, claiming calls, reporting."""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal, TypeVar

from sayso.client import Client
from sayso.client.transport import retry_unavailable
from sayso.core.base import JsonObject, member_of
from sayso.core.calls.external import Approved, OpenedRequest, Refused, refusal_of
from sayso.core.calls.external_claims import UNCLAIMABLE
from sayso.core.calls.mcp_results import adds_to
from sayso.core.calls.mcp_tools import ListedTool
from sayso.core.errors import Conflict, SaysoError, Unavailable
from sayso.core.limits import GATEWAY_WAIT_SECONDS
from sayso.core.requests.state import Request
from sayso.core.wording.text import as_text
from sayso.gateway import edits
from sayso.gateway.caller import Caller
from sayso.gateway.messages import Message

log = logging.getLogger(__name__)

R = TypeVar("R")

_PROGRESS_SECONDS = 5
_PATIENCE_SECONDS = 60
_FLUSH_SECONDS = 5
MAYBE = "The call may have had its effect."
_NO_REASON = "The tool reported an error."
_CALLER_LEFT = "Not forwarded: the MCP client had gone."


@dataclass(frozen=True)
class Options:
    """The gateway's command-line options that affect how calls are gated."""

    agent: str
    server: str
    refusal: Literal["error", "result"] = "error"
    trust_annotations: bool = False
    ask_human: bool = False


@dataclass(frozen=True)
class ClaimedCall:
    """A call that may be forwarded once. Whoever receives this must report the outcome."""

    request_id: str
    arguments: JsonObject
    note: str | None = None
    """What to tell the model, if a reviewer changed the arguments."""


class Gate:
    """Gets approval for tool calls. All the MCP clients of one gateway share one `Gate`.

    Requests and claims are stored in Sayso's ledger, so restarting the gateway loses neither.
    """

    def __init__(self, client: Client, options: Options) -> None:
        self.options = options
        self._client = client
        self._owed: set[asyncio.Task[Any]] = set()
        self._lines: dict[str, list[asyncio.Event]] = {}

    async def clear(
        self,
        caller: Caller,
        name: str,
        arguments: JsonObject,
        tool: ListedTool | None,
        check: Callable[[], Awaitable[None]],
    ) -> ClaimedCall:
        """Wait for approval and claim the call, or raise `Refused` or another `SaysoError`.

        `check` runs between the approval and the claim, so if it raises, the approval is not spent.

        If policy allows the call, the HTTP request that opens it also claims it, and `check` is
        skipped. The exception is when `tool` is None, which means that the server was down and the
        arguments have not been validated. Then `check` runs even for an allowed call.
        """
        lost = None
        while True:
            opened = await self._open(name, arguments, tool)
            if opened.claimed:
                return ClaimedCall(opened.id, arguments)
            with self._in_line(opened.id) as turn:
                request = await self._hold(caller, opened)
                if request.status != "approved":
                    raise refusal_of(request)
                await turn()
                await check()
                try:
                    approved = await self._claim(request.id)
                except Conflict as conflict:
                    if conflict.code == "unapproved":  # A stricter rule asks for more votes.
                        continue
                    if conflict.code in ("spent", "lapsed") and lost != request.id:
                        lost = request.id
                        continue
                    code = UNCLAIMABLE.get(conflict.code, "cancelled")
                    raise Refused(str(conflict), code=code, request_id=request.id) from None
            note = edits.note(request.arguments) if approved.edited else None
            return ClaimedCall(request.id, approved.arguments, note)

    async def ask(self, caller: Caller, question: str, choices: Sequence[str] | None) -> Request:
        opened = await self._client.open_request(
            agent=self.options.agent,
            server=self.options.server,
            question=question,
            choices=choices or None,
            timeout=GATEWAY_WAIT_SECONDS,
            join=True,
        )
        return await self._hold(caller, opened)

    def report(
        self,
        request_id: str,
        *,
        result: Any = None,
        error: str | None = None,
        unknown: bool = False,
    ) -> None:
        """Record an outcome in the background, so that the client need not wait for it."""
        self._in_background(self._report(request_id, result=result, error=error, unknown=unknown))

    def report_answer(self, request_id: str, answer: Message, *, failed: bool = False) -> None:
        """Report a server's answer as the outcome. `failed` forces it to count as an error."""
        result = member_of(answer, "result")
        blocks = result["content"] if isinstance(result.get("content"), list) else []
        texts = [
            str(block["text"]) for block in blocks if isinstance(block, dict) and "text" in block
        ]
        structured = result.get("structuredContent")
        more = [structured] if adds_to(texts, structured) else []
        if "error" in answer:
            self.report(request_id, error=answer["error"]["message"])
        elif failed or result.get("isError"):
            self.report(request_id, error="\n".join([*texts, *map(as_text, more)]) or _NO_REASON)
        elif texts and len(texts) == len(blocks):
            self.report(request_id, result=[*texts, structured] if more else "\n".join(texts))
        else:
            self.report(request_id, result=result)

    async def flush(self) -> None:
        """Give the outstanding reports a few seconds to finish, as the gateway stops."""
        try:
            async with asyncio.timeout(_FLUSH_SECONDS):
                while self._owed:
                    await asyncio.wait(self._owed)
        except TimeoutError:
            log.warning("Stopping with %d outcomes that Sayso has not taken.", len(self._owed))
            for task in self._owed:
                task.cancel()

    async def _open(
        self, name: str, arguments: JsonObject, tool: ListedTool | None
    ) -> OpenedRequest:
        opening = self._client.open_request(
            agent=self.options.agent,
            server=self.options.server,
            tool=name,
            arguments=arguments,
            timeout=GATEWAY_WAIT_SECONDS,
            read_only=bool(tool and tool.read_only and self.options.trust_annotations),
            parameters=tool.schema if tool else None,
            join=True,
            claim=tool is not None,
        )
        return await self._claim_or_report(opening, lambda got: got.id if got.claimed else None)

    async def _claim(self, request_id: str) -> Approved:
        claim_id = uuid.uuid4().hex

        def attempt() -> Awaitable[Approved]:
            claiming = self._client.claim(request_id, claim_id=claim_id)
            return self._claim_or_report(claiming, lambda _: request_id)

        return await retry_unavailable(attempt, _PATIENCE_SECONDS)

    async def _claim_or_report(
        self, work: Coroutine[Any, Any, R], claimed: Callable[[R], str | None]
    ) -> R:
        """Await `work`, an API call that may claim a request, and let it finish even if cancelled.

        If the MCP client leaves meanwhile and the claim succeeds, report that nothing ran.
        `claimed` takes the result of `work`, and returns the claimed request's id or None.
        """
        task = asyncio.create_task(work)

        async def give_back() -> None:
            await asyncio.wait([task])
            if not task.exception() and (request_id := claimed(task.result())):
                await self._report(request_id, error=_CALLER_LEFT)

        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self._in_background(give_back())
            raise

    async def _hold(self, caller: Caller, request: Request) -> Request:
        """Wait until a request is settled, and send the MCP client progress meanwhile."""
        if not request.pending:
            return request
        log.info("%s waits for a person: request %s.", request.tool or "A question", request.id)
        text = f"Waiting for a person to decide request {request.id}."

        async def reassure() -> None:
            while True:
                caller.still_waiting(text)
                await asyncio.sleep(_PROGRESS_SECONDS)

        ticker = asyncio.create_task(reassure())
        try:
            request = await self._settled(request)
        finally:
            ticker.cancel()
        log.info("Request %s: %s.", request.id, request.status)
        return request

    async def _settled(self, request: Request) -> Request:
        """Wait until the request is settled.

        Raises `Unavailable` if it is still pending a minute after its deadline, which means that no
        worker is up to expire it.
        """
        while request.pending:
            left = (request.expires_at - datetime.now(UTC)).total_seconds() + _PATIENCE_SECONDS
            if left <= 0:
                raise Unavailable(f"Request {request.id} is overdue, and no worker is settling it.")
            try:
                request = await self._client.wait_request(request, timeout=left)
            except TimeoutError:
                request = await self._client.get_request(request.id)
        return request

    @contextmanager
    def _in_line(self, request_id: str) -> Iterator[Callable[[], Awaitable[None]]]:
        """Queue the identical calls that joined one request, so that the newest claims first.

        Some clients abandon a call without cancelling it, and listen only for the answer to their
        retry.
        """
        line, done = self._lines.setdefault(request_id, []), asyncio.Event()

        async def turn() -> None:
            while line[-1] is not done:
                await line[-1].wait()

        line.append(done)
        try:
            yield turn
        finally:
            line.remove(done)
            done.set()
            if not line:
                del self._lines[request_id]

    async def _report(self, request_id: str, **outcome: Any) -> None:
        try:
            report = partial(self._client.report, request_id, **outcome)
            await retry_unavailable(report, GATEWAY_WAIT_SECONDS)
        except SaysoError as failure:
            log.warning("The outcome of request %s was not recorded: %s", request_id, failure)

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._owed.add(task)
        task.add_done_callback(self._owed.discard)
