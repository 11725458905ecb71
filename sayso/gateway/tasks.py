"""Calls that the server answers with a task, and finishes later.

The gateway follows each task itself, so that its outcome is recorded even if the client never asks.
In revision 2025-11-25 the outcome comes from `tasks/result`. In 2026-07-28 it is part of the task's
state, as `result` or `error`.
"""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

from sayso.core.base import JsonObject, member_of
from sayso.core.limits import REPORT_WINDOW_SECONDS
from sayso.gateway import edits
from sayso.gateway.gate import MAYBE, ClaimedCall, Gate
from sayso.gateway.link import Down
from sayso.gateway.messages import Message, is_modern, same_client, with_meta
from sayso.gateway.upstream import Upstream
from sayso.runtime.background import wait_for_event

_GET, _RESULT = "tasks/get", "tasks/result"
_NEWS = ("notifications/tasks/status", "notifications/tasks")
_ENDED = ("completed", "failed", "cancelled")
_FOR_THE_MODEL = "io.modelcontextprotocol/model-immediate-response"
_SHORTEST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 60
_ANSWER_SECONDS = 30
_LAST_LOOK_SECONDS = 2
_KEPT_NOTE_CHARS = 20_000_000


@dataclass
class _Followed:
    id: str
    cleared: ClaimedCall
    params: JsonObject
    """The params to send when the gateway itself polls the task."""
    state: JsonObject
    news: asyncio.Event = field(default_factory=asyncio.Event)
    recorded: bool = False


def task_in(result: JsonObject) -> JsonObject | None:
    """Return the task's state, if this result of a call is a task and not the tool's answer."""
    state = result if result.get("resultType") == "task" else member_of(result, "task")
    return state if isinstance(state.get("taskId"), str) else None


