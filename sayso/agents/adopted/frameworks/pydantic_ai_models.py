"""The models of a Pydantic AI agent: which they are, and whether their words may be streamed."""

from typing import Any

from pydantic_ai import Agent, RunContext, capabilities
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import Model

from sayso.agents.models.adapters import leaves
from sayso.agents.models.prices import ModelName

_AFTER_A_REPLY = (
    *("after_model_request", "wrap_model_request", "after_node_run", "wrap_node_run"),
    *("after_run", "wrap_run"),
    *(
        f"{when}_output_{what}"
        for when in ("before", "after", "wrap")
        for what in ("validate", "process")
    ),
)
# These have such hooks, and leave a reply's words alone.
_HARMLESS = (
    *(capabilities.Instrumentation, capabilities.UseThreadExecutor),
    *(capabilities.RetryOnModelErrors, capabilities.ModelFromCredentials),
)


def names_of(model: Model | str | None) -> list[ModelName]:
    if isinstance(model, Model):
        return list(map(ModelName.of, leaves(model)))
    return [ModelName.parse(model)] if model else []


def may_stream(agent: Any, ctx: RunContext[Any], own: tuple[type, ...]) -> bool:
    """Tell whether nothing could block or change the agent's words. `own` is Sayso's classes."""
    if not (isinstance(agent, Agent) and agent.output_type is str) or agent._output_validators:
        return False
    found: list[Any] = []
    (ctx.root_capability or agent.root_capability).apply(found.append)
    return not any(_sees_replies(each) for each in found if type(each) not in (*own, *_HARMLESS))


def _sees_replies(capability: Any) -> bool:
    if type(capability) is capabilities.Hooks:
        return any(map(capability._registry.get, _AFTER_A_REPLY))
    kind = type(capability)
    return any(getattr(kind, n) is not getattr(AbstractCapability, n) for n in _AFTER_A_REPLY)
