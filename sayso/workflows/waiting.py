"""What runs and external requests share: signals, waiting on a request, and continue-as-new."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError

from sayso.core.wire.activity_payloads import ChoreInput, HandSignal, HandSignals
from sayso.core.wire.handovers import PASSED_ON
from sayso.core.wire.lanes import Lane
from sayso.core.wire.names import NEW_MESSAGE, WAKE_SIGNAL, Activity
from sayso.core.wire.signals import Serials, cancel_reason, commit_in, first_batch, require_decoded
from sayso.core.wire.steps import Chore, Wait
from sayso.core.wire.workflow_inputs import RunInput
from sayso.workflows.calling import LedgerActivities, cause_of, failure_of, label, run_activity
from sayso.workflows.temporal_ui import TemporalUi

T = TypeVar("T")

_FEW_TRIES = RetryPolicy(maximum_attempts=5)


def raw_signal(name: str, description: str) -> Callable[..., None]:
    """Define a signal handler that takes any payload, so that a malformed one can be reported.

    The SDK drops a signal that it cannot decode, and too many arguments fail the workflow task. So
    the handler declares one raw argument, and accepts any number.
    """

    # The SDK reads this signature, which `wraps` puts on the handler. It recognises `self` only
    # while that has no annotation.
    def declared(self, payload: RawValue) -> None: ...  # type: ignore[no-untyped-def]

    @functools.wraps(declared)
    def handler(self: "WaitingWorkflow", *payloads: Any) -> None:
        payload = payloads[0].payload if len(payloads) == 1 else None
        require_decoded(payload.metadata.get("encoding", b"") if payload else b"")
        self.receive(name, payload.data if payload else b"")

    handler.__name__ = name
    return workflow.signal(name=name, description=description)(handler)


class WaitingWorkflow:
    """The base of a workflow that waits on requests.

    A signal has one of two senders. Sayso sends one after the ledger has committed a decision, and
    that signal only wakes the wait. It is recognised by a field that names the committed status,
    and forging that field causes one more read of the ledger, and nothing else.

    An operator may send a signal by hand, from the Temporal UI or CLI. It goes to an activity,
    which commits it as the API would. Anyone can type any name there, so the activity refuses all
    but `reject` unless the config has `trust_temporal_signals`.
    """

    approve = raw_signal("approve", "{request_id, by, revision?, comment?, arguments?, grant?}")
    reject = raw_signal("reject", "{request_id, by, reason?, stop_run?}")
    reply = raw_signal("reply", "{request_id, by, answer or value}")
    reassign = raw_signal("reassign", "{request_id, by, to, from?, reason?}")
    wake = raw_signal(WAKE_SIGNAL, "Makes the workflow read the ledger again.")

    def __init__(self, agent: str) -> None:
        self.ui = TemporalUi(agent)
        self.ledger_activity = LedgerActivities()
        self.unstored_input: RunInput | None = None
        """A run's input. It is passed to activities until the ledger is known to have stored it."""
        self.cancel_reason: str | None = None
        self.wakes = 0
        """Counts the signals that matched no present wait, after which every wait is read again.

        Callers note the count, as `wakes_seen`, before an activity reads the ledger. If it has
        risen by the time they would wait, the activity's answer may be stale, so they do not wait.
        """
        self.messages = 0
        """Counts the signals that say that a message wants an answer."""
        self.has_progressed = False
        """Whether this execution has done anything. Until then, it does not continue as new."""
        self.is_finishing = False
        self.next_task_queue: str | None = None
        """Setting this makes the workflow continue as new, on that task queue."""
        self._waits: dict[str, Wait] = {}
        self._signalled: dict[str, str] = {}
        """The last status that was signalled for each request, until its wait takes it."""
        self._fired_for: dict[str, datetime] = {}
        """For each request, the time for which its timer last fired."""
        self._chores: dict[Chore, asyncio.Task[None]] = {}
        """The running activities that ask a decider or check an edit, beside the waits."""
        self._by_hand: list[HandSignal] = []
        """The signals that were sent by hand, and that the ledger has not judged yet."""
        self._serials = Serials(workflow.info().continued_run_id)
        """Gives each of those an id, so that one which a reset delivers again counts once."""
        self._uninterruptible = 0
        """How many calls of `in_this_execution` are under way."""
        # After a reset the ledger may be ahead. A new seed is the only sign of a reset that
        # workflow code gets.
        workflow.register_random_seed_callback(lambda seed: self._wake_all())

    def receive(self, name: str, data: bytes) -> None:
        """Wake a wait if Sayso sent the signal. Otherwise queue it for the ledger to judge."""
        self.has_progressed = True
        if (commit := commit_in(name, data)) == (NEW_MESSAGE, ""):
            self.messages += 1
        elif commit:
            self._wake(*commit)
        else:
            self._by_hand.append(self._serials.identify(name, data))

    async def wait(self, wait: Wait, wakes_seen: int) -> str | None:
        """Wait for a signal, or for the next reminder or deadline. Return as `until_woken`."""
        id, seconds = wait.request_id, wait.seconds
        # The ledger gives a time (`until`) and the time left (`seconds`). Prefer the time, since
        # the time left is stale if no worker was up for a while. If a timer for it has already
        # fired, Temporal's clock is ahead of the ledger's, and only the time left is of use.
        if wait.until and self._fired_for.get(id) != wait.until:
            seconds = min(seconds, (wait.until - workflow.now()).total_seconds())
        summary = f"{'Deadline' if wait.until == wait.deadline else 'Reminder'}: {wait.summary}"
        # Timers have whole milliseconds. Rounding down would wake just too early.
        timeout = max(seconds, 0) + 0.001 if wait.until else None
        status = await self.until_woken(id, wakes_seen, timeout, summary)
        if status is None and wait.until:
            self._fired_for[id] = wait.until
        return status

    async def until_woken(
        self, id: str | None, wakes_seen: int, seconds: float | None = None, summary: str = ""
    ) -> str | None:
        """Wait for a signal about a request or a sub-agent's run, and return the status it names.

        An empty status means "read the ledger again", and None means that the timer fired. With
        no `id`, only a signal that wakes every wait ends this one.
        """

        def is_woken() -> bool:
            return id in self._signalled or self.wakes != wakes_seen

        try:
            if not is_woken():
                await workflow.wait_condition(
                    is_woken, timeout=seconds, timeout_summary=label(summary) or None
                )
        except TimeoutError:
            return None
        finally:
            self.has_progressed = True
        return self._signalled.pop(id, "") if id else ""

    def track_wait(self, key: str, wait: Wait | None) -> None:
        """Show a wait in the Temporal UI and start its chores. None removes the wait at `key`."""
        before = self._waits.get(key) if wait else self._waits.pop(key, None)
        if wait:
            self._waits[key] = wait
        wanted = wait.chores if wait else ()
        for chore in before.chores if before else ():
            if chore not in wanted and (task := self._chores.pop(chore, None)):
                task.cancel()
        for chore in wanted:
            if chore not in self._chores:
                self._chores[chore] = asyncio.create_task(self._do_chore(chore))
        if wait or before:
            self.ui.show(self._waits.values())

    async def between_turns(self) -> None:
        """Wait until signals sent by hand are in the ledger, so that the next turn reads them.

        If the history is long this does not return, because `drive` continues as new.
        """
        if self._by_hand or self._should_continue_as_new():
            await workflow.wait_condition(
                lambda: not (self._by_hand or self._should_continue_as_new())
            )

    async def in_this_execution(self, work: Awaitable[T]) -> T:
        """Await work, and put off continue-as-new meanwhile, since that would repeat the work."""
        self._uninterruptible += 1
        try:
            return await work
        finally:
            self._uninterruptible -= 1

    async def drive(self, main: Coroutine[Any, Any, T]) -> T | None:
        """Run `main`, and have signals sent by hand judged. Return None to continue as new.

        A cancel sets `cancel_reason` and does not interrupt `main`, which must record its end.
        """
        task = asyncio.create_task(main)

        def is_over() -> bool:
            return task.done() and not self.ledger_activity.running

        def must_continue() -> bool:
            is_busy = (
                self._uninterruptible
                or self.ledger_activity.running
                or self.cancel_reason
                or self.is_finishing
            )
            return self._should_continue_as_new() and not (is_busy or task.done())

        # Each round sleeps until `main` ends, a signal comes by hand, or the history grows long.
        while self._by_hand or not is_over():
            await self._wait_noting_cancel(
                lambda: is_over() or bool(self._by_hand) or must_continue()
            )
            # Before continue-as-new the activity runs even with no signals, to give a cancel time
            # to arrive. The SDK delivers a cancel last in its workflow task, and Temporal does not
            # pass a cancel on to the next execution.
            if self._by_hand or not task.done():
                judging = asyncio.create_task(self._judge_signals())
                await self._wait_noting_cancel(judging.done)
                judging.result()
                if must_continue() and not self._by_hand:
                    break
        self.ledger_activity.is_closed = True
        return task.result() if task.done() else None

    def _should_continue_as_new(self) -> bool:
        """Follow Temporal's advice, but only after progress, or the workflow could loop."""
        is_advised = self.has_progressed and workflow.info().is_continue_as_new_suggested()
        return is_advised or bool(self.next_task_queue)

    def _wake(self, id: str, status: str) -> None:
        """Wake the wait for `id`. If there is none, the ledger may be ahead, so wake every wait."""
        if id:
            self._signalled[id] = status
        if all(wait.request_id != id for wait in self._waits.values()):
            self._wake_all()

    def _wake_all(self) -> None:
        self.wakes += 1

    async def _wait_noting_cancel(self, ready: Callable[[], bool]) -> None:
        while not ready():
            try:
                await workflow.wait_condition(ready)
            except asyncio.CancelledError:
                self.cancel_reason = cancel_reason(workflow.cancellation_reason())
                self._wake_all()

    async def _judge_signals(self) -> None:
        batch = first_batch(self._by_hand)
        input = HandSignals(start=self.unstored_input, signals=batch)
        for request_id in await self.ledger_activity(Activity.JUDGE_SIGNALS, input, list[str]):
            self._wake(request_id, "")
        del self._by_hand[: len(batch)]

    async def _do_chore(self, chore: Chore) -> None:
        """Have a worker consult a decider or judge queued edits. Then read the request again.

        A chore that is no longer wanted is abandoned, and the ledger ignores what it finds. Often
        it has just ended, and a cancel would then stall Temporal's time-skipping test server.
        """
        name, input = Activity.REVIEW_REQUEST, ChoreInput(chore=chore)
        summary = f"Ask {chore.decider}" if chore.decider else "Check an edit or a form"
        abandon = workflow.ActivityCancellationType.ABANDON
        try:
            await self.in_this_execution(
                run_activity(name, input, None, Lane.GATE, summary, 3600, _FEW_TRIES, abandon)
            )
        except ActivityError as error:
            if chore not in self._chores:  # It was abandoned.
                return
            if not failure_of(error, PASSED_ON):  # If it was, reading the request starts it again.
                with suppress(ActivityError):
                    await self.ledger_activity(name, input.but(failure=cause_of(error)))
        if self._chores.pop(chore, None):
            self._wake(chore.request_id, "")
