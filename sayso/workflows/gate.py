"""The gate: all the requests of one workflow, and how that workflow stops or continues as new."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

from temporalio import workflow

from sayso.core import machine
from sayso.core.decisions import Action
from sayso.core.messages import RawSignal, RequestSpec
from sayso.core.names import Activity
from sayso.core.requests import RequestState
from sayso.core.text import shorten
from sayso.workflows import legacy
from sayso.workflows.handover import Handover
from sayso.workflows.request_loop import RequestLoop
from sayso.workflows.scheduler import Scheduler
from sayso.workflows.signal_queue import SignalQueue
from sayso.workflows.temporal_ui import TemporalUi

T = TypeVar("T")


class Gate:
    """Runs a `RequestLoop` for each open request. Closing the gate cancels them all."""

    def __init__(self, agent: str, carried_over: Sequence[RawSignal]) -> None:
        self.scheduler = Scheduler()
        self.signals = SignalQueue(self.scheduler)
        self.ui = TemporalUi(agent)
        self.close_reason: str | None = None
        """Why the workflow is stopping. Once it is set, nothing new may start."""
        self.cancel_requested = False
        self._loops: dict[str, RequestLoop] = {}
        self._cancelled: dict[str, str] = {}
        # A new execution redoes the present turn. So continue as new only after some progress,
        # which is a finished turn or a request's second sleep, or it could repeat for ever.
        self._progressed = False
        self._slept: set[str] = set()
        self._draining = False
        """Whether to start no more reminders, and to continue as new even while tools run."""
        self.signals.carry_over(carried_over)
        # A new seed is the one sign of a reset that workflow code gets.
        workflow.register_random_seed_callback(self._on_reset)

    async def run(self, main: Coroutine[Any, Any, T]) -> T | None:
        """Run the workflow's main coroutine, and return its result or None to continue as new.

        A cancellation closes the gate and does not interrupt `main`, so that it can record its
        end. To continue as new, `main` is dropped at a moment when no activity is running, or
        none but tools. The next execution finds its place again in the ledger, and waits there for
        any tool that is still running.
        """
        task = asyncio.create_task(main)

        def ready() -> bool:
            due = self._progressed and workflow.info().is_continue_as_new_suggested()
            idle = self.scheduler.is_idle(but_for_tools=self._draining)
            return idle and (task.done() or ((due or self._draining) and not self.close_reason))

        await self._until(ready)
        if not task.done() and not legacy.outruns_cancels():
            # The SDK acts on a task's signals before it delivers that task's cancel, and Temporal
            # does not pass a cancel on to the next execution. Continuing now could lose one.
            self.scheduler.background(self.scheduler.local_activity(Activity.LET_CANCEL_IN, None))
            await self._until(ready)
        if not task.done():
            task.cancel()
            return None
        self.signals.detach_all()
        await self._until(ready)
        return task.result()

    def receive(self, action: Action, payload: object, data: bytes) -> None:
        """Queue a decision's signal for its request to judge."""
        self.signals.receive(action, payload, data)
        self.drain_if_long()

    async def ask(
        self, id: str, spec: RequestSpec, *, hand_over: bool = False, **fields: Any
    ) -> RequestState:
        """Open a request and wait until it is settled. `fields` are those of `Request`."""
        opened_by = fields.pop("opened_by", None)
        about: dict[str, Any] = {
            "kind": spec.kind,
            "subject": spec.subject,
            "choices": spec.choices,
        }
        about |= {"multiple": spec.multiple, "has_form": spec.has_form}
        state = machine.open_request(spec.terms, workflow.now(), id=id, **about, **fields)
        return await self.settle(state, spec.summary, opened_by, hand_over=hand_over)

    async def settle(
        self,
        state: RequestState,
        summary: str,
        opened_by: str | None = None,
        reopen: RequestSpec | None = None,
        hand_over: bool = False,
    ) -> RequestState:
        """Record a request unless the ledger has it, and wait until it is settled.

        With `reopen`, an approved request is first made pending again. With `hand_over`, the
        result may be an approval that is not saved yet, and the caller must look for a `handover`.
        """
        loop = RequestLoop(state, summary, self.signals, hand_over)
        loop.cancel_reason = self.close_reason or self._cancelled.get(state.id)
        self._loops[state.id] = loop
        self.signals.attach(state.id)
        if reopen:
            await loop.change(machine.reopen(state, reopen.subject, reopen.terms, workflow.now()))
        else:
            self.ui.indexed = (await loop.open(opened_by)).indexed
        state = await loop.until_settled(lambda: self._on_idle(loop))
        if loop.handover:
            self.scheduler.background(self._finish_handover(loop, loop.handover))
        else:
            self._remove(state.id)
        return state

    def handover(self, request_id: str | None) -> Handover | None:
        loop = self._loops.get(request_id or "")
        return loop.handover if loop else None

    def cancel(self, request_id: str, reason: str) -> None:
        """Cancel one request, now or as soon as it opens."""
        self._cancelled[request_id] = reason
        if loop := self._loops.get(request_id):
            loop.cancel_reason = reason

    def close(self, reason: str) -> None:
        """Cancel every request, and let nothing new start. The first reason stands."""
        self.close_reason = self.close_reason or reason
        for loop in self._loops.values():
            loop.cancel_reason = self.close_reason

    async def unless_closed(
        self, work: Coroutine[Any, Any, T], or_when: Callable[[], bool] = lambda: False
    ) -> T:
        """Await an activity, and cancel it if the gate closes or `or_when` becomes true."""
        task = asyncio.create_task(work)
        await workflow.wait_condition(lambda: task.done() or bool(self.close_reason) or or_when())
        task.cancel()
        await workflow.wait_condition(task.done)
        return task.result()

    async def between_turns(self) -> None:
        """Park here if history has grown long, until `run` cancels us to continue as new."""
        self._progressed = True
        if workflow.info().is_continue_as_new_suggested():
            await workflow.wait_condition(lambda: bool(self.close_reason))

    async def _until(self, ready: Callable[[], bool]) -> None:
        # Check again after waking, since another task may have run first and started something.
        while not ready():
            try:
                await workflow.wait_condition(ready)
            except asyncio.CancelledError:
                self.cancel_requested = True
                # Temporal puts words of its own before the reason that a parent gives its child.
                reason = workflow.cancellation_reason() or "cancelled in Temporal"
                if reason.startswith("Cancel requested by workflow"):
                    reason = reason.partition(" with reason: ")[2] or reason
                self.close(shorten(reason, 300))

    async def _finish_handover(self, loop: RequestLoop, handover: Handover) -> None:
        await loop.finish_handover(handover)
        self._remove(loop.state.id)
        handover.accepted = loop.state == handover.unsaved.state

    def _remove(self, request_id: str) -> None:
        del self._loops[request_id]
        self._slept.discard(request_id)
        self.signals.detach(request_id)
        self._update_ui()

    def _on_idle(self, loop: RequestLoop) -> bool:
        self._progressed = self._progressed or loop.state.id in self._slept
        self._slept.add(loop.state.id)
        self._update_ui()
        if self._progressed:
            self.drain_if_long()
        return self._draining

    def drain_if_long(self) -> None:
        """Make way for continue-as-new. A busy workflow might never be idle by chance."""
        if workflow.info().is_continue_as_new_suggested():
            self._draining = not legacy.cannot_drain()

    def _update_ui(self) -> None:
        loops = self._loops.values()
        self.ui.show([(loop.state, loop.summary) for loop in loops if loop.state.pending])

    def _on_reset(self, seed: int) -> None:
        for loop in self._loops.values():
            loop.must_reload = True
