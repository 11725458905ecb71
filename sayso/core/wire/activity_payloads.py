"""The inputs and results of activities. Histories hold them, so keep users' content out."""

from typing import Literal

from sayso.core.base import KeepsDigits, Record
from sayso.core.masking.masks import Masked
from sayso.core.wire.external_outcome import Outcome
from sayso.core.wire.steps import Chore, Step, Wait
from sayso.core.wire.workflow_inputs import ExternalInput, RunInput


class Position(Record):
    """A run's progress as its workflow last saw it.

    A ledger that shows less progress has been restored from an older backup.
    """

    run_id: str
    agent: str
    ledger: str | None = None
    """The id of the ledger that the run belongs in."""
    progress: int = 0
    """The run's count of turns and claims."""


class LedgerBehind(Exception):
    """The ledger shows less progress than the workflow saw.

    Raising this rolls the transaction back.
    """

    def __init__(self, position: Position) -> None:
        self.position = position


class Display(Record):
    """The worker's settings that a workflow needs, to describe its waits in the Temporal UI."""

    indexed: bool = False
    """Whether the namespace has Sayso's search attributes."""
    trusts_signals: bool = False
    """Whether decisions that are sent by hand, as Temporal signals, are accepted."""


class TurnsInput(KeepsDigits, Record):
    position: Position
    start: RunInput | None = None
    """Set only until the run has made progress. After that the ledger has the input."""
    was_reset: bool = False
    following: tuple[str, ...] = ()
    """The calls that the workflow has in hand. A turn may be taken while only these wait."""


class OpenCall(Record):
    """A call that has not ended, with the workflow's next step for it."""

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
    """Where `take_turns` stopped: at calls that the workflow must handle, or at the run's end."""

    position: Position
    calls: tuple[OpenCall, ...] = ()
    outcome: RunOutcome | None = None
    is_stopping: bool = False
    is_talking: bool = False
    """Whether a turn may be due before all calls have ended, since someone is in conversation."""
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
    """Why the chore kept failing. If set, the activity gives the chore up and records this."""


class HandSignal(Record):
    """A signal that someone sent straight to Temporal, and that has not been validated."""

    name: str
    serial: str
    """An id for the signal, which stays the same if the workflow is reset."""
    body: str | None
    """None if the body is over `MAX_SIGNAL_BYTES`."""


class HandSignals(KeepsDigits, Record):
    start: RunInput | None = None
    signals: tuple[HandSignal, ...]


class ExternalStep(KeepsDigits, Record):
    start: ExternalInput
    cancel_reason: str | None = None


class ExternalResult(KeepsDigits, Record):
    """An external request's `wait` while it is pending, and then its `status` and `outcome`."""

    wait: Wait | None = None
    status: str = "waiting"
    outcome: Outcome | None = None
    display: Display = Display()
