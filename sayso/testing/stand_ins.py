"""A user's agents, with other models and resources than they have in production."""

import copy
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from pydantic_ai.models import Model

from sayso.agents.agent import Agent, SubAgent, check_model, with_sub_agents
from sayso.core.errors import ConfigError
from sayso.core.text import did_you_mean


def with_stand_ins(
    agents: Sequence[Agent], models: Mapping[str, Model | str], deps: Any
) -> list[Agent]:
    """Copy the agents and those below them. The originals are left as they are."""
    copies = {agent.name: copy.copy(agent) for agent in with_sub_agents(agents)}

    async def given() -> AsyncIterator[Any]:
        yield deps

    for name, model in models.items():
        if name not in copies:
            raise ConfigError(f"model: there is no agent {name!r}.{did_you_mean(name, copies)}")
        check_model(f"Agent {name!r}", model, None, None)
        agent = copies[name]
        agent.model, agent.base_url, agent._api_key, agent._resolved = model, None, None, None
    for agent in copies.values():
        agent.lifespan = agent.lifespan if deps is None else given
        agent.tools = agent.tools | {
            below.name: SubAgent(copies[below.name]) for below in agent.sub_agents
        }
    return [copies[agent.name] for agent in agents]
