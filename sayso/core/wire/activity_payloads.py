"""The inputs and results of activities. Histories hold them, so they have no users' content."""

from typing import Literal

from sayso.core.base import KeepsDigits, Record
from sayso.core.masking.masks import Masked
from sayso.core.wire.external_outcome import Outcome
from sayso.core.wire.steps import Chore, Step, Wait
from sayso.core.wire.workflow_inputs import ExternalInput, RunInput


class Position(Record):
    """How far a workflow has seen its run come. A ledger that has less was restored."""

    run_id: str
    agent: str
    ledger: str | None = None
    """The id of the ledger that the run belongs in."""
    progress: int = 0
    """The run's count of turns and claims."""


class LedgerBehind(Exception):
    """The ledger has less of a run than its workflow saw. Raising it undoes the transaction."""

    def __init__(self, position: Position) -> None:
        self.position = position


class Display(Record):
    """What a workflow must know of its worker, to show its waits in the Temporal UI."""

    indexed: bool = False
    """Whether the namespace has Sayso's search attributes."""
    trusts_signals: bool = False


class TurnsInput(KeepsDigits, Record):
    position: Position
    start: RunInput | None = None
    """Only until the run has made progress. After that the ledger has all of it."""
    was_reset: bool = False


class OpenCall(Record):
    id: str
    summary: Masked
    seconds: float
    """The longest that its tool's activity may take."""
    read_only: bool
    step: Step


class RunOutcome(Record):
    status: Literal["completed", "failed", "cancelled"]
    output: Masked | None = None
    error: str | None = None


class TurnsTaken(Record):
    """Where `take_turns` stopped: at calls that it must not make itself, or at the run's end."""

    position: Position
    calls: tuple[OpenCall, ...] = ()
    outcome: RunOutcome | None = None
    is_stopping: bool = False
    display: Display = Display()


class CallInput(Record):
    position: Position
    call_id: str
    after: str | None = None
    """The request that the workflow has just waited for."""


class CallResult(Record):
    progress: int
    step: Step


class FinishInput(KeepsDigits, Record):
    position: Position
    start: RunInput | None = None
    status: Literal["failed", "cancelled"]
    error: str


class ChoreInput(Record):
    chore: Chore
    failure: str | None = None
    """Why the chore kept failing. With it, the activity only records that."""


class HandSignal(Record):
    """A signal that somebody sent through Temporal, before any validation."""

    name: str
    serial: str
    """Identifies the signal, also after a reset."""
    body: str | None
    """None if it is too large."""


class HandSignals(KeepsDigits, Record):
    start: RunInput | None = None
    signals: tuple[HandSignal, ...]


class ExternalStep(KeepsDigits, Record):
    start: ExternalInput
    cancel_reason: str | None = None


class ExternalResult(KeepsDigits, Record):
    """Either the request's `wait`, or its `status` and `outcome`."""

    wait: Wait | None = None
    status: str = "waiting"
    outcome: Outcome | None = None
    display: Display = Display()
