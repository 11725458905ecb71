"""Working out which task queue a worker serves, from its agents and the config's `agents`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sayso.core.errors import ConfigError
from sayso.core.runs.run import AgentInfo
from sayso.core.wire.names import DEFAULT_TASK_QUEUE
from sayso.core.wording.text import listed


@dataclass(frozen=True)
class Team:
    """The share of the work that the workers of one agents' file take."""

    task_queue: str | None = None
    """None for the default task queue."""
    elsewhere: frozenset[str] = frozenset()
    """The file's sub-agents that another team's workers run."""


def leaders(agents: Sequence[AgentInfo]) -> list[str]:
    """Name the agents that are nobody's sub-agent. They decide the worker's task queue."""
    below = {name for agent in agents for name in agent.sub_agents}
    return [agent.name for agent in agents if agent.name not in below]


def team_of(agents: Sequence[AgentInfo], task_queues: Mapping[str, str], default: str) -> Team:
    """Find the team of a worker with these agents.

    Raises `ConfigError` if its task queue would bring it work for an agent that it lacks.
    """
    if default != DEFAULT_TASK_QUEUE and default in task_queues.values():
        raise ConfigError(
            f"SAYSO_TASK_QUEUE is {default!r}, which the config's `agents` also names. The "
            "variable is the default task queue, and must be the same in every process. A team's "
            "worker finds its own task queue in the config, so do not set the variable for that."
        )
    own = {name: task_queues.get(name, default) for name in leaders(agents)}
    queue, *others = dict.fromkeys(own.values()) or [default]
    if others:
        places = listed((f"{name} on {its!r}" for name, its in own.items()), "and")
        raise ConfigError(
            f"A worker serves one task queue, but the config puts {places}. Give these agents the "
            "same `task_queue` under `agents`, or serve them from separate files."
        )
    by_name, here = {agent.name: agent for agent in agents}, list(own)
    for name in here:
        below = (n for n in by_name[name].sub_agents if task_queues.get(n, queue) == queue)
        here += [each for each in below if each not in here]
    lacking = [name for name, its in task_queues.items() if its == queue and name not in here]
    if lacking and agents:
        raise ConfigError(
            f"The config puts {listed(lacking, 'and')} on the task queue {queue!r} too, but this "
            f"worker has only {listed(here, 'and')}. Give every worker of a task queue all of its "
            "agents, or change `agents` in the config."
        )
    return Team(None if queue == default else queue, frozenset(by_name.keys() - set(here)))
