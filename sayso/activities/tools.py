"""Running a tool: check policy once more, claim the execution, and run it."""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from sayso.activities.base import Activities, activity_named, expected_failure, retry_outages
from sayso.activities.recheck import Ready, Recheck
from sayso.activities.tool_results import Execution, ToolResults
from sayso.agents.agent import SubAgent
from sayso.agents.base_tool import BaseTool, NoAnswer, ToolFailed
from sayso.agents.results import result_of
from sayso.agents.serving import ServedAgent
from sayso.agents.tools import Ask, UnfitQuestion
from sayso.agents.user_code import ends_within, invoke, is_being_cancelled, time_limit
from sayso.core import endings, ids, timeline
from sayso.core.durations import format_duration
from sayso.core.endings import Ending, Result
from sayso.core.errors import Erased, Unavailable
from sayso.core.executed import ApprovalOutdated, AskAgain, Delegated, Executed
from sayso.core.masking import scrub
from sayso.core.messages import ExecuteInput, RunInput
from sayso.core.names import CANNOT_GO_ON, Activity
from sayso.core.text import describe
from sayso.ledger.budgets import Overdrawn
from sayso.ledger.executions import Claimed, HeldByAnother, Owner, StillRunning
from sayso.runtime import tracing
from sayso.runtime.jobs.reconciler import STUCK_AT_ATTEMPT
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

T = TypeVar("T")

# A repeatable tool gets so many tries after exceptions, and so many claims after lost workers.
_MOST_TRIES = 3
_MOST_CLAIMS = 5
_FOLLOW_SECONDS = 0.5
_SHORT_RESULT_CHARS = 10_000
_JUST_NOW = timedelta(seconds=1)


