"""The names, inputs and results of workflows and activities.

All of this is in stored histories. Add fields only with defaults, and never rename one.
"""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from sayso.core.base import JsonObject, Record
from sayso.core.decisions import Action, Decision, Receipt
from sayso.core.endings import CallStatus, Ending
from sayso.core.masking import Masked
from sayso.core.requests import Kind, RequestState
from sayso.core.verdicts import Terms

RUN_WORKFLOW = "sayso.run"
REQUEST_WORKFLOW = "sayso.request"
NOTICE_WORKFLOW = "sayso.notice"
LATE_RESULT_SIGNAL = "late_result"
DEFAULT_TASK_QUEUE = "sayso"
INLINE_INPUT_CHARS = 2000
# A request's stored `reason` is compared with this, so it is a code and must keep its spelling.
LATE_RESULT_REASON = "the tool reported back"


class Activity(StrEnum):
    """The names of the activities."""

    TAKE_TURN = "take_turn"
    EXECUTE_TOOL = "execute_tool"
    CHECK_EDIT = "check_edit"
    CONSULT_DECIDER = "consult_decider"
    DELIVER_NOTICE = "deliver_notice"
    IDENTIFY_VOTER = "identify_voter"
    OPEN_REQUEST = "open_request"
    SAVE_REQUEST = "save_request"
    LOAD_REQUEST = "load_request"
    NOTE_SIGNAL = "note_signal"
    SCREEN_SIGNAL = "screen_signal"
    CLOSE_CALL = "close_call"
    FINISH_RUN = "finish_run"
    ASSESS_EXTERNAL = "assess_outside"
    SPEND_APPROVAL = "spend_approval"


class RawSignal(Record):
    """A signal as it arrived, before any validation."""

    action: Action
    payload: Any
    received_at: datetime
    serial: str = ""
    """Identifies the signal. Unlike `received_at`, it is the same after a reset."""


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
    """The calls that were rejected since a person last answered a question: why, by digest."""
    signals: tuple[RawSignal, ...] = ()
    """Those that the previous execution received and did not answer."""


class TurnInput(Record):
    run_id: str
    agent: str
    step: int
    start: RunInput | None = None
    """Only on the first step. Later ones find the run in the ledger."""


class RequestSpec(Record):
    """What a workflow needs to open a request. `subject` refers to the ledger's `Subject`."""

    kind: Kind
    subject: str
    summary: Masked
    terms: tuple[Terms, ...]
    choices: tuple[Masked, ...] | None = None


class PlannedCall(Record):
    id: str
    tool: str
    summary: Masked
    digest: str
    subject: str
    plan: Literal["allow", "ask", "deny", "question", "invalid"]
    reason: Masked = Masked("")
    asking: RequestSpec | None = None
    read_only: bool = False
    timeout: float = 0


class Turn(Record):
    """A model's turn with policy's verdict on each call."""

    calls: tuple[PlannedCall, ...] = ()
    final: bool = False
    said: Masked = Masked("")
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


class EditAccepted(Record):
    subject: str
    summary: Masked = Masked("")
    terms: tuple[Terms, ...] = ()
    fault: None = None


class EditRefused(Record):
    fault: Masked
    fields: dict[Masked, Masked] = Field(default_factory=dict)
    """What is wrong with each argument, by its dotted path."""


EditChecked = EditAccepted | EditRefused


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
    """An approval to save together with the claim. See `workflows/handover.py`."""


class _Executed(Record):
    doubt: RequestSpec | None = None
    """Set if the tool reported back late: the "Did it take effect?" that is no longer needed."""


class CallEnded(_Executed):
    """The call is over, and the ledger has its ending."""

    status: CallStatus
    result: Masked = Masked("")
    """The start of the result, for whoever reads the history."""
    asking: None = None


class ToolAsked(_Executed):
    """The tool returned a question. It runs again once that is answered."""

    status: Literal["asked"] = "asked"
    asking: RequestSpec


class OutcomeUnknown(_Executed):
    """The tool started and did not report back, so people are asked whether it took effect."""

    status: Literal["unknown"] = "unknown"
    asking: RequestSpec


class PreviewChanged(_Executed):
    """Nothing ran, because the preview is not the one that was approved. People are asked again."""

    status: Literal["changed"] = "changed"
    asking: RequestSpec


class ApprovalOutdated(_Executed):
    """Nothing ran, because the ledger's request is ahead of the workflow's, as after a reset."""

    status: Literal["changed"] = "changed"
    asking: None = None


Executed = CallEnded | ToolAsked | OutcomeUnknown | PreviewChanged | ApprovalOutdated
"""What `execute_tool` returns. The tag is `status` together with whether `asking` is set."""


class CloseInput(Record):
    call_id: str
    ending: Ending


class FinishInput(Record):
    run_id: str
    start: RunInput
    status: Literal["failed", "cancelled"]
    error: str | None = None
