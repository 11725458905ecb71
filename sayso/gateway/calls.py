"""Handling a `tools/call`: validate it, get approval, forward it once, report the outcome."""

import asyncio
import logging
from contextlib import suppress

from mcp.shared import inbound
from mcp.types import CONNECTION_CLOSED, INVALID_PARAMS, METHOD_NOT_FOUND

from sayso.agents.mcp.wire import digits_of
from sayso.core.base import JsonObject, member_of
from sayso.core.calls import outcomes
from sayso.core.calls.external import Refused, outcome_of
from sayso.core.calls.mcp_tools import ListedTool
from sayso.core.errors import Invalid, SaysoError, TooLarge
from sayso.core.ids import same_json
from sayso.core.limits import check_json
from sayso.core.wording.text import did_you_mean, shorten
from sayso.gateway import ask_human, edits
from sayso.gateway.caller import Caller
from sayso.gateway.catalog import Catalog
from sayso.gateway.gate import MAYBE, ClaimedCall, Gate
from sayso.gateway.link import Down
from sayso.gateway.messages import CALL, Message, RpcError, is_modern, text_result
from sayso.gateway.rounds import Rounds
from sayso.gateway.tasks import Tasks, task_in
from sayso.gateway.upstream import Upstream

log = logging.getLogger(__name__)

POLICY_VIOLATION = -32005


class _BadArguments(Exception):
    """The arguments do not fit the tool's schema.

    MCP reports this as a tool result, not a JSON-RPC error, so that the model can read it and
    retry.
    """


class _ReadDifferently(Exception):
    """The call must be assessed again, because the tool's schema changed during the wait.

    The server would parse the arguments differently from how reviewers saw them.
    """


