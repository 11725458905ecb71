"""Building a model from its name, and asking it for a turn through Pydantic AI's direct API."""

import asyncio
import difflib
import functools
import sys
import threading
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel
from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from sayso.agents.agent import Agent
from sayso.agents.models.adapters import COMPATIBLE, adapted, leaves
from sayso.agents.models.failures import FilesRefused, ModelFailure, UnusableReply, failure_of
from sayso.agents.models.files import file_bytes, with_newest_files, without_files
from sayso.agents.models.http import exchange_with
from sayso.agents.models.offered_tools import offered_schema
from sayso.agents.models.replies import check_size, complete_reply, joined, usage_of
from sayso.agents.models.streaming import streaming
from sayso.agents.models.usage import (
    check_conversation_was_read,
    check_prompt_was_read,
    with_hidden_cut,
    with_usage,
)
from sayso.agents.models.words import Relay, Words
from sayso.agents.outputs import ANSWER_TOOL
from sayso.agents.tools.base import BaseTool
from sayso.agents.user_code import run_on
from sayso.agents.user_loop import UserLoop, user_loop
from sayso.core.base import JsonObject
from sayso.core.errors import ConfigError

# Building a model imports an SDK, and two threads that import it at once can see it half loaded.
_BUILDING = threading.Lock()
_MOST_PAUSES = 10


@functools.cache
def _sdk_loop() -> UserLoop:
    """Return the loop on which SDKs read replies, so that they delay no heartbeat or tool."""
    if sys.platform == "win32":
        return UserLoop("sayso-model-loop", watched=False)
    import uvloop

    return UserLoop("sayso-model-loop", watched=False, new_loop=uvloop.new_event_loop)


def resolve_model(
    model: str | Model,
    base_url: str | None = None,
    api_key: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Model:
    """Build the model for a name, or raise `ModelFailure` for a bad name or a missing key."""
    if isinstance(model, Model):
        return adapted(model, settings or {})
    try:
        with _BUILDING:
            resolved = _build(model, base_url, api_key)
    except Exception as error:
        raise failure_of(error, api_key) from error
    client: Any = getattr(resolved, "client", None)
    if hasattr(client, "max_retries"):
        client.max_retries = 0
    return adapted(resolved, settings or {})


def prepare(agent: Agent) -> Model:
    """Return the agent's model, built once. The first call may import an SDK, which is slow."""
    if agent._resolved is None:
        agent._resolved = resolve_model(
            agent.model, agent.base_url, agent._api_key, agent.model_settings
        )
    return agent._resolved


def check_settings(agent: Agent) -> None:
    """Raise `ConfigError` for a key in `model_settings` that looks like a misspelt setting.

    Other unknown keys are accepted, because a provider may have settings of its own.
    """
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
    words: Words | None = None,
) -> ModelResponse:
    """Ask the agent's model for its next turn. Every failure is raised as a `ModelFailure`.

    `words` gets the reply's text as it is written. It gets nothing from an agent with an
    `output_type`, whose text may be an answer that is yet to be validated and masked.
    """
    relay = None if words is None or agent.output else Relay(words)
    model, settings = prepare(agent), dict(agent.model_settings)
    by_name, messages = isinstance(agent.model, str), with_newest_files(messages)
    # Claude caches a prompt only on request. Uncached, each turn pays for all the earlier turns.
    if by_name and _is_claude(model):
        settings = {"cache": True} | settings

    async def ask() -> ModelResponse:
        parameters = _parameters(agent, instructions, tools, _is_claude(model))
        try:
            reply = await _send(model, messages, parameters, settings, relay)
        except FilesRefused:
            if not file_bytes(messages):
                raise
            # The tool has already run, so let the model go on with the rest of its result.
            reply = await _send(model, without_files(messages), parameters, settings, relay)
        check_conversation_was_read(messages, reply)
        if relay:
            relay.settle(reply.text or "")
        return with_usage(reply, messages, parameters)

    return await _off_the_worker(f"the model of {agent.name}", ask(), by_name)


def _is_claude(model: Model) -> bool:
    return any(leaf.system == "anthropic" or "claude" in leaf.model_name for leaf in leaves(model))


async def _off_the_worker(
    owner: str, work: Awaitable[ModelResponse], by_name: bool
) -> ModelResponse:
    """Await a model's reply on another event loop than the worker's.

    A model object runs on the loop of users' code, with which it may share an HTTP client.
    """
    reply: ModelResponse = await run_on(_sdk_loop() if by_name else user_loop(), owner, work)
    return reply


