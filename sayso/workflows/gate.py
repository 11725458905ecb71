"""The gate: every request of one workflow. The agent run and the lone request both use it."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

from temporalio import workflow

from sayso.core import machine
from sayso.core.messages import Asking, Inbound
from sayso.core.requests import RequestState
from sayso.core.text import shorten
from sayso.workflows.display import Display
from sayso.workflows.handover import Handover
from sayso.workflows.mailbox import Mailbox
from sayso.workflows.steps import Steps
from sayso.workflows.wait import Wait

T = TypeVar("T")


class Gate:
    def __init__(self, agent: str, carried: Sequence[Inbound]) -> None:
        self.steps = Steps()
        self.mailbox = Mailbox(self.steps)
        self.display = Display(agent)
        self.closed: str | None = None
        """Why nothing more may start, once that is so."""
        self.cancel_requested = False
        self._waits: dict[str, Wait] = {}
        self._withdrawn: dict[str, str] = {}
        # Continuing as new redoes the present turn, so without progress it could go on forever.
        self._progressed = False
        self._idled: set[str] = set()
        for inbound in carried:
            self.mailbox.receive(inbound)
        # A new seed is the one sign of a reset that workflow code gets.
        workflow.register_random_seed_callback(self._on_reset)

    async def ask(
        self, id: str, asking: Asking, *, hasty: bool = False, **fields: Any
    ) -> RequestState:
        """Open a request and wait until it is settled. `fields` are those of `RequestState`."""
        opened_by = fields.pop("opened_by", None)
        about = {"kind": asking.kind, "subject": asking.subject, "choices": asking.choices}
        state = machine.open_request(asking.terms, workflow.now(), id=id, **about, **fields)
        return await self.hold(state, asking.summary, opened_by, hasty=hasty)

    async def hold(
        self,
        state: RequestState,
        summary: str,
        opened_by: str | None = None,
        changed: Asking | None = None,
        hasty: bool = False,
    ) -> RequestState:
        """Record a request unless the ledger has it, and wait until it is settled.

        With `changed`, an approved request is first opened again. A `hasty` caller may get an
        approval that is not saved yet, and must see to its `handover`.
        """
        wait = self._waits[state.id] = Wait(state, summary, self.steps, self.mailbox, hasty=hasty)
        wait.withdrawn = self.closed or self._withdrawn.get(state.id)
        self.mailbox.hold(state.id)
        if changed:
            await wait.change(machine.reopen(state, changed.subject, changed.terms, workflow.now()))
        else:
            self.display.indexed = (await wait.open(opened_by)).indexed
        state = await wait.until_settled(lambda: self._on_idle(state.id))
        if wait.handover:
            self.steps.chore(self._catch_up(wait, wait.handover))
        else:
            self._let_go(state.id)
        return state

    def handover(self, request_id: str | None) -> Handover | None:
        wait = self._waits.get(request_id or "")
        return wait.handover if wait else None

    def withdraw(self, request_id: str, reason: str) -> None:
        """Cancel one request, now or as soon as it opens."""
        self._withdrawn[request_id] = reason
        if wait := self._waits.get(request_id):
            wait.withdrawn = reason

    def close(self, reason: str) -> None:
        """Cancel every request. The first reason stands."""
        self.closed = self.closed or reason
        for wait in self._waits.values():
            wait.withdrawn = self.closed

    async def unless_closed(
        self, work: Coroutine[Any, Any, T], needless: Callable[[], bool] = lambda: False
    ) -> T:
        """Await an activity, and ask it to stop if the gate closes or it becomes `needless`."""
        task = asyncio.create_task(work)
        await workflow.wait_condition(lambda: task.done() or bool(self.closed) or needless())
        task.cancel()
        await workflow.wait_condition(task.done)
        return task.result()

    async def checkpoint(self) -> None:
        """Between turns: let `attend` continue as new, if history has grown long."""
        self._progressed = True
        if workflow.info().is_continue_as_new_suggested():
            await workflow.wait_condition(lambda: bool(self.closed))

    async def attend(self, story: Coroutine[Any, Any, T]) -> T | None:
        """Run a workflow's story. None means continue as new, with `mailbox.unanswered()`.

        Cancellation closes the gate rather than interrupting the story, which so ends in order.
        The story may be dropped whenever no activity is in flight, because the ledger lets the
        next execution pick it up.
        """
        task = asyncio.create_task(story)

        def ready() -> bool:
            quiet = self.steps.chores_done() and not self.steps.in_flight
            due = self._progressed and workflow.info().is_continue_as_new_suggested()
            return quiet and (task.done() or (due and not self.closed))

        await self._until(ready)
        if not task.done():
            task.cancel()
            return None
        self.mailbox.release_all()
        await self._until(ready)
        return task.result()

    async def _until(self, ready: Callable[[], bool]) -> None:
        # Checked again after waking, since another task may have run first and begun something.
        while not ready():
            try:
                await workflow.wait_condition(ready)
            except asyncio.CancelledError:
                self.cancel_requested = True
                self.close(shorten(workflow.cancellation_reason() or "cancelled in Temporal", 300))

    async def _catch_up(self, wait: Wait, handover: Handover) -> None:
        await wait.catch_up(handover)
        self._let_go(wait.state.id)
        handover.stands = wait.state == handover.saving.state

    def _let_go(self, request_id: str) -> None:
        del self._waits[request_id]
        self._idled.discard(request_id)
        self.mailbox.release(request_id)
        self._show()

    def _on_idle(self, request_id: str) -> None:
        self._progressed = self._progressed or request_id in self._idled
        self._idled.add(request_id)
        self._show()

    def _show(self) -> None:
        waits = self._waits.values()
        self.display.show([(wait.state, wait.summary) for wait in waits if wait.state.pending])

    def _on_reset(self, seed: int) -> None:
        for wait in self._waits.values():
            wait.stale = True
