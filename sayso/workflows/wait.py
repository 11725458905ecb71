"""One request's wait: it feeds signals, opinions and time to the state machine."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import reduce

from temporalio import workflow
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ActivityError, WorkflowAlreadyStartedError

from sayso.core import machine, notices
from sayso.core.decisions import Approval, Receipt, Refusal
from sayso.core.messages import (
    NOTICE_WORKFLOW,
    ConsultInput,
    Edited,
    EditInput,
    Opened,
    OpenInput,
    Saved,
    SaveInput,
    Step,
)
from sayso.core.people import Principal
from sayso.core.requests import Opinion, RequestState
from sayso.workflows.handover import HANDOVER_SECONDS, Handover
from sayso.workflows.mailbox import Letter, Mailbox
from sayso.workflows.steps import Steps, cause_of, label

_A_FEW_TRIES = RetryPolicy(maximum_attempts=5)


class Wait:
    def __init__(
        self, state: RequestState, summary: str, steps: Steps, mailbox: Mailbox, *, hasty: bool
    ) -> None:
        """A `hasty` wait ends on a signal's approval without saving it, and leaves `handover`."""
        self.state = state
        self.summary = summary
        self.withdrawn: str | None = None
        """Set from outside, with the reason, to cancel the request."""
        self.stale = False
        """Set from outside when the ledger may be ahead, as it is after a reset."""
        self.handover: Handover | None = None
        self._hasty = hasty
        self._steps = steps
        self._mailbox = mailbox
        self._consulting: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._advice: list[tuple[str, int, list[Opinion], datetime]] = []
        self._sent: set[str] = set()

    async def open(self, opened_by: str | None) -> Opened:
        """Record the request, or take up the record that is there."""
        opening = OpenInput(state=self.state, opened_by=opened_by)
        opened: Opened = await self._steps.record(Step.OPEN_REQUEST, opening, Opened)
        self.state = opened.stored or self.state
        await self.change(reduce(machine.use_grant, opened.grants, self.state))
        return opened

    async def until_settled(self, on_idle: Callable[[], None]) -> RequestState:
        """Each pass does one thing, so a pass that loses to the ledger is simply made again."""
        while self.state.pending:
            now = workflow.now()
            if self.stale:
                self.stale = False
                self.state = await self._steps.record(
                    Step.LOAD_REQUEST, self.state.id, RequestState
                )
            elif self.withdrawn:
                await self.change(machine.cancel(self.state, self.withdrawn, now))
            elif letter := self._mailbox.first(self.state.id):
                # Letters come before the clock: one may have arrived in time with no worker up.
                await (self._read(letter) if letter.screened else self._until_screened(letter))
            elif self._advice:
                rule, revision, opinions, at = self._advice[0]
                timely = machine.advance(self.state, at)
                if await self.change(machine.advise(timely, rule, revision, opinions, at)):
                    del self._advice[0]
            elif (later := machine.advance(self.state, now)) != self.state:
                await self.change(later)
            else:
                self._consult_deciders()
                self._notify()
                on_idle()
                await self._sleep(machine.next_wake(self.state) - now)
        for task in self._consulting.values():
            task.cancel()
        if not self.handover:
            self._notify()
        return self.state

    async def catch_up(self, handover: Handover) -> None:
        """Leave the approval to the tool's claim for a moment, and then save it if need be.

        The reviewer waits for this write, as do any later letters. Both writers may make it.
        """
        letter = self._mailbox.first(self.state.id)
        assert letter

        def due() -> bool:
            others_wait = self._mailbox.count(self.state.id) > 1
            return handover.claimed is not None or others_wait or bool(self.withdrawn)

        with suppress(TimeoutError):
            await workflow.wait_condition(
                due, timeout=HANDOVER_SECONDS, timeout_summary="Record the approval"
            )
        if handover.claimed or await self._save(handover.saving):
            self._mailbox.remove(letter)
        self._notify()

    async def change(self, state: RequestState, receipt: Receipt | None = None) -> bool:
        """Write a new state. False if the ledger had moved on; its state is then ours."""
        state = notices.announce(state)
        if state == self.state:
            if receipt:
                await self._mailbox.note(receipt)
            return True
        return await self._save(self._next(state, receipt))

    def _next(self, state: RequestState, receipt: Receipt | None) -> SaveInput:
        return SaveInput(state=state.but(version=self.state.version + 1), receipt=receipt)

    async def _save(self, saving: SaveInput) -> bool:
        saved: Saved = await self._steps.record(Step.SAVE_REQUEST, saving, Saved)
        self.state = saved.stored or saving.state
        return saved.stored is None or saved.refused_before

    async def _sleep(self, time: timedelta) -> None:
        def woken() -> bool:
            letter = self._mailbox.first(self.state.id)
            return bool(letter or self._advice or self.withdrawn or self.stale)

        last = machine.next_wake(self.state) == self.state.expires_at
        with suppress(TimeoutError):
            await workflow.wait_condition(
                woken,
                # Timers have whole milliseconds. Rounding down would wake just too early.
                timeout=time + timedelta(milliseconds=1),
                timeout_summary=label(f"{'Deadline' if last else 'Reminder'}: {self.summary}"),
            )

    async def _until_screened(self, letter: Letter) -> None:
        await workflow.wait_condition(
            lambda: letter.screened or self._mailbox.first(self.state.id) is not letter
        )

    async def _read(self, letter: Letter) -> None:
        if not await self.change(machine.advance(self.state, letter.decision.at)):
            return
        judged = await self._judge(letter)
        if isinstance(judged, Refusal):
            await self._mailbox.note(letter.receipt(judged))
        elif self._hasty and judged.status == "approved":
            self.handover = Handover(self._next(judged, letter.receipt()))
            self.state = self.handover.saving.state
            return
        elif not await self.change(judged, letter.receipt()):
            return
        self._mailbox.remove(letter)

    async def _judge(self, letter: Letter) -> RequestState | Refusal:
        state, decision = self.state, letter.decision
        envelope, body = letter.signal.envelope, letter.signal.body
        if machine.is_repeat(state, decision):
            return state
        groups = envelope.groups
        if groups is None:
            voter = await self._steps.record(Step.IDENTIFY, decision.by, Principal | None)
            if voter is None or voter.role != decision.role:
                message = f"{decision.by} is not among the config's people."
                return Refusal(code="ineligible", message=message)
            groups = voter.groups
        if refusal := machine.check(state, decision, groups):
            return refusal
        if isinstance(body, Approval) and (body.arguments is not None or envelope.arguments_ref):
            edited = await self._check_edit(body, envelope.arguments_ref)
            if edited.fault:
                return Refusal(code="invalid", message=edited.fault)
            if edited.subject != state.subject:
                self.summary = edited.summary
                return machine.edit(state, decision, groups, edited.subject, edited.terms)
        return machine.decide(state, decision, groups)

    async def _check_edit(self, body: Approval, arguments_ref: str | None) -> Edited:
        edit = EditInput(
            subject=self.state.subject,
            in_run=self.state.run_id is not None,
            arguments=body.arguments,
            arguments_ref=arguments_ref,
        )
        try:
            return await self._steps.perform(
                Step.CHECK_EDIT, edit, Edited, "Check an edit", 120, retry_policy=_A_FEW_TRIES
            )
        except ActivityError as error:
            return Edited(fault=f"The edit could not be checked: {cause_of(error)}")

    def _consult_deciders(self) -> None:
        for rule in self.state.rules:
            key = (rule.name, self.state.revision)
            if rule.decider and rule.awaits_decider and key not in self._consulting:
                self._consulting[key] = self._steps.chore(self._consult(rule.decider, *key))

    async def _consult(self, decider: str, rule: str, revision: int) -> None:
        asking = ConsultInput(request_id=self.state.id, decider=decider)
        try:
            opinions = await self._steps.perform(
                Step.CONSULT,
                asking,
                list[Opinion],
                f"Ask {decider}",
                3600,
                retry_policy=_A_FEW_TRIES,
            )
        except ActivityError as error:
            reason = f"It could not be consulted: {cause_of(error)}"
            opinions = [Opinion(decider=decider, verdict="pass", reason=reason)]
        self._advice.append((rule, revision, opinions, workflow.now()))

    def _notify(self) -> None:
        due = notices.due(self.state)
        for notice in due:
            if notice.id not in self._sent:
                self._steps.chore(_send(notice))
        self._sent = {notice.id for notice in due}


async def _send(notice: notices.Notice) -> None:
    """Each delivery is a workflow of its own, so its retries hold nothing else up."""
    with suppress(WorkflowAlreadyStartedError):
        await workflow.start_child_workflow(
            NOTICE_WORKFLOW,
            notice,
            id=notice.workflow_id,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            static_summary=label(f"Tell {notice.channel}: {notice.request_id} {notice.kind}"),
        )
