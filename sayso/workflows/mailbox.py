"""Signals, from their arrival until the ledger has the answer to each."""

import hashlib
from collections import Counter

from temporalio import workflow

from sayso.core.decisions import Action, Receipt, Refusal, Signal, read_signal
from sayso.core.errors import Invalid
from sayso.core.ids import derive
from sayso.core.messages import Inbound, NoteInput, Step
from sayso.core.text import visible
from sayso.workflows.steps import Steps


class Letter:
    def __init__(self, inbound: Inbound, signal: Signal, screened: bool) -> None:
        self.inbound = inbound
        self.signal = signal
        self.decision = signal.decision(inbound.received_at, inbound.serial)
        self.screened = screened

    def precede(self, later: "Letter") -> None:
        """With no stamp, its time is when a worker saw it. But it came before the later one."""
        if self.signal.envelope.at is None and later.decision.at < self.decision.at:
            self.inbound = self.inbound.but(received_at=later.decision.at)
            self.decision = self.decision.but(at=later.decision.at)

    def receipt(self, refusal: Refusal | None = None) -> Receipt:
        return Receipt(
            request_id=self.signal.envelope.request_id,
            decision_id=self.decision.id,
            by=self.decision.by,
            action=self.decision.action,
            at=self.decision.at,
            fingerprint=self.signal.fingerprint(),
            refusal=refusal,
        )


class Mailbox:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._letters: dict[str, list[Letter]] = {}
        self._held: set[str] = set()
        self._copies: Counter[str] = Counter()

    def arrive(self, action: Action, payload: object, raw: bytes) -> None:
        content = hashlib.sha256(action.encode() + raw).hexdigest()
        self._copies[content] += 1
        serial = derive("in", workflow.info().continued_run_id, content, self._copies[content])
        self.receive(
            Inbound(action=action, payload=payload, received_at=workflow.now(), serial=serial)
        )

    def receive(self, inbound: Inbound) -> None:
        """Never awaits, so letters keep the order in which Temporal stored the signals."""
        try:
            signal = read_signal(inbound.action, inbound.payload)
        except Invalid as error:
            self._steps.chore(self.note(_malformed(inbound, str(error))))
            return
        request_id = signal.envelope.request_id
        held = request_id in self._held
        letter = Letter(inbound, signal, screened=held)
        letters = self._letters.setdefault(request_id, [])
        for earlier in letters:
            earlier.precede(letter)
        letters.append(letter)
        if not held:
            self._steps.chore(self._screen(letter))

    def hold(self, request_id: str) -> None:
        """From now on, the caller reads this request's letters."""
        self._held.add(request_id)

    def release(self, request_id: str) -> None:
        """The request has settled, so what is left for it came too late."""
        self._held.discard(request_id)
        for letter in self._letters.get(request_id, ()):
            if letter.screened:
                letter.screened = False
                self._steps.chore(self._screen(letter))

    def release_all(self) -> None:
        """The workflow is ending, so letters kept for a request that it never took up are late."""
        for request_id in self._letters:
            self.release(request_id)

    def first(self, request_id: str) -> Letter | None:
        letters = self._letters.get(request_id)
        return letters[0] if letters else None

    def count(self, request_id: str) -> int:
        return len(self._letters.get(request_id, ()))

    def remove(self, letter: Letter) -> None:
        request_id = letter.signal.envelope.request_id
        self._letters[request_id].remove(letter)
        if not self._letters[request_id]:
            del self._letters[request_id]

    def unanswered(self) -> tuple[Inbound, ...]:
        return tuple(letter.inbound for letters in self._letters.values() for letter in letters)

    async def note(self, receipt: Receipt) -> None:
        await self._steps.record(Step.NOTE_SIGNAL, _addressed(receipt))

    async def _screen(self, letter: Letter) -> None:
        if await self._steps.record(Step.SCREEN_SIGNAL, _addressed(letter.receipt()), bool):
            letter.screened = True
        else:
            self.remove(letter)


def _addressed(receipt: Receipt) -> NoteInput:
    return NoteInput(workflow_id=workflow.info().workflow_id, receipt=receipt)


def _malformed(inbound: Inbound, fault: str) -> Receipt:
    fields = inbound.payload if isinstance(inbound.payload, dict) else {}

    def text(key: str, default: str) -> str:
        value = fields.get(key)
        return visible(value[:100]) if isinstance(value, str) and value else default

    return Receipt(
        request_id=text("request_id", "none"),
        decision_id=derive("malformed", inbound.serial),
        by=text("by", "an unnamed sender"),
        action=inbound.action,
        at=inbound.received_at,
        refusal=Refusal(code="malformed", message=f"The signal is malformed. {fault}"),
    )
