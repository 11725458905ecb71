"""Talking to models, through Pydantic AI's direct API. Slow to import: only workers do."""

import asyncio
import difflib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel
from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolReturnPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from sayso.agents.agent import Agent
from sayso.agents.base_tool import BaseTool
from sayso.agents.model_failures import FilesRefused, ModelFailure, UnusableReply, failure_of
from sayso.agents.model_replies import complete_reply, joined, lenient, usage_of
from sayso.agents.outputs import ANSWER_TOOL
from sayso.agents.user_code import invoke
from sayso.core.errors import ConfigError

# Building imports an SDK, and two threads importing one can each see it half loaded.
_BUILDING = threading.Lock()
_COMPATIBLE = "openai-compatible"
_MOST_PAUSES = 10
_FILES_NOT_SHOWN = "[The files of this result are not shown: the model's provider refused them.]"


def resolve_model(
    model: str | Model, base_url: str | None = None, api_key: str | None = None
) -> Model:
    """Build the model for a name, or raise `ModelFailure` for a bad name or a missing key."""
    if isinstance(model, Model):
        return lenient(model)
    try:
        with _BUILDING:
            resolved = _build(model, base_url, api_key)
    except Exception as error:
        raise failure_of(error, api_key) from error
    client: Any = getattr(resolved, "client", None)
    if hasattr(client, "max_retries"):
        client.max_retries = 0
    return lenient(resolved)


def prepare(agent: Agent) -> Model:
    """Return the agent's model. The first call may import an SDK."""
    if agent._resolved is None:
        agent._resolved = resolve_model(agent.model, agent.base_url, agent._api_key)
    return agent._resolved


def check_settings(agent: Agent) -> None:
    """Refuse a misspelt setting, which would be ignored. Providers have keys of their own too."""
    known = ModelSettings.__annotations__
    for key in agent.model_settings.keys() - known:
        for meant in difflib.get_close_matches(str(key), known, 1, cutoff=0.85):
            raise ConfigError(
                f"Agent {agent.name!r}: there is no model setting {key!r}. Did you mean {meant!r}?"
            )


async def ask_model(
    agent: Agent,
    messages: list[ModelMessage],
    instructions: str | None,
    tools: Mapping[str, BaseTool],
) -> ModelResponse:
    """Ask the agent's model for its next turn, with this turn's instructions and tools.

    It raises only `ModelFailure`.
    """
    parameters = _parameters(agent, instructions, tools)
    try:
        return await _ask(agent, messages, parameters)
    except FilesRefused:
        # The tool has already run, so let the model go on with the rest of its result.
        if (plain := [_without_files(message) for message in messages]) == messages:
            raise
    return await _ask(agent, plain, parameters)


def _parameters(
    agent: Agent, instructions: str | None, tools: Mapping[str, BaseTool]
) -> ModelRequestParameters:
    offered = [
        ToolDefinition(
            name=name, description=tool.description or None, parameters_json_schema=tool.schema
        )
        for name, tool in tools.items()
    ]
    told = [InstructionPart(content=instructions)] if instructions else []
    parameters = ModelRequestParameters(function_tools=offered, instruction_parts=told)
    if agent.output is None:
        return parameters
    schema = agent.output.schema
    answer = ToolDefinition(
        name=ANSWER_TOOL,
        description="Give your final answer, once all other calls have their results.",
        parameters_json_schema=schema,
        kind="output",
    )
    # The library then takes the way that suits the model: a tool, or the provider's own JSON mode.
    shape = OutputObjectDefinition(schema, ANSWER_TOOL)
    return replace(parameters, output_mode="auto", output_tools=[answer], output_object=shape)


def _without_files(message: ModelMessage) -> ModelMessage:
    if not isinstance(message, ModelRequest):
        return message
    parts = [
        ToolReturnPart(part.tool_name, f"{part.content[0]}\n{_FILES_NOT_SHOWN}", part.tool_call_id)
        if isinstance(part, ToolReturnPart) and isinstance(part.content, list) and part.files
        else part
        for part in message.parts
    ]
    return replace(message, parts=parts)


