"""A request: its state in the ledger, and the fuller view that people get."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, Field, computed_field

from sayso.core import ids
from sayso.core.base import UNLESS_EMPTY, JsonObject, KeepsDigits, Record
from sayso.core.calls.verdicts import Terms
from sayso.core.json.exact import read_json
from sayso.core.masking.guesses import Guess, Markers, leaves
from sayso.core.masking.masks import MASK, Masked, MaskedJson, mask_value, scrub
from sayso.core.requests.decisions import Decision
from sayso.core.requests.reveals import Reveal
from sayso.core.requests.revisions import Revision
from sayso.core.runs.attachments import Attachment
from sayso.core.wording.text import union, with_reason

Kind = Literal["approval", "question"]
RequestStatus = Literal["pending", "approved", "rejected", "answered", "expired", "cancelled"]
CallEnd = Literal[
    "succeeded",
    "failed",
    "unknown",
    "answered",
    "invalid",
    "denied",
    "rejected",
    "expired",
    "cancelled",
    "skipped",
    "handed_over",
]
CallProgress = Literal["waiting", "running", "asking", CallEnd]


class Opinion(Record):
    """What one decider in a chain said."""

    decider: str
    verdict: Literal["approve", "reject", "pass"]
    reason: Masked = Masked("")
    confidence: float | None = None


class Place(Record):
    """A seat that a deputy's vote fills, or could move to."""

    owner: str
    holder: str
    escalated: int = 0
    """How many of the rule's escalations must have happened before the seat exists."""


class RuleState(Terms):
    """An ask rule's progress on one request. Escalation extends `approvers` and `notify`."""

    deadline: datetime
    votes: tuple[str, ...] = ()
    met: bool = False
    escalated: int = 0
    """How many of the steps in `escalate` have happened."""
    reminded: int = 0
    """How many reminders have come due."""
    opinions: tuple[Opinion, ...] = ()
    held: bool = False
    """The rule has enough votes or a grant, and waits only for its decider, which may reject."""
    stood_for: tuple[str, ...] = ()
    """The people in whose place someone in `votes` has voted."""
    reassigned: dict[str, str] = Field(default_factory=dict)
    """Maps the owner of each reassigned seat to its current holder."""
    moved_by: tuple[str, ...] = ()
    """The admins who have reassigned someone else's seat."""
    aside: tuple[str, ...] = ()
    """The people who have handed on a seat of this request, and so have no vote on this rule."""
    places: dict[str, tuple[Place, ...]] = Field(default_factory=dict)
    """For each deputy who could have filled several seats: those seats, the filled one first."""

    @property
    def awaits_decider(self) -> bool:
        """Whether the rule is unmet, and has a decider that has yet to give an opinion."""
        return self.decider is not None and not self.met and not self.opinions


class Reassigned(Record):
    """One reassignment of a seat.

    It is not a `Decision`, because older clients could not read it.
    """

    id: str
    by: str
    holder: str = Field(serialization_alias="from", validation_alias=AliasChoices("from", "holder"))
    to: str
    reason: str | None = None
    via: str
    at: datetime
    rules: tuple[str, ...]

    @property
    def headline(self) -> str:
        whose = "their" if self.by == self.holder else f"{self.holder}'s"
        return f"{self.by} handed {whose} seat to {self.to}"