class Tools(Activities):
    def __init__(self, runtime: Runtime, agents: Mapping[str, ServedAgent]) -> None:
        super().__init__(runtime, agents)
        self._results = ToolResults(runtime)
        self._running: set[asyncio.Task[Any]] = set()

    @activity_named(Activity.EXECUTE_TOOL)
    async def execute(self, input: ExecuteInput) -> Executed:
        """Run a tool, at most once unless it is repeatable, however often this is retried."""
        try:
            return await self._execute(input)
        except (Unavailable, Erased, ApplicationError):
            raise
        except Exception as error:
            log.exception("A tool's activity failed.")
            cause = f"It failed with {type(error).__name__}; the worker's log says where."
            raise await self._cannot_go_on(input.run_id, cause) from None

    async def _execute(self, input: ExecuteInput) -> Executed:
        await self.note_delay(input.run_id)
        job = Execution(input, await self.ledger.values.owned_subject(input.subject, input.run_id))
        recheck = Recheck(self.runtime, job, await self._agent(job))
        checked = await recheck.run()
        try:
            executed = await self._run_or_wait(job, checked)
        except Overdrawn as over:
            assert isinstance(checked, Ready)
            executed = await self._run_or_wait(job, await recheck.over_budget(checked, over))
        if isinstance(executed, ApprovalOutdated) and input.approval is None:
            return await recheck.already_asking()
        return executed

    async def _run_or_wait(self, job: Execution, checked: Ready | Ending | AskAgain) -> Executed:
        if isinstance(checked, AskAgain):
            return checked
        input, tool = job.input, checked.bound.tool if isinstance(checked, Ready) else None
        if tool and await self._was_cancelled(job, tool):
            checked = endings.cancelled("its run was cancelled.")
        harmless = bool(tool and tool.read_only)
        while True:
            task = self._start_task(self._claim_and_run(job, checked))
            if executed := await self._await_tool(task, input.run_id, harmless=harmless):
                return executed
            # An earlier execution of the workflow is running the tool. Wait for its result.
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(_FOLLOW_SECONDS)
            why = activity.cancellation_details()
            if why and (harmless or not why.cancel_requested):
                raise asyncio.CancelledError
            if activity.is_worker_shutdown():
                raise expected_failure("Another worker will wait for the tool.", ())

    async def _await_tool(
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
            latest = await self.runtime.temporal.describe(run_id)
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
            delayed = timeline.call_delayed(job.input.call_id, shown.tool, shown.agent)
            await self.ledger.events.add(delayed, job.input.run_id)
        if shown.agent not in self.agents.keys() | self.runtime.processes.agents.keys():
            cause = f"No worker serves the agent {shown.agent!r}."
            raise await self._cannot_go_on(job.input.run_id, cause)
        return self.agent(shown.agent)

    async def _was_cancelled(self, job: Execution, tool: BaseTool) -> bool:
        """Ask Temporal whether the run was cancelled, unless a vote has only just come.

        An activity hears of a cancel only by heartbeat, which is too late to stop it starting.
        """
        input = job.input
        if job.subject.shown.above and await self.lost_its_parent(input.run_id):
            return True
        fresh = input.voted_at and abs(datetime.now(UTC) - input.voted_at) < _JUST_NOW
        if tool.read_only or (fresh and not (tool.has_preview or tool.has_facts)):
            return False
        return await self.is_cancelled(input.run_id)

    async def _claim_and_run(self, job: Execution, checked: Ready | Ending) -> Executed | None:
        """Claim the execution and run the tool. Given an `Ending`, end the call with it instead.

        That goes through the claim too, so that a refusal never hides an attempt that has run.
        None means that an earlier execution of the workflow is still running the tool.
        """
        if isinstance(checked, Ready) and isinstance(checked.bound.tool, SubAgent):
            return await self._delegate(job, checked)
        input, info = job.input, activity.info()
        seconds = (info.start_to_close_timeout or timedelta()).total_seconds()
        worker_id = self.runtime.processes.worker_id
        owner = Owner(worker_id, info.workflow_run_id or "", uuid.uuid4().hex, seconds)
        repeatable = isinstance(checked, Ready) and _repeatable(checked.bound.tool)
        claiming = partial(
            self.ledger.executions.claim,
            *job.key,
            owner,
            repeatable=repeatable,
            refusal=checked if isinstance(checked, Ending) else None,
            approval=(input.approval, input.subject) if input.approval else None,
            unsaved=input.unsaved,
            allowed=None if input.approval else input.subject,
            spending=checked.spending if isinstance(checked, Ready) else None,
        )
        claim = await self._claim(job, claiming)
        if isinstance(claim, StillRunning):
            return None
        if not isinstance(claim, Claimed | HeldByAnother):
            return claim
        if isinstance(claim, HeldByAnother) or isinstance(checked, Ending):
            return await self._results.mark_unknown(job, "its worker stopped answering")
        tool = checked.bound.tool
        if claim.attempts > _MOST_CLAIMS:
            lost = f"its worker stopped answering {_MOST_CLAIMS} times."
            ending = endings.failed(lost, harmless=tool.read_only)
            return await self._results.store_result(job, Result(ending))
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
        return await self._results.mark_unknown(
            job, f"it passed its timeout of {format_duration(tool.timeout)}"
        )

    async def _claim(self, job: Execution, claiming: Callable[[], Awaitable[T]]) -> T:
        """Make the claim. After an outage, go on with it only if it may have been committed.

        Otherwise the activity fails, so that its next attempt checks the call afresh: a cancel or
        a deny rule may have come meanwhile. To fail with a committed claim would put it in doubt.
        """
        try:
            return await claiming()
        except Unavailable:
            if await retry_outages(partial(self.ledger.executions.is_unclaimed, *job.key)):
                raise
        return await retry_outages(claiming)

    async def _delegate(self, job: Execution, ready: Ready) -> Executed:
        """Claim a call to a sub-agent. The workflow then starts the run that this records."""
        task = await self.ledger.values.put(ready.bound.values["task"], job.input.run_id)
        start = RunInput(agent=ready.bound.tool.name, input_ref=task, ledger=self.ledger.id)
        id = ids.sub_run_id(self.ledger.values.digest_key, job.input.call_id)
        run = Delegated(run_id=id, start=start)
        claiming = partial(self.ledger.sub_runs.start, job.input, job.subject, run, ready.spending)
        claim = await self._claim(job, claiming)
        # Before a deploy this tool was a function, which claimed the call and may have run.
        if isinstance(claim, Claimed | HeldByAnother):
            return await self._results.mark_unknown(job, "its worker stopped answering")
        return claim

    async def _run(self, job: Execution, ready: Ready) -> Executed:
        """Call the tool's function, and store what it returned or raised."""
        tool = ready.bound.tool
        tries, seconds = (_MOST_TRIES, tool.timeout) if _repeatable(tool) else (1, None)
        for attempt in range(tries):
            await asyncio.sleep(attempt * 0.5)
            try:
                with tracing.execute_tool(job.subject.shown, job.input):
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
                where = {"run_id": job.input.run_id}
                log.warning("%s failed: %s", tool.name, job.masked(fault), extra=where)
                continue
            if isinstance(returned, Ask):
                return await self._results.store_question(job, tool, returned)
            # Reading any other result may take long, or run the user's code, so it gets a thread.
            if type(returned) is str and len(returned) < _SHORT_RESULT_CHARS:
                return await self._results.store_result(job, result_of(returned, job.subject))
            result = await invoke(tool.owner, result_of, returned, job.subject)
            return await self._results.store_result(job, result)
        return await self._results.store_result(
            job, Result(endings.failed(fault, harmless=tool.read_only))
        )

    def _start_task(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task and keep a reference to it, since it may outlive its activity."""
        self._running.add(task := asyncio.create_task(work))
        task.add_done_callback(self._running.discard)
        return task


def _repeatable(tool: BaseTool) -> bool:
    return tool.read_only or tool.idempotent
