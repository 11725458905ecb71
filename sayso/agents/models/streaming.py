"""Getting a model's reply as a stream, so that its words can be read while it writes them."""

from collections.abc import AsyncIterable
from typing import Any

from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model

from sayso.agents.models.words import Words


async def streamed_reply(
    model: Model, messages: list[ModelMessage], words: Words, **request: Any
) -> ModelResponse:
    if type(model).request_stream is Model.request_stream:
        return await model_request(model, messages, **request)
    async with model_request_stream(model, messages, **request) as stream:
        await relay(stream, words)
    return stream.get()


async def relay(events: AsyncIterable[object], words: Words) -> None:
    async for event in events:
        if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
            words.add(event.delta.content_delta)
        elif isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
            words.add(event.part.content)
