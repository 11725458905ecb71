"""Decisions: the bodies that people send, the signal that carries one, and the record kept."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, Field, StrictBool, StrictInt, ValidationError, model_validator

from sayso.core.base import Input, JsonObject, KeepsDigits, Record, explain
from sayso.core.durations import Duration
from sayso.core.errors import Invalid
from sayso.core.ids import Id, derive, digest
from sayso.core.limits import MAX_DEPTH, MAX_NOTE_CHARS, MAX_OBSERVATION_CHARS, check_shape
from sayso.core.masking import Masked
from sayso.core.people import Absent, Principal
from sayso.core.text import as_text, listed, shorten, well_formed

Action = Literal["approve", "reject", "reply", "reassign"]
Note = Annotated[str, Field(max_length=MAX_NOTE_CHARS)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Count = Annotated[StrictInt, Field(ge=1, le=1_000_000_000)]
# Arithmetic on the calendar's first and last days overflows.
Moment = Annotated[
    AwareDatetime, Field(ge=datetime(2020, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))
]


class GrantTerms(Input):
    """The bounds of an "always allow"."""

    scope: Literal["run", "agent"] = "run"
    lasts: Duration | None = Field(None, alias="for")
    uses: Count | None = None
    when: Note | None = None


class _Body(Input):
    revision: Count | None = None
    decision_id: Id | None = None


class Approval(KeepsDigits, _Body):
    comment: Note | None = None
    arguments: JsonObject | None = None
    grant: GrantTerms | None = None


class Rejection(_Body):
    reason: Note | None = None
    stop_run: StrictBool = False


class Reply(KeepsDigits, _Body):
    answer: str | None = Field(None, max_length=MAX_OBSERVATION_CHARS)
    value: Any = Field(None, description="For a form, an object. For several choices, a list.")

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if (self.answer is None) == (self.value is None):
            raise ValueError("give either `answer`, which is text, or `value`")
        try:
            check_shape(self.value, "value")
            size = len(self.text)
        except (Invalid, TypeError) as error:
            raise ValueError(str(error).rstrip(".")) from None
        if size > MAX_OBSERVATION_CHARS:
            raise ValueError(f"`value` is over the limit of {MAX_OBSERVATION_CHARS:,} characters")
        return self

    @property
    def text(self) -> str:
        return as_text(self.value) if self.answer is None else self.answer


class Reassignment(_Body):
    to: Name
    holder: Name | None = Field(None, alias="from", description="Whose seat, for an admin.")
    reason: Note | None = None


Body = Approval | Rejection | Reply | Reassignment
BODIES: dict[Action, type[Body]] = {
    "approve": Approval,
    "reject": Rejection,
    "reply": Reply,
    "reassign": Reassignment,
}


def action_of(body: Body) -> Action:
    return next(action for action, kind in BODIES.items() if isinstance(body, kind))


class Envelope(Input):
    """The fields of a signal beside the body's. The API stamps all; an operator gives two."""

    request_id: Name
    by: Name
    role: Literal["person", "channel"] = "person"
    groups: tuple[str, ...] | None = None
    aliases: tuple[str, ...] | None = None
    stands_for: tuple[Absent, ...] | None = None
    at: Moment | None = None
    via: Name = "signal"
    arguments_ref: Name | None = None
    """An edit that the API put in the ledger, to keep its size and secrets out of history."""

    def voter(self) -> Principal | None:
        """Return the voter as the API knew them, or None if the signal was sent by hand."""
        if self.groups is None:
            return None
        return Principal(
            name=self.by,
            role=self.role,
            groups=self.groups,
            aliases=self.aliases or (),
            stands_for=self.stands_for or (),
        )


class Decision(Record):
    """An approve, reject or reply. A reassignment is one only while it waits to be judged."""

    id: str
    action: Action
    by: str
    role: Literal["person", "channel", "decider", "grant", "policy"] = "person"
    via: str
    at: datetime
    revision: int | None = None
    rules: tuple[str, ...] = ()
    """The rules that it counted for."""
    edited: bool = False
    comment: str | None = None
    grant: GrantTerms | None = None
    reason: str | None = None
    stop_run: bool = False
    answer: str | None = None
    stands_for: tuple[str, ...] = ()
    """Those in whose place it was made: an absent person, or one who reassigned their seat."""

    @property
    def credit(self) -> str:
        """Name who made it, as in "ben (for ana)"."""
        return f"{self.by} (for {listed(self.stands_for, 'and')})" if self.stands_for else self.by


class Refusal(Record):
    """Why a decision changed nothing."""

    code: Literal["malformed", "unknown", "settled", "stale", "ineligible", "invalid"]
    message: str
    fields: dict[Masked, Masked] = Field(default_factory=dict)
    """For a bad edit: what is wrong with each argument, by its dotted path."""


class Receipt(Record):
    """The workflow's answer to one signal, which the API reads back."""

    request_id: str
    decision_id: str
    by: str
    action: Action
    at: datetime
    fingerprint: str = ""
    refusal: Refusal | None = None


class Signal(Record):
    """A validated approve, reject, reply or reassign signal."""

    envelope: Envelope
    body: Body

    def payload(self) -> JsonObject:
        """Return the one flat JSON object that goes to Temporal."""
        parts = (self.envelope, self.body)
        dumps = (part.model_dump(mode="json", exclude_none=True) for part in parts)
        return {key: value for dump in dumps for key, value in dump.items()}

    def fingerprint(self) -> str:
        """Hash the content, to tell a repeat from another decision under the same id."""
        body = self.body.model_dump(mode="json", exclude_defaults=True)
        return digest([action_of(self.body), body, self.envelope.arguments_ref])

    def decision(self, now: datetime, serial: str = "") -> Decision:
        """Make the decision, dated by its arrival but no later than the workflow's clock."""
        envelope = self.envelope
        fields = {name: value for name, value in self.body if name in Decision.model_fields}
        if isinstance(self.body, Reply):
            fields["answer"] = self.body.text
        return Decision(
            id=self.body.decision_id or derive("signal", serial),
            action=action_of(self.body),
            by=envelope.by,
            role=envelope.role,
            via=envelope.via,
            at=min(envelope.at or now, now),
            **fields,
        )


def read_signal(action: Action, payload: Any) -> Signal:
    """Validate raw JSON from anyone who can write to the namespace."""
    if not isinstance(payload, dict):
        raise Invalid("A signal takes one JSON object, with `request_id` and `by`.")
    check_shape(payload, "The signal", MAX_DEPTH + 1)
    outer = {key: value for key, value in payload.items() if key in Envelope.model_fields}
    inner = {key: value for key, value in payload.items() if key not in outer}
    try:
        return Signal(envelope=Envelope(**outer), body=BODIES[action].model_validate(inner))
    except ValidationError as error:
        raise Invalid(shorten(well_formed(explain(error)), 1000)) from None
