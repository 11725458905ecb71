"""The Vercel AI SDK's protocol, as `useChat` speaks it in versions 6 and 7."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any, Literal

from fastapi.sse import KEEPALIVE_COMMENT
from pydantic_ai.ui.vercel_ai import VercelAIEventStream
from pydantic_ai.ui.vercel_ai import request_types as ui
from pydantic_ai.ui.vercel_ai import response_types as chunks

from sayso.api.chat.bodies import AiSdkChat
from sayso.api.chat.common import CUT_OFF, as_json, file_at, outcome_of, url_of
from sayso.core.base import JsonObject, member_of, validated
from sayso.core.errors import Conflict, Invalid, NotFound, SaysoError
from sayso.core.runs.chat import FAILED, Approval, Exchange, Part, Pause, Void, Words, reply_id
from sayso.services.chats import Chat, History, Start, Verdict

_ENCODER = VercelAIEventStream[Any, Any](sdk_version=6)


class _ResetStep(chunks.BaseChunk):
    """Drops the parts of the present step. Version 6 fails on it."""

    type: Literal["reset-step"] = "reset-step"


async def take(chat: Chat, body: AiSdkChat, context: JsonObject | None) -> tuple[Start, str]:
    """Act on what is new in a posted chat. Return the reply's start, and its message's id."""
    last, run = body.messages[-1], await chat.last_run()
    replies = [each for each in body.messages[-2:] if each.get("role") == "assistant"]
    replies += (m for m in body.messages if m.get("id") == body.message_id and m is not last)
    reply = replies[-1] if replies and replies[-1].get("role") == "assistant" else {}
    verdicts = [(each, await chat.read_verdict(each)) for each in _verdicts(reply)]
    if last.get("role") == "user" and not await chat.has_message(str(last.get("id")), run):
        start = await _say(chat, validated(ui.UIMessage, last), context)
        for verdict in verdicts:
            await chat.decide(*verdict)
        return start, reply_id(str(start.message_id))
    if run is None:
        raise NotFound(f"There is no chat {chat.id!r}. It begins with a message from the user.")
    if last.get("role") == "user":  # The client is trying again, so it gets the same reply.
        start = await chat.last_reply(run)
        if start.message_id != last["id"] or body.message_id == last["id"]:
            raise Conflict("What was said cannot be changed. Send a new message.", code="id_taken")
        return start, reply_id(last["id"])
    if not reply:
        raise Invalid("messages: the last one must be the user's or the assistant's.")
    after = member_of(member_of(member_of(reply, "metadata"), "sayso"), "after", int)
    start = Start(run.id, after=after or await chat.now(run.id), shown=_unfinished(reply))
    decided = [await chat.decide(*verdict) for verdict in verdicts]
    return replace(start, decided=decided), str(reply.get("id"))


async def _say(chat: Chat, message: ui.UIMessage, context: JsonObject | None) -> Start:
    texts = [part.text for part in message.parts if isinstance(part, ui.TextUIPart)]
    parts = (part for part in message.parts if isinstance(part, ui.FileUIPart))
    attached = [file_at(part.url, part.filename, part.media_type) for part in parts]
    return await chat.say(message.id, "\n\n".join(texts), attached, context)


def _tool_parts(message: JsonObject) -> list[JsonObject]:
    parts = member_of(message, "parts", list)
    return [part for part in parts if isinstance(part, dict) and "toolCallId" in part]


def _verdicts(message: JsonObject) -> Iterator[Verdict]:
    for part in _tool_parts(message):
        if part.get("state") == "approval-responded":
            given = member_of(part, "approval")
            known = {key: given[key] for key in ("id", "approved", "reason") if key in given}
            answer = validated(ui.ToolApprovalResponded, known)
            yield Verdict(str(part["toolCallId"]), answer.approved, answer.reason)


def _unfinished(message: JsonObject) -> list[str]:
    def has_outcome(part: JsonObject) -> bool:
        return str(part.get("state")).startswith("output") and not part.get("preliminary")

    return [str(part["toolCallId"]) for part in _tool_parts(message) if not has_outcome(part)]


async def stream(chat: Chat, start: Start, message_id: str, version: int) -> AsyncIterator[bytes]:
    writer = _Writer({*start.shown, *(each.id for each in start.decided)}, message_id, version)
    yield _encoded([chunks.StartChunk(message_id=message_id)])
    with suppress(SaysoError):
        async with aclosing(chat.reply(start)) as batches:
            async for parts in batches:
                yield _encoded([chunk for part in parts for chunk in writer.write(part)])
    if not writer.has_paused:
        yield _encoded([*writer.end_text(), chunks.ErrorChunk(error_text=CUT_OFF)])
    yield _encoded([chunks.DoneChunk()])


def _encoded(batch: list[chunks.BaseChunk]) -> bytes:
    return "".join(map(_ENCODER.encode_event, batch)).encode() or KEEPALIVE_COMMENT


class _Writer:
    """Writes parts as chunks. Each text has a step of its own, so that it can be taken back."""

    def __init__(self, calls: set[str], message_id: str, version: int) -> None:
        self._calls, self._message_id, self._version = calls, message_id, version
        self._text: str | None = None
        self._in_step = self.has_paused = False

    def write(self, part: Part | Pause) -> Iterator[chunks.BaseChunk]:
        match part:
            case Words():
                if self._text != part.id:
                    yield from self._new_step()
                    self._text = part.id
                    yield chunks.TextStartChunk(id=part.id)
                yield chunks.TextDeltaChunk(id=part.id, delta=part.text)
            case Void() if self._text == part.id:
                yield from self.end_text()
                yield (
                    _ResetStep()
                    if self._version > 6
                    else chunks.DataChunk(type="data-void", data={})
                )
            case Approval():
                yield from self._call(part)
                yield _outcome(part)
            case Pause():
                yield from self._pause(part)

    def end_text(self) -> Iterator[chunks.BaseChunk]:
        if self._text:
            yield chunks.TextEndChunk(id=self._text)
        self._text = None

    def _new_step(self) -> Iterator[chunks.BaseChunk]:
        yield from self.end_text()
        yield from [chunks.FinishStepChunk()] * self._in_step
        yield chunks.StartStepChunk()
        self._in_step = True

    def _call(self, approval: Approval) -> Iterator[chunks.BaseChunk]:
        if approval.id not in self._calls:
            self._calls.add(approval.id)
            yield chunks.ToolInputAvailableChunk(
                tool_call_id=approval.id,
                tool_name=str(approval.request.tool),
                input=approval.request.arguments,
                provider_executed=True,  # Otherwise the browser would try to run the tool.
            )

    def _pause(self, pause: Pause) -> Iterator[chunks.BaseChunk]:
        self.has_paused = True
        # The client sends its answers once every call of the last step has an answer.
        is_asking = any(each.id not in self._calls for each in pause.approvals)
        yield from self._new_step() if is_asking else self.end_text()
        for approval in pause.approvals:
            yield from self._call(approval)
            # An earlier message may ask the same. The client would give that one the answer.
            id = f"{approval.id} {self._message_id}"
            yield chunks.ToolApprovalRequestChunk(approval_id=id, tool_call_id=approval.id)
        yield from [chunks.FinishStepChunk()] * self._in_step
        yield chunks.MessageMetadataChunk(message_metadata=_metadata(pause))
        is_failed = pause.status == "failed"
        yield chunks.ErrorChunk(error_text=FAILED) if is_failed else chunks.FinishChunk()


def _outcome(approval: Approval) -> chunks.BaseChunk:
    if approval.status == "rejected":
        return chunks.ToolOutputDeniedChunk(tool_call_id=approval.id)
    # A call that is left as merely answered would make the client send its answer again for ever.
    return chunks.ToolOutputAvailableChunk(
        tool_call_id=approval.id,
        output=outcome_of(approval),
        provider_executed=True,
        preliminary=None if approval.has_ended else True,
    )


def _metadata(pause: Pause) -> JsonObject:
    waits = {"requests": [*map(as_json, pause.asked)], "waiting": pause.waits_for_staff}
    return {"sayso": {"status": pause.status, "after": pause.after, **waits}}


def messages(history: History) -> list[JsonObject]:
    """Write a history as the messages that the client would have built from the streams."""
    found: list[ui.UIMessage] = []
    for exchange in history.exchanges:
        said, is_last = exchange.message, exchange is history.exchanges[-1]
        parts: list[Any] = [
            ui.FileUIPart(url=url_of(file), filename=file.name, media_type=file.media_type)
            for file in said.files
        ]
        parts.append(ui.TextUIPart(text=said.text))
        found.append(ui.UIMessage(id=str(said.id), role="user", parts=parts))
        parts = [*_parts(exchange), *(_open_parts(history.pause) if is_last else ())]
        if parts or is_last:
            metadata = _metadata(history.pause) if is_last else None
            id = reply_id(str(said.id))
            found.append(ui.UIMessage(id=id, role="assistant", parts=parts, metadata=metadata))
    return [each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in found]


def _parts(exchange: Exchange) -> Iterator[Any]:
    for part in exchange.parts:
        if isinstance(part, Words):
            yield from (ui.StepStartUIPart(), ui.TextUIPart(text=part.text, state="done"))
        elif isinstance(part, Approval) and part.status == "rejected":
            answer = ui.ToolApprovalResponded(id=part.id, approved=False)
            yield ui.ToolOutputDeniedPart(**_of_call(part), approval=answer)
        elif isinstance(part, Approval):
            is_open = None if part.has_ended else True
            output = outcome_of(part)
            yield ui.ToolOutputAvailablePart(**_of_call(part), output=output, preliminary=is_open)


def _open_parts(pause: Pause) -> Iterator[Any]:
    yield from [ui.StepStartUIPart()] * bool(pause.approvals)
    for each in pause.approvals:
        asking = ui.ToolApprovalRequested(id=each.id)
        yield ui.ToolApprovalRequestedPart(**_of_call(each), approval=asking)


def _of_call(approval: Approval) -> JsonObject:
    request = approval.request
    named = {"type": f"tool-{request.tool}", "tool_call_id": approval.id}
    return named | {"input": request.arguments, "provider_executed": True}