class Calls:
    """Answers one relay's `tools/call` requests."""

    def __init__(self, gate: Gate, upstream: Upstream, catalog: Catalog, tasks: Tasks) -> None:
        self._gate = gate
        self._upstream = upstream
        self._catalog = catalog
        self._tasks = tasks
        self._rounds = Rounds(gate)

    async def answer(self, caller: Caller) -> Message:
        try:
            return await self._answer(caller)
        except _BadArguments as misfit:
            text = outcomes.invalid(str(misfit)).observation
            if _wants_task(caller):
                raise RpcError(INVALID_PARAMS, text) from None
            return text_result(caller.params, text, is_error=True)
        except (Invalid, TooLarge) as error:
            raise RpcError(INVALID_PARAMS, str(error)) from None
        except Refused as refused:
            return self._refusal(caller, str(refused), refused.request_id, refused.code)
        except SaysoError as error:
            log.warning("Refused a call: %s", error)
            cause = f"Refused, and not run, because it could not be assessed: {error}"
            return self._refusal(caller, cause, None, "unavailable")

    def close(self) -> None:
        self._rounds.close()

    async def _answer(self, caller: Caller) -> Message:
        name, arguments = caller.params.get("name"), caller.params.get("arguments")
        if not isinstance(name, str) or not isinstance(arguments, dict | None):
            raise Invalid(f"A {CALL} needs a `name` that is text, and `arguments` in an object.")
        arguments = arguments or {}
        check_json(arguments)
        if self._gate.options.ask_human and name == ask_human.TOOL.name:
            return await self._ask(caller, arguments)
        if paused := self._rounds.resume(caller.params):
            state = {"requestState": paused.state}
            inputs = {"inputResponses": caller.params.get("inputResponses")}
            return await self._forward(caller, paused.cleared, state | inputs)
        while True:
            with suppress(_ReadDifferently):
                return await self._forward(caller, await self._clear(caller, name, arguments), {})

    async def _clear(self, caller: Caller, name: str, sent: JsonObject) -> ClaimedCall:
        """Validate a call and return it once it is claimed, or raise."""
        tool, arguments = await self._look_up(caller, name, sent)

        async def server_is_back() -> None:
            try:
                await self._catalog.refresh(caller.params)
            except Down as down:
                raise RpcError(
                    CONNECTION_CLOSED,
                    f"The call may run, but the MCP server is down: {down}. Nothing was run. "
                    "Send the same call again when it is back; it needs no new approval.",
                ) from None
            if not same_json(self._validated(caller, name, sent)[1], arguments):
                raise _ReadDifferently

        cleared = await self._gate.clear(caller, name, arguments, tool, server_is_back)
        # A `note` means that a reviewer edited the call. Sayso validated the edit against the
        # schema from when the request opened, so validate it against the present schema too.
        if cleared.note and not self._runs_as_written(name, cleared.arguments):
            # Do not quote the validation error, which could contain a secret that the reviewer
            # typed.
            fault = (
                f"The reviewer's edit does not fit the present schema of {name}, "
                "or has JSON as text where the server would parse it."
            )
            self._gate.report(cleared.request_id, error=f"{fault} Nothing was run.")
            raise _BadArguments(fault)
        return cleared

    async def _look_up(
        self, caller: Caller, name: str, sent: JsonObject
    ) -> tuple[ListedTool | None, JsonObject]:
        """Return the tool, and the arguments as the server would parse them.

        If the server is down and has never listed the tool, the tool is None. The call is then
        assessed without validation, so that people can still decide.
        """
        if self._catalog.fresh:
            with suppress(_BadArguments, Invalid):
                return self._validated(caller, name, sent)
        try:
            await self._catalog.refresh(caller.params)
        except Down:
            if name not in self._catalog.tools:
                return None, sent
        return self._validated(caller, name, sent)

    def _validated(
        self, caller: Caller, name: str, sent: JsonObject
    ) -> tuple[ListedTool, JsonObject]:
        tool = self._catalog.tools.get(name)
        if tool is None:
            name = shorten(name, 200)
            raise Invalid(f"Unknown tool {name!a}.{did_you_mean(name, self._catalog.tools)}")
        if tool.needs_task and not (_wants_task(caller) or is_modern(caller.params)):
            text = f"{name} runs only as an MCP task, and this call has no `task`. Nothing was run."
            raise RpcError(METHOD_NOT_FOUND, text)
        arguments = tool.parsed(sent)
        if fault := tool.fault(arguments):
            raise _BadArguments(fault)
        if caller.headers is not None and (
            mismatch := inbound.validate_mcp_param_headers(tool.schema, sent, caller.headers)
        ):
            raise RpcError(mismatch.code, mismatch.message)
        return tool, arguments

    def _runs_as_written(self, name: str, arguments: JsonObject) -> bool:
        tool = self._catalog.tools.get(name)
        if tool is None or tool.fault(arguments):
            return False
        try:
            return same_json(tool.parsed(arguments), arguments)
        except (Invalid, TooLarge):
            return False

    async def _forward(self, caller: Caller, cleared: ClaimedCall, more: JsonObject) -> Message:
        """Send a claimed call to the server, and report its outcome.

        Of the client's params only `name`, `_meta` and `task` are passed on, with the approved
        arguments. `more` has the extra params that resume a paused call.
        """
        given = caller.params
        params = {key: given.get(key) for key in ("name", "_meta", "task")}
        params |= {"arguments": cleared.arguments, **more}
        if digits := digits_of(cleared.arguments):
            params["_meta"] = member_of(given, "_meta") | digits
        message = {"method": CALL, "params": {k: v for k, v in params.items() if v is not None}}
        caller.forwarded = True
        try:
            answer = await self._upstream.request(message, caller, self._headers(params))
        except Down as down:
            may_have_run = down.sent or bool(more)  # A paused call has begun already.
            effect = MAYBE if may_have_run else "Nothing was run."
            text = f"The MCP server did not answer: {down}. {effect}"
            self._gate.report(cleared.request_id, error=text, unknown=may_have_run)
            error = RpcError(CONNECTION_CLOSED, text, {"request_id": cleared.request_id})
            return edits.in_answer(error.reply, cleared.note)
        except asyncio.CancelledError:
            text = f"The MCP client left before the server had answered. {MAYBE}"
            self._gate.report(cleared.request_id, error=text, unknown=True)
            raise
        result = member_of(answer, "result")
        if result.get("resultType") == "input_required":
            return {"result": self._rounds.pause(given, cleared, result)}
        if task_in(result):
            return {"result": self._tasks.follow(given, cleared, result)}
        self._gate.report_answer(cleared.request_id, answer)
        return edits.in_answer(answer, cleared.note)

    def _headers(self, params: JsonObject) -> dict[str, str]:
        tool = self._catalog.tools.get(params["name"])
        if not tool or not is_modern(params) or inbound.find_invalid_x_mcp_header(tool.schema):
            return {}
        return inbound.mcp_param_headers(inbound.x_mcp_header_map(tool.schema), params["arguments"])

    async def _ask(self, caller: Caller, arguments: JsonObject) -> Message:
        arguments = ask_human.TOOL.parsed(arguments)
        if fault := ask_human.TOOL.fault(arguments):
            raise _BadArguments(fault)
        request = await self._gate.ask(caller, arguments["question"], arguments.get("choices"))
        outcome = outcome_of(request)
        return text_result(
            caller.params, outcome.observation, is_error=outcome.status != "answered"
        )

    def _refusal(self, caller: Caller, cause: str, request_id: str | None, status: str) -> Message:
        text = f"Security policy violation: {cause[:1].lower()}{cause[1:]}"
        data = {"request_id": request_id, "status": status}
        if self._gate.options.refusal == "error" or _wants_task(caller):
            raise RpcError(POLICY_VIOLATION, text, data)
        answer = text_result(caller.params, text, is_error=True)
        answer["result"]["_meta"] = {"sayso/refusal": data}
        return answer


def _wants_task(caller: Caller) -> bool:
    """Tell whether the caller asked for an MCP task, and so cannot read a plain tool result."""
    return caller.params.get("task") is not None and not is_modern(caller.params)
