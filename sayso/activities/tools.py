"""Running a tool: check policy once more, claim the execution, run, and store the result."""

import asyncio
import inspect
import logging
import uuid
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from temporalio import activity
from temporalio.service import RPCError

from sayso.activities.assessing import asking, previewed
from sayso.activities.base import Activities, persist, step
from sayso.activities.results import Result, result_of
from sayso.agents.agent import Agent
from sayso.agents.tools import Ask, Bound, Tool, ToolContext
from sayso.core import calls as endings
from sayso.core import ids
from sayso.core.calls import Ending, Subject
from sayso.core.durations import format_duration
from sayso.core.errors import Invalid
from sayso.core.masking import scrub
from sayso.core.messages import LATE_RESULT_SIGNAL, Executed, ExecuteInput, Step
from sayso.core.text import describe, shorten
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

# For idempotent and read-only tools: tries after an exception, and claims after a lost worker.
_MOST_TRIES = 3
_MOST_CLAIMS = 5
_JUST_NOW = timedelta(seconds=1)


@dataclass(frozen=True)
class Job:
    order: ExecuteInput
    subject: Subject
    ctx: ToolContext

    @property
    def key(self) -> tuple[str, str]:
        """The execution's id and the call's."""
        return self.ctx.idempotency_key, self.order.call_id


