"""What workflows and activities say to each other, and the names that they go by.

All of this is in stored histories. Add fields only with defaults, and never rename anything.
"""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from sayso.core.base import JsonObject, Record
from sayso.core.calls import CallStatus, Ending
from sayso.core.decisions import Action, Decision, Receipt
from sayso.core.requests import Kind, RequestState
from sayso.core.verdicts import Terms

RUN_WORKFLOW = "sayso.run"
REQUEST_WORKFLOW = "sayso.request"
NOTICE_WORKFLOW = "sayso.notice"
LATE_RESULT_SIGNAL = "late_result"
DEFAULT_TASK_QUEUE = "sayso"
INLINE_INPUT_CHARS = 2000


class Step(StrEnum):
    """The activities."""

    TAKE_TURN = "take_turn"
    QUICK_TURN = "take_quick_turn"
    EXECUTE = "execute_tool"
    CHECK_EDIT = "check_edit"
    CONSULT = "consult_decider"
    DELIVER = "deliver_notice"
    IDENTIFY = "identify_voter"
    OPEN_REQUEST = "open_request"
    SAVE_REQUEST = "save_request"
    LOAD_REQUEST = "load_request"
    NOTE_SIGNAL = "note_signal"
    SCREEN_SIGNAL = "screen_signal"
    CLOSE_CALL = "close_call"
    FINISH_RUN = "finish_run"


class Inbound(Record):
    """A signal as it arrived, before any validation."""

    action: Action
    payload: Any
    received_at: datetime
    serial: str = ""
    """Tells it from other signals, and unlike its time is the same after a reset."""


class RunInput(Record):
    """Starts a run, and carries it across continue-as-new."""

    agent: str
    input: str = ""
    input_ref: str | None = None
    """A ledger value, in place of a long `input`."""
    started_by: str | None = None
    opened_by: str | None = None
    ledger: str | None = None
    """The id of the ledger that the run belongs in."""
    step: int = 0
    rejected: dict[str, str] = Field(default_factory=dict)
    """Digests of calls rejected since a person last replied, each with how."""
    signals: tuple[Inbound, ...] = ()


class TurnInput(Record):
    run_id: str
    agent: str
    step: int
    start: RunInput | None = None
    """Only on the first step. Later ones find the run in the ledger."""


class Asking(Record):
    """Enough to open a request."""

    kind: Kind
    subject: str
    summary: str
    terms: tuple[Terms, ...]
    choices: tuple[str, ...] | None = None


class PlannedCall(Record):
    id: str
    tool: str
    summary: str
    digest: str
    subject: str
    plan: Literal["allow", "ask", "deny", "question", "invalid"]
    reason: str = ""
    asking: Asking | None = None
    read_only: bool = False
    timeout: float = 0


class Turn(Record):
    """A model's turn with policy's verdict on each call."""

    calls: tuple[PlannedCall, ...] = ()
    final: bool = False
    said: str = ""
    """The start of the model's text."""
    policy_version: str = ""


class OpenInput(Record):
    state: RequestState
    opened_by: str | None = None


class Opened(Record):
    stored: RequestState | None = None
    """What the ledger already held, if that differs."""
    grants: tuple[Decision, ...] = ()
    indexed: bool = False
    """Whether the namespace has Sayso's search attributes."""


class SaveInput(Record):
    state: RequestState
    receipt: Receipt | None = None


class Saved(Record):
    stored: RequestState | None = None
    """The ledger's state, if that stands instead."""
    refused_before: bool = False
    """The receipt's signal was refused before a reset, and stays so."""


class NoteInput(Record):
    workflow_id: str
    receipt: Receipt


class EditInput(Record):
    subject: str
    in_run: bool
    arguments: JsonObject | None = None
    arguments_ref: str | None = None


class Edited(Record):
    fault: str | None = None
    subject: str = ""
    summary: str = ""
    terms: tuple[Terms, ...] = ()


class ConsultInput(Record):
    request_id: str
    decider: str


class ExecuteInput(Record):
    run_id: str
    call_id: str
    subject: str
    approval: str | None = None
    """The approved request, unless policy allowed the call."""
    approved_by: tuple[str, ...] = ()
    voted_at: datetime | None = None
    """When the signal came that approved it, if one did."""
    questions: tuple[str, ...] = ()
    """The answered questions that this tool has asked so far."""
    unsaved: SaveInput | None = None
    """The approval, if the ledger may not have it yet. It is written with the claim."""


class Executed(Record):
    status: CallStatus | Literal["asked", "changed"]
    result: str = ""
    """The start of the masked result."""
    asking: Asking | None = None
    """The tool's question, the changed call, or the question of whether it took effect.

    `changed` comes without one when the ledger's request is ahead of the workflow's.
    """
    doubt: Asking | None = None
    """Set on a late result: the question that it withdraws."""


class CloseInput(Record):
    call_id: str
    ending: Ending


class FinishInput(Record):
    run_id: str
    start: RunInput
    status: Literal["failed", "cancelled"]
    error: str | None = None
