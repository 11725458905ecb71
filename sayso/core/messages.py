"""The inputs and results of workflows and activities.

All of this is in stored histories. Add fields only with defaults, and never rename one.
"""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field, ValidationError, ValidationInfo, model_validator

from sayso.core import machine, sessions
from sayso.core.base import Input, JsonObject, KeepsDigits, Record, explain
from sayso.core.decisions import Action, Decision, Name, Receipt
from sayso.core.endings import Ending
from sayso.core.ids import external_call_id
from sayso.core.masking import Masked, scrub
from sayso.core.requests import Kind, RequestState
from sayso.core.subjects import Subject
from sayso.core.text import shorten, well_formed
from sayso.core.verdicts import Terms


class RawSignal(Record):
    """A signal as it arrived, before any validation."""

    action: Action
    payload: Any
    received_at: datetime
    serial: str = ""
    """Identifies the signal. Unlike `received_at`, it is the same after a reset."""


class DirectStart(Input):
    """The public input of the workflow `sayso.run`, for a Temporal Schedule or another starter."""

    agent: Name
    input: str = Field(min_length=1)
    context: JsonObject | None = None
    started_by: Name | None = None


class RunInput(KeepsDigits, Record):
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
    context: JsonObject | None = None
    context_ref: str | None = None
    """A ledger value, in place of `context`. The API always uses it, to keep secrets out."""
    continues: str | None = None
    fault: str | None = None
    """What is wrong with a `DirectStart`. The run's first turn fails with it."""
    first_execution: str | None = None
    """Of a `DirectStart`. A reset keeps it, and another start under the same id does not."""

    @model_validator(mode="wrap")
    @classmethod
    def _read_any_input(cls, data: Any, handler: Any, info: ValidationInfo) -> Any:
        """Take even a bad input. The SDK would retry it for ever, and show it nowhere."""
        if info.mode == "python" or (isinstance(data, dict) and "ledger" in data):
            return handler(data)
        try:
            DirectStart.model_validate(data)
        except ValidationError as error:
            given = data if isinstance(data, dict) else {}
            texts = {key: given[key] for key in _TEXTS if isinstance(given.get(key), str)}
            fault = explain(error) if given else "it must be a JSON object with `agent` and `input`"
            data = {"agent": "", **texts, "fault": shorten(well_formed(fault), 500)}
        return handler(data)


_TEXTS = ("agent", "input", "input_ref", "started_by", "opened_by")


class TurnInput(KeepsDigits, Record):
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
    multiple: bool = False
    has_form: bool = False


class PlannedCall(Record):
    id: str
    tool: str
    summary: Masked
    digest: str
    subject: str
    plan: Literal["allow", "ask", "deny", "question", "invalid"]
    reason: Masked = Masked("")
    """For whoever reads the history in the Temporal UI. No code reads it."""
    asking: RequestSpec | None = None
    read_only: bool = False
    timeout: float = 0


class Turn(Record):
    """A model's turn with policy's verdict on each call."""

    calls: tuple[PlannedCall, ...] = ()
    final: bool = False
    said: Masked = Masked("")
    """The start of the model's text, or its final answer."""
    policy_version: str = ""
    """For whoever reads the history in the Temporal UI. No code reads it."""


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


class EditInput(KeepsDigits, Record):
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


class FormInput(Record):
    subject: str
    answer: str


class RawMessage(Record):
    """A `message` signal as it arrived, before any validation."""

    serial: str
    body: str


class MessagesInput(KeepsDigits, Record):
    run_id: str
    start: RunInput
    messages: tuple[RawMessage, ...]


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


class CloseInput(Record):
    call_id: str
    ending: Ending


class FinishInput(KeepsDigits, Record):
    run_id: str
    start: RunInput
    status: Literal["failed", "cancelled"]
    error: str | None = None


class Assessed(Record):
    """Policy's verdict on an external call. With no `asking`, policy has settled it."""

    subject: str
    summary: Masked
    asking: RequestSpec | None = None
    allowed: bool = False
    reason: Masked = Masked("")
    session: str | None = None

    @classmethod
    def of(cls, subject: Subject, asking: RequestSpec | None = None) -> "Assessed":
        verdict = subject.verdict
        return cls(
            subject=subject.ref,
            summary=subject.summary,
            asking=asking,
            allowed=verdict is not None and verdict.effect == "allow",
            reason=scrub(verdict.reason if verdict else "", subject.secrets),
            session=subject.session and sessions.name_in(subject.session),
        )

    def settled(self, id: str, started_by: str | None, now: datetime) -> RequestState:
        where = {"id": id, "run_id": None, "call_id": external_call_id(id), "subject": self.subject}
        return machine.settled_by_policy(
            self.allowed, self.reason, now, started_by=started_by, session=self.session, **where
        )


class ExternalInput(KeepsDigits, Record):
    """Starts an external request, and carries it across continue-as-new."""

    agent: str
    body_ref: str | None = None
    """From the API: the ledger value that holds the `NewRequest`."""
    body: JsonObject | None = None
    """From a user's own workflow, which cannot reach the ledger."""
    started_by: str | None = None
    opened_by: str | None = None
    claimant: str | None = None
    """The run of a user's workflow, for which the approval is spent as soon as it is given."""
    came_encrypted: bool = False
    """Whether that workflow has Sayso's codec."""
    assessed: Assessed | None = None
    """In place of the body, once policy has spoken."""
    signals: tuple[RawSignal, ...] = ()


class SpendInput(Record):
    request_id: str
    claimant: str