class Tools(Activities):
    def __init__(self, runtime: Runtime, agents: Mapping[str, Agent]) -> None:
        super().__init__(runtime, agents)
        self._running: set[asyncio.Task[Executed]] = set()

    @step(Step.EXECUTE)
    async def execute(self, order: ExecuteInput) -> Executed:
        job = await self._job(order)
        tool = await self._tool(job)
        cleared = self._clear(job, tool)
        if isinstance(cleared, Bound) and (changed := await self._changed(job, cleared.tool)):
            return changed
        if tool and tool.read_only:
            return await self._claim_and_run(job, cleared)
        if isinstance(cleared, Bound) and await self._is_too_late(order, cleared.tool):
            cleared = endings.cancelled("its run was cancelled.")
        # From the claim on, stopping would leave the outcome unknown, so cancellation waits.
        task = self._keep(self._claim_and_run(job, cleared))
        while True:
            try:
                return await asyncio.shield(task)
            except asyncio.CancelledError:
                why = activity.cancellation_details()
                if task.done() or why is None or why.worker_shutdown:
                    raise

    async def _job(self, order: ExecuteInput) -> Job:
        subject = await self.ledger.values.subject(order.subject)
        questions = [await self.ledger.requests.state(id) for id in order.questions]
        assert subject.call
        ctx = ToolContext(
            run_id=order.run_id,
            started_by=subject.call.started_by,
            approved_by=list(order.approved_by),
            idempotency_key=ids.execution_id(order.call_id, len(questions)),
            answers=[question.answer or "" for question in questions if question],
        )
        return Job(order, subject, ctx)

    async def _tool(self, job: Job) -> Tool[..., Any] | None:
        """An approved call waits for a worker that serves its agent, ever more rarely saying so."""
        shown, attempt = job.subject.shown, activity.info().attempt
        if shown.agent not in self.agents and attempt.bit_count() == 1:
            news = f"{shown.tool} waits for a worker that serves the agent {shown.agent!r}"
            await self.ledger.events.add("call.delayed", news, job.order.run_id)
        return self.agent(shown.agent).tools.get(shown.tool or "")

    async def _is_too_late(self, order: ExecuteInput, tool: Tool[..., Any]) -> bool:
        """An activity hears of a cancel only by heartbeat, which is too late to stop it starting.

        So ask Temporal, unless the workflow has only just read its signals.
        """
        fresh = order.voted_at and abs(datetime.now(UTC) - order.voted_at) < _JUST_NOW
        return (tool.has_preview or not fresh) and await self.is_cancelled(order.run_id)

    def _clear(self, job: Job, tool: Tool[..., Any] | None) -> Bound | Ending:
        """The policy and the tool may both have changed since the call was assessed."""
        call = job.subject.call
        assert call
        if tool is None:
            return endings.skipped(f"the agent has lost its tool {call.tool} since the call.")
        options = {"read_only": tool.read_only, "requires_approval": tool.requires_approval}
        verdict = self.runtime.fleet.assess(call.but(**options))
        if verdict.effect == "deny":
            return endings.denied(verdict.reason)
        if verdict.effect == "ask" and job.order.approval is None:
            return endings.skipped("the policy changed, and now asks for approval. Call it again.")
        try:
            return tool.bind(call.arguments, job.subject.raw or call.arguments)
        except Invalid as error:
            return endings.skipped(str(error))

    async def _changed(self, job: Job, tool: Tool[..., Any]) -> Executed | None:
        """What the reviewer was shown must still be so."""
        seen = job.subject
        if seen.preview_digest is None or job.order.questions or not tool.has_preview:
            return None
        if not await self.ledger.executions.is_to_come(*job.key):
            return None
        # The same context as when it was first shown, or it could differ for that reason alone.
        fresh = await previewed(seen, tool, ToolContext(job.ctx.run_id, job.ctx.started_by))
        if fresh.preview_digest == seen.preview_digest:
            return None
        assert seen.call and seen.verdict
        terms = self.runtime.fleet.assess(seen.call).terms or seen.verdict.terms
        await self.ledger.values.put(fresh)
        return Executed(status="changed", asking=asking(fresh, *terms))

    async def _claim_and_run(self, job: Job, cleared: Bound | Ending) -> Executed:
        order, owner = job.order, uuid.uuid4().hex
        repeatable = isinstance(cleared, Bound) and _repeatable(cleared.tool)
        claim = await persist(
            lambda: self.ledger.executions.claim(
                *job.key,
                owner,
                repeatable=repeatable,
                refusal=cleared if isinstance(cleared, Ending) else None,
                approval=(order.approval, order.subject) if order.approval else None,
                unsaved=order.unsaved,
            )
        )
        if claim.ended:
            return claim.ended
        if not claim.mine or isinstance(cleared, Ending):
            return await self._doubt(job, "its worker stopped answering")
        tool = cleared.tool
        if claim.attempts > _MOST_CLAIMS:
            lost = f"its worker stopped answering {_MOST_CLAIMS} times."
            return await self._store(job, Result(endings.failed(lost, harmless=tool.read_only)))
        if repeatable:
            return await self._run(job, cleared)

        running = self._keep(self._run(job, cleared))
        if (await asyncio.wait([running], timeout=tool.timeout))[0]:
            return running.result()
        # A thread cannot be stopped, so a sync tool goes on, and its late result is stored.
        if inspect.iscoroutinefunction(tool.function):
            running.cancel()
        return await self._doubt(job, f"it passed its timeout of {format_duration(tool.timeout)}")

    async def _run(self, job: Job, bound: Bound) -> Executed:
        tool = bound.tool
        tries = _MOST_TRIES if _repeatable(tool) else 1
        for attempt in range(tries):
            await asyncio.sleep(attempt * 0.5)
            limit = asyncio.timeout(tool.timeout if _repeatable(tool) else None)
            try:
                async with limit:
                    returned = await bound.run(job.ctx)
            except (Exception, asyncio.CancelledError) as error:
                if isinstance(error, asyncio.CancelledError) and _is_being_cancelled():
                    raise
                late = f"it passed its timeout of {format_duration(tool.timeout)}."
                fault = late if limit.expired() else describe(error)
                where = {"run_id": job.ctx.run_id}
                log.warning("%s failed: %s", tool.name, _masked(fault, job), extra=where)
                continue
            if isinstance(returned, Ask):
                return await self._pause(job, returned)
            if isinstance(returned, str) and len(returned) < 100_000:
                return await self._store(job, result_of(returned, job.subject))
            return await self._store(job, await asyncio.to_thread(result_of, returned, job.subject))
        return await self._store(job, Result(endings.failed(fault, harmless=tool.read_only)))

    async def _store(self, job: Job, result: Result) -> Executed:
        start = _masked(result.shown or result.ending.observation, job)
        executed = Executed(status=result.ending.status, result=shorten(start, 120))
        return await self._finish(job, executed, result.ending, result.output, result.shown)

    async def _pause(self, job: Job, ask: Ask) -> Executed:
        subject = job.subject.with_question(ask.question)
        question = asking(subject, self.runtime.config.policy.question_terms(), choices=ask.choices)
        return await self._finish(job, Executed(status="asked", asking=question), subject)

    async def _finish(
        self,
        job: Job,
        result: Executed,
        outcome: Ending | Subject,
        output: Any = None,
        shown: str | None = None,
    ) -> Executed:
        finish = self.ledger.executions.finish
        # Shielded, because the tool's timeout may fall while its result is on the way in.
        stored = await asyncio.shield(
            persist(lambda: finish(*job.key, result, outcome, output=output, shown=shown))
        )
        if stored.doubt:
            await persist(lambda: self._withdraw_question(job.order))
        return stored

    async def _withdraw_question(self, order: ExecuteInput) -> None:
        question = ids.request_id(order.call_id, f"outcome {len(order.questions)}")
        with suppress(RPCError):  # The run has ended.
            async with self.runtime.temporal.calling() as client:
                await client.get_workflow_handle(order.run_id).signal(LATE_RESULT_SIGNAL, question)

    async def _doubt(self, job: Job, cause: str) -> Executed:
        """Ask the call's approvers what happened."""
        subject = job.subject.with_question(
            f"{job.subject.summary} started, but {cause}, so its outcome is unknown. "
            f"It will not be run again. Did it take effect? (Idempotency key: {job.key[0]})"
        )
        terms = self.runtime.config.policy.question_terms()
        approval = job.order.approval and await self.ledger.requests.state(job.order.approval)
        if approval and approval.rules:
            named = [rule.approvers for rule in approval.rules]
            people = dict.fromkeys(name for names in named for name in names or ())
            channels = dict.fromkeys(
                [*terms.notify, *(c for r in approval.rules for c in r.notify)]
            )
            terms = terms.but(approvers=None if None in named else (*people,), notify=(*channels,))
        question = asking(subject, terms)
        return await persist(lambda: self.ledger.executions.doubt(*job.key, subject, question))

    def _keep(self, work: Coroutine[Any, Any, Executed]) -> asyncio.Task[Executed]:
        """A task that outlives its activity needs a reference, or it could be collected."""
        self._running.add(task := asyncio.create_task(work))
        task.add_done_callback(self._running.discard)
        return task


def _repeatable(tool: Tool[..., Any]) -> bool:
    return tool.read_only or tool.idempotent


def _is_being_cancelled() -> bool:
    """As against a tool that let a cancellation of its own making escape."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())


def _masked(text: str, job: Job) -> str:
    return shorten(scrub(text[:20_000], job.subject.secrets), 2000)
