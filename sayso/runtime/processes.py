"""The other workers and APIs on this ledger, and the one policy that they make together."""

import logging
import os
import socket
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Literal

from sayso.core.errors import SaysoError, Unavailable
from sayso.core.lanes import Lane
from sayso.core.runs import AgentInfo
from sayso.core.verdicts import Call, Verdict, strictest
from sayso.ledger import Ledger
from sayso.ledger.processes import Process
from sayso.policy import Policy
from sayso.runtime.background import every, in_background

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 2
_PULSE_SECONDS = 8


class LiveProcesses:
    def __init__(self, ledger: Ledger, policy: Policy) -> None:
        self._ledger = ledger
        self._policy = policy
        self._known: dict[str, Process] = {}
        self._others: dict[str, Policy | None] = {}
        self.worker_id = ""
        """This process's id as a worker."""
        self.live: list[Process] = []
        self.agents: dict[str, AgentInfo] = {}
        """Those of the live workers, or of the last one heard from if none is live."""
        self.worker_versions: set[str] = set()
        """The policy versions of those same workers."""

    @property
    def has_worker(self) -> bool:
        return any(process.role == "worker" for process in self.live)

    @property
    def startable(self) -> list[str]:
        return sorted(name for name, agent in self.agents.items() if agent.startable)

    async def finds_worker(self) -> bool:
        """Tell whether a worker is up, looking again before saying no."""
        if not self.has_worker:
            await self.refresh()
        return self.has_worker

    def assess(self, call: Call) -> Verdict:
        """Assess a call under every live process's policy, and return the strictest verdict."""
        verdicts = [self._policy.assess(call)]
        for version, policy in self._others.items():
            if policy:
                verdicts.append(policy.assess(call))
            else:
                reason = f"Another process runs policy {version}, which this one cannot read."
                verdicts.append(Verdict(effect="deny", reason=reason, policy_version=version))
        return strictest(verdicts)

    async def refresh(self) -> None:
        pulses = await self._ledger.processes.pulses()
        if new := pulses.keys() - self._known.keys():
            self._known |= {each.id: each for each in await self._ledger.processes.get(new)}
        seen = [self._known[id] for id in pulses if id in self._known]
        self.live = [process for process in seen if pulses[process.id]]
        workers = [process for process in seen if process.role == "worker"]
        workers = [process for process in workers if pulses[process.id]] or workers[-1:]
        # One worker may serve as a sub-agent what another has at its top level. The latter counts.
        served = sorted((a for each in workers for a in each.agents), key=lambda a: a.startable)
        self.agents = {agent.name: agent for agent in served}
        self.worker_versions = {process.policy_version for process in workers}
        self._others = {
            process.policy_version: self._policy_of(process)
            for process in self.live
            if process.policy_version != self._policy.version
        }

    def _policy_of(self, process: Process) -> Policy | None:
        version = process.policy_version
        if version in self._others:
            return self._others[version]
        log.warning(
            "The %s on %s runs policy %s, and this process %s. The stricter verdict wins.",
            *(process.role, process.host, version, self._policy.version),
        )
        try:
            return Policy.from_document(process.policy)
        except (SaysoError, ValueError):
            log.exception("Policy %s cannot be read here, so every call is denied.", version)
            return None

    @asynccontextmanager
    async def joined(
        self,
        role: Literal["worker", "api"],
        agents: Sequence[AgentInfo] = (),
        slots: Mapping[Lane, int] | None = None,
    ) -> AsyncIterator[None]:
        """Publish this process, and keep the view of the others fresh."""
        me = Process(
            id=uuid.uuid4().hex,
            role=role,
            host=socket.gethostname(),
            pid=os.getpid(),
            policy_version=self._policy.version,
            policy=self._policy.to_document(),
            agents=tuple(agents),
            slots={str(lane): count for lane, count in (slots or {}).items()},
        )
        if role == "worker":
            self.worker_id = me.id
        await self._ledger.processes.publish(me)
        await self.refresh()
        # A killed predecessor's policy would otherwise linger until its silence was noticed.
        if dead := [p.id for p in self.live if p.host == me.host and not _is_running(p.pid)]:
            for id in dead:
                await self._ledger.processes.retire(id)
            await self.refresh()
        pulse = every(_PULSE_SECONDS, lambda: self._ledger.processes.publish(me), "report in")
        refresh = every(_REFRESH_SECONDS, self.refresh, "look for other processes")
        try:
            async with in_background(pulse), in_background(refresh):
                yield
        finally:
            with suppress(Unavailable):
                await self._ledger.processes.retire(me.id)


def _is_running(pid: int) -> bool:
    if os.name != "posix":  # Signal 0 is not a harmless probe on Windows.
        return True
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
