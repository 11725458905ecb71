"""Tracking the workers and APIs on this ledger, and applying all of their policies.

Each process publishes its policy to the ledger, and reads the others' every 2 s. While they differ,
as during a deploy, a call gets the strictest verdict: a deny from any policy denies it, and the ask
rules of every policy must all be met.
"""

import asyncio
import logging
import os
import socket
import uuid
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal

from sayso.config import Config, variables
from sayso.core.calls.verdicts import Call, Verdict, strictest
from sayso.core.errors import ConfigError, SaysoError, Unavailable
from sayso.core.people.roster import Roster
from sayso.core.runs.run import AgentInfo, ToolInfo
from sayso.core.wire.lanes import Lane
from sayso.ledger import Ledger
from sayso.ledger.maintenance.processes import Process
from sayso.policy import Policy
from sayso.policy.aliases import ToolNames, assess_as
from sayso.runtime.background import repeating
from sayso.runtime.live.computing import compute

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 2
_PULSE_SECONDS = 8


class LiveProcesses:
    def __init__(self, ledger: Ledger, policy: Policy, config: Config | None = None) -> None:
        self._ledger = ledger
        self._policy, self._config = policy, config
        self._known: dict[str, Process] = {}
        self._others: dict[str, Policy | None] = {}
        self._mine: dict[str, Process] = {}
        self._fault: str | None = None
        self._refreshing = asyncio.Lock()
        self.worker_id = ""
        """This process's id as a worker."""
        self.task_queue: str | None = None
        """This process's task queue as a worker, unless that is the default."""
        self.live: list[Process] = []
        self.tool_names = ToolNames()
        self._recent: set[str] = set()
        self.agents: dict[str, AgentInfo] = {}
        """The agents of the live workers and, for a task queue with none, of its last worker."""
        self.worker_versions: set[str] = set()
        """The policy versions of the live workers or, if none is live, of the last ones seen."""

    @property
    def workers(self) -> list[Process]:
        return [process for process in self.live if process.role == "worker"]

    @property
    def has_worker(self) -> bool:
        return bool(self.workers)

    @property
    def task_queues(self) -> Mapping[str, str]:
        """The config's task queue for each agent that has one."""
        return self._config.task_queues if self._config else {}

    def serves(self, agent: str | None) -> bool:
        """Tell whether a live worker has this agent or, for None, the default task queue."""
        return any(each.agent(agent) if agent else not each.task_queue for each in self.workers)

    def other_than(self, is_wanted: Callable[[Process], object]) -> set[str]:
        """Return the ids of the processes, live or not, that are known to fail a test."""
        return {id for id, process in self._known.items() if not is_wanted(process)}

    def tool(self, agent: str, name: str | None) -> ToolInfo | None:
        """Find a tool as a worker published it. A version with this very name is preferred."""
        versions = (*(each.agent(agent) for each in self.workers), self.agents.get(agent))
        found = [tool for each in versions if each and (tool := each.tool(name))]
        # During a deploy, the longer schema is the likelier to have all of a call's arguments.
        return max(found, key=lambda t: (t.name == name, len(str(t.parameters))), default=None)

    @property
    def startable(self) -> list[str]:
        return sorted(name for name, agent in self.agents.items() if agent.startable)

    async def finds_worker(self, agent: str | None = None) -> bool:
        """Do `serves`, looking again before saying no."""
        if not self.serves(agent):
            await self.refresh()
        return self.serves(agent)

    def assess(self, call: Call, roster: Roster) -> Verdict:
        """Assess a call under every live process's policy, and return the strictest verdict."""
        names = self.tool_names.of(call)
        verdicts = [assess_as(self._policy, call, names, roster)]
        for version, policy in self._others.items():
            if policy:
                verdicts.append(assess_as(policy, call, names, roster))
            else:
                reason = f"Another process runs policy {version}, which this one cannot read."
                verdicts.append(Verdict(effect="deny", reason=reason, policy_version=version))
        return strictest(verdicts)

    async def refresh(self) -> None:
        pulses, known = await self._ledger.processes.pulses(), self._known
        if new := [
            i for i, p in pulses.items() if i not in known or known[i].revision < p.revision
        ]:
            known |= {each.id: each for each in await self._ledger.processes.get(new)}
        seen = [known[id] for id in pulses if id in known]
        live = [process for process in seen if pulses[process.id].is_alive]
        await self._read_policies(live)
        self.live = live
        recent = {process.id for process in seen if pulses[process.id].is_recent}
        if recent != self._recent:
            self.tool_names = ToolNames([agent for id in recent for agent in known[id].agents])
            self._recent = recent
        last = {process.task_queue: process for process in seen if process.role == "worker"}
        idle = {None, *self.task_queues.values()} - {each.task_queue for each in self.workers}
        workers = [process for queue, process in last.items() if queue in idle] + self.workers
        # An agent may be top-level on one worker and only a sub-agent on another. Top-level wins.
        served = sorted((a for each in workers for a in each.agents), key=lambda a: a.startable)
        self.agents = {agent.name: agent for agent in served}
        self.worker_versions = {process.policy_version for process in self.workers or workers}

    def adopt(self, config: Config, fault: str | None) -> None:
        """Adopt a reloaded policy. The old policy also applies while any process reports it."""
        self._others = {**self._others, self._policy.version: self._policy}
        self._others.pop(config.policy.version, None)
        self._policy, self._config, self._fault = config.policy, config, fault
        for id, me in self._mine.items():
            self._mine[id] = me.but(revision=me.revision + 1, **self._present())

    async def publish(self) -> None:
        for me in list(self._mine.values()):
            await self._ledger.processes.publish(me)

    def _present(self) -> dict[str, Any]:
        config = self._config
        return {
            "policy_version": self._policy.version,
            "policy": config.stored_policy if config else self._policy.to_document(),
            "concealed": tuple(config.concealed) if config else (),
            "retention": config and config.retention,
            "config_fault": self._fault,
        }

    async def _read_policies(self, live: Sequence[Process]) -> None:
        by_version = {process.policy_version: process for process in live}
        async with self._refreshing:
            read = {}
            for version in by_version.keys() - {self._policy.version, *self._others}:
                # Compiling a thousand rules on the event loop would block every HTTP request.
                read[version] = await compute(self._policy_of, by_version[version])
            self._others = {
                version: policy
                for version, policy in (self._others | read).items()
                if version in by_version and version != self._policy.version
            }

    def _policy_of(self, process: Process) -> Policy | None:
        version = process.policy_version
        log.warning(
            "The %s on %s runs policy %s, and this process %s. The stricter verdict wins.",
            *(process.role, process.host, version, self._policy.version),
        )
        try:
            return _read_policy(process)
        except (SaysoError, ValueError):
            log.exception("Policy %s cannot be read here, so every call is denied.", version)
            return None

    @asynccontextmanager
    async def joined(
        self,
        role: Literal["worker", "api"],
        agents: Sequence[AgentInfo] = (),
        slots: Mapping[Lane, int] | None = None,
        task_queue: str | None = None,
    ) -> AsyncIterator[None]:
        """Publish this process, and keep the view of the others fresh."""
        me = Process(
            id=uuid.uuid4().hex,
            role=role,
            host=socket.gethostname(),
            pid=os.getpid(),
            **self._present(),
            agents=tuple(agents),
            task_queue=task_queue,
            keys=self._ledger.db.keys.ids,
            slots={str(lane): count for lane, count in (slots or {}).items()},
        )
        if role == "worker":
            self.worker_id, self.task_queue = me.id, task_queue
        self._mine[me.id] = me
        await self._ledger.processes.publish(me)
        await self.refresh()
        # Retire dead processes on this host now. Otherwise their policies would apply until their
        # pulses timed out.
        if dead := [p.id for p in self.live if p.is_known_dead]:
            for id in dead:
                await self._ledger.processes.retire(id)
            await self.refresh()
        pulse = repeating(
            _PULSE_SECONDS, lambda: self._ledger.processes.publish(self._mine[me.id]), "report in"
        )
        refresh = repeating(_REFRESH_SECONDS, self.refresh, "look for other processes")
        try:
            async with pulse, refresh:
                yield
        finally:
            del self._mine[me.id]
            with suppress(Unavailable):
                await self._ledger.processes.retire(me.id)


def _read_policy(process: Process) -> Policy:
    """Rebuild the policy that another process has published.

    The published policy has `${NAME}` in place of each value that may be secret, so those values
    come from this process's environment. If a variable is unset here or has another value, each
    expression that had a `${NAME}` is replaced by one that always fails, and so cannot allow a
    call.
    """
    with suppress(ConfigError):
        policy = Policy.from_document(variables.revealed(process.policy, process.concealed))
        if policy.version == process.policy_version or not process.concealed:
            return policy
    return Policy.from_document(variables.failing(process.policy, process.concealed))
