"""What both workflows share: taking signals, waiting on a request, and continuing as new."""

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
from sayso.core.wire.lanes import Lane
from sayso.core.wire.names import WAKE_SIGNAL, Activity
from sayso.core.wire.signals import Serials, cancel_reason, first_batch, news_in, require_decoded
from sayso.core.wire.steps import Chore, Wait
from sayso.core.wire.workflow_inputs import RunInput
from sayso.workflows.calling import LedgerCalls, cause_of, in_lane, label
from sayso.workflows.temporal_ui import TemporalUi

T = TypeVar("T")

_FEW_TRIES = RetryPolicy(maximum_attempts=5)


def raw_signal(name: str, description: str) -> Callable[..., None]:
    """Define a handler that passes on whatever it is sent, so that even a bad signal is answered.

    The SDK drops a signal that it cannot decode, and too many arguments fail the workflow task. So
    this declares one raw argument, and accepts any number.
    """

    # The SDK recognises `self` only while it has no annotation.
    def declared(self, payload: RawValue) -> None: ...  # type: ignore[no-untyped-def]

    @functools.wraps(declared)
    def handler(self: "Gate", *payloads: Any) -> None:
        payload = payloads[0].payload if len(payloads) == 1 else None
        require_decoded(payload.metadata.get("encoding", b"") if payload else b"")
        self.receive(name, payload.data if payload else b"")

    handler.__name__ = name
    return workflow.signal(name=name, description=description)(handler)


