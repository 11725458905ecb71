"""Asking a Pydantic AI model in the terms of Chat Completions, which each framework can write."""

import json
from collections.abc import Iterable
from typing import Any

from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    BinaryContent,
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from sayso.agents.models.streaming import streaming
from sayso.agents.models.words import Relay
from sayso.agents.outputs import ANSWER_TOOL


async def ask(
    model: Model,
    chat: Iterable[Any],
    functions: Iterable[Any],
    relay: Relay | None,
    *,
    answers_in_json: bool,
) -> ModelResponse:
    """Return the model's reply. If `answers_in_json`, a call to `final_result` becomes its JSON."""
    messages: list[ModelMessage] = []
    told, names = list[InstructionPart](), dict[str, str]()
    for message in chat:
        role, text = message["role"], _text(message.get("content"))
        if role in ("system", "developer"):
            told.append(InstructionPart(text))
        elif role == "assistant":
            made = [(c["function"], c["id"]) for c in message.get("tool_calls") or ()]
            names |= {id: call["name"] for call, id in made}
            calls = [ToolCallPart(call["name"], call["arguments"], id) for call, id in made]
            messages.append(ModelResponse([*([TextPart(text)] if text else []), *calls]))
        elif role == "tool":
            id = message["tool_call_id"]
            messages.append(ModelRequest([ToolReturnPart(names.get(id, ""), text, id)]))
        else:
            files = _files(message.get("content"))
            messages.append(ModelRequest([UserPromptPart([text, *files] if files else text)]))
    tools = [
        ToolDefinition(
            name=each["name"],
            description=each.get("description"),
            parameters_json_schema=each.get("parameters") or {},
        )
        for each in functions
    ]
    parameters = ModelRequestParameters(function_tools=tools, instruction_parts=told)
    model = streaming(model, relay) if relay and not answers_in_json else model
    reply = await model_request(model, messages, model_request_parameters=parameters)
    for call in reply.tool_calls if answers_in_json else ():
        if call.tool_name == ANSWER_TOOL:
            reply.parts = [TextPart(json.dumps(call.args_as_dict()))]
    return reply


def _files(content: Any) -> list[BinaryContent]:
    parts = content if isinstance(content, list) else ()
    urls = (p.get("image_url", {}).get("url") or p.get("file", {}).get("file_data") for p in parts)
    return [BinaryContent.from_data_uri(url) for url in urls if url and url.startswith("data:")]


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""
