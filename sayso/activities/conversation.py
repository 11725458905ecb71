"""A run's conversation as Pydantic AI messages, built from stored turns and cached."""

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from cachetools import LRUCache
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from sayso.agents.models.files import file_bytes, with_newest_files
from sayso.agents.models.replies import arguments_of, size_of
from sayso.agents.outputs import ANSWER_TOOL
from sayso.agents.tools.base import TOOL_NAME
from sayso.core.base import JsonObject
from sayso.core.calls import outcomes
from sayso.core.errors import Invalid
from sayso.core.json.deltas import applied
from sayso.core.json.exact import exact, fits_a_float, holds_number, replace_numbers, write_json
from sayso.core.limits import MAX_CALLS_PER_TURN, check_shape
from sayso.core.runs.compaction import Compaction
from sayso.core.wording.text import union, well_formed
from sayso.ledger.runs.turns import Feedback, Observation, TurnEntry

_KEPT_RUNS = 256
_KEPT_CHARS = 32_000_000
STATE_CHANGE = "sayso_state"
TOO_MANY_CALLS = f"One turn may have at most {MAX_CALLS_PER_TURN} calls."


@dataclass(frozen=True)
class Conversation:
    """The messages of a run's stored turns, with the secrets that they hold."""

    messages: tuple[ModelMessage, ...] = ()
    secrets: tuple[str, ...] = ()
    turns: int = 0
    """How many turns are this run's own. A follow-up also has the turns of earlier runs."""
    size: int = 0
    feedback: Feedback | None = None
    """The feedback on the last turn's typed answer."""
    wrong_answers: int = 0
    epoch: int = 0
    """The run's epoch when these turns were read. See `Progress.epoch`."""
    saved: JsonObject | None = None
    """An adopted agent's state at the last turn. Each turn's reply holds how the state changed."""
    compaction: Compaction | None = None
    """The latest compaction. `messages` then lacks the turns that its summary covers."""

    def followed_up(self) -> "Conversation":
        return replace(self, turns=0, wrong_answers=0)

    def plus(self, entries: Sequence[TurnEntry]) -> "Conversation":
        messages, size, saved = list(self.messages), self.size, self.saved
        compaction = self.compaction
        for entry in entries:
            if entry.compaction:
                compaction = entry.compaction
                del messages[: max(len(messages) - 2 * compaction.turns, 0)]
                size = sum(size_of(message.parts) for message in messages) + file_bytes(messages)
            new = entry.parsed or ModelMessagesTypeAdapter.validate_json(entry.messages)
            saved, new[-1].metadata = _changed(saved, new[-1].metadata)
            messages += new
            size += len(entry.messages)
            if file_bytes(new):  # Free the files that will not be sent to the model again.
                before, messages = file_bytes(messages), with_newest_files(messages)
                size -= (before - file_bytes(messages)) * 4 // 3
        return Conversation(
            tuple(messages),
            union(self.secrets, *(entry.secrets for entry in entries)),
            self.turns + len(entries),
            size,
            entries[-1].feedback if entries else self.feedback,
            self.wrong_answers + sum(e.feedback.is_fault for e in entries if e.feedback),
            self.epoch,
            saved,
            compaction,
        )

    def prompt(self, observations: Sequence[Observation], texts: Sequence[str]) -> ModelRequest:
        """Build the next message: a result for each of the last turn's calls, and then `texts`."""
        last = self.messages[-1].parts if self.messages else ()
        calls = [part for part in last if isinstance(part, ToolCallPart)]
        told = list(observations)
        if len(calls) > MAX_CALLS_PER_TURN:
            told = [outcomes.invalid(TOO_MANY_CALLS).observation] * len(calls)
        elif self.feedback:
            for position, call in enumerate(calls):
                if call.tool_name == ANSWER_TOOL:
                    told.insert(position, self.feedback.text)
            if self.feedback.is_fault and not calls:
                texts = [self.feedback.text, *texts]
        results = (
            ToolReturnPart(call.tool_name, _content(result), call.tool_call_id)
            for call, result in zip(calls, told, strict=True)
        )
        return ModelRequest(parts=[*results, *map(UserPromptPart, texts)])


def saved_state(entries: Sequence[TurnEntry]) -> JsonObject | None:
    """Return `Conversation.saved` for these turns, without building their messages."""
    saved = None
    for entry in entries:
        saved, _ = _changed(saved, json.loads(entry.messages)[-1].get("metadata"))
    return saved


def _changed(saved: JsonObject | None, metadata: JsonObject | None) -> tuple[Any, Any]:
    """Apply the change that a reply's metadata holds. Also return the metadata that is left."""
    if metadata and STATE_CHANGE in metadata:
        return applied(saved, json.loads(metadata[STATE_CHANGE])), None
    return None, metadata


def _content(told: Observation) -> str | list[str | BinaryContent]:
    if not isinstance(told, list):
        return "Outcome unknown: no result was recorded." if told is None else told
    text, *files = told
    if "saved" in files[0]:
        return str(text)
    decoded = ((base64.b64decode(file["base64"]), file["media_type"]) for file in files)
    return [text, *(BinaryContent(data, media_type=kind) for data, kind in decoded)]


def conversation_cache() -> LRUCache[str, Conversation]:
    """Make a cache by run id, so that a turn costs the same however long the run has grown.

    Stored turns never change, so a cached conversation may lack the latest turns but is never
    wrong. The exception is a restore of the ledger, which `Conversation.epoch` detects.
    """
    # Count each conversation as at least this large, so that the cache holds at most `_KEPT_RUNS`.
    least = _KEPT_CHARS // _KEPT_RUNS
    return LRUCache(_KEPT_CHARS, lambda kept: min(max(kept.size, least), _KEPT_CHARS))


def stored_form(prompt: ModelRequest, response: ModelResponse) -> str:
    response = replace(response, parts=[_storable(part) for part in response.parts])
    return ModelMessagesTypeAdapter.dump_json(with_newest_files([prompt, response])).decode()


def _storable(part: ModelResponsePart) -> ModelResponsePart:
    """Replace anything in a part of a reply that JSON, UTF-8 or a provider would reject."""
    if isinstance(part, TextPart | ThinkingPart):
        return replace(part, content=well_formed(part.content))
    if type(part) is not ToolCallPart:
        return part
    call: ToolCallPart = replace(part)
    if not TOOL_NAME.fullmatch(part.tool_name):  # A provider would refuse it in the next request.
        call.tool_name = "unknown_tool"
    try:
        check_shape(part.args, "")
    except Invalid:
        text = part.args if isinstance(part.args, str) else write_json(part.args)
        call.args = well_formed(text)
    with suppress(Invalid):
        arguments = arguments_of(call)
        if holds_number(arguments) and (kept := replace_numbers(arguments, _kept)) != arguments:
            call.args = write_json(kept)
    return call


def _kept(number: float) -> float | str:
    """Turn a number into a string if a float would round it.

    The model then sees the digits that it wrote when the conversation is sent back to it.
    """
    return number if fits_a_float(exact(number)) else str(number)
