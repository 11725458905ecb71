"""Decisions: the bodies that people send, and the records that the ledger keeps of them."""

from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, StrictInt, ValidationError, model_validator

from sayso.core.base import Input, JsonObject, KeepsDigits, Record, explain
from sayso.core.errors import Invalid
from sayso.core.ids import Id, digest, keyed
from sayso.core.limits import MAX_DEPTH, MAX_NOTE_CHARS, MAX_OBSERVATION_CHARS, check_shape
from sayso.core.masking.masks import Masked
from sayso.core.people.end_users import EndUserId, plainly
from sayso.core.people.principals import PersonName, Principal
from sayso.core.wording.durations import Duration
from sayso.core.wording.text import as_text, listed, shorten, well_formed

Action = Literal["approve", "reject", "reply", "reassign"]
Note = Annotated[str, Field(max_length=MAX_NOTE_CHARS)]
Name = Annotated[str, Field(min_length=1, max_length=200)]


def _whole(number: Any) -> Any:
    """Read `2.0` as 2. JSON has one type of number, and some languages write every one so."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


Count = Annotated[StrictInt, Field(ge=1, le=1_000_000_000), BeforeValidator(_whole)]


class GrantTerms(Input):
    """The bounds of an "always allow"."""

    scope: Literal["run", "agent"] = "run"
    """`run` covers this run, or an external request's session. `agent` covers any run of this
    agent.
    """
    lasts: Duration | None = Field(None, alias="for")
    """How long the grant lasts, from the request's approval. Left out, it lasts for the whole run,
    or for 24 hours with `agent` or a session.
    """
    uses: Count | None = None
    """How many later requests the grant may serve. Left out, there is no limit."""
    when: Note | None = None
    """A CEL condition that a later call must meet. If it cannot be evaluated for this call, the
    grant is refused.
    """


class _Body(Input):
    revision: Count | None = None
    """The revision that you read. The decision is refused if there is a newer one."""
    decision_id: Id | None = None
    """An id of your own, which makes sending the decision again safe."""


class _Vote(_Body):
    note: Note | None = None
    """A private note for the request's approvers, admins and the record. The agent, the end user
    and the service never read it.
    """
    end_user: EndUserId | None = None
    """For a service with `end_users`: the customer whose decision this is."""


class Approval(KeepsDigits, _Vote):
    comment: Note | None = None
    """A comment to keep with the approval."""
    arguments: JsonObject | None = None
    """An edit, which replaces all the arguments. To keep a masked value, leave it as `********`."""
    grant: GrantTerms | None = None
    """Also allow later calls to this tool, within these bounds."""


class Rejection(_Vote):
    reason: Note | None = None
    """The reason. The agent is told it, and may repeat it to an end user."""
    stop_run: StrictBool = False
    """End the run as well."""


class Reply(KeepsDigits, _Vote):
    answer: str | None = Field(None, max_length=MAX_OBSERVATION_CHARS)
    """The answer as text, or one of the choices. Give either this or `value`."""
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
    to: PersonName
    """The person who gets the seat."""
    holder: Name | None = Field(None, alias="from", description="Whose seat, for an admin.")
    """For an admin: the person whose seat is handed on."""
    reason: Note | None = None
    """A reason to keep with the request."""


Body = Approval | Rejection | Reply | Reassignment
BODIES: dict[Action, type[Body]] = {
    "approve": Approval,
    "reject": Rejection,
    "reply": Reply,
    "reassign": Reassignment,
}


def action_of(body: Body) -> Action:
    return next(action for action, kind in BODIES.items() if isinstance(body, kind))


class Decision(Record):
    """An approval, rejection or reply, as a request's state stores it.

    A reassignment takes this form only while it is judged, and is stored as `Reassigned`.
    """

    id: str
    action: Action
    by: str
    role: Literal["person", "channel", "decider", "grant", "policy", "end_user"] = "person"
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
    note: str | None = None
    stands_for: tuple[str, ...] = ()
    """The people in whose place it was made, because they are away or reassigned their seat."""

    @property
    def is_a_vote(self) -> bool:
        """Whether someone looked at the call, and not a grant, a decider or policy."""
        return self.role in ("person", "end_user", "channel")

    @property
    def credit(self) -> str:
        """Name who made it, as in "ben (for ana)"."""
        others = f" (for {listed(self.stands_for, 'and')})" if self.stands_for else ""
        return plainly(self.by) + others


class Refusal(Record):
    """Why a decision changed nothing."""

    code: Literal["malformed", "untrusted", "unknown", "settled", "stale", "ineligible", "invalid"]
    message: str
    fields: dict[Masked, Masked] = Field(default_factory=dict)
    """For a bad edit: what is wrong with each argument, by its dotted path."""


class Receipt(Record):
    """The ledger's answer to one decision. A retry under the same id gets the same answer."""

    request_id: str
    decision_id: str
    by: str
    action: Action
    at: datetime
    fingerprint: str = ""
    refusal: Refusal | None = None


class Sent(KeepsDigits, Record):
    """A decision as it was sent, before it is judged. The ledger stores it only while queued."""

    request_id: str
    id: str
    action: Action
    by: str
    voter: Principal
    """The principal named `by`, with the groups that they had when they sent it."""
    via: str
    fields: JsonObject
    """The fields of the decision's body."""
    fingerprint: str
    """A hash of the body, which tells a retry from a different decision under the same id."""
    at: datetime | None = None
    """When the decision arrived. Set by the first transaction that handles it."""

    @classmethod
    def of(cls, request_id: str, voter: Principal, body: Body, via: str, key: str) -> Self:
        """Wrap a body whose `decision_id` is set. `key` is the ledger's digest key."""
        assert body.decision_id
        fields = body.model_dump(mode="json", exclude_defaults=True)
        edit = fields.get("arguments")
        rest = {name: value for name, value in fields.items() if name != "arguments"}
        same = [action_of(body), rest, None if edit is None else keyed(key, digest(edit))]
        return cls(
            request_id=request_id,
            id=body.decision_id,
            action=action_of(body),
            by=voter.name,
            voter=voter,
            via=via,
            fields=fields,
            fingerprint=digest(same),
        )

    @cached_property
    def body(self) -> Body:
        return BODIES[self.action].model_validate(self.fields)

    def decision(self) -> Decision:
        assert self.at
        fields = {name: value for name, value in self.body if name in Decision.model_fields}
        if isinstance(self.body, Reply):
            fields["answer"] = self.body.text
        role: Any = self.voter.role
        return Decision(
            id=self.id,
            action=self.action,
            by=self.by,
            role=role,
            via=self.via,
            at=self.at,
            **fields,
        )

    def receipt(self, refusal: Refusal | None = None) -> Receipt:
        assert self.at
        return Receipt(
            request_id=self.request_id,
            decision_id=self.id,
            by=self.by,
            action=self.action,
            at=self.at,
            fingerprint=self.fingerprint,
            refusal=refusal,
        )


class Addressed(Input):
    """The fields that a signal sent by hand needs in addition to the decision's body."""

    request_id: Name
    by: Name


def read_signal(action: Action, payload: JsonObject) -> tuple[Addressed, Body]:
    """Validate a signal sent by hand. Anyone who can write to the namespace may have sent it."""
    check_shape(payload, "The signal", MAX_DEPTH + 1)
    outer = {key: value for key, value in payload.items() if key in Addressed.model_fields}
    inner = {key: value for key, value in payload.items() if key not in outer}
    try:
        return Addressed(**outer), BODIES[action].model_validate(inner)
    except ValidationError as error:
        raise Invalid(shorten(well_formed(explain(error)), 1000)) from None