async def _ask(
    agent: Agent, messages: list[ModelMessage], parameters: ModelRequestParameters
) -> ModelResponse:
    model = prepare(agent)
    settings: Any = agent.model_settings
    if not isinstance(agent.model, str):  # A model object may be, or may call, the user's own code.
        owner = f"the model of {agent.name}"
        reply: ModelResponse = await invoke(owner, _send, model, messages, parameters, settings)
        return reply
    # Other providers cache a conversation unasked. Without it each turn pays for all the earlier.
    if model.system == "anthropic" or "claude" in model.model_name:
        settings = {"cache": True} | settings
    return await _send(model, messages, parameters, settings)


async def ask_for_json(
    model: Model, instructions: str, prompt: str, shape: type[BaseModel], effort: str | None
) -> str:
    """Ask for one reply, held to `shape` where the provider can. The caller must check it."""
    parameters = ModelRequestParameters(instruction_parts=[InstructionPart(content=instructions)])
    try:
        profile = model.profile
    except NotImplementedError:  # A fallback model has none of its own.
        profile = {"supports_thinking": True}
    if profile.get("supports_json_schema_output"):
        output = OutputObjectDefinition(shape.model_json_schema(), shape.__name__, strict=True)
        parameters = replace(parameters, output_mode="native", output_object=output)
    # `thinking` is silently dropped for a model that the library does not know.
    known = profile.get("supports_thinking") and model.system != _COMPATIBLE
    settings: Any = {"thinking" if known else "openai_reasoning_effort": effort} if effort else None
    response = await _send(model, [ModelRequest.user_text_prompt(prompt)], parameters, settings)
    return response.text or ""


async def _send(
    model: Model,
    messages: Sequence[ModelMessage],
    parameters: ModelRequestParameters,
    settings: ModelSettings | None = None,
) -> ModelResponse:
    """Get one complete reply, or raise `ModelFailure`. The caller retries, which is durable."""
    client = getattr(model, "client", None)
    if getattr(client, "max_retries", 1) and "max_retries" not in model.unsupported_settings:
        # By the request, since a model object's client may be shared with the user's other code.
        settings = {**(settings or {}), "max_retries": 0}

    async def request(*paused: ModelResponse) -> ModelResponse:
        return await model_request(
            model,
            [*messages, *paused],
            model_settings=settings or None,
            model_request_parameters=parameters,
        )

    try:
        response, pauses = await request(), 0
        while response.state == "suspended":
            if delay := model.continuation_delay(response):  # A background job, which is polled.
                await asyncio.sleep(delay)
            elif (pauses := pauses + 1) > _MOST_PAUSES:
                raise UnusableReply(f"The model paused {pauses} times, and did not end its turn.")
            response = joined(response, await request(response))
    except ModelFailure:
        raise
    except Exception as error:
        raise failure_of(error, getattr(client, "api_key", None)) from error
    try:
        limit = ((model.settings or {}) | (settings or {})).get("max_tokens")
        return complete_reply(response, model, parameters.function_tools, limit)
    except ModelFailure as error:
        error.usage = usage_of(response)
        raise


def _build(name: str, base_url: str | None, api_key: str | None) -> Model:
    if base_url is not None:
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

        # This provider never falls back on OPENAI_API_KEY.
        server = OpenAICompatibleProvider(_COMPATIBLE, base_url=base_url, api_key=api_key)
        bare = name.removeprefix("openai:").removeprefix("openai-chat:")
        return OpenAIChatModel(bare, provider=server)
    if not api_key:
        return infer_model(name)
    keyed: dict[str, Any] = {"api_key": api_key}
    return infer_model(name, lambda provider: infer_provider_class(provider)(**keyed))
