"""The AG-UI protocol, version 1.0. A thread is a conversation, and approvals are interrupts."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Any

from ag_ui import core as ag
from fastapi.sse import KEEPALIVE_COMMENT
from pydantic import Field, StrictBool
from pydantic_ai.ui.ag_ui import AGUIEventStream

from sayso.api.chat.bodies import AgUiRun
from sayso.api.chat.common import CUT_OFF, as_json, file_at, outcome_of, url_of
from sayso.core.base import JsonObject, Record, member_of, validated
from sayso.core.errors import Invalid, SaysoError
from sayso.core.json.exact import write_json
from sayso.core.runs.chat import FAILED, Approval, Exchange, Part, Pause, Void, Words
from sayso.services.chats import Chat, NewFile, Start, Verdict

_ENCODER = AGUIEventStream[Any, Any]()
_RUNS_IN_A_SNAPSHOT = 50
_ANSWER_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class _Answer(Record):
    approved: StrictBool
    reason: str | None = None
    edited_args: JsonObject | None = Field(None, alias="editedArgs")


async def take(chat: Chat, body: AgUiRun, context: JsonObject | None) -> Start | None:
    """Act on what is new in a run's input. Returns None if the client needs a snapshot.

    It does if nothing is new, as after a reload, or when it repeats what was lost on the way.
    """
    run, last = await chat.last_run(), body.messages[-1] if body.messages else {}
    verdicts = [(v, await chat.read_verdict(v)) for v in map(_verdict, body.resume or ())]
    if last.get("role") == "user" and not await chat.has_message(str(last.get("id")), run):
        start = await _say(chat, validated(ag.UserMessage, last), context)
    elif run and any(about.status == "waiting" for _, about in verdicts):
        start = Start(run.id, after=await chat.now(run.id))
    else:
        return None
    decided = [await chat.decide(*verdict) for verdict in verdicts]
    return replace(start, shown=_unfinished(body.messages), decided=decided)


def _verdict(given: JsonObject) -> Verdict:
    entry = validated(ag.ResumeEntry, given)
    if entry.status == "cancelled":
        return Verdict(entry.interrupt_id, False)
    answer = validated(_Answer, entry.payload)
    return Verdict(entry.interrupt_id, answer.approved, answer.reason, answer.edited_args)


async def _say(chat: Chat, message: ag.UserMessage, context: JsonObject | None) -> Start:
    parts = message.content if isinstance(message.content, list) else []
    texts = [message.content] if isinstance(message.content, str) else []
    texts += (part.text for part in parts if isinstance(part, ag.TextPart))
    attached = [_file(part) for part in parts if not isinstance(part, ag.TextPart)]
    return await chat.say(message.id, "\n\n".join(texts), attached, context)


def _file(part: Any) -> NewFile | str:
    about = part.metadata if isinstance(part.metadata, dict) else {}
    name, source = member_of(about, "filename", str), part.source
    if isinstance(source, ag.DataSource):
        return file_at(f"data:{source.mime_type};base64,{source.value}", name, source.mime_type)
    if isinstance(source, ag.UrlSource):
        return file_at(source.value, name, source.mime_type)
    raise Invalid("A file's `source` must be its data, or the URL /v1/files/ID once uploaded.")


def _unfinished(messages: list[JsonObject]) -> set[str]:
    calls = (call for each in messages for call in member_of(each, "toolCalls", list))
    made = {member_of(call, "id", str) for call in calls if isinstance(call, dict)}
    return made - {member_of(each, "toolCallId", str) for each in messages}


async def stream(chat: Chat, start: Start | None, body: AgUiRun) -> AsyncIterator[bytes]:
    ids: JsonObject = {"thread_id": body.thread_id, "run_id": body.run_id}
    yield _encoded([ag.RunStartedEvent(**ids)])
    pause = None
    with suppress(SaysoError):
        while pause is None:
            if start is None:
                snapshot, start = await _snapshot(chat)
                yield _encoded([snapshot])
            if start is None:
                pause = Pause("completed", 0, [], False)
                break
            writer = _Writer({*start.shown, *(each.id for each in start.decided)})
            async with aclosing(chat.reply(start)) as batches:
                async for parts in batches:
                    yield _encoded([event for part in parts for event in writer.write(part)])
                    if writer.is_void:  # Only a snapshot can take words back.
                        break
            if not writer.is_void:
                yield _encoded([*writer.end_text()])
                pause = writer.pause
                break
            start = None
    if pause is None or pause.status == "failed":
        yield _encoded([ag.RunErrorEvent(message=FAILED if pause else CUT_OFF)])
    else:
        yield _encoded([ag.RunFinishedEvent(**ids, outcome=_outcome(pause))])


def _encoded(events: list[ag.BaseEvent]) -> bytes:
    return "".join(map(_ENCODER.encode_event, events)).encode() or KEEPALIVE_COMMENT


def _outcome(pause: Pause) -> ag.RunFinishedInterruptOutcome | ag.RunFinishedSuccessOutcome:
    """Raise only the end user's approvals. A client starts no run while an interrupt is open."""
    interrupts = [
        ag.Interrupt(
            id=each.id,
            reason="tool_call",
            tool_call_id=each.id,
            message=each.request.preview or f"Allow {each.request.tool}?",
            response_schema=_ANSWER_SCHEMA,
            expires_at=each.request.expires_at.isoformat(),
        )
        for each in pause.approvals
    ]
    if interrupts:
        return ag.RunFinishedInterruptOutcome(interrupts=interrupts)
    return ag.RunFinishedSuccessOutcome()