class RequestState(Record):
    """A request as the state machine sees it.

    It stays small however large the call is: `subject` is only the `ref` of a `Subject` that the
    ledger stores separately.
    """

    id: str
    run_id: str | None
    call_id: str
    kind: Kind
    subject: str
    started_by: str | None = None
    instructed_by: tuple[str, ...] = ()
    """Others who instructed the run, as by a message. A ban on self-approval bars them too."""
    end_user: str | None = None
    """The id of its run's end user, whom the approver `end_user` stands for."""
    session: str | None = None
    """For an external request: its caller's name for the conversation that it belongs to."""
    choices: tuple[Masked, ...] | None = None
    multiple: bool = False
    """Whether the answer is a list of the choices."""
    has_form: bool = False
    status: RequestStatus = "pending"
    revision: int = 1
    version: int = 1
    """Rises with every change."""
    recounts: int = 0
    """How often a stricter rule has made it pending again, with its votes kept."""
    queued: int = 0
    """How many decisions wait for a worker to check them. The request cannot expire meanwhile."""
    created_at: datetime
    opened_at: datetime
    """Where the timers count from. It moves only when the request is reopened."""
    expires_at: datetime
    rules: tuple[RuleState, ...] = ()
    decisions: tuple[Decision, ...] = ()
    reassignments: tuple[Reassigned, ...] = ()
    reveals: tuple[Reveal, ...] = ()
    announced: int = 0
    """The last revision that channels were told of."""
    channels: tuple[str, ...] = ()
    """Every channel told so far."""
    settled_at: datetime | None = None
    settled_by: str | None = None
    reason: str | None = None
    answer: str | None = None
    stop_run: bool = False

    @property
    def pending(self) -> bool:
        return self.status == "pending"

    @property
    def starters(self) -> tuple[str, ...]:
        return (self.started_by, *self.instructed_by) if self.started_by else self.instructed_by

    @property
    def parsed_answer(self) -> Any:
        is_json = self.answer is not None and (self.has_form or self.multiple)
        return read_json(self.answer or "") if is_json else self.answer

    @property
    def workflow_id(self) -> str:
        return ids.workflow_id(self.run_id, self.id)

    @property
    def unmet(self) -> tuple[RuleState, ...]:
        return tuple(rule for rule in self.rules if not rule.met)

    @property
    def approvals(self) -> tuple[Decision, ...]:
        """The approvals of the present revision."""
        present = (each for each in self.decisions if each.revision == self.revision)
        return tuple(decision for decision in present if decision.action == "approve")

    def counts(self, vote: Decision) -> bool:
        """Tell whether an approval counted towards any rule, or the call needed no rule to be met.

        An edit is stored as an approval. It does not count if the editor has no seat under the
        rules that match the edited call.
        """
        return bool(vote.rules or not self.rules)

    @property
    def approved_by(self) -> tuple[str, ...]:
        return union(vote.by for vote in self.approvals if self.counts(vote))

    @property
    def outcome(self) -> str:
        """The status in words, as in "rejected by ana: too much"."""
        by = f" by {self.credited(self.settled_by)}" if self.settled_by else ""
        return with_reason(f"{self.status}{by}", self.reason)

    def masked(self) -> Self:
        """Return a copy for people, with credentials masked in answers, reasons and comments.

        The agent that asked gets those texts unmasked.
        """
        if not (self.decisions or self.reassignments):
            return self

        def note(text: str | None) -> str | None:
            return text and scrub(text, ())

        def answer(text: str | None) -> str | None:
            if not (text and self.has_form):
                return note(text)
            masked, written = mask_value(value := read_json(text), (), ())
            return text if masked == value else written

        decisions = (
            each.but(
                answer=answer(each.answer),
                reason=note(each.reason),
                comment=note(each.comment),
                note=note(each.note),
            )
            for each in self.decisions
        )
        return self.but(
            answer=answer(self.answer),
            reason=note(self.reason),
            decisions=tuple(decisions),
            reassignments=tuple(each.but(reason=note(each.reason)) for each in self.reassignments),
        )

    def credited(self, name: str) -> str:
        """Name a voter. A grant reads "a grant from ana", because ana never saw this call."""
        theirs = [d for d in self.decisions if (d.by, d.revision) == (name, self.revision)]
        if {each.role for each in theirs} == {"grant"}:
            return f"a grant from {name}"
        return theirs[-1].credit if theirs else name

    def decision(self, by: str, id: str) -> Decision | None:
        """Find a decision that counted."""
        return next((each for each in self.decisions if (each.by, each.id) == (by, id)), None)

    def reassignment(self, by: str, id: str) -> Reassigned | None:
        return next((each for each in self.reassignments if (each.by, each.id) == (by, id)), None)


class MaskedSubject(KeepsDigits, Record):
    """What a request is about, with secrets masked."""

    agent: str
    server: str | None = None
    tool: str | None = None
    arguments: MaskedJson | None = None
    omitted: tuple[str, ...] = ()
    """The dotted paths of the arguments that the caller left out, which show their defaults."""
    question: Masked | None = None
    preview: Masked | None = None
    task: Masked | None = None
    """The start of the run's input."""
    last_words: Masked | None = None
    """What the model said as it made the call."""
    form: JsonObject | None = None
    """The JSON Schema of a question's answer."""
    context: MaskedJson | None = None
    above: tuple[str, ...] = ()
    """For a sub-agent: the agents that it works for, from the top down."""
    facts: MaskedJson | None = None
    """What the user's own systems say about the call."""
    facts_error: Masked | None = None
    """Why the facts could not be looked up."""
    files: Annotated[tuple[Attachment, ...], UNLESS_EMPTY] = ()
    """The files of its conversation, which the tool can read."""


class Request(MaskedSubject, RequestState):
    """A call or question that waits, or waited, for people: its state and its masked subject."""

    files: tuple[Attachment, ...] = ()
    """As in its subject, but written even when empty, as the API writes it."""
    opened_by: str | None = None
    """The person or service whose credential started the run or opened the external request."""
    revisions: tuple[Revision, ...] = ()
    """Every revision after the first, oldest first."""
    call_status: CallProgress | None = None
    """The call's status. `waiting`: not started. `asking`: the tool waits for an answer."""
    call_result: Masked | None = None
    """The start of the call's masked result, or of the reason why it has none."""
    cannot_run: Masked | None = None
    """Why no live worker can run the call, for as long as that is so."""
    cancel_requested_by: str | None = None
    """Who cancelled the run, while the cancellation waits for a running tool to finish."""
    erased_at: datetime | None = None
    """When its content was erased. Who decided, and when, is all that is left."""
    guesses: tuple[Guess, ...] | None = None
    """The masks in `arguments` that can be revealed. None unless a person read this one request."""
    # Only the ledger has a use for these counters, so they stay out of a request's JSON.
    version: int = Field(1, exclude=True)
    recounts: int = Field(0, exclude=True)
    announced: int = Field(0, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def value(self) -> Any:
        """The answer: an object for a form, a list for several choices, and otherwise text."""
        return self.parsed_answer

    @property
    def has_masks(self) -> bool:
        return any(isinstance(each, str) and MASK in each for _, each, _ in leaves(self.arguments))

    def markers(self) -> Markers:
        return Markers(self.arguments or {}, self.guesses or ())

    @property
    def approved_call_is_open(self) -> bool:
        return self.status == "approved" and self.call_status in ("waiting", "running", "asking")
