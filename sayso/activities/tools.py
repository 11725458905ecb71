"""Running a tool: check policy once more, claim the execution, and run it."""

import asyncio
import logging
import uuid
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from sayso.activities.assessment import request_spec, with_preview
from sayso.activities.base import Activities, activity_named, expected_failure, retry_outages
from sayso.activities.outcomes import Execution, Outcomes
from sayso.agents import form_classes
from sayso.agents.agent import SubAgent
from sayso.agents.base_tool import BaseTool, Bound, NoAnswer, ToolContext, ToolFailed
from sayso.agents.mcp_connection import ServerDown
from sayso.agents.results import result_of
from sayso.agents.serving import ServedAgent
from sayso.agents.tools import Ask
from sayso.agents.user_code import ends_within, time_limit
from sayso.core import endings, forms, ids, timeline
from sayso.core.durations import format_duration
from sayso.core.endings import Ending, Result
from sayso.core.errors import Invalid, Unavailable
from sayso.core.executed import Delegated, Executed, PreviewChanged
from sayso.core.masking import scrub
from sayso.core.messages import ExecuteInput, RunInput
from sayso.core.names import CANNOT_GO_ON, Activity
from sayso.core.text import describe
from sayso.ledger.executions import Claimed, HeldByAnother, Owner, StillRunning
from sayso.runtime.reconciler import STUCK_AT_ATTEMPT
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

T = TypeVar("T")

# A repeatable tool gets so many tries after exceptions, and so many claims after lost workers.
_MOST_TRIES = 3
_MOST_CLAIMS = 5
_FOLLOW_SECONDS = 0.5
_JUST_NOW = timedelta(seconds=1)


@dataclass(frozen=True)
class _Ready:
    """A call that has passed every check, with all that its tool is given."""

    bound: Bound
    ctx: ToolContext


