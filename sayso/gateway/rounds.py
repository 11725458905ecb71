"""Calls that a stateless server has paused, to ask the client for input.

The client resumes by sending the call again with the server's `requestState`. That is the same
execution, so it needs no second approval. The gateway replaces the state with a single-use ticket,
and only a valid ticket lets a call skip the gate.

A ticket lasts an hour, and is kept only in memory. After that, or after the gateway restarts, the
repeated call needs a new approval.
"""

import asyncio
import secrets
from dataclasses import dataclass

from sayso.core.base import JsonObject
from sayso.core.ids import digest
from sayso.core.limits import REPORT_WINDOW_SECONDS
from sayso.gateway.gate import MAYBE, ClaimedCall, Gate

_ABANDONED = "The server asked the MCP client for input, and the client never went on."


@dataclass(frozen=True)
class Paused:
    cleared: ClaimedCall
    state: str | None
    call: str
    timer: asyncio.TimerHandle


class Rounds:
    """One relay's paused calls, by ticket."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._paused: dict[str, Paused] = {}

    def pause(self, params: JsonObject, cleared: ClaimedCall, result: JsonObject) -> JsonObject:
        """Remember a paused call, and return the server's result with a ticket as its state."""
        ticket = secrets.token_urlsafe(24)
        timer = asyncio.get_running_loop().call_later(REPORT_WINDOW_SECONDS, self._abandon, ticket)
        self._paused[ticket] = Paused(cleared, result.get("requestState"), _call(params), timer)
        return {**result, "requestState": ticket}

    def resume(self, params: JsonObject) -> Paused | None:
        ticket = params.get("requestState")
        paused = self._paused.get(ticket) if isinstance(ticket, str) else None
        if paused is None or paused.call != _call(params):
            return None
        paused.timer.cancel()
        return self._paused.pop(params["requestState"])

    def close(self) -> None:
        for ticket in list(self._paused):
            self._abandon(ticket)

    def _abandon(self, ticket: str) -> None:
        paused = self._paused.pop(ticket)
        paused.timer.cancel()
        self._gate.report(paused.cleared.request_id, error=f"{_ABANDONED} {MAYBE}", unknown=True)


def _call(params: JsonObject) -> str:
    return digest([params.get("name"), params.get("arguments") or {}])
