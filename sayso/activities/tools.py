"""Running a tool: check policy once more, claim the execution, and run it."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from temporalio import activity
from temporalio.service import RPCError

from sayso.activities.base import (
    Activities,
    activity_named,
    expected_failure,
    heartbeat_details,
    retry_outages,
    run_has_ended,
)
from sayso.activities.fitting import Misfit, agent_is_gone
from sayso.activities.live_session import live_session
from sayso.activities.passing import Passing, retry_for
from sayso.activities.recheck import AskAgain, Checked, Present, Ready, Recheck, Recounted
from sayso.activities.tool_results import ToolResults
from sayso.agents.agent import SubAgent
from sayso.agents.serving import ServedAgent
from sayso.agents.tools.base import BaseTool, NoAnswer, ToolFailed
from sayso.agents.tools.functions import Ask, UnfitQuestion
from sayso.agents.tools.results import SavedResult, result_of
from sayso.agents.user_code import ends_within, invoke, is_being_cancelled, time_limit
from sayso.core.calls import outcomes
from sayso.core.calls.outcomes import CallOutcome, Result
from sayso.core.errors import Unavailable
from sayso.core.wire.activity_payloads import CallInput, CallResult, Position
from sayso.core.wire.lanes import Lane, lane_of
from sayso.core.wire.names import Activity
from sayso.core.wire.steps import Stop
from sayso.core.wording.durations import format_duration
from sayso.core.wording.text import describe, shorten
from sayso.ledger.calls.budgets import Overdrawn
from sayso.ledger.calls.claims import Claimed, ClaimedByAnother, Job, StillRunning
from sayso.ledger.calls.executions import Owner
from sayso.ledger.calls.waiting import Taker
from sayso.runtime.runtime import Runtime
from sayso.runtime.telemetry import tracing

log = logging.getLogger(__name__)

T = TypeVar("T")

# A read-only or idempotent tool is repeatable. It is tried up to `_MOST_TRIES` times if it raises,
# and claimed up to `_MOST_CLAIMS` times if its workers are lost.
_MOST_TRIES = 3
_MOST_CLAIMS = 5
_FOLLOW_SECONDS = 0.5
_SHORT_RESULT_CHARS = 10_000
_JUST_NOW_SECONDS = 1


class Tools(Activities):
    """The activity `execute_tool`, and the read-only calls that `take_turns` executes itself."""

    def __init__(self, runtime: Runtime, agents: Mapping[str, ServedAgent], slots: int) -> None:
        """`slots` limits how many allowed tools run at once, counting the reads between turns."""
        super().__init__(runtime, agents)
        self._slots, self.free_slots = asyncio.Semaphore(slots), slots
        self._results, self._passing = ToolResults(runtime), Passing(runtime, agents)
        self._running: set[asyncio.Task[Any]] = set()

    @activity_named(Activity.EXECUTE_TOOL)
    async def execute(self, input: CallInput) -> CallResult:
        """Run a tool, at most once unless it is repeatable, however often this is retried."""
        await self.note_delay(input.position.run_id)
        await self.trace_wait(input.after)
        # An earlier attempt's heartbeat records that it claimed the call. If the ledger has since
        # been restored from an older backup, that is the only trace of the claim.
        position = input.position.but(
            progress=max([input.position.progress, *heartbeat_details.get()])
        )
        lane = lane_of(activity.info().task_queue, self.runtime.queues.own)
        async with self._slot() if lane is Lane.ALLOWED_TOOL else nullcontext(), live_session():
            result = await self._make(position, input.call_id)
        await self.show_to_deputies(result.step)
        return result

    async def read(self, job: Job) -> CallResult:
        """Run a read-only call inside `take_turns`. It was claimed when its turn was stored."""
        async with self._slot():
            checked = await self._recheck(job, self.agent(job.position.agent)).run(is_claimed=True)
            if isinstance(checked, Misfit):
                checked = outcomes.skipped(checked.cause)
            if isinstance(checked, Ready) and not checked.bound.tool.read_only:
                checked = outcomes.skipped("its server has just changed the tool. Call it again.")
            if isinstance(checked, CallOutcome):
                return await self._results.store(job, Result(checked))
            return await self._run_or_wait(job, checked)

    def new_owner(self) -> Owner:
        execution = activity.info().workflow_run_id or ""
        return Owner(self.runtime.processes.worker_id, execution, uuid.uuid4().hex)

    @asynccontextmanager
    async def _slot(self) -> AsyncIterator[None]:
        self.free_slots -= 1
        try:
            async with self._slots:
                yield
        finally:
            self.free_slots += 1

    async def _make(self, position: Position, call_id: str) -> CallResult:
        """Execute a call if the ledger shows that it is ready, and return the call's next step."""
        began = time.monotonic()
        if (job := await self.ledger.claims.job(position, call_id, self.meets)) is None:
            return await self.ledger.steps.of_call(position, call_id, self.meets)
        recheck = self._recheck(job, await self._agent(job))
        if isinstance(checked := await recheck.run(), Misfit):
            checked = await self._passing.leave_call(job, checked)
        elif recheck.verdict and recheck.verdict.errors and not isinstance(checked, Ready):
            await self._passing.leave_to_wider_tool(job)
        job = job.updated(recheck.subject)
        has_effects = isinstance(checked, Ready) and not checked.bound.tool.read_only
        if has_effects and await self._was_cancelled(job, time.monotonic() - began):
            return CallResult(progress=position.progress, step=Stop())
        try:
            return await self._run_or_wait(job, checked)
        except Overdrawn as over:
            assert isinstance(checked, Ready)
            return await self._run_or_wait(job, await recheck.over_budget(checked, over))

    def _recheck(self, job: Job, agent: ServedAgent) -> Recheck:
        runtime = self.runtime
        present = Present(self.ledger, runtime.assess, runtime.roster, runtime.now)
        return Recheck(present, agent, job.call, job.subject)

    async def _ask_again(self, job: Job, asking: AskAgain) -> CallResult:
        # If a reviewer's edit made policy allow the call, its verdict names no approvers. Ask
        # whoever answers questions instead.
        subject, roster = asking.subject, self.runtime.roster
        terms = subject.verdict.terms if subject.verdict else ()
        terms = terms or (self.runtime.config.policy.question_terms(),)
        return await self.ledger.claims.ask_again(job, subject, terms, roster, asking.cause)

    async def _run_or_wait(self, job: Job, checked: Checked) -> CallResult:
        if isinstance(checked, AskAgain):
            return await self._ask_again(job, checked)
        if isinstance(checked, Recounted):
            return await self.ledger.claims.recount(job, checked.state)
        harmless = isinstance(checked, Ready) and checked.bound.tool.read_only
        while True:
            task = self._start_task(self._claim_and_run(job, checked))
            if result := await self._await_tool(task, job.position.run_id, harmless=harmless):
                return result
            # An earlier execution of the workflow is running the tool. Wait for its result.
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(_FOLLOW_SECONDS)
            why = activity.cancellation_details()
            if why and (harmless or not why.cancel_requested):
                raise asyncio.CancelledError
            if activity.is_worker_shutdown():
                raise expected_failure("Another worker will wait for the tool.", ())

    async def _await_tool(
        self, task: asyncio.Task[CallResult | None], run_id: str, *, harmless: bool
    ) -> CallResult | None:
        """Await a tool's task, and decide whether a cancellation of the activity stops it.

        A tool with effects goes on, since stopping it would leave its outcome unknown. A read-only
        tool is stopped, unless its workflow has continued as new or been reset. In that case the
        new execution is waiting for the tool's result.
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
            latest = await self.runtime.temporal.describe(run_id)
            return not latest.close_time and latest.run_id != activity.info().workflow_run_id
        return False

    async def _agent(self, job: Job) -> ServedAgent:
        """Find the call's agent. If this worker lacks it, fail so that another can be tried."""
        if agent := self.agents.get(job.subject.shown.agent):
            return agent
        cause = agent_is_gone(job.subject).cause
        taker = await self._passing.pass_on(job.call.row, job.ref, job.subject, cause)
        if taker is Taker.LIVE_WORKER:
            raise retry_for(taker)
        raise await self.cannot_go_on(cause)

    async def _was_cancelled(self, job: Job, checking_seconds: float) -> bool:
        """Ask Temporal whether the workflow has been cancelled, before a tool with effects starts.

        An activity learns of a cancel only by heartbeat, and by then the tool would have started.
        The workflow is not looked up if it scheduled this activity less than a second ago.
        """
        run_id, info = job.position.run_id, activity.info()
        if job.subject.shown.above and await self.stop_if_orphaned(run_id):
            return True
        waited = (info.started_time - info.scheduled_time).total_seconds() + checking_seconds
        if info.attempt == 1 and waited < _JUST_NOW_SECONDS:
            return False
        workflow = await self.runtime.temporal.describe(run_id)
        if workflow.close_time or workflow.run_id != info.workflow_run_id:
            raise run_has_ended()
        return workflow.raw_description.workflow_extended_info.cancel_requested

    async def _claim_and_run(self, job: Job, checked: Ready | CallOutcome) -> CallResult | None:
        """Claim the execution and run the tool, or end the call if `checked` is an outcome.

        Ending the call also goes through the claim, so that a refusal is never recorded for a call
        that an earlier attempt may have run. Returns None if an earlier execution of the workflow
        is still running the tool.
        """
        if isinstance(checked, Ready) and isinstance(checked.bound.tool, SubAgent):
            return await self._delegate(job, checked)
        owner = job.owner or self.new_owner()
        repeatable = isinstance(checked, Ready) and _repeatable(checked.bound.tool)
        claiming = partial(
            self.ledger.claims.claim,
            job,
            owner,
            repeatable=repeatable,
            refusal=checked if isinstance(checked, CallOutcome) else None,
            charged=checked.charged if isinstance(checked, Ready) else None,
            alone_after=checked.bound.tool.alone_after if isinstance(checked, Ready) else None,
        )
        claim = Claimed(1) if job.owner else await self._claim(job, claiming)
        if isinstance(claim, StillRunning):
            return None
        if isinstance(claim, CallResult):
            return claim
        if isinstance(claim, ClaimedByAnother) or isinstance(checked, CallOutcome):
            return await self._results.mark_unknown(job, "its worker stopped answering")
        tool = checked.bound.tool
        if not tool.read_only:
            heartbeat_details.get()[:] = [claim.progress]
        if claim.attempts > _MOST_CLAIMS:
            lost = f"its worker stopped answering {_MOST_CLAIMS} times."
            outcome = outcomes.failed(lost, harmless=tool.read_only)
            return await self._results.store(job, Result(outcome))
        if repeatable:
            try:
                return await self._run(job, checked)
            except asyncio.CancelledError:
                # Give the claim up, or a later execution of the workflow would wait for this tool.
                if not activity.is_worker_shutdown():
                    release = partial(self.ledger.claims.release, job, owner)
                    self._start_task(retry_outages(release))
                raise

        running = self._start_task(self._run(job, checked))
        if await ends_within(tool.timeout, running, tool.owner):
            return running.result()
        # A thread cannot be stopped, so a sync tool goes on, and its late result is stored.
        if tool.can_be_stopped:
            running.cancel()
        return await self._results.mark_unknown(
            job, f"it passed its timeout of {format_duration(tool.timeout)}"
        )

    async def _claim(self, job: Job, claiming: Callable[[], Awaitable[T]]) -> T:
        """Take the claim, and handle a ledger outage that leaves it unclear whether that worked.

        Once the ledger is back, look at the call. If it is unclaimed, fail the activity, so that
        the next attempt checks the call afresh: a cancel or a deny rule may have come meanwhile.
        Otherwise ask for the claim again, since it may be ours. Failing then would give an unknown
        outcome to a tool that never started.
        """
        try:
            return await claiming()
        except Unavailable:
            if await retry_outages(partial(self.ledger.claims.is_unclaimed, job)):
                raise
        return await retry_outages(claiming)

    async def _delegate(self, job: Job, ready: Ready) -> CallResult:
        """Claim a call to a sub-agent. The workflow then starts the run that this records."""
        agent, task = ready.bound.tool.name, ready.bound.values["task"]
        queue = None if agent in self.agents else self.runtime.queues.of_agent(agent)
        claiming = partial(self.ledger.claims.delegate, job, agent, task, queue, ready.charged)
        claim = await self._claim(job, claiming)
        if isinstance(claim, ClaimedByAnother):
            return await self._results.mark_unknown(job, "its worker stopped answering")
        return claim

    async def _run(self, job: Job, ready: Ready) -> CallResult:
        """Call the tool's function, and store what it returned or raised."""
        tool = ready.bound.tool
        tries, seconds = (_MOST_TRIES, tool.timeout) if _repeatable(tool) else (1, None)
        for attempt in range(tries):
            await asyncio.sleep(attempt * 0.5)
            try:
                with tracing.execute_tool(job.subject.shown, job.position.run_id, job.call.row.id):
                    async with time_limit(seconds, tool.owner) as limit:
                        returned = await ready.bound.run(ready.ctx)
            except UnfitQuestion as error:
                return await self._results.store_unasked(job, error)
            except ToolFailed as error:
                fault = str(error)
                break
            except (Exception, asyncio.CancelledError) as error:
                if isinstance(error, asyncio.CancelledError) and is_being_cancelled():
                    raise
                if isinstance(error, NoAnswer) and not _repeatable(tool):
                    return await self._results.mark_unknown(job, str(error))
                late = f"it passed its timeout of {format_duration(tool.timeout)}."
                fault = late if limit.expired() else describe(error)
                masked = shorten(job.subject.scrub(fault[:20_000]), 2000)
                where = {"run_id": job.position.run_id}
                log.warning("%s failed: %s", tool.name, masked, extra=where)
                continue
            if isinstance(returned, Ask):
                return await self._results.store_question(job, tool, returned)
            # A short string is converted here. Converting any other result may take long, or run
            # the user's code, so that is done in a thread.
            value = returned.output if isinstance(returned, SavedResult) else returned
            if type(value) is str and len(value) < _SHORT_RESULT_CHARS:
                return await self._results.store(job, result_of(returned, job.subject))
            result = await invoke(tool.owner, result_of, returned, job.subject)
            return await self._results.store(job, result)
        return await self._results.store(
            job, Result(outcomes.failed(fault, harmless=tool.read_only))
        )

    def _start_task(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task and keep a reference to it, since it may outlive its activity."""
        self._running.add(task := asyncio.create_task(work))
        task.add_done_callback(self._running.discard)
        return task


def _repeatable(tool: BaseTool) -> bool:
    return tool.read_only or tool.idempotent