class _Writer:
    """Writes parts as events. Each text and each call is a message, with its id in a snapshot."""

    def __init__(self, calls: set[str]) -> None:
        self._calls = calls
        self._text: str | None = None
        self.is_void = False
        self.pause: Pause | None = None

    def write(self, part: Part | Pause) -> Iterator[ag.BaseEvent]:
        match part:
            case _ if self.is_void:
                return
            case Words():
                if self._text != part.id:
                    yield from self.end_text()
                    self._text = part.id
                    yield ag.TextMessageStartEvent(message_id=part.id, role="assistant")
                yield ag.TextMessageContentEvent(message_id=part.id, delta=part.text)
            case Void():
                self.is_void = True
                yield from self.end_text()
            case Approval():
                yield from self._call(part)
                if result := _result(part):
                    yield ag.ToolCallResultEvent(
                        message_id=result.id, tool_call_id=part.id, content=result.content
                    )
            case Pause():
                self.pause = part
                yield from self.end_text()
                yield from (event for each in part.approvals for event in self._call(each))
                yield from (ag.CustomEvent(name="request", value=as_json(r)) for r in part.asked)
                yield from [ag.CustomEvent(name="waiting", value={})] * part.waits_for_staff

    def end_text(self) -> Iterator[ag.BaseEvent]:
        if self._text:
            yield ag.TextMessageEndEvent(message_id=self._text)
        self._text = None

    def _call(self, approval: Approval) -> Iterator[ag.BaseEvent]:
        if (id := approval.id) not in self._calls:
            self._calls.add(id)
            call = _function(approval)
            yield ag.ToolCallStartEvent(
                tool_call_id=id, tool_call_name=call.name, parent_message_id=id
            )
            yield ag.ToolCallArgsEvent(tool_call_id=id, delta=call.arguments)
            yield ag.ToolCallEndEvent(tool_call_id=id)


async def _snapshot(chat: Chat) -> tuple[ag.BaseEvent, Start | None]:
    """Return the stored messages, and where to go on from. That is None for a new thread."""
    if (run := await chat.last_run()) is None:
        return ag.MessagesSnapshotEvent(messages=[]), None
    history = await chat.history(run, _RUNS_IN_A_SNAPSHOT)
    messages = [message for each in history.exchanges for message in _messages(each)]
    approvals = (p for each in history.exchanges for p in each.parts if isinstance(p, Approval))
    shown = [each.id for each in approvals if not each.has_ended]
    start = Start(run.id, after=history.pause.after, shown=shown)
    return ag.MessagesSnapshotEvent(messages=messages), start


def _messages(exchange: Exchange) -> Iterator[Any]:
    said = exchange.message
    attached = [
        (ag.ImagePart if file.media_type.startswith("image/") else ag.DocumentPart)(
            source=ag.UrlSource(value=url_of(file), mime_type=file.media_type),
            metadata={"filename": file.name},
        )
        for file in said.files
    ]
    content: Any = [ag.TextPart(text=said.text), *attached] if attached else said.text
    yield ag.UserMessage(id=str(said.id), content=content)
    for part in exchange.parts:
        if isinstance(part, Words):
            yield ag.AssistantMessage(id=part.id, content=part.text)
        elif isinstance(part, Approval):
            call = ag.ToolCall(id=part.id, function=_function(part))
            yield ag.AssistantMessage(id=part.id, tool_calls=[call])
            yield from filter(None, [_result(part)])


def _function(approval: Approval) -> ag.FunctionCall:
    request = approval.request
    return ag.FunctionCall(name=str(request.tool), arguments=write_json(request.arguments))


def _result(approval: Approval) -> ag.ToolMessage | None:
    if not approval.has_ended:
        return None
    id, content = approval.id, write_json(outcome_of(approval))
    return ag.ToolMessage(id=f"{id}.result", tool_call_id=id, content=content)
