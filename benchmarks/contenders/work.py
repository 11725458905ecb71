"""The peers' model. A run's input is "ORDER AMOUNT"."""

import os
from dataclasses import dataclass
from typing import Any

from pydantic_ai import Tool
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelRequest, ToolReturnPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

from benchmarks.contenders import trace
from benchmarks.contenders.trace import look_up, refund

# This is the class that Sayso builds for an agent with a `base_url`.
_PROVIDER = OpenAICompatibleProvider("openai-compatible", base_url=os.environ[trace.MODEL_URL])
MODEL = OpenAIChatModel("bench", provider=_PROVIDER)
_PARAMETERS = ModelRequestParameters(function_tools=[Tool(look_up).tool_def, Tool(refund).tool_def])


@dataclass
class Turn:
    history: str
    answer: str | None
    tool: str | None
    arguments: dict[str, Any] | None


async def take_turn(history: str, news: str) -> Turn:
    """For peers with no agent loop. `news` is the input at first, and then the tool's result."""
    messages = ModelMessagesTypeAdapter.validate_json(history)
    if messages:
        asked = messages[-1].tool_calls[0]
        messages.append(ModelRequest([ToolReturnPart(asked.tool_name, news, asked.tool_call_id)]))
    else:
        messages.append(ModelRequest.user_text_prompt(news))
    response = await model_request(MODEL, messages, model_request_parameters=_PARAMETERS)
    return Turn(
        ModelMessagesTypeAdapter.dump_json([*messages, response]).decode(),
        response.text,
        response.tool_calls[0].tool_name if response.tool_calls else None,
        response.tool_calls[0].args_as_dict() if response.tool_calls else None,
    )
