"""The model and the tool that every contender uses. A run's input is "ORDER AMOUNT"."""

import time
from dataclasses import dataclass
from typing import Any

from pydantic_ai import Tool
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelRequest, ToolReturnPart
from pydantic_ai.models import ModelRequestParameters

from benchmarks.contenders import trace
from sayso.agents.scripted import Seen, call, scripted


async def refund(order_id: str, amount: float) -> str:
    """Pay money back."""
    trace.note(order_id, time.time_ns())
    return f"Refunded {order_id}."


def _ask_for_refund(seen: Seen) -> call:
    order_id, amount = seen.input.split()
    return call("refund", order_id=order_id, amount=float(amount))


MODEL = scripted(_ask_for_refund, lambda seen: f"Done. {seen.results[0]}")
_PARAMETERS = ModelRequestParameters(function_tools=[Tool(refund).tool_def])


@dataclass
class Turn:
    history: str
    answer: str | None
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
        response.tool_calls[0].args_as_dict() if response.tool_calls else None,
    )
