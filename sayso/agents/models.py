"""Talking to models, through Pydantic AI's direct API. Slow to import: only workers do."""

import math
import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel
from pydantic_ai import exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.messages import InstructionPart, ModelMessage, ModelRequest, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.providers import infer_provider_class
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from sayso.agents.agent import Agent
from sayso.core.masking import scrub
from sayso.core.text import shorten, well_formed

# Building imports an SDK, and two threads importing one can each see it half loaded.
_BUILDING = threading.Lock()
_COMPATIBLE = "openai-compatible"
_PERMANENT = (exceptions.ModelQuotaExceededError, exceptions.ModelRequestRejectedError)
_RETRYABLE_STATUSES = (408, 409, 425, 429)
_UNFINISHED = {
    "length": "The model's reply was cut off at its output limit. Raise `max_tokens` in the "
    "settings of a model object.",
    "content_filter": "The provider's content filter stopped the model's reply.",
    "error": "The provider failed while the model was replying.",
}


class ModelFailure(Exception):
    """A model gave no usable reply. `retry_after` is the wait that it asked for, in seconds."""

    def __init__(
        self, message: str, retryable: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after


def resolve_model(
    model: str | Model, base_url: str | None = None, api_key: str | None = None
) -> Model:
    """Build the model for a name, or raise `ModelFailure` for a bad name or a missing key."""
    if isinstance(model, Model):
        return model
    try:
        with _BUILDING:
            resolved = _build(model, base_url, api_key)
    except Exception as error:
        raise _failure(error, api_key) from error
    client: Any = getattr(resolved, "client", None)
    if hasattr(client, "max_retries"):
        client.max_retries = 0
    return resolved


def prepare(agent: Agent) -> tuple[Model, ModelRequestParameters]:
    """Return the agent's model and what it is told on every turn. This may import an SDK."""
    if agent._prepared is None:
        tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description or None,
                parameters_json_schema=tool.parameters,
            )
            for tool in agent.info().tools
        ]
        instructions = [InstructionPart(content=agent.instructions)] if agent.instructions else []
        agent._prepared = (
            resolve_model(agent.model, agent.base_url, agent._api_key),
            ModelRequestParameters(function_tools=tools, instruction_parts=instructions),
        )
    return agent._prepared


async def ask_model(agent: Agent, messages: list[ModelMessage]) -> ModelResponse:
    """Ask the agent's model for its next turn. It raises only `ModelFailure`."""
    model, parameters = prepare(agent)
    return await _send(model, messages, parameters)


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
    """Call the model once, or raise `ModelFailure`. The caller retries, so that it is durable."""
    client = getattr(model, "client", None)
    if getattr(client, "max_retries", 1) and "max_retries" not in model.unsupported_settings:
        # By the request, since a model object's client may be shared with the user's other code.
        settings = {**(settings or {}), "max_retries": 0}
    try:
        response = await model_request(
            model, messages, model_settings=settings, model_request_parameters=parameters
        )
    except ModelFailure:
        raise
    except Exception as error:
        raise _failure(error, getattr(client, "api_key", None)) from error
    # Half a reply must pass neither for an answer nor for a call.
    if response.finish_reason in _UNFINISHED:
        raise ModelFailure(_UNFINISHED[response.finish_reason], response.finish_reason == "error")
    return response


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


def _failure(error: Exception, key: object) -> ModelFailure:
    causes = _causes(error)
    text = "; ".join(dict.fromkeys(map(_message, causes)))
    text = scrub(well_formed(text), [key] if isinstance(key, str) else [])
    waits = [getattr(cause, "retry_after", None) for cause in causes]
    wait = min((w for w in waits if w is not None and 0 <= w < math.inf), default=None)
    return ModelFailure(shorten(text, 2000), any(map(_may_pass, causes)), wait)


def _causes(error: Exception) -> list[Exception]:
    """List the errors behind a failure. A fallback model has one for each of its models."""
    if isinstance(error, ExceptionGroup):
        return [cause for member in error.exceptions for cause in _causes(member)]
    return [error]


def _may_pass(error: Exception) -> bool:
    if isinstance(error, _PERMANENT):
        return False
    if isinstance(error, exceptions.ModelHTTPError):
        return error.status_code >= 500 or error.status_code in _RETRYABLE_STATUSES
    return isinstance(error, exceptions.ModelAPIError | ConnectionError | TimeoutError)


def _message(error: Exception) -> str:
    if isinstance(error, exceptions.ModelHTTPError):
        said: Any = error.body
        for key in ("error", "message"):
            said = said.get(key, said) if isinstance(said, dict) else said
        return f"{error.model_name} answered {error.status_code}: {said or 'no message'}"
    if isinstance(error, exceptions.ModelAPIError):
        return f"{error.model_name}: {error.message}"
    if isinstance(error, exceptions.UserError):
        # The library's own advice on a missing key is for its `Agent`, not ours.
        if unset := re.match(r"Set the `(\w+_API_KEY)` environment variable", error.message):
            return f"The model has no key. Set {unset[1]} for the worker, or give `api_key`."
        return error.message
    return f"{type(error).__name__}: {error}"