def _parameters(
    agent: Agent, instructions: str | None, tools: Mapping[str, BaseTool], for_claude: bool
) -> ModelRequestParameters:
    def definition(name: str, description: str, schema: JsonObject) -> ToolDefinition:
        offered, rest = offered_schema(schema, for_claude=for_claude)
        return ToolDefinition(
            name=name,
            description="\n\n".join(filter(None, [description, rest])) or None,
            parameters_json_schema=offered,
            # Strict mode would force the model to follow the loosened schema.
            strict=False if rest else None,
        )

    offered = [definition(name, tool.description, tool.schema) for name, tool in tools.items()]
    told = [InstructionPart(content=instructions)] if instructions else []
    parameters = ModelRequestParameters(function_tools=offered, instruction_parts=told)
    if agent.output is None:
        return parameters
    purpose = "Give your final answer, once all other calls have their results."
    answer = replace(definition(ANSWER_TOOL, purpose, agent.output.schema), kind="output")
    # Pydantic AI picks what suits the model: a tool, or the provider's own JSON mode.
    shape = OutputObjectDefinition(agent.output.schema, ANSWER_TOOL)
    return replace(parameters, output_mode="auto", output_tools=[answer], output_object=shape)


async def ask_for_json(
    model: Model,
    instructions: str,
    prompt: str,
    shape: type[BaseModel],
    effort: str | None,
    *,
    by_name: bool,
) -> str:
    """Ask a judge's model for one JSON reply, and return its text.

    Only some providers enforce `shape`, so the caller must validate the reply.
    """
    parameters = ModelRequestParameters(instruction_parts=[InstructionPart(content=instructions)])
    try:
        profile = model.profile
    except NotImplementedError:  # A fallback model has none of its own.
        profile = {"supports_thinking": True}
    if profile.get("supports_json_schema_output"):
        output = OutputObjectDefinition(shape.model_json_schema(), shape.__name__, strict=True)
        parameters = replace(parameters, output_mode="native", output_object=output)
    # `thinking` is silently dropped for a model that the library does not know.
    known = profile.get("supports_thinking") and model.system != COMPATIBLE
    settings = {"thinking" if known else "openai_reasoning_effort": effort} if effort else {}
    asking = _send(model, [ModelRequest.user_text_prompt(prompt)], parameters, settings)
    response = await _off_the_worker("the model of a judge", asking, by_name)
    check_prompt_was_read(prompt, response)
    return response.text or ""


async def _send(
    model: Model,
    messages: Sequence[ModelMessage],
    parameters: ModelRequestParameters,
    settings: Any,
    relay: Relay | None = None,
) -> ModelResponse:
    """Get one complete reply, or raise `ModelFailure`. SDK retries are off: the caller retries."""
    client = getattr(model, "client", None)
    if getattr(client, "max_retries", 1) and "max_retries" not in model.unsupported_settings:
        # Set on this HTTP request only, since the user's other code may share the client.
        settings = {**settings, "max_retries": 0}
    limit = ((model.settings or {}) | settings).get("max_tokens")

    async def request(*paused: ModelResponse) -> ModelResponse:
        with exchange_with(leaves(model)) as exchange:
            reply = await model_request(
                streaming(model, relay) if relay else model,
                [*messages, *paused],
                model_settings=settings or None,
                model_request_parameters=parameters,
            )
            check_size(reply)
            parts = [
                replace(part, args=exchange.as_written(part.args))
                if isinstance(part, ToolCallPart)
                else part
                for part in reply.parts
            ]
            return await with_hidden_cut(replace(reply, parts=parts), exchange, limit)

    try:
        response, pauses = await request(), 0
        while response.state == "suspended":
            if delay := model.continuation_delay(response):  # A background job, which is polled.
                await asyncio.sleep(delay)
            elif (pauses := pauses + 1) > _MOST_PAUSES:
                raise UnusableReply(f"The model paused {pauses} times, and did not end its turn.")
            check_size(response := joined(response, await request(response)))
    except ModelFailure:
        raise
    except Exception as error:
        raise failure_of(error, getattr(client, "api_key", None)) from error
    try:
        return complete_reply(response, model, parameters.function_tools, limit)
    except ModelFailure as error:
        error.usage = usage_of(with_usage(response, messages, parameters))
        raise


def _build(name: str, base_url: str | None, api_key: str | None) -> Model:
    if base_url is not None:
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

        # This provider never falls back on OPENAI_API_KEY.
        server = OpenAICompatibleProvider(COMPATIBLE, base_url=base_url, api_key=api_key)
        bare = name.removeprefix("openai:").removeprefix("openai-chat:")
        return OpenAIChatModel(bare, provider=server)
    if not api_key:
        return infer_model(name)
    keyed: dict[str, Any] = {"api_key": api_key}
    return infer_model(name, lambda provider: infer_provider_class(provider)(**keyed))
