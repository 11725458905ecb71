"""The quick steps by which a workflow keeps the ledger."""

from sayso.activities.base import Activities, step
from sayso.core.calls import CallStatus, Subject
from sayso.core.errors import Invalid
from sayso.core.grants import Grant, rules_met
from sayso.core.messages import (
    CloseInput,
    FinishInput,
    NoteInput,
    Opened,
    OpenInput,
    Saved,
    SaveInput,
    Step,
)
from sayso.core.people import Principal
from sayso.core.requests import RequestState
from sayso.core.runs import RunStatus
from sayso.policy.conditions import Condition, ConditionError
from sayso.runtime.reconciler import abandon


class Recording(Activities):
    @step(Step.OPEN_REQUEST)
    async def open_request(self, opening: OpenInput) -> Opened:
        state = opening.state

        def meets(grant: Grant, subject: Subject) -> tuple[str, ...]:
            giver = self.runtime.config.people.get(grant.by)
            rules = rules_met(grant, giver, state.rules, state.started_by)
            return rules if rules and _within(grant, subject) else ()

        opened = await self.ledger.requests.open(state, opening.opened_by, meets)
        return opened.but(indexed=self.runtime.temporal.indexed)

    @step(Step.SAVE_REQUEST)
    async def save_request(self, saving: SaveInput) -> Saved:
        return await self.ledger.requests.save(saving.state, saving.receipt)

    @step(Step.LOAD_REQUEST)
    async def load_request(self, id: str) -> RequestState | None:
        return await self.ledger.requests.state(id)

    @step(Step.NOTE_SIGNAL)
    async def note_signal(self, note: NoteInput) -> None:
        await self.ledger.receipts.note(note.receipt, note.workflow_id)

    @step(Step.SCREEN_SIGNAL)
    async def screen_signal(self, note: NoteInput) -> bool:
        return await self.ledger.receipts.screen(note.receipt, note.workflow_id)

    @step(Step.IDENTIFY)
    async def identify_voter(self, name: str) -> Principal | None:
        """For a signal sent by hand, which names a voter but not their groups."""
        person = self.runtime.config.people.get(name)
        return person and Principal(name=name, groups=person.groups)

    @step(Step.CLOSE_CALL)
    async def close_call(self, closing: CloseInput) -> CallStatus:
        return await self.ledger.calls.close(closing.call_id, closing.ending)

    @step(Step.FINISH_RUN)
    async def finish_run(self, ending: FinishInput) -> RunStatus:
        # Just after a reset or continue-as-new, a request may be pending that no wait holds yet.
        await abandon(self.runtime, ending.run_id, ending.status, ending.error or ending.status)
        return await self.ledger.runs.finish(ending)


def _within(grant: Grant, subject: Subject) -> bool:
    try:
        return subject.call is not None and (
            grant.when is None or Condition(grant.when).holds(subject.call)
        )
    except (Invalid, ConditionError):
        return False