class Tools(Activities):
    def __init__(self, runtime: Runtime, agents: Mapping[str, ServedAgent]) -> None:
        super().__init__(runtime, agents)
        self._outcomes = Outcomes(runtime)
        self._running: set[asyncio.Task[Any]] = set()

    @activity_named(Activity.EXECUTE_TOOL)
    async def execute(self, order: ExecuteInput) -> Executed:
        """Run a tool, at most once unless it is repeatable, however often this is retried."""
        try:
            return await self._execute(order)
        except (Unavailable, ApplicationError):
            raise
        except Exception as error:
            log.exception("A tool's activity failed.")
            cause = f"It failed with {type(error).__name__}; the worker's log says where."
            raise await self._cannot_go_on(order.run_id, cause) from None

    async def _execute(self, order: ExecuteInput) -> Executed:
        await self.note_delay(order.run_id)
        job = Execution(order, await self.ledger.values.subject(order.subject))
        checked = await self._recheck(job, await self._agent(job))
        tool = checked.bound.tool if isinstance(checked, _Ready) else None
        if tool and (changed := await self._check_preview(job, tool)):
            return changed
        if tool and await self._was_cancelled(job, tool):
            checked = endings.cancelled("its run was cancelled.")
        harmless = bool(tool and tool.read_only)
        while True:
            task = self._start_task(self._claim_and_run(job, checked))
            if executed := await self._see_through(task, order.run_id, harmless=harmless):
                return executed
            # An earlier execution of the workflow is running the tool. Wait for its result.
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(_FOLLOW_SECONDS)
            why = activity.cancellation_details()
            if why and (harmless or not why.cancel_requested):
                raise asyncio.CancelledError
            if activity.is_worker_shutdown():
                raise expected_failure("Another worker will wait for the tool.", ())

    async def _see_through(
        self, task: asyncio.Task[Executed | None], run_id: str, *, harmless: bool
    ) -> Executed | None:
        """Await a tool's task, and decide whether a cancellation of the activity stops it.

        Stopping a tool with effects would leave its outcome unknown. One that only reads is
        stopped, unless its run has merely moved on to a new execution, which waits for it.
        """
        while True:
            try:
                return await asyncio.shield(task)
            except asyncio.CancelledError:
                if task.done():  # The cancellation came as it ended.
                    return task.result()
                why = activity.cancellation_details()
                if why is None or why.worker_shutdown:
                    if harmless:
                        task.cancel()
                    raise
                if harmless and not (why.not_found and await self._has_moved_on(run_id)):
                    task.cancel()
                    raise

    async def _has_moved_on(self, run_id: str) -> bool:
        with suppress(Unavailable, RPCError):
            async with self.runtime.temporal.calling() as client:
                latest = await client.get_workflow_handle(run_id).describe()
            return not latest.close_time and latest.run_id != activity.info().workflow_run_id
        return False

    async def _cannot_go_on(self, run_id: str, cause: str) -> ApplicationError:
        """Make a failure that only a deploy or a repair can end. The run shows as stuck by it."""
        if activity.info().attempt >= STUCK_AT_ATTEMPT:
            await self.ledger.orphans.set_stuck(run_id, timeline.cannot_go_on(scrub(cause, ())))
        return expected_failure(cause, (), kind=CANNOT_GO_ON)

    async def _agent(self, job: Execution) -> ServedAgent:
        """Find the call's agent. If this worker lacks it, fail so that another can be tried."""
        shown, attempt = job.subject.shown, activity.info().attempt
        if shown.agent not in self.agents and attempt.bit_count() == 1:  # Attempts 1, 2, 4, 8...
            delayed = timeline.call_delayed(job.order.call_id, shown.tool, shown.agent)
            await self.ledger.events.add(delayed, job.order.run_id)
        if shown.agent not in self.agents.keys() | self.runtime.processes.agents.keys():
            cause = f"No worker serves the agent {shown.agent!r}."
            raise await self._cannot_go_on(job.order.run_id, cause)
        return self.agent(shown.agent)

    async def _was_cancelled(self, job: Execution, tool: BaseTool) -> bool:
        """Ask Temporal whether the run was cancelled, unless a vote has only just come.

        An activity hears of a cancel only by heartbeat, which is too late to stop it starting.
        """
        order = job.order
        if job.subject.shown.above and await self.lost_its_parent(order.run_id):
            return True
        fresh = order.voted_at and abs(datetime.now(UTC) - order.voted_at) < _JUST_NOW
        if tool.read_only or (fresh and not tool.has_preview):
            return False
        return await self.is_cancelled(order.run_id)

    async def _recheck(self, job: Execution, agent: ServedAgent) -> _Ready | Ending:
        """Check policy and arguments again, since both the policy and the tool may have changed."""
        call, order = job.subject.call, job.order
        assert call
        try:
            tool = await agent.tool(call.server, call.tool, now=True)
        except ServerDown as error:
            return endings.unreachable(str(error))
        if tool is None:
            return endings.skipped(f"the agent has lost its tool {call.tool} since the call.")
        call = call.but(read_only=tool.read_only, requires_approval=tool.requires_approval)
        verdict = self.runtime.processes.assess(call)
        if verdict.effect == "deny":
            return endings.denied(verdict.reason)
        if verdict.effect == "ask" and order.approval is None:
            return endings.POLICY_NOW_ASKS
        try:
            bound = await tool.checking(tool.bind, call.arguments, job.subject.sent)
            answers = [await self._answer(id, tool) for id in order.questions]
        except Invalid as error:
            return endings.skipped(str(error))
        ctx = replace(
            agent.context(order.run_id, call.started_by, call.context),
            approved_by=list(order.approved_by),
            idempotency_key=job.key[0],
            answers=answers,
        )
        return _Ready(bound, ctx)

    async def _answer(self, question_id: str, tool: BaseTool) -> Any:
        """Return an answer as the tool asked for it. Raises `Invalid` if its form has changed."""
        question = await self.ledger.requests.state(question_id)
        assert question and question.answer
        name = question.has_form and (await self.ledger.values.subject(question.subject)).form_class
        if not name:
            return question.parsed_answer
        try:
            if (form := form_classes.find(name, tool)) is None:
                raise Invalid(f"There is no {name}.")
            return await tool.checking(forms.filled_in, form, question.answer)
        except Invalid as error:
            raise Invalid(f"its form has changed since it asked. Call it again. {error}") from None

    async def _check_preview(self, job: Execution, tool: BaseTool) -> PreviewChanged | None:
        """Run the preview again, and report it if it is not what the reviewer was shown."""
        seen = job.subject
        if seen.preview_digest is None or job.order.questions or not tool.has_preview:
            return None
        if not await self.ledger.executions.is_unclaimed(*job.key):
            return None
        # Use the `ctx` that it was first shown with, or it could differ for that reason alone.
        assert seen.call and seen.verdict
        agent = self.agent(seen.call.agent)
        ctx = agent.context(job.order.run_id, seen.call.started_by, seen.call.context)
        fresh = await with_preview(seen, tool, ctx)
        if fresh.preview_digest == seen.preview_digest:
            return None
        terms = self.runtime.processes.assess(seen.call).terms or seen.verdict.terms
        await self.ledger.values.put(fresh)
        return PreviewChanged(asking=request_spec(fresh, *terms))

    async def _claim_and_run(self, job: Execution, checked: _Ready | Ending) -> Executed | None:
        """Claim the execution and run the tool. Given an `Ending`, end the call with it instead.

        That goes through the claim too, so that a refusal never hides an attempt that has run.
        None means that an earlier execution of the workflow is still running the tool.
        """
        if isinstance(checked, _Ready) and isinstance(checked.bound.tool, SubAgent):
            return await self._delegate(job, checked.bound)
        order, info = job.order, activity.info()
        seconds = (info.start_to_close_timeout or timedelta()).total_seconds()
        worker_id = self.runtime.processes.worker_id
        owner = Owner(worker_id, info.workflow_run_id or "", uuid.uuid4().hex, seconds)
        repeatable = isinstance(checked, _Ready) and _repeatable(checked.bound.tool)
        claim = await retry_outages(
            lambda: self.ledger.executions.claim(
                *job.key,
                owner,
                repeatable=repeatable,
                refusal=checked if isinstance(checked, Ending) else None,
                approval=(order.approval, order.subject) if order.approval else None,
                unsaved=order.unsaved,
            )
        )
        if isinstance(claim, StillRunning):
            return None
        if not isinstance(claim, Claimed | HeldByAnother):
            return claim
        if isinstance(claim, HeldByAnother) or isinstance(checked, Ending):
            return await self._outcomes.mark_unknown(job, "its worker stopped answering")
        tool = checked.bound.tool
        if claim.attempts > _MOST_CLAIMS:
            lost = f"its worker stopped answering {_MOST_CLAIMS} times."
            ending = endings.failed(lost, harmless=tool.read_only)
            return await self._outcomes.store_result(job, Result(ending))
        if repeatable:
            try:
                return await self._run(job, checked)
            except asyncio.CancelledError:
                if not activity.is_worker_shutdown():  # Or a later execution would wait for it.
                    release = partial(self.ledger.executions.release, job.key[0], owner)
                    self._start_task(retry_outages(release))
                raise

        running = self._start_task(self._run(job, checked))
        if await ends_within(tool.timeout, running, tool.owner):
            return running.result()
        # A thread cannot be stopped, so a sync tool goes on, and its late result is stored.
        if tool.can_be_stopped:
            running.cancel()
        return await self._outcomes.mark_unknown(
            job, f"it passed its timeout of {format_duration(tool.timeout)}"
        )

    async def _delegate(self, job: Execution, bound: Bound) -> Executed:
        """Claim a call to a sub-agent. The workflow then starts the run that this records."""
        task = await self.ledger.values.put(bound.values["task"])
        start = RunInput(agent=bound.tool.name, input_ref=task, ledger=self.ledger.id)
        id = ids.sub_run_id(self.ledger.values.key, job.order.call_id)
        run = Delegated(run_id=id, start=start)
        claim = await retry_outages(lambda: self.ledger.sub_runs.start(job.order, job.subject, run))
        if isinstance(claim, Claimed | HeldByAnother):  # A function had this name before a deploy.
            return await self._outcomes.mark_unknown(job, "its worker stopped answering")
        return claim

    async def _run(self, job: Execution, ready: _Ready) -> Executed:
        """Call the tool's function, and store what it returned or raised."""
        tool = ready.bound.tool
        tries, seconds = (_MOST_TRIES, tool.timeout) if _repeatable(tool) else (1, None)
        for attempt in range(tries):
            await asyncio.sleep(attempt * 0.5)
            try:
                async with time_limit(seconds, tool.owner) as limit:
                    returned = await ready.bound.run(ready.ctx)
            except ToolFailed as error:
                fault = str(error)
                break
            except (Exception, asyncio.CancelledError) as error:
                if isinstance(error, asyncio.CancelledError) and _is_being_cancelled():
                    raise
                if isinstance(error, NoAnswer) and not _repeatable(tool):
                    return await self._outcomes.mark_unknown(job, str(error))
                late = f"it passed its timeout of {format_duration(tool.timeout)}."
                fault = late if limit.expired() else describe(error)
                where = {"run_id": job.order.run_id}
                log.warning("%s failed: %s", tool.name, job.masked(fault), extra=where)
                continue
            if isinstance(returned, Ask):
                return await self._outcomes.store_question(job, tool, returned)
            # Masking a large result takes long enough to hold up heartbeats, so it gets a thread.
            if isinstance(returned, str) and len(returned) < 100_000:
                return await self._outcomes.store_result(job, result_of(returned, job.subject))
            result = await asyncio.to_thread(result_of, returned, job.subject)
            return await self._outcomes.store_result(job, result)
        return await self._outcomes.store_result(
            job, Result(endings.failed(fault, harmless=tool.read_only))
        )

    def _start_task(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task and keep a reference to it, since it may outlive its activity."""
        self._running.add(task := asyncio.create_task(work))
        task.add_done_callback(self._running.discard)
        return task


def _repeatable(tool: BaseTool) -> bool:
    return tool.read_only or tool.idempotent


def _is_being_cancelled() -> bool:
    """Tell a real cancellation from a `CancelledError` that the tool itself let escape."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())
