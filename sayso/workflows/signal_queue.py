"""Decision signals, from their arrival until the ledger has a receipt for each."""

import hashlib
from collections import Counter, OrderedDict
from collections.abc import Iterable
from itertools import takewhile

from temporalio import workflow

from sayso.core.decisions import Action, Receipt, Refusal, Signal, read_signal
from sayso.core.errors import Invalid
from sayso.core.ids import derive
from sayso.core.messages import NoteInput, RawSignal
from sayso.core.names import Activity
from sayso.core.text import visible
from sayso.workflows import legacy
from sayso.workflows.scheduler import Scheduler

_SCREENED_AT_ONCE = 100


class QueuedSignal:
    """A well-formed decision that has no receipt yet."""

    def __init__(self, raw: RawSignal, signal: Signal, known_pending: bool) -> None:
        self.raw = raw
        self.signal = signal
        self.decision = signal.decision(raw.received_at, raw.serial)
        self.known_pending = known_pending
        """False while it is being screened, to see whether its request is pending."""
        self.fingerprint = signal.fingerprint()
        envelope = signal.envelope
        self.identity = (envelope.request_id, envelope.by, self.decision.id, self.fingerprint)
        """The same for a decision that was sent again. One receipt answers every copy."""

    def backdate_to(self, later: "QueuedSignal") -> None:
        """Date an unstamped signal no later than one that Temporal stored after it."""
        self.raw = self.raw.but(received_at=later.decision.at)
        self.decision = self.decision.but(at=later.decision.at)

    def receipt(self, refusal: Refusal | None = None) -> Receipt:
        return Receipt(
            request_id=self.signal.envelope.request_id,
            decision_id=self.decision.id,
            by=self.decision.by,
            action=self.decision.action,
            at=self.decision.at,
            fingerprint=self.fingerprint,
            refusal=refusal,
        )