class Tasks:
    """Follows one session's tasks, and records each outcome.

    An outcome is unknown if the session ends first, or the server is silent for an hour. A task
    that runs for over an hour is also unknown, until its real outcome replaces that.
    """

    def __init__(self, gate: Gate, upstream: Upstream) -> None:
        self._gate = gate
        self._upstream = upstream
        self._running: dict[str, _Followed] = {}
        self._pollers: set[asyncio.Task[None]] = set()
        # A client may ask for a result long after the task has ended, and more than once.
        self._notes: LRUCache[str, str] = LRUCache(_KEPT_NOTE_CHARS, getsizeof=len)
        self._closing = False

    @property
    def running(self) -> bool:
        return bool(self._running)

    def follow(self, call: JsonObject, cleared: ClaimedCall, result: JsonObject) -> JsonObject:
        """Follow the task in a call's result, and return the result to give the client."""
        state = task_in(result)
        assert state
        id = state["taskId"]
        if earlier := self._running.get(id):  # A restarted server may reuse task ids.
            self._give_up(earlier, "The server gave the task's id to another.")
        self._notes.pop(id, None)
        task = self._running[id] = _Followed(id, cleared, {**same_client(call), "taskId": id}, {})
        self._saw(task, state)
        poller = asyncio.create_task(self._poll(task))
        self._pollers.add(poller)
        poller.add_done_callback(self._pollers.discard)
        if cleared.note is None:
            return result
        self._notes[id] = cleared.note
        if state is result:
            return _noted(state, cleared.note)
        meanwhile = edits.after(member_of(result, "_meta").get(_FOR_THE_MODEL), cleared.note)
        return with_meta({**result, "task": _noted(state, cleared.note)}, _FOR_THE_MODEL, meanwhile)

    def answered(self, request: Message, answer: Message) -> Message:
        """Record any task's state or outcome in the server's answer to a client's request.

        Returns the answer for the client, with the note added if a reviewer edited the task's call.
        """
        method, result = request["method"], member_of(answer, "result")
        id = member_of(request, "params").get("taskId")
        if method == _RESULT and isinstance(id, str):
            # An error may mean only that this `tasks/result` request failed, not the task. So
            # record only a result here, and leave errors for the poller to confirm.
            if "result" in answer and (task := self._running.get(id)):
                self._record(task, answer)
            return edits.in_answer(answer, self._notes.get(id))
        if method in (_GET, "tasks/cancel") and result:
            return {"result": self._relayed(result)}
        if method == "tasks/list" and isinstance(result.get("tasks"), list):
            return {"result": {**result, "tasks": list(map(self._relayed, result["tasks"]))}}
        return answer

    def notified(self, message: Message) -> Message:
        """Do as `answered` does, for a notification from the server."""
        if message["method"] in _NEWS:
            return {**message, "params": self._relayed(member_of(message, "params"))}
        return message

    async def close(self) -> None:
        """Look at each running task once more, and record what is known of it."""
        self._closing = True
        for task in self._running.values():
            task.news.set()
        if self._pollers:
            await asyncio.wait(self._pollers, timeout=_LAST_LOOK_SECONDS)
        for poller in self._pollers:
            poller.cancel()
        for task in list(self._running.values()):
            self._give_up(task, "The MCP client left, or the gateway stopped, during the task.")

    def _relayed(self, state: Any) -> Any:
        if not isinstance(state, dict) or not isinstance(id := state.get("taskId"), str):
            return state
        if task := self._running.get(id):
            self._saw(task, state)
        return _noted(state, self._notes[id]) if id in self._notes else state

    def _saw(self, task: _Followed, state: JsonObject) -> None:
        """Record the outcome that a state holds, or wake the poller to fetch one that is ready."""
        before, task.state = task.state, state
        status = state.get("status")
        if status == "cancelled":
            self._give_up(task, "The task was cancelled.")
        elif status in _ENDED and isinstance(state.get("result"), dict):
            self._record(task, {"result": state["result"]})
        elif status == "failed" and (cause := member_of(state, "error").get("message")):
            self._record(task, {"error": {"message": str(cause)}})
        elif status in _ENDED and status != before.get("status"):
            task.news.set()

    async def _poll(self, task: _Followed) -> None:
        pause, last_answer = _pause(task.state), time.monotonic()
        while True:
            await wait_for_event(task.news, pause)
            if task.recorded:
                return
            is_last = self._closing
            try:
                async with asyncio.timeout(_ANSWER_SECONDS):
                    await self._look(task)
                pause, last_answer = _pause(task.state), time.monotonic()
            except (Down, TimeoutError):
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
                if time.monotonic() - last_answer > REPORT_WINDOW_SECONDS:
                    self._give_up(task, "The server has stopped answering about the task.")
            if is_last:
                return

    async def _look(self, task: _Followed) -> None:
        answer = await self._upstream.request({"method": _GET, "params": task.params})
        if error := answer.get("error"):
            if error["code"] not in (INVALID_PARAMS, METHOD_NOT_FOUND):
                raise Down(error["message"])
            self._give_up(task, f"The server has lost the task ({error['message']}).")
            return
        self._saw(task, answer["result"])
        if task.recorded or task.state.get("status") not in _ENDED:
            return
        if is_modern(task.params):
            self._give_up(task, "The task ended without a result.")
            return
        # Ask for the result only after the task has ended. If asked sooner, the server would send
        # the gateway the questions that are meant for the client.
        answer = await self._upstream.request({"method": _RESULT, "params": task.params})
        if "error" in answer:
            self._give_up(task, answer["error"]["message"])
        else:
            self._record(task, answer)

    def _give_up(self, task: _Followed, cause: str) -> None:
        """Report the outcome of a task that gave no result, quoting its last status.

        The outcome is unknown, unless the server said that the task failed.
        """
        said = f": {task.state['statusMessage']}" if task.state.get("statusMessage") else ""
        text = f"{cause}\nIts last status was {task.state.get('status')}{said}\n{MAYBE}"
        if self._end(task):
            unknown = task.state.get("status") != "failed"
            self._gate.report(task.cleared.request_id, error=text, unknown=unknown)

    def _record(self, task: _Followed, answer: Message) -> None:
        if self._end(task):
            failed = task.state.get("status") == "failed"
            self._gate.report_answer(task.cleared.request_id, answer, failed=failed)

    def _end(self, task: _Followed) -> bool:
        """Stop following a task. Return False if its outcome has been recorded already."""
        if task.recorded:
            return False
        task.recorded = True
        task.news.set()
        del self._running[task.id]
        return True


def _noted(state: JsonObject, note: str) -> JsonObject:
    """Add the note about an edit to a task's state, and to its `statusMessage`.

    For a failed task, some clients show the model only that message.
    """
    message = edits.after(state.get("statusMessage"), note)
    return {**edits.in_answer(state, note), "statusMessage": message}


def _pause(state: JsonObject) -> float:
    asked = state.get("pollIntervalMs", state.get("pollInterval"))
    seconds = asked / 1000 if isinstance(asked, int | float) else 0
    return min(max(seconds, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
