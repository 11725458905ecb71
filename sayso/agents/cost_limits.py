"""The check at start-up that each `cost_limit` can be kept."""

from collections.abc import Iterable

from sayso.agents.adopted.agent import AdoptedAgent
from sayso.agents.agent import Agent, with_sub_agents
from sayso.agents.models.adapters import leaves
from sayso.agents.models.asking import prepare
from sayso.agents.models.failures import ModelFailure
from sayso.agents.models.prices import ModelName
from sayso.core.errors import ConfigError


def check_prices(agents: Iterable[Agent]) -> None:
    """Raise `ConfigError` if a model that counts towards a `cost_limit` has no known price."""
    for limited in (agent for agent in agents if agent.cost_limit):
        for agent in with_sub_agents([limited]):
            for model in (each for each in _models_of(agent) if not each.has_price):
                whose = "its" if agent is limited else f"its sub-agent {agent.name}'s"
                raise ConfigError(
                    f"Agent {limited.name!r} has a `cost_limit`, but the price of {whose} model "
                    f"{model.name!r} is unknown. Use `token_limit`, or upgrade genai-prices if the "
                    "model is new."
                )


def _models_of(agent: Agent) -> list[ModelName]:
    if isinstance(agent, AdoptedAgent):
        return agent.framework.models
    try:
        return list(map(ModelName.of, leaves(prepare(agent))))
    except ModelFailure:  # This worker may lack the key, and the name is enough.
        return [ModelName.parse(str(agent.model))]
