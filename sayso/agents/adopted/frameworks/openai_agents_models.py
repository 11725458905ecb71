"""The models of the OpenAI Agents SDK: their prices, and their words as they are written.

The SDK's run is never a streamed one. Its model's HTTP request is streamed underneath it, and the
SDK is handed the whole reply.
"""

from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel
from agents.models.default_models import get_default_model
from openai.types.chat import ChatCompletion
from pydantic_ai.usage import RequestUsage

from sayso.agents.adopted.session import Session, hook
from sayso.agents.adopted.stream_attempt import BrokenStream, StreamAttempt
from sayso.agents.models.prices import ModelName
from sayso.agents.models.stream_repairs import ChatChunks
from sayso.agents.models.words import Relay
from sayso.core.runs.run import Usage

speaking: ContextVar[Relay | None] = ContextVar("speaking", default=None)
"""Where the words of the request that is being made go, if people may read them yet."""


def may_stream(first: Agent[Any], agent: Agent[Any]) -> bool:
    """Tell whether nothing could block or change the words of `agent`, in a run of `first`."""
    checks = (first.input_guardrails, first.output_guardrails, agent.input_guardrails)
    has_checks = any(checks) or agent.output_guardrails or agent.hooks
    return not has_checks and agent.output_type in (None, str)


def name_of(model: Any) -> ModelName:
    if isinstance(model, OpenAIChatCompletionsModel | OpenAIResponsesModel):
        return ModelName(str(model.model), "openai", str(model._client.base_url))
    name = getattr(model, "model", model) or get_default_model()
    if not isinstance(name, str):
        return ModelName(type(model).__name__, None)
    # LiteLLM and any-llm name a model as "provider/model".
    provider, slash, bare = name.removeprefix("litellm/").removeprefix("any-llm/").partition("/")
    return ModelName(bare, provider) if slash else ModelName(provider, "openai")


def priced(model: Any, used: Any) -> Usage:
    details = used.input_tokens_details
    tokens = RequestUsage(
        input_tokens=used.input_tokens,
        output_tokens=used.output_tokens,
        cache_read_tokens=details.cached_tokens or 0,
        cache_write_tokens=getattr(details, "cache_write_tokens", 0) or 0,
    )
    return name_of(model).usage(tokens).but(requests=used.requests)


@hook(OpenAIChatCompletionsModel, "_fetch_response")
@hook(OpenAIResponsesModel, "_fetch_response")
async def _fetch(session: Session, original: Any, model: Any, *args: Any, **more: Any) -> Any:
    if (relay := speaking.get()) is None or more.get("stream") or args[2].top_logprobs:
        return await original(model, *args, **more)
    attempt = StreamAttempt(relay, str(model._client.base_url), str(model.model))
    if attempt.is_worth_trying:
        with attempt:
            if isinstance(model, OpenAIResponsesModel):
                return await _response(await original(model, *args, **more | _STREAM), relay)
            counted = (*args[:2], replace(args[2], include_usage=True), *args[3:])
            _, chunks = await original(model, *counted, **more | _STREAM)
            return await _completion(chunks, relay)
    reply = await original(model, *args, **more)
    attempt.plain_request_worked()
    return reply


_STREAM = {"stream": True}


async def _response(events: Any, relay: Relay) -> Any:
    whole = None
    try:
        async for event in events:
            if event.type == "response.output_text.delta":
                relay.add(event.delta)
            elif event.type in ("response.completed", "response.incomplete"):
                whole = event.response
    finally:
        await events.aclose()
    if whole is None or not (whole.output or whole.status == "incomplete"):
        raise BrokenStream
    return whole


async def _completion(source: Any, relay: Relay) -> ChatCompletion:
    chunks, texts, refusal = ChatChunks(source), list[str](), ""
    head: dict[str, Any] = {}
    finish_reason = None
    async with source:
        async for chunk in chunks:
            head = head or {"id": chunk.id, "model": chunk.model, "created": chunk.created}
            head["usage"] = chunk.usage or head.get("usage")
            for choice in (chunk.choices or ())[:1]:
                texts.append(choice.delta.content or "")
                relay.add(texts[-1])
                refusal += choice.delta.refusal or ""
                finish_reason = choice.finish_reason or finish_reason
    if not finish_reason:
        raise BrokenStream
    calls = [
        {"id": call.id, "type": "function", **call.reasoning}
        | {"function": {"name": call.name, "arguments": "".join(call.arguments)}}
        for call in chunks.calls
    ]
    message = {"role": "assistant", "content": "".join(texts) or None, **chunks.reasoning}
    message |= {"refusal": refusal or None, "tool_calls": calls or None}
    choices = [{"index": 0, "finish_reason": finish_reason, "message": message}]
    return ChatCompletion.construct(**head, object="chat.completion", choices=choices)