class SignalQueue:
    """Each request's signals, in the order in which Temporal stored them.

    A request's loop reads them while it is attached. Any other signal is screened against the
    ledger: it is kept if its request is pending there, and is otherwise refused.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._queues: dict[str, OrderedDict[QueuedSignal, None]] = {}
        self._unstamped: dict[str, list[QueuedSignal]] = {}
        """Each queue's signals that have no `at`, by date, so that backdating can stop early."""
        self._identities: Counter[tuple[str, ...]] = Counter()
        self._attached: set[str] = set()
        self._copies: Counter[str] = Counter()
        self._screening = 0
        self._to_screen: list[QueuedSignal] = []

    def carry_over(self, signals: Iterable[RawSignal]) -> None:
        """Queue the signals that the previous execution left, and close their batch.

        Tasks that begin in a workflow's constructor run after the first workflow task's signals,
        but before them in a replay that has patches. An open batch would differ between the two.
        """
        for raw in signals:
            self.add(raw)
        self._to_screen = []

    def receive(self, action: Action, payload: object, data: bytes) -> None:
        """Queue a new signal."""
        serial, now = self.serial(action, data), workflow.now()
        self.add(RawSignal(action=action, payload=payload, received_at=now, serial=serial))

    def serial(self, name: str, data: bytes) -> str:
        """Identify a signal that has just come, as a reset would identify it again."""
        content = hashlib.sha256(name.encode() + data).hexdigest()
        self._copies[content] += 1
        return derive("in", workflow.info().continued_run_id, content, self._copies[content])

    def add(self, raw: RawSignal) -> None:
        """Validate a signal and queue it. This never awaits, so signals keep their order."""
        try:
            signal = read_signal(raw.action, raw.payload)
            if "value" in raw.payload and legacy.refuses_values():
                raise Invalid("value: Extra inputs are not permitted")
            if raw.payload.keys() & {"aliases", "stands_for"} and legacy.lacks_delegation():
                raise Invalid("Extra inputs are not permitted")
        except Invalid as error:
            self.scheduler.background(self.save_receipt(_malformed(raw, str(error))))
            return
        request_id = signal.envelope.request_id
        queued = QueuedSignal(raw, signal, known_pending=request_id in self._attached)
        unstamped = self._unstamped.setdefault(request_id, [])
        for earlier in takewhile(lambda e: e.decision.at > queued.decision.at, reversed(unstamped)):
            earlier.backdate_to(queued)
        if self._identities[queued.identity] and not legacy.queues_repeats():
            return
        self._identities[queued.identity] += 1
        self._queues.setdefault(request_id, OrderedDict())[queued] = None
        if signal.envelope.at is None:
            unstamped.append(queued)
        if not queued.known_pending:
            self._screen(queued)

    def attach(self, request_id: str) -> None:
        self._attached.add(request_id)

    def detach(self, request_id: str) -> None:
        """Screen the signals that are left for a request, which refuses them once it is settled."""
        self._attached.discard(request_id)
        for queued in self._queues.get(request_id, ()):
            if queued.known_pending:
                queued.known_pending = False
                self._screen(queued)

    def detach_all(self) -> None:
        """Answer the signals that were kept for a request which this execution never opened."""
        for request_id in self._queues:
            self.detach(request_id)

    def first(self, request_id: str) -> QueuedSignal | None:
        return next(iter(self._queues.get(request_id, ())), None)

    def count(self, request_id: str) -> int:
        return len(self._queues.get(request_id, ()))

    def remove(self, queued: QueuedSignal) -> None:
        request_id = queued.signal.envelope.request_id
        del self._queues[request_id][queued]
        self._identities[queued.identity] -= 1
        if not self._queues[request_id]:
            del self._queues[request_id], self._unstamped[request_id]

    def unanswered(self) -> tuple[RawSignal, ...]:
        return tuple(queued.raw for queue in self._queues.values() for queued in queue)

    async def save_receipt(self, receipt: Receipt) -> None:
        """Record the answer to a signal that changed nothing."""
        await self.scheduler.local_activity(Activity.NOTE_SIGNAL, _addressed(receipt))

    def _screen(self, queued: QueuedSignal) -> None:
        """Screen signals that pile up in batches. Thousands of activities would outlast a task."""
        if not self._screening or legacy.screens_one_by_one():
            self.scheduler.background(self._screen_one(queued))
        else:
            if not self._to_screen:
                self.scheduler.background(self._screen_many(self._to_screen))
            self._to_screen.append(queued)
        self._screening += 1

    async def _screen_one(self, queued: QueuedSignal) -> None:
        note = _addressed(queued.receipt())
        keep = await self.scheduler.local_activity(Activity.SCREEN_SIGNAL, note, bool)
        self._screened(queued, keep)

    async def _screen_many(self, signals: list[QueuedSignal]) -> None:
        if signals is self._to_screen:
            self._to_screen = []
        for start in range(0, len(signals), _SCREENED_AT_ONCE):
            batch = signals[start : start + _SCREENED_AT_ONCE]
            notes = [_addressed(queued.receipt()) for queued in batch]
            kept = await self.scheduler.local_activity(Activity.SCREEN_SIGNALS, notes, list[bool])
            for queued, keep in zip(batch, kept, strict=True):
                self._screened(queued, keep)

    def _screened(self, queued: QueuedSignal, keep: bool) -> None:
        self._screening -= 1
        if keep:
            queued.known_pending = True
        else:
            self.remove(queued)


def _addressed(receipt: Receipt) -> NoteInput:
    return NoteInput(workflow_id=workflow.info().workflow_id, receipt=receipt)


def _malformed(raw: RawSignal, fault: str) -> Receipt:
    fields = raw.payload if isinstance(raw.payload, dict) else {}

    def text(key: str, default: str) -> str:
        value = fields.get(key)
        return visible(value[:100]) if isinstance(value, str) and value else default

    return Receipt(
        request_id=text("request_id", "none"),
        decision_id=derive("malformed", raw.serial),
        by=text("by", "an unnamed sender"),
        action=raw.action,
        at=raw.received_at,
        refusal=Refusal(code="malformed", message=f"The signal is malformed. {fault}"),
    )
