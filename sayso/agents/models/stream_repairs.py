"""Patches that make the streams of OpenAI's two APIs give the same reply as a plain request."""

import copy
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai.models import Model

from sayso.agents.models.adapters import FROM_OLLAMA, kept_reasoning, reasoning_of

_TEXT_KEYS = ("text", "summary", "thinking", "reasoning", "reasoning_content")


def with_repaired_streams(model: Model) -> Model:
    """Return a patched copy of the model for one request, if it needs one."""
    classes = [kind.__name__ for kind in type(model).__mro__]
    if "OpenAIChatModel" not in classes and "OpenAIResponsesModel" not in classes:
        return model
    model.profile  # noqa: B018  # Cached on the original, so that each copy need not work it out.
    copied: Any = copy.copy(model)
    repair = _chat_stream if "OpenAIChatModel" in classes else _responses_stream
    copied._process_streamed_response = lambda *args, **more: repair(model, *args, **more)
    return copied  # type: ignore[no-any-return]


async def _responses_stream(model: Any, events: Any, *request: Any, **more: Any) -> Any:
    """Take the reply's parts from the last event, which repeats them all.

    Some servers leave out the ids that tie pieces together, and a call would lose its arguments.
    """
    stream = await model._process_streamed_response(events, *request, **more)
    note_end, get, whole = stream._handle_terminal_response, stream.get, list[Any]()

    def keep(response: Any) -> None:
        note_end(response)
        if response.output and response.status == "completed":
            whole[:] = model._process_response(response, *request).parts

    def reply() -> Any:
        built = get()
        built.parts = whole or built.parts
        return built

    stream._handle_terminal_response, stream.get = keep, reply
    return stream


async def _chat_stream(model: Any, source: Any, parameters: Any, settings: Any = None) -> Any:
    chunks = ChatChunks(source)
    # Each count of tokens is a total. Some servers repeat it in every chunk.
    settings = {**(settings or {}), "openai_continuous_usage_stats": True}
    stream = await model._process_streamed_response(chunks, parameters, settings)
    get = stream.get

    def reply() -> Any:
        built = get()
        details = {FROM_OLLAMA: True} if chunks.fingerprint == "fp_ollama" else {}
        details |= kept_reasoning(model, [chunks.reasoning, *(c.reasoning for c in chunks.calls)])
        built.provider_details = (built.provider_details or {}) | details
        return built

    stream.get, stream._missing_finish_reason = reply, lambda: None
    return stream


@dataclass
class _Call:
    position: int
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    reasoning: dict[str, Any] = field(default_factory=dict)

    def is_followed_by(self, piece: Any) -> bool:
        """Tell whether a piece with this call's index, or with none, begins another call."""
        if not (name := piece.function and piece.function.name):
            return False
        has_new_id = bool(piece.id) and str(piece.id) != self.id
        if not (has_new_id or (piece.index is None and piece.function.arguments)):
            return False
        try:
            json.loads("".join(self.arguments))
        except ValueError:
            return bool(name != self.name or (piece.index is None and has_new_id))
        return True


class ChatChunks:
    """A Chat Completions stream, repaired. It keeps the fields that Pydantic AI would drop."""

    def __init__(self, source: Any) -> None:
        self._source, self.close = source, source.close
        self.fingerprint: str | None = None
        self.reasoning: dict[str, Any] = {}
        self.calls: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}

    def __aiter__(self) -> AsyncIterator[Any]:
        return self

    async def __anext__(self) -> Any:
        chunk = await anext(self._source)
        self.fingerprint = chunk.system_fingerprint or self.fingerprint
        for count in ("prompt_tokens", "completion_tokens", "total_tokens") if chunk.usage else ():
            setattr(chunk.usage, count, getattr(chunk.usage, count) or 0)
        for choice in chunk.choices or ():
            if choice.delta is None:  # Pydantic AI would skip the chunk, and its finish reason.
                choice.delta = type(choice).model_fields["delta"].annotation()
            if choice.delta.model_extra:
                _merge(self.reasoning, reasoning_of(choice.delta), is_top=True)
            for piece in choice.delta.tool_calls or ():
                self._place(piece)
        return chunk

    def _place(self, piece: Any) -> None:
        """Give a piece of a call the right index. Gemini gives every call the same, or none."""
        call = self._by_index.get(piece.index)
        if call is None and piece.index is None and self.calls:
            call = self.calls[-1]
        if call is None or call.is_followed_by(piece):
            call = _Call(len(self.calls), str(piece.id) if piece.id else None)
            self.calls.append(call)
        self._by_index[piece.index] = call
        call.id = call.id or (str(piece.id) if piece.id else None)
        piece.index, piece.id = call.position, call.id
        if function := piece.function:
            if function.name == call.name:  # Pydantic AI would append the name to itself.
                function.name = None
            call.name += function.name or ""
            given = function.arguments
            call.arguments.append(json.dumps(given) if isinstance(given, dict) else given or "")
        _merge(call.reasoning, reasoning_of(piece))


def _merge(whole: dict[str, Any], piece: dict[str, Any], *, is_top: bool = False) -> None:
    """Add a chunk's reasoning fields to the earlier ones, to give what a plain reply would hold."""
    for key, value in piece.items():
        before = whole.get(key)
        if isinstance(value, dict) and isinstance(before, dict):
            _merge(before, value)
        elif isinstance(value, list):
            blocks = whole[key] = before if isinstance(before, list) else []
            for block in copy.deepcopy(value):
                if blocks and _continues(blocks[-1], block):
                    _merge(blocks[-1], block)
                else:
                    blocks.append(block)
        elif isinstance(value, str) and isinstance(before, str) and (is_top or key in _TEXT_KEYS):
            whole[key] = before + value
        elif value or key not in whole:
            whole[key] = copy.deepcopy(value)


def _continues(block: Any, piece: Any) -> bool:
    """Tell whether a piece belongs to a block of reasoning text. A signature ends a block."""
    return (
        isinstance(block, dict)
        and isinstance(piece, dict)
        and all(block.get(key) == piece.get(key) for key in ("type", "index"))
        and any(key in block for key in _TEXT_KEYS)
        and not block.get("signature")
    )
