"""Short activities, nearly all local, which only read or write the ledger."""

from sayso.activities.base import Activities, activity_named
from sayso.core import machine, messages, timeline
from sayso.core.base import validated
from sayso.core.budgets import overdrawn
from sayso.core.endings import CallStatus
from sayso.core.errors import Conflict, Forbidden, Invalid
from sayso.core.masking import scrub
from sayso.core.names import Activity
from sayso.core.people import Principal
from sayso.core.permissions import may_manage
from sayso.core.requests import RequestState
from sayso.core.runs import RunStatus
from sayso.core.strict_json import parse_object
from sayso.core.text import shorten, visible, well_formed
from sayso.core.transcript import MessageSignal
from sayso.core.withholding import with_parent
from sayso.ledger.budgets import Overdrawn
from sayso.runtime.abandoned import abandon
from sayso.runtime.deputies import show_request
from sayso.runtime.granting import meeting
from sayso.runtime.sub_runs import cancel_sub_run


class LedgerSteps(Activities):
    @activity_named(Activity.OPEN_REQUEST)
    async def open_request(self, opening: messages.OpenInput) -> messages.Opened:
        """Record a request, and spend the grants that cover its call."""
        state = opening.state
        meets = meeting(self.runtime, state.rules, state.started_by)
        try:
            opened = await self.ledger.requests.open(state, opening.opened_by, meets)
        except Overdrawn as over:
            # An external call that policy allowed. Its workflow adopts the ledger's state.
            state = await self._over_budget(state, over)
            opened = await self.ledger.requests.open(state, opening.opened_by, lambda *_: ())
            opened = opened.but(stored=opened.stored or state)
        await show_request(self.runtime, opened.stored or state)
        return opened.but(indexed=self.runtime.temporal.indexed)

    async def _over_budget(self, allowed: RequestState, over: Overdrawn) -> RequestState:
        subject = overdrawn(await self.ledger.values.subject(allowed.subject), over.shortfalls)
        assert subject.verdict
        ref, now = await self.ledger.values.put(subject, allowed.workflow_id), allowed.created_at
        if not subject.verdict.terms:
            return messages.Assessed.of(subject).settled(allowed.id, allowed.started_by, now)
        kept = {"id", "run_id", "call_id", "kind", "started_by", "session"}
        same = allowed.model_dump(include=kept)
        return machine.open_request(subject.verdict.terms, now, subject=ref, **same)

    @activity_named(Activity.SAVE_REQUEST)
    async def save_request(self, saving: messages.SaveInput) -> messages.Saved:
        saved = await self.ledger.requests.save(saving.state, saving.receipt)
        await show_request(self.runtime, saved.stored or saving.state)
        return saved

    @activity_named(Activity.LOAD_REQUEST)
    async def load_request(self, id: str) -> RequestState | None:
        return await self.ledger.requests.state(id)

    @activity_named(Activity.NOTE_SIGNAL)
    async def note_signal(self, note: messages.NoteInput) -> None:
        await self.ledger.receipts.note(note.receipt, note.workflow_id)

    @activity_named(Activity.SCREEN_SIGNAL)
    async def screen_signal(self, note: messages.NoteInput) -> bool:
        return await self.ledger.receipts.screen(note.receipt, note.workflow_id)

    @activity_named(Activity.SCREEN_SIGNALS)
    async def screen_signals(self, notes: list[messages.NoteInput]) -> list[bool]:
        return [await self.ledger.receipts.screen(n.receipt, n.workflow_id) for n in notes]

    @activity_named(Activity.IDENTIFY_VOTER)
    async def identify_voter(self, name: str) -> Principal | None:
        """Look up a person whom a signal names. Their addresses stay out of the history."""
        person = (await self.runtime.people.fresh()).voter(name)
        return person and person.but(email=None, slack=None, away=None)

    @activity_named(Activity.CLOSE_CALL)
    async def close_call(self, closing: messages.CloseInput) -> CallStatus:
        return await self.ledger.calls.close(closing.call_id, closing.ending)

    @activity_named(Activity.AWAIT_LEDGER)
    async def await_ledger(self, nothing: None) -> None:
        """Fail until the ledger takes writes. It is not local, so that Temporal retries it."""
        await self.ledger.db.check()

    @activity_named(Activity.LET_CANCEL_IN)
    async def let_cancel_in(self, nothing: None) -> None:
        """Do nothing. Waiting for this lets a workflow see all that came in its present task."""

    @activity_named(Activity.FINISH_RUN)
    async def finish_run(self, ending: messages.FinishInput) -> RunStatus:
        """End the run, and cancel any request that has no loop, as just after a reset.

        It returns `waiting`, and ends nothing, while a sub-agent has yet to stop.
        """
        id, runtime = ending.run_id, self.runtime
        if await self.ledger.runs.id_is_taken(id, ending.start):
            # The reconciler may not have seen the earlier workflow's end, and now never would.
            await abandon(runtime, id, "cancelled", "its workflow ended in Temporal")
            await self.ledger.events.add(timeline.ID_REUSED, id)
            return ending.status
        waits = False
        for sub_run in await self.ledger.sub_runs.below(id):
            if await cancel_sub_run(runtime, sub_run, id):
                waits = True
            else:
                await abandon(runtime, sub_run, "cancelled", with_parent(id))
        if waits and await self.ledger.sub_runs.below(id):
            return "waiting"
        await abandon(runtime, id, ending.status, ending.error or ending.status)
        return await self.ledger.runs.finish(ending)

    @activity_named(Activity.STORE_MESSAGES)
    async def store_messages(self, sent: messages.MessagesInput) -> None:
        """Store the messages that came by signal, or say on the timeline why not."""
        if await self.ledger.runs.id_is_taken(sent.run_id, sent.start):
            return
        run = await self.ledger.runs.create(sent.run_id, sent.start)
        for raw in sent.messages:
            by = "an unnamed sender"
            try:
                message = validated(MessageSignal, parse_object(raw.body, "The signal"))
                by, sender = visible(message.by), self.runtime.roster.principal(message.by)
                if sender is None or not may_manage(run, sender):
                    raise Forbidden("Only the run's starter or an admin may send it a message.")
                id = message.id or raw.serial
                await self.ledger.messages.add(run.id, id, sender.name, message.text)
            except (Conflict, Forbidden, Invalid) as error:
                cause = shorten(scrub(well_formed(str(error)), ()), 500)
                await self.ledger.events.add(timeline.message_refused(by, cause), run.id)
