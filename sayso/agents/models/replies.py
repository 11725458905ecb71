"""Checking that a model's reply is complete, and repairing harmless sloppiness in it.

Every reply from every provider passes through here. Half a reply must never count as an answer or a
call, because a call that lost its arguments would run with their defaults.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import ModelResponse, ModelResponsePart, ToolCallPart
from pydantic_ai.models import Model
from pydantic_ai.tools import ToolDefinition

from sayso.agents.models.failures import (
    CONTEXT_FULL,
    MAY_BE_FULL,
    ContextFull,
    ModelFailure,
    ReplyTooLarge,
    UnusableReply,
)
from sayso.agents.models.prices import ModelName
from sayso.core.base import JsonObject
from sayso.core.errors import Invalid
from sayso.core.json.strict import parse_json
from sayso.core.limits import MAX_REPLY_BYTES, MAX_REPLY_PARTS
from sayso.core.runs.run import Usage

# Servers invent finish reasons. A reason that is not listed here counts as a broken reply.
_FINISHED = {
    *("stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "completed"),
    *("tool_call", "tool_calls", "tool_use", "function_call"),
}
_WINDOW_FULL = {"model_context_window_exceeded", "model_length"}


def complete_reply(
    response: ModelResponse, model: Model, tools: Sequence[ToolDefinition], max_tokens: int | None
) -> ModelResponse:
    """Return a reply that is fit to act on, or raise `ModelFailure`."""
    reason = str((response.provider_details or {}).get("finish_reason") or "").lower()
    if reason in _WINDOW_FULL:
        raise ContextFull(CONTEXT_FULL)
    if response.finish_reason == "length" or reason == "max_tokens":
        why = _why_cut_off(response, model, max_tokens)
        raise ContextFull(why) if why == CONTEXT_FULL else ModelFailure(why)
    if response.finish_reason == "content_filter":
        raise ModelFailure("The provider's content filter stopped the model's reply.")
    if response.finish_reason == "error" or reason == "error":
        raise UnusableReply("The provider failed while the model was replying.")
    if response.state != "complete":
        raise UnusableReply("The model's reply broke off before its end.")
    if response.finish_reason is None and reason and reason not in _FINISHED:
        raise UnusableReply(f"The model's reply broke off, with the reason {reason[:100]!a}.")
    if response.provider_name and not reason and _lost_arguments(response, tools):
        raise UnusableReply("The model's reply broke off, before the arguments of a call.")
    if not (response.tool_calls or (response.text or "").strip()):
        what = "had only thinking" if response.thinking else "was empty"
        raise UnusableReply(f"The model's reply {what}, with no answer and no call.")
    return replace(response, parts=with_distinct_ids(response))


def check_size(response: ModelResponse) -> None:
    """Refuse an oversized reply. This covers streams and models that the HTTP hook cannot limit."""
    if len(response.parts) > MAX_REPLY_PARTS:
        raise ReplyTooLarge(f"{MAX_REPLY_PARTS:,} calls and other parts")
    if size_of(response.parts) > MAX_REPLY_BYTES:
        raise ReplyTooLarge(f"{MAX_REPLY_BYTES // 2**20} MiB")


def size_of(parts: Iterable[object]) -> int:
    """Count the characters in the parts of a message, without its files."""
    fields = ("content", "args", "signature", "tool_name", "tool_call_id")
    size, stack = 0, [getattr(part, name, None) for part in parts for name in fields]
    while stack:
        if isinstance(item := stack.pop(), dict | list):
            stack += [*item, *item.values()] if isinstance(item, dict) else item
        size += len(item) if isinstance(item, str) else item is not None
    return size


def usage_of(response: ModelResponse) -> Usage:
    return ModelName.of_reply(response).usage(response.usage, response.provider_details)


def joined(paused: ModelResponse, rest: ModelResponse) -> ModelResponse:
    """Make one reply of a paused turn and what followed it."""
    if rest.provider_response_id and rest.provider_response_id == paused.provider_response_id:
        return rest  # A background job returns the whole reply so far at each poll.
    return replace(rest, parts=[*paused.parts, *rest.parts], usage=paused.usage + rest.usage)


def arguments_of(call: ToolCallPart) -> JsonObject:
    """Parse a call's arguments, or raise `Invalid`. Empty or twice-encoded text is accepted."""
    arguments: Any = call.args
    if isinstance(arguments, str):
        arguments = parse_json(arguments.strip() or "null", "The text of the arguments")
    if isinstance(arguments, str):  # Some servers encode the text twice.
        with suppress(Invalid):
            arguments = parse_json(arguments, "")
    if not isinstance(arguments, dict | None):
        raise Invalid("The arguments must be a JSON object.")
    return arguments or {}


def _lost_arguments(response: ModelResponse, tools: Sequence[ToolDefinition]) -> bool:
    """Tell whether a call has no text at all for its arguments, though its tool takes some."""
    taking = {tool.name for tool in tools if tool.parameters_json_schema.get("properties")}
    return any(call.tool_name in taking and call.args == "" for call in response.tool_calls)


def with_distinct_ids(response: ModelResponse) -> list[ModelResponsePart]:
    """Return the reply's parts, with a unique id for each call.

    Some servers give every call the same id, and then refuse a conversation that repeats an id.
    """
    parts, seen = list(response.parts), set()
    for position, part in enumerate(parts):
        if isinstance(part, ToolCallPart):
            if part.tool_call_id in seen:
                parts[position] = replace(part, tool_call_id=f"{part.tool_call_id}_{position}")
            seen.add(part.tool_call_id)
    return parts


def _why_cut_off(response: ModelResponse, model: Model, limit: int | None) -> str:
    """Write the error for a reply that was cut off, naming the limit that it hit.

    Providers report "length" both for a full context window and for the output limit.
    """
    usage, window = response.usage, model.context_window
    short_of_limit = limit and 0 < usage.output_tokens < limit
    if short_of_limit or (window and usage.total_tokens >= window):
        return CONTEXT_FULL
    if limit or window:
        return (
            "The model's reply was cut off at its output limit. Raise `max_tokens` in the "
            "agent's `model_settings`."
        )
    total = f", at {usage.total_tokens:,} tokens in all" if usage.total_tokens else ""
    return (
        f"The model's reply was cut off{total}. {MAY_BE_FULL}, or the reply reached the default "
        "limit on its length."
    )
