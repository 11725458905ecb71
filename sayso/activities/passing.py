"""Leaving a call, or an edit of it, to a worker that has another version of its tool.

Temporal cannot address one worker, so the activity fails and is soon retried on any of them. The
ledger keeps track of who has tried, in `ledger/calls/waiting.py`.
"""

from collections.abc import Callable
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from sayso.activities.base import Activities, expected_failure
from sayso.activities.fitting import Misfit
from sayso.agents.tools.parameters import keys_of
from sayso.core.calls import outcomes
from sayso.core.calls.outcomes import CallOutcome
from sayso.core.calls.subjects import Subject
from sayso.core.masking.masks import Masked
from sayso.core.runs.run import ToolInfo
from sayso.core.wire.handovers import PASSED_ON
from sayso.ledger.calls.claims import Job
from sayso.ledger.calls.waiting import Taker
from sayso.ledger.maintenance.processes import Process

# The pause before a retry grows with each attempt, by a step and up to a limit, in seconds.
_FOR_A_LIVE_WORKER = (0.05, 2.0)
_FOR_A_DEPLOY = (0.25, 10.0)


class Passing(Activities):
    async def leave_call(self, job: Job, misfit: Misfit) -> CallOutcome:
        """Raise while some worker may yet run a call that this one cannot. Then skip the call.

        What people have decided is kept until their request's deadline, even with no such worker in
        sight, so that a rollback finds it.
        """
        taker = await self.pass_on(job.call.row, job.call.row.subject, job.subject, misfit.cause)
        decided = [*job.call.answered, *filter(None, [job.approval])]
        now = await self.runtime.now()
        is_kept = not job.call.execution and any(now < each.expires_at for each in decided)
        if taker is not Taker.NOBODY or is_kept:
            raise retry_for(taker)
        return outcomes.skipped(f"no worker could run it. {misfit.cause}")

    async def leave_to_wider_tool(self, job: Job) -> None:
        """Raise while a worker whose tool has more parameters has yet to judge a call.

        This is for a call on which a condition failed. The rule may be about a new parameter.
        """
        own = self._tool_here(job.subject)

        def is_wider(tool: ToolInfo) -> bool:
            return bool(own and set(keys_of(tool.parameters)) - set(keys_of(own.parameters)))

        about = f"{job.call.row.subject} condition"
        taker = await self.pass_on(job.call.row, about, job.subject, None, is_wider)
        if taker is not Taker.NOBODY:
            raise retry_for(taker)

    async def leave_decision(self, call: Any, id: str, subject: Subject, *, fits: bool) -> None:
        """Raise while a worker may accept an edit or a form that this one cannot.

        `fits` says whether this worker could run the call as it is. If so the decision is probably
        at fault, and only live workers with another version of the tool are waited for.
        """
        own = self._tool_here(subject)
        differs = (lambda tool: tool != own) if fits else None
        taker = await self.pass_on(call, f"decision {id}", subject, None, differs)
        if taker is Taker.LIVE_WORKER or (taker is Taker.RESTARTING_WORKER and not fits):
            raise retry_for(taker) from None  # The refusal would otherwise reach the history.

    async def pass_on(
        self,
        call: Any,
        about: str,
        subject: Subject,
        cause: Masked | None,
        is_wanted: Callable[[ToolInfo], bool] | None = None,
    ) -> Taker:
        """Do `Waiting.pass_on`. With `is_wanted`, only workers with such a tool are of use."""
        processes, queues, shown = self.runtime.processes, self.runtime.queues, subject.shown

        def is_of_use(process: Process) -> bool:
            if (agent := process.agent(shown.agent)) is None:
                return False
            # Several teams may each have their own copy of a sub-agent.
            is_a_copy = shown.above and shown.agent in self.agents.keys() - queues.configured
            if is_a_copy and process.task_queue != processes.task_queue:
                return False
            tool = None if shown.server else agent.tool(shown.tool)
            return is_wanted is None or bool(tool and is_wanted(tool))

        ignored = processes.other_than(is_of_use)
        return await self.ledger.waiting.pass_on(call, about, processes.worker_id, ignored, cause)

    def _tool_here(self, subject: Subject) -> ToolInfo | None:
        agent = self.agents.get(subject.shown.agent)
        return agent.info.tool(subject.shown.tool) if agent else None


def retry_for(taker: Taker) -> ApplicationError:
    step, limit = _FOR_A_LIVE_WORKER if taker is Taker.LIVE_WORKER else _FOR_A_DEPLOY
    pause = min(step * activity.info().attempt, limit)
    message = "This worker's version of the tool cannot do this, so it is left to another."
    return expected_failure(message, (), wait=pause, kind=PASSED_ON)