class Gate:
    """The base of a workflow that waits on requests."""

    approve = raw_signal("approve", "{request_id, by, revision?, comment?, arguments?, grant?}")
    reject = raw_signal("reject", "{request_id, by, reason?, stop_run?}")
    reply = raw_signal("reply", "{request_id, by, answer or value}")
    reassign = raw_signal("reassign", "{request_id, by, to, from?, reason?}")
    wake = raw_signal(WAKE_SIGNAL, "Has the workflow read the ledger again.")

    def __init__(self, agent: str) -> None:
        self.ui = TemporalUi(agent)
        self.on_ledger = LedgerCalls()
        self.start: RunInput | None = None
        """A run's input, while the ledger may still lack it."""
        self.cancel_reason: str | None = None
        self.wakes = 0
        """Rises when every wait must be read again. Note it before each read of the ledger."""
        self.has_progressed = self.is_ending = False
        self._waits: dict[str, Wait] = {}
        self._news: dict[str, str] = {}
        """The last status that was signalled for each request, until its wait takes it."""
        self._rang: dict[str, datetime] = {}
        self._chores: dict[Chore, asyncio.Task[None]] = {}
        self._by_hand: list[HandSignal] = []
        self._serials = Serials(workflow.info().continued_run_id)
        self._holds = 0
        # A new seed is the one sign of a reset that workflow code gets.
        workflow.register_random_seed_callback(lambda seed: self._note("", ""))

    def receive(self, name: str, data: bytes) -> None:
        """Take news of a commit, or keep a signal that was sent by hand for the ledger to judge."""
        self.has_progressed = True
        if news := news_in(name, data):
            self._note(*news)
        else:
            self._by_hand.append(self._serials.identify(name, data))

    async def wait(self, wait: Wait, seen: int) -> str:
        """Wait for a signal, or for the next reminder or deadline. Return any signalled status."""
        id, seconds = wait.request_id, wait.seconds
        # `seconds` is stale if no worker was up. `until` rings early if Temporal's clock is fast.
        if wait.until and self._rang.get(id) != wait.until:
            seconds = min(seconds, (wait.until - workflow.now()).total_seconds())
        summary = f"{'Deadline' if wait.until == wait.deadline else 'Reminder'}: {wait.summary}"
        # Timers have whole milliseconds. Rounding down would wake just too early.
        timeout = max(seconds, 0) + 0.001 if wait.until else None
        status = await self.until_woken(id, seen, timeout, summary)
        if status is None and wait.until:
            self._rang[id] = wait.until
        return status or ""

    async def until_woken(
        self, id: str, seen: int, seconds: float | None = None, summary: str = ""
    ) -> str | None:
        """Wait for news of a request or a sub-agent's run. None means that the timer fired."""

        def is_woken() -> bool:
            return id in self._news or self.wakes != seen

        try:
            if not is_woken():
                await workflow.wait_condition(
                    is_woken, timeout=seconds, timeout_summary=label(summary) or None
                )
        except TimeoutError:
            return None
        finally:
            self.has_progressed = True
        return self._news.pop(id, "")

    def show(self, key: str, wait: Wait | None) -> None:
        """Put a wait in the Temporal UI and start its chores, or with None take it away."""
        before = self._waits.get(key) if wait else self._waits.pop(key, None)
        if wait:
            self._waits[key] = wait
        wanted = wait.chores if wait else ()
        for chore in before.chores if before else ():
            if chore not in wanted and (task := self._chores.pop(chore, None)):
                task.cancel()
        for chore in wanted:
            if chore not in self._chores:
                self._chores[chore] = asyncio.create_task(self._do(chore))
        if wait or before:
            self.ui.show(self._waits.values())

    async def between_turns(self) -> None:
        """Let messages reach the ledger. If the history is long, stay here for continue-as-new."""
        if self._by_hand or self._is_long():
            await workflow.wait_condition(lambda: not (self._by_hand or self._is_long()))

    async def holding(self, work: Awaitable[T]) -> T:
        """Put off continue-as-new during work that the next execution would have to repeat."""
        self._holds += 1
        try:
            return await work
        finally:
            self._holds -= 1

    async def drive(self, main: Coroutine[Any, Any, T]) -> T | None:
        """Run `main` and judge the signals sent by hand. None means: continue as new.

        A cancel sets `cancel_reason` and does not interrupt `main`, which must record its end.
        """
        task = asyncio.create_task(main)

        def is_over() -> bool:
            return task.done() and not self.on_ledger.running

        def must_continue() -> bool:
            is_busy = self._holds or self.on_ledger.running or self.cancel_reason or self.is_ending
            return self._is_long() and not (is_busy or task.done())

        while self._by_hand or not is_over():
            await self._until(lambda: is_over() or bool(self._by_hand) or must_continue())
            # Before continue-as-new this runs even with no signals. The SDK delivers a cancel last
            # in its workflow task, and Temporal does not pass one on to the next execution.
            if self._by_hand or not task.done():
                judging = asyncio.create_task(self._judge_signals())
                await self._until(judging.done)
                judging.result()
                if must_continue() and not self._by_hand:
                    break
        self.on_ledger.is_closed = True
        return task.result() if task.done() else None

    def _is_long(self) -> bool:
        """Tell whether to continue as new. Without progress, that could repeat for ever."""
        return self.has_progressed and workflow.info().is_continue_as_new_suggested()

    def _note(self, id: str, status: str) -> None:
        """Wake one wait. News of anything else means that this workflow may be behind."""
        if id:
            self._news[id] = status
        if all(wait.request_id != id for wait in self._waits.values()):
            self.wakes += 1

    async def _until(self, ready: Callable[[], bool]) -> None:
        while not ready():
            try:
                await workflow.wait_condition(ready)
            except asyncio.CancelledError:
                self.cancel_reason = cancel_reason(workflow.cancellation_reason())
                self.wakes += 1

    async def _judge_signals(self) -> None:
        batch = first_batch(self._by_hand)
        input = HandSignals(start=self.start, signals=batch)
        for request_id in await self.on_ledger(Activity.JUDGE_SIGNALS, input, list[str]):
            self._note(request_id, "")
        del self._by_hand[: len(batch)]

    async def _do(self, chore: Chore) -> None:
        """Have a worker consult a decider or judge queued edits. Then read the request again."""
        name, input = Activity.REVIEW_REQUEST, ChoreInput(chore=chore)
        summary = f"Ask {chore.decider}" if chore.decider else "Check an edit or a form"
        try:
            await self.holding(in_lane(name, input, None, Lane.GATE, summary, 3600, _FEW_TRIES))
        except ActivityError as error:
            if chore not in self._chores:  # It was cancelled.
                return
            with suppress(ActivityError):
                await self.on_ledger(name, input.but(failure=cause_of(error)))
        if self._chores.pop(chore, None):
            self._note(chore.request_id, "")
