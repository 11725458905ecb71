"""Choosing the task queue for each piece of work, where teams have workers of their own.

Work follows the live workers, and the config only says where it should be. So the config and the
workers can be changed in either order.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from sayso.core.requests.notices import Notice
from sayso.ledger import Ledger
from sayso.ledger.maintenance.processes import Process
from sayso.runtime.live.processes import LiveProcesses


@dataclass(frozen=True)
class TaskQueues:
    ledger: Ledger
    processes: LiveProcesses
    default: str
    ignores_config: bool = False
    """True for `sayso dev` and `sayso.testing`, whose one worker serves every agent."""

    @property
    def configured(self) -> Mapping[str, str]:
        """The task queue of each agent that the config gives one."""
        return {} if self.ignores_config else self.processes.task_queues

    @property
    def own(self) -> str:
        """The task queue that this process serves, if it is a worker."""
        return self.processes.task_queue or self.default

    @property
    def served(self) -> set[str]:
        return set(map(self.of_worker, self.processes.workers))

    @property
    def in_use(self) -> set[str]:
        return {self.default, *self.configured.values(), *self.served}

    def of_worker(self, worker: Process) -> str:
        return worker.task_queue or self.default

    def of_agent(self, name: str) -> str:
        """Return the task queue for a new run: the config's, unless only another has the agent."""
        wanted = self.configured.get(name, self.default)
        serving = self._serving(name)
        return wanted if wanted in serving or not serving else serving[0]

    def move_from(self, queue: str, agent: str) -> str | None:
        """Return the task queue that a run should move to, or None if it should stay."""
        serving = self._serving(agent)
        if queue in serving or not (serving or agent in self.configured):
            return None
        return None if (better := self.of_agent(agent)) == queue else better

    async def of_notice(self, notice: Notice) -> str:
        """Return the task queue of the notice's team. If that team is down, any worker will do."""
        if self.in_use == {self.default}:
            return self.default
        run_id = notice.run_id
        if not run_id and (request := await self.ledger.requests.state(notice.request_id)):
            run_id = request.run_id
        run = await self.ledger.runs.get(run_id) if run_id else None
        choices = [self.of_agent(run.agent) if run else self.default, self.default]
        return next((each for each in choices if each in self.served), min(self.served or choices))

    def _serving(self, name: str) -> list[str]:
        """List the task queues that have an agent. Those where it can be started come first."""
        having = ((each.agent(name), self.of_worker(each)) for each in self.processes.workers)
        return [queue for _, queue in sorted((not a.startable, q) for a, q in having if a)]
