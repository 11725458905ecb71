"""Getting a model's reply as a stream, so that its words can be read while it writes them.

Only the real model at the bottom streams. Wrappers and fallback models above it, and the caller,
still get one whole reply, so they check it and fall back exactly as they do without a stream.
"""

import copy
import logging
import re
import time
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from sayso.agents.models.failures import ContextFull, FilesRefused, failure_of
from sayso.agents.models.stream_repairs import with_repaired_streams
from sayso.agents.models.words import Relay

log = logging.getLogger(__name__)

_REFUSALS = (400, 405, 406, 415, 422, 501)
_ABOUT_STREAMS = re.compile("(?<!up)(?<!down)stream", re.IGNORECASE)
_UNREADABLE = (
    *(exceptions.ModelEmptyResponseError, exceptions.ModelInvalidResponseError),
    *(exceptions.UnexpectedModelBehavior, NotImplementedError),
    *(AttributeError, LookupError, TypeError, ValueError),
)
_MOST_FAULTS = 2
_REST_SECONDS = 3600


class Streams:
    """Remembers which models cannot stream, so that each of their turns is not asked for twice."""

    def __init__(self) -> None:
        self._faults: dict[Hashable, tuple[int, float]] = {}

    def is_worth_trying(self, model: Hashable) -> bool:
        count, last = self._faults.get(model, (0, 0))
        return count < _MOST_FAULTS or time.monotonic() - last > _REST_SECONDS

    def worked(self, model: Hashable) -> None:
        self._faults.pop(model, None)

    def failed(self, model: tuple[object, str]) -> None:
        count = self._faults.get(model, (0, 0))[0] + 1
        self._faults[model] = count, time.monotonic()
        if count == _MOST_FAULTS:
            log.warning("%s does not stream properly, so its replies come whole for now.", model[1])


streams = Streams()


def is_fault_of_streaming(error: Exception) -> bool:
    """Tell whether a request that failed as a stream could succeed as an ordinary request."""
    if isinstance(failure_of(error, None), ContextFull | FilesRefused):
        return False
    if isinstance(status := getattr(error, "status_code", None), int):
        said = str(getattr(error, "body", ""))[:20_000]
        return status in _REFUSALS or (status in (403, 500) and bool(_ABOUT_STREAMS.search(said)))
    return isinstance(error, _UNREADABLE)


def streaming(model: Model, relay: Relay) -> Model:
    """Return a model that gives the same replies, and passes their words to `relay` if it can."""
    request = next(kind for kind in type(model).__mro__ if "request" in vars(kind))
    is_stock = request.__module__.startswith("pydantic_ai.")
    if "request" in vars(model):
        return model
    if isinstance(model, FallbackModel) and is_stock:
        if model._predicates.response_handlers:  # They may reject a reply that has been read.
            return model
        fallback = copy.copy(model)
        fallback.models = [streaming(member, relay) for member in model.models]
        return fallback
    if isinstance(model, WrapperModel) and is_stock:
        wrapper = copy.copy(model)
        wrapper.wrapped = streaming(model.wrapped, relay)
        return wrapper
    # A subclass that overrides only `request` may check or change the reply there.
    stream = next(kind for kind in type(model).__mro__ if "request_stream" in vars(kind))
    can_stream = issubclass(stream, request) and getattr(model, "stream_function", True)
    return _Streaming(model, relay) if can_stream else model


class _Streaming(WrapperModel):
    def __init__(self, wrapped: Model, relay: Relay) -> None:
        super().__init__(wrapped)
        self._relay = relay

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        key, request = (self.base_url, self.model_name), (model_settings, model_request_parameters)
        paused = messages[-1] if isinstance(messages[-1], ModelResponse) else ModelResponse([])
        self._relay.settle(paused.text or "")
        if not streams.is_worth_trying(key):
            return await self.wrapped.request(messages, *request)
        try:
            reply = await self._streamed(paused, messages, *request)
        except Exception as error:
            if not is_fault_of_streaming(error):
                raise
            self._relay.settle(paused.text or "")
            reply = await self.wrapped.request(messages, *request)
            streams.failed(key)
            return reply
        if not reply.provider_url or reply.state == "suspended":
            return reply
        has_ended = reply.finish_reason or (reply.provider_details or {}).get("finish_reason")
        (streams.worked if has_ended and reply.parts else streams.failed)(key)
        return reply if has_ended else replace(reply, state="incomplete")

    async def _streamed(self, paused: ModelResponse, *request: Any) -> ModelResponse:
        add, has_text = self._relay.add, paused.text is not None
        is_in_text = has_text and isinstance(paused.parts[-1], TextPart)
        async with with_repaired_streams(self.wrapped).request_stream(*request) as stream:
            async for event in stream:
                if isinstance(event, PartDeltaEvent):
                    if isinstance(event.delta, TextPartDelta):
                        add(event.delta.content_delta)
                elif isinstance(event, PartStartEvent):
                    if isinstance(part := event.part, TextPart):
                        # `ModelResponse.text` has a blank line where another part came between.
                        add("\n\n" * (has_text and not is_in_text) + part.content)
                        has_text = True
                    is_in_text = isinstance(part, TextPart)
        return stream.get()
