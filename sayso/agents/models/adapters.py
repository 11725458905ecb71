"""Patches to how Pydantic AI's models write an HTTP request and read a reply.

Each patch is made on a copy of the model, since the user's other code may share the original.
"""

import copy
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import ModelResponse, ThinkingPart
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from sayso.agents.models.http import as_written
from sayso.core.json.exact import write_json

COMPATIBLE = "openai-compatible"
"""The name of the provider of a model that is reached by `base_url`."""
FROM_OLLAMA = "sayso_ollama"
_NEED_STORAGE = ("openai_previous_response_id", "openai_conversation_id", "openai_background")
# OpenRouter's `reasoning_details`, LiteLLM's `thinking_blocks`, Gemini's `extra_content` and more.
_REASONING_FIELD = re.compile(
    "reasoning|thinking|thought|encrypted|extra_content|provider_specific"
)
_KEPT = "sayso_reasoning"


def leaves(model: Model) -> list[Model]:
    """List the real models inside a wrapper or a fallback model, or else the model itself."""
    if isinstance(model, WrapperModel):
        return leaves(model.wrapped)
    if isinstance(model, FallbackModel):
        return [leaf for member in model.models for leaf in leaves(member)]
    return [model]


def adapted(model: Model, settings: Mapping[str, Any]) -> Model:
    """Return a patched copy of the model, if it needs one. `settings` are the agent's.

    The copy asks OpenAI not to store the conversation, tolerates incomplete Chat Completions
    replies, and sends a model's reasoning back to it.
    """
    # Compare class names, because importing OpenAI's classes takes a second.
    classes = [kind.__name__ for kind in type(model).__mro__]
    is_chat, is_responses = "OpenAIChatModel" in classes, "OpenAIResponsesModel" in classes
    if not (is_chat or is_responses or isinstance(model, WrapperModel | FallbackModel)):
        return model
    copied: Any = copy.copy(model)
    if isinstance(model, WrapperModel):
        copied.wrapped = adapted(model.wrapped, {**(model.settings or {}), **settings})
    elif isinstance(model, FallbackModel):
        copied.models = [adapted(member, settings) for member in model.models]
    elif is_responses or _is_openai(model):
        given = {**(model.settings or {}), **settings}
        if not any(given.get(key) for key in _NEED_STORAGE):
            copied._settings = {"openai_store": False, **(model.settings or {})}
    if is_chat:
        _read_leniently(copied)
        # A provider's own subclass already handles that provider's reasoning fields.
        sends_back = model.profile.get("openai_chat_send_back_thinking_parts") is not False
        if classes[0] == "OpenAIChatModel" and sends_back:
            _send_reasoning_back(copied)
    return copied  # type: ignore[no-any-return]


def _is_openai(model: Model) -> bool:
    """Tell whether this is OpenAI itself. A compatible server may refuse the `store` field."""
    host = re.match(r"https://([\w-]+\.)?api\.openai\.com/", model.base_url or "")
    return model.system in ("openai", "azure") or bool(host)


def _read_leniently(model: Any) -> None:
    validate, details_of = model.validate_completion, model._process_provider_details
    model.validate_completion = lambda reply: validate(_repaired(reply, model.model_name))
    model._process_provider_details = lambda reply: (
        (details_of(reply) or {})
        | ({FROM_OLLAMA: True} if reply.system_fingerprint == "fp_ollama" else {})
    )


def _repaired(completion: Any, model_name: str) -> Any:
    """Fill in the fields that a server left out of a completion, where the value is obvious."""
    completion.object = "chat.completion"
    completion.id = completion.id or ""
    completion.model = completion.model or model_name
    for count in ("prompt_tokens", "completion_tokens", "total_tokens") if completion.usage else ():
        setattr(completion.usage, count, getattr(completion.usage, count) or 0)
    for index, choice in enumerate(completion.choices or ()):
        choice.index = index
        choice.finish_reason = choice.finish_reason or "stop"
        if choice.message:
            choice.message.role = "assistant"
        for call in getattr(choice.message, "tool_calls", None) or ():
            call.id = str(call.id or "")  # Pydantic AI makes one up for an empty id.
            function = getattr(call, "function", None)
            if function and not isinstance(function.arguments, str):
                given = function.arguments
                function.arguments = "" if given is None else write_json(as_written(given))
    return completion


def _send_reasoning_back(model: Any) -> None:
    """Keep a Chat Completions reply's reasoning and signatures, and send them back unchanged."""
    details_of, message_of = model._process_provider_details, model._map_model_response

    def keep(completion: Any) -> dict[str, Any]:
        message = completion.choices[0].message
        kept = [reasoning_of(each) for each in (message, *(message.tool_calls or ()))]
        return (details_of(completion) or {}) | kept_reasoning(model, kept)

    def send(reply: ModelResponse) -> Any:
        kept = (reply.provider_details or {}).get(_KEPT)
        if not kept or reply.provider_url != model.base_url:  # Another server could refuse them.
            return message_of(reply)
        of_message, *of_calls = json.loads(kept)
        parts = [p for p in reply.parts if not (isinstance(p, ThinkingPart) and p.id in of_message)]
        if message := message_of(replace(reply, parts=parts)):
            message.update(of_message)
            for call, fields in zip(message.get("tool_calls", ()), of_calls, strict=False):
                call.update(fields)
        return message

    model._process_provider_details, model._map_model_response = keep, send


def kept_reasoning(model: Model, fields: list[dict[str, Any]]) -> dict[str, Any]:
    """Write the reasoning fields of a message and then its calls, if the model sends them back."""
    # As text, because the ledger's JSON could not hold a lone surrogate.
    is_needed = any(fields) and "_map_model_response" in vars(model)
    return {_KEPT: json.dumps(fields)} if is_needed else {}


def reasoning_of(item: Any) -> dict[str, Any]:
    fields = (item.model_extra or {}).items()
    return {
        key: value for key, value in fields if value is not None and _REASONING_FIELD.match(key)
    }
