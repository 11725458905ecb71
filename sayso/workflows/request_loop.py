"""One request's loop: it feeds signals, deciders' opinions and time to the state machine."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial, reduce

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from sayso.core import machine, messages, notices
from sayso.core.decisions import Approval, Decision, Reassignment, Receipt, Refusal
from sayso.core.lanes import Lane
from sayso.core.limits import HANDOVER_SECONDS
from sayso.core.masking import scrub
from sayso.core.names import NOTICE_WORKFLOW, Activity
from sayso.core.people import Principal
from sayso.core.reassigning import reassign
from sayso.core.requests import Opinion, RequestState
from sayso.workflows import legacy
from sayso.workflows.handover import Handover
from sayso.workflows.scheduler import cause_of, label
from sayso.workflows.signal_queue import QueuedSignal, SignalQueue

_FEW_TRIES = RetryPolicy(maximum_attempts=5)


class RequestLoop:
    """Takes one request from pending to settled, saving each change before it acts on it.

    With `hand_over`, a signal's final approval is not saved here. It is left in `handover`.
    """

    def __init__(self, state: RequestState, summary: str, signals: SignalQueue, hand_over: bool):
        self.state = state
        self.summary = summary
        self.cancel_reason: str | None = None
        """The gate sets this to cancel the request."""
        self.must_reload = False
        """The gate sets this after a reset, when the ledger may be ahead of `state`."""
        self.handover: Handover | None = None
        self._hand_over = hand_over
        self._scheduler = signals.scheduler
        self._limited_activity = partial(signals.scheduler.activity, retry_policy=_FEW_TRIES)
        self._signals = signals
        self._consulting: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._opinions: list[tuple[str, int, list[Opinion], datetime]] = []
        self._notified: set[str] = set()

    async def open(self, opened_by: str | None) -> messages.Opened:
        """Record the request, or adopt the ledger's record of it. Then apply any grants."""
        opening = messages.OpenInput(state=self.state, opened_by=opened_by)
        opened: messages.Opened = await self._scheduler.local_activity(
            Activity.OPEN_REQUEST, opening, messages.Opened
        )
        self.state = opened.stored or self.state
        await self.change(reduce(machine.use_grant, opened.grants, self.state))
        return opened

    async def until_settled(self, on_idle: Callable[[], bool]) -> RequestState:
        """Loop until the request is settled, calling `on_idle` before each sleep.

        If `on_idle` returns True, the workflow is about to continue as new, and reminders are left
        to its next execution.

        Each pass does one thing, so a pass that finds the ledger ahead is simply made again.
        """
        while self.state.pending:
            now = workflow.now()
            if self.must_reload:
                self.must_reload = False
                self.state = await self._scheduler.local_activity(
                    Activity.LOAD_REQUEST, self.state.id, RequestState
                )
            elif self.cancel_reason:
                await self.change(machine.cancel(self.state, self.cancel_reason, now))
            elif queued := self._signals.first(self.state.id):
                # Signals come before the clock. One may have arrived in time while no worker was
                # up, and it must not lose to a deadline that has passed since.
                step = self._apply if queued.known_pending else self._until_screened
                await step(queued)
            elif self._opinions:
                rule, revision, opinions, at = self._opinions[0]
                if self._is_overdue_but_held(at):
                    at = self.state.expires_at - timedelta(microseconds=1)
                then = machine.advance(self.state, at)
                if await self.change(machine.advise(then, rule, revision, opinions, at)):
                    del self._opinions[0]
            elif self._is_overdue_but_held(now):
                self._consult_deciders()
                await workflow.wait_condition(self._has_work)
            elif (advanced := machine.advance(self.state, now)) != self.state:
                await self.change(advanced)  # A reminder, an escalation or the deadline is due.
            else:
                self._consult_deciders()
                reminders = not on_idle()
                self._notify(reminders=reminders)
                await self._sleep(machine.next_wake(self.state, reminders=reminders), now)
        for task in self._consulting.values():
            task.cancel()
        if not self.handover:
            self._notify()
        return self.state

    async def finish_handover(self, handover: Handover) -> None:
        """Give the tool's activity a moment to save the approval, and save it here otherwise."""
        queued = self._signals.first(self.state.id)
        assert queued

        def done_waiting() -> bool:
            # Later signals can be refused only once the ledger shows the request as settled.
            others_wait = self._signals.count(self.state.id) > 1
            return handover.saved_by_tool is not None or others_wait or bool(self.cancel_reason)

        with suppress(TimeoutError):
            await workflow.wait_condition(
                done_waiting, timeout=HANDOVER_SECONDS, timeout_summary="Record the approval"
            )
        if handover.saved_by_tool or await self._save(handover.unsaved):
            self._signals.remove(queued)
        self._notify()

    async def change(self, state: RequestState, receipt: Receipt | None = None) -> bool:
        """Save a new state, or adopt the ledger's if that is ahead. Return False to try again."""
        state = notices.announce(state)
        if state == self.state:
            if receipt:
                await self._signals.save_receipt(receipt)
            return True
        return await self._save(self._next_version(state, receipt))

    def _next_version(self, state: RequestState, receipt: Receipt | None) -> messages.SaveInput:
        return messages.SaveInput(state=state.but(version=self.state.version + 1), receipt=receipt)

    async def _save(self, saving: messages.SaveInput) -> bool:
        saved: messages.Saved = await self._scheduler.local_activity(
            Activity.SAVE_REQUEST, saving, messages.Saved
        )
        self.state = saved.stored or saving.state
        return saved.stored is None or saved.refused_before

    async def _sleep(self, until: datetime, now: datetime) -> None:
        """Wait on a durable timer, or until there is something to do."""

        last = until == self.state.expires_at
        with suppress(TimeoutError):
            await workflow.wait_condition(
                self._has_work,
                # Timers have whole milliseconds. Rounding down would wake just too early.
                timeout=until - now + timedelta(milliseconds=1),
                timeout_summary=label(f"{'Deadline' if last else 'Reminder'}: {self.summary}"),
            )

    def _has_work(self) -> bool:
        queued = self._signals.first(self.state.id)
        return bool(queued or self._opinions or self.cancel_reason or self.must_reload)

    def _is_overdue_but_held(self, now: datetime) -> bool:
        """Tell whether the deadline has passed on votes that came in time and await a decider."""
        overdue = [rule for rule in self.state.unmet if rule.deadline <= now]
        held = overdue and all(rule.held for rule in overdue)
        return bool(held) and not legacy.votes_outrun_deciders()

    async def _until_screened(self, queued: QueuedSignal) -> None:
        await workflow.wait_condition(
            lambda: queued.known_pending or self._signals.first(self.state.id) is not queued
        )

    async def _apply(self, queued: QueuedSignal) -> None:
        """Judge one signal and record the answer. It stays queued until that has succeeded."""
        # Move time on only as far as the signal's arrival. If it was late, the request expires.
        if not await self.change(machine.advance(self.state, queued.decision.at)):
            return
        judged = await self._judge(queued)
        if isinstance(judged, Refusal):
            await self._signals.save_receipt(queued.receipt(judged))
        elif self._hand_over and judged.status == "approved":
            self.handover = Handover(self._next_version(judged, queued.receipt()))
            self.state = self.handover.unsaved.state
            return
        elif not await self.change(judged, queued.receipt()):
            return
        self._signals.remove(queued)

    async def _judge(self, queued: QueuedSignal) -> RequestState | Refusal:
        """Return the state that a signal leads to, or why it is refused. Nothing is saved."""
        state, decision = self.state, queued.decision
        envelope, body = queued.signal.envelope, queued.signal.body
        if machine.is_repeat(state, decision):
            return state
        if isinstance(body, Reassignment):
            return await self._reassign(decision, body)
        # A signal that was sent by hand lacks what the API would have looked up.
        voter = envelope.voter() or await self._identify(decision.by)
        if voter is None or voter.role != decision.role:
            return _unknown(decision.by)
        if refusal := machine.check(state, decision, voter):
            return refusal
        if isinstance(body, Approval) and (body.arguments is not None or envelope.arguments_ref):
            edit = await self._check_edit(body, envelope.arguments_ref)
            if isinstance(edit, messages.EditRefused):
                return Refusal(code="invalid", message=edit.fault, fields=edit.fields)
            if edit.subject != state.subject:
                self.summary = edit.summary
                return machine.edit(state, decision, voter, edit.subject, edit.terms)
        if state.has_form and decision.answer and (bad := await self._check_form(decision.answer)):
            return Refusal(code="invalid", message=bad.fault, fields=bad.fields)
        judged = machine.decide(state, decision, voter)
        held = any(rule.held and decision.by in rule.votes for rule in judged.rules)
        if held and legacy.votes_outrun_deciders():
            return machine.decide(state, decision, voter, hold=False)
        return judged

    async def _identify(self, name: str) -> Principal | None:
        person: Principal | None = await self._scheduler.local_activity(
            Activity.IDENTIFY_VOTER, name, Principal | None
        )
        return person

    async def _reassign(self, asked: Decision, body: Reassignment) -> RequestState | Refusal:
        people = []
        for name in (asked.by, body.holder or asked.by, body.to):
            person = await self._identify(name)
            if person is None and name in (asked.by, body.to):
                return _unknown(name)
            people.append(person or Principal(name=name))  # The seat may be a leaver's.
        return reassign(self.state, asked, *people)

    async def _check_edit(self, body: Approval, arguments_ref: str | None) -> messages.EditChecked:
        edit = messages.EditInput(
            subject=self.state.subject,
            in_run=self.state.run_id is not None,
            arguments=body.arguments,
            arguments_ref=arguments_ref,
        )
        try:
            checked: messages.EditChecked = await self._limited_activity(
                Activity.CHECK_EDIT, edit, messages.EditChecked, Lane.GATE, "Check an edit", 120
            )
        except ActivityError as error:
            fault = scrub(f"The edit could not be checked: {cause_of(error)}", ())
            return messages.EditRefused(fault=fault)
        return checked

    async def _check_form(self, answer: str) -> messages.EditRefused | None:
        reply = messages.FormInput(subject=self.state.subject, answer=answer)
        try:
            refused: messages.EditRefused | None = await self._limited_activity(
                Activity.CHECK_FORM,
                reply,
                messages.EditRefused | None,
                Lane.GATE,
                "Check a form",
                120,
            )
        except ActivityError as error:
            fault = scrub(f"The form could not be checked: {cause_of(error)}", ())
            return messages.EditRefused(fault=fault)
        return refused

    def _consult_deciders(self) -> None:
        """Ask each rule's decider, once for each revision. A decider is a machine that may vote."""
        for rule in self.state.rules:
            key = (rule.name, self.state.revision)
            if rule.decider and rule.awaits_decider and key not in self._consulting:
                consulting = self._consult(rule.decider, *key)
                self._consulting[key] = self._scheduler.background(consulting)

    async def _consult(self, decider: str, rule: str, revision: int) -> None:
        input = messages.ConsultInput(request_id=self.state.id, decider=decider)
        try:
            opinions = await self._limited_activity(
                Activity.CONSULT_DECIDER, input, list[Opinion], Lane.GATE, f"Ask {decider}", 3600
            )
        except ActivityError as error:
            reason = scrub(f"It could not be consulted: {cause_of(error)}", ())
            opinions = [Opinion(decider=decider, verdict="pass", reason=reason)]
        self._opinions.append((rule, revision, opinions, workflow.now()))
        if workflow.info().is_continue_as_new_suggested() and not legacy.cannot_drain():
            # While this task lasts, the workflow does not continue as new and lose the opinion.
            await workflow.wait_condition(lambda: not self._opinions)

    def _notify(self, *, reminders: bool = True) -> None:
        """Start the notices that the present state calls for, unless this loop already has."""
        due = [each for each in notices.due(self.state) if reminders or each.kind != "reminded"]
        for notice in due:
            if notice.id not in self._notified:
                # The child's id keeps a notice from going twice.
                summary = label(f"Tell {notice.channel}: {notice.request_id} {notice.kind}")
                starting = self._scheduler.start_child(
                    NOTICE_WORKFLOW, notice, id=notice.workflow_id, static_summary=summary
                )
                self._scheduler.background(starting)
        self._notified = {notice.id for notice in due}


def _unknown(name: str) -> Refusal:
    return Refusal(code="ineligible", message=f"{name} is not among the config's people.")
