"""The bodies of the API's replies. A field that the docs show may not be removed or changed.

These models are filled by name from Sayso's own records, so a field that is added to a record stays
out of the API until it is added here. The docstrings are the text of the OpenAPI document, and so
of docs/reference/http.md.
"""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import Response
from pydantic import AfterValidator, ConfigDict, Field
from typing_extensions import TypedDict

from sayso.core.base import JsonObject, KeepsDigits
from sayso.core.masking.masks import Masked, MaskedJson
from sayso.core.requests.decisions import GrantTerms
from sayso.core.requests.state import CallProgress, Kind, RequestStatus
from sayso.core.runs.run import RunStatus

T = TypeVar("T")


class ReplyBody(KeepsDigits):
    model_config = ConfigDict(from_attributes=True, serialize_by_alias=True)

    @classmethod
    def of(cls, record: object, status: int = 200) -> Response:
        """Make an HTTP response from any record or dict that has this model's fields."""
        body = cls.model_validate(record).model_dump_json()
        return Response(body, status, media_type="application/json")


class Page(ReplyBody, Generic[T]):
    """One page of a list."""

    items: list[T]
    """The items. A page of large items may have fewer than `limit`."""
    next_cursor: str | None = None
    """Send this as `cursor` to get the next page. It is null on the last page."""


class Usage(ReplyBody):
    """What a run has asked of models, with its sub-agents but without judges."""

    requests: int = 0
    """How many times a model was called."""
    input_tokens: int = 0
    """As the provider reports them, or estimated if it does not."""
    output_tokens: int = 0
    """As the provider reports them, or estimated if it does not."""
    cached_tokens: int = 0
    """How many of the input tokens the provider read from its cache."""
    cost_usd: float | None = None
    """The cost in US dollars at list prices. It is null if the price of any reply is unknown."""


class File(ReplyBody):
    """A file that was uploaded."""

    id: str
    """Name this in `files`, to attach the file to a run or a message."""
    name: Masked
    """The name that it was uploaded under."""
    media_type: str
    """Its type, as in `application/pdf`."""
    size: int
    """Its size in bytes."""
    sha256: str
    """The digest of its content, in hex."""


class Run(ReplyBody):
    """One agent working on one input. Its texts and JSON have their secrets masked."""

    id: str
    """The run's id, which is also that of its Temporal workflow."""
    agent: str
    """The agent's name."""
    status: RunStatus
    """`waiting` means that a request waits for a person, and `stuck` that an operator must step in.
    `completed`, `failed` and `cancelled` are final.
    """
    input: Masked
    """What the agent was asked to do."""
    output: Masked | None = None
    """The agent's final answer."""
    error: Masked | None = None
    """Why the run failed, was cancelled or is stuck, or why its model is being retried."""
    started_by: str | None = None
    """Who started the run, or the person for whom a service started it."""
    opened_by: str | None = None
    """The person or service whose token started the run."""
    created_at: datetime
    """When the run started."""
    ended_at: datetime | None = None
    """When the run ended."""
    cancel_requested_by: str | None = None
    """Who cancelled the run. It is set while the run waits for a tool with effects to finish."""
    context: MaskedJson
    """The context that the run was started with."""
    result: Any = None
    """The final answer as JSON, if the agent has an `output_type`."""
    usage: Usage = Usage()
    """What the run has asked of models."""
    parent_id: str | None = None
    """For a sub-agent's run: the run that gave it its task."""
    continues: str | None = None
    """For a follow-up: the run whose conversation it continues."""
    end_user: str | None = None
    """The id of the customer whose run this is."""
    conversation_id: str | None = None
    """The id of its conversation, if a message to `/v1/conversations` or to a chat began that."""
    files: tuple[File, ...] = ()
    """The files of its conversation so far, oldest first."""
    erased_at: datetime | None = None
    """When the run's content was erased."""


class CallMade(ReplyBody):
    """A call that the model made, as a transcript shows it."""

    id: str
    """The call's id. The message with its result has the same id."""
    tool: str | None = None
    """The tool's name."""
    server: str | None = None
    """The MCP server that has the tool."""
    arguments: MaskedJson | None = None
    """The arguments, masked."""
    question: Masked | None = None
    """The question, if the call asks a person one."""


class Message(ReplyBody):
    """One step of a run's conversation."""

    role: Literal["user", "assistant", "tool"]
    """`user` for the input and for messages, `assistant` for the model, `tool` for a result."""
    text: Masked
    """The text, masked. A result is cut at 10,000 characters, though the model may have read more.
    """
    run_id: str
    """The run that it belongs to. A follow-up's transcript starts with the earlier runs' messages.
    """
    id: str | None = None
    """A sent message's id, or the id of the call whose result this is."""
    by: str | None = None
    """Who sent the message."""
    read: bool = True
    """False for a message that the model has not been given yet."""
    step: int | None = None
    """For `assistant` and `tool`: the turn of its run, as in the run's stream."""
    calls: tuple[CallMade, ...] = ()
    """The calls that the model made in this turn."""
    files: tuple[File, ...] = ()
    """The files that came with a person's message."""


class EventData(TypedDict, total=False):
    """The members of an event's `data` that programs may rely on."""

    call_id: str
    """For `call.*` and `subrun.started`: the call."""
    tool: str | None
    """For `call.assessed`, `call.started` and a call's end: the tool's name."""
    effect: str
    """For `call.assessed`: `allow`, `ask`, `deny` or `invalid`."""
    result: str
    """For a call's end: the first 10,000 characters of its result or error."""
    text: str
    """For `model.said` and `message.sent`: the first 10,000 characters."""
    by: str | None
    """Who decided, cancelled, reassigned, revealed or sent a message."""
    action: str
    """For `decision.*` and `signal.queued`: `approve`, `reject`, `reply` or `reassign`."""
    code: str
    """For `decision.refused`: why, such as `stale` or `ineligible`."""
    revision: int
    """For `decision.accepted`, `request.reopened` and `request.revealed`: the revision."""
    rule: str
    """For `request.reminded`, `request.escalated` and `decider.opinion`: the rule's name."""
    to: str
    """For `request.delegated`, `request.reassigned` and `person.away`: who may now vote."""
    grant_id: str
    """For `grant.*`: the grant."""
    channel: str
    """For `delivery.*`: the channel's name."""
    sub_run_id: str
    """For `subrun.*`: the sub-agent's run, if the reader may open it."""
    follow_up_id: str
    """For `run.continued`: the follow-up, if the reader may open it."""


class Event(ReplyBody):
    """One line of a timeline. Expect more kinds in later releases. These are the kinds, by prefix:

    - `run.`: `started`, `delayed` (no worker is up), `completed`, `failed`, `cancelling` (it is
      cancelled, and a tool is finishing), `cancelled`, `stuck`, `unstuck`, `reset`, `continued` (by
      a follow-up), `refused` (a workflow reused its id), `erased`
    - `model.`: `said`, `retrying`, `corrected` (its typed answer was invalid), `overtaken` (a
      message came before its answer)
    - `message.`: `sent`, `refused`, `unread`
    - `subrun.`: `started`, `asked`, `settled` (with the request's `status` and `request_id` in
      `data`, if the reader may see the request)
    - `slot.`: `delayed` (no worker has a free slot), `taken`
    - `call.`: `assessed`, `reassessed` (it was allowed, and now asks), `delayed` (no worker can
      run it), `resumed` (one can again), `updated` (a deploy changed its tool), `started`,
      `doubted` (it did not report back); then `succeeded`, `failed`, `unknown`, `invalid`,
      `denied`, `rejected`, `expired`, `cancelled`, `skipped`, `answered` or `handed_over`
    - `request.`: `opened`, `reminded`, `escalated`, `delegated`, `reassigned`, `revealed`,
      `reopened` (by a new revision or a stricter rule); then its status, and for an external
      request `erased`. `withheld` replaces a request that the reader may not see
    - `decision.`: `accepted`, `refused`
    - `decider.`: `opinion`
    - `signal.`: `queued` (an edit or a form came while no worker was up)
    - `grant.`: `given`, `revoked`
    - `delivery.`: `sent`, `failed`
    - `config.`, for admins: `changed`, `refused`, `retention` (a shorter retention is coming)
    - `person.`, for admins: `admitted`, `forgotten`, `away`, `back`
    """

    id: int = 0
    """Later events have higher ids. An id serves as a `cursor` and as `Last-Event-ID`."""
    kind: str
    """What happened, such as `request.opened`."""
    at: datetime
    """When it happened."""
    summary: Masked
    """What happened, in words. It may hold an agent's text, so never render it as HTML."""
    run_id: str | None = None
    """The run that the event belongs to."""
    request_id: str | None = None
    """The request that the event concerns."""
    data: JsonObject = Field(default_factory=dict)
    """Masked details, which depend on the kind. Erasure removes most of them."""


class Escalation(ReplyBody):
    """One step of a rule's `escalate`."""

    after: float
    """Seconds from the request's opening."""
    approvers: tuple[str, ...] = ()
    """Who may vote from then on, besides the rule's approvers."""
    notify: tuple[str, ...] = ()
    """Further channels to tell."""


class Opinion(ReplyBody):
    """What one decider said."""

    decider: str
    """The decider's name."""
    verdict: Literal["approve", "reject", "pass"]
    """`pass` leaves the request to the decider's fallback, or to people."""
    reason: str = ""
    """The decider's reason."""
    confidence: float | None = None
    """From 0 to 1, if the decider gave one."""


class Place(ReplyBody):
    """A seat that a deputy's vote fills, or could move to."""

    owner: str
    """The approver whom the rule names."""
    holder: str
    """Who holds the seat."""
    escalated: int = 0
    """How many escalations must have happened before the seat exists."""


class RuleState(ReplyBody):
    """One ask rule's terms, and its progress on one request."""

    name: str
    """The rule's name."""
    timeout: float
    """How many seconds the rule waits."""
    fingerprint: str = ""
    """A hash that changes whenever the rule does. A grant's `rules` holds the same hash."""
    reason: str | None = None
    """The rule's `reason` from the config."""
    approvers: tuple[str, ...] | None = None
    """Who may vote, with those whom escalations have added. Null means any person."""
    quorum: int = 1
    """How many different approvers must approve."""
    self_approval: bool = True
    """Whether the run's starter may vote."""
    on_timeout: Literal["reject", "stop"] = "reject"
    """Whether a missed deadline only refuses the call, or also stops the run."""
    remind_every: float | None = None
    """The seconds between reminders."""
    escalate: tuple[Escalation, ...] = ()
    """The rule's escalations, earliest first."""
    notify: tuple[str, ...] = ()
    """The channels that are told."""
    decider: str | None = None
    """The decider that is asked before people are."""
    claim_within: float | None = Field(None, exclude_if=lambda seconds: seconds is None)
    """The seconds that an outside caller has to claim the approval. Absent, it is an hour."""
    error: str | None = None
    """Why the rule's condition could not be evaluated, if the rule asks for that reason."""
    deadline: datetime
    """When the request expires, unless this rule is met by then."""
    votes: tuple[str, ...] = ()
    """Who has approved under this rule."""
    met: bool = False
    """Whether the rule needs nothing more."""
    escalated: int = 0
    """How many of its escalations have happened."""
    reminded: int = 0
    """How many reminders have fallen due."""
    opinions: tuple[Opinion, ...] = ()
    """What the decider and its fallbacks said, in order."""
    held: bool = False
    """The rule has its votes, but its decider has yet to answer and may reject."""
    budget: str | None = None
    """Why the call did not fit a budget, if the rule asks for that reason."""
    note: str | None = None
    """Why the approvers differ from those that `approvers_from` gave."""
    delegation: bool = False
    """Whether deputies may vote and seats may be reassigned."""
    stood_for: tuple[str, ...] = ()
    """The approvers whom someone in `votes` stood in for."""
    reassigned: dict[str, str] = Field(default_factory=dict)
    """Maps each person whose seat was reassigned to the seat's present holder."""
    moved_by: tuple[str, ...] = ()
    """The admins who have reassigned someone else's seat. They cannot vote from a moved seat."""
    aside: tuple[str, ...] = ()
    """Who has handed on a seat of this request, and so has no vote on this rule."""
    places: dict[str, tuple[Place, ...]] = Field(default_factory=dict)
    """For each deputy who could have filled several seats: those seats, the filled one first. The
    deputy's vote moves to another of them if the filled seat's holder votes too.
    """


class Decision(ReplyBody):
    """An approval, a rejection or a reply that was accepted."""

    id: str
    """The `decision_id` that was sent, or one that Sayso chose."""
    action: Literal["approve", "reject", "reply"]
    """What was decided."""
    by: str
    """Who decided. For a grant, the person who gave it."""
    role: Literal["person", "channel", "decider", "grant", "policy", "end_user"] = "person"
    """What kind of thing decided. For an end user, `by` is `end_user:` and then their id."""
    via: str
    """How the decision arrived, such as `api`, `inbox`, `slack`, `email` or `webhook`. For an end
    user, it is the name of their service.
    """
    at: datetime
    """When the decision arrived."""
    revision: int | None = None
    """The revision that it was made on."""
    rules: tuple[str, ...] = ()
    """The rules that it counted for."""
    edited: bool = False
    """Whether the approval edited the arguments."""
    comment: str | None = None
    """An approval's comment."""
    grant: GrantTerms | None = None
    """The grant that was asked for with an approval."""
    reason: str | None = None
    """A rejection's reason."""
    stop_run: bool = False
    """Whether a rejection also ended the run."""
    answer: str | None = None
    """A reply's answer."""
    note: str | None = None
    """The private note. It is null for anyone but the request's approvers and admins."""
    stands_for: tuple[str, ...] = ()
    """The approvers whom `by` stood in for, because they were away or their seat was reassigned."""


class Reassigned(ReplyBody):
    """One reassignment of a seat."""

    id: str
    """The `decision_id` that was sent, or one that Sayso chose."""
    by: str
    """Who reassigned the seat: its holder, or an admin."""
    holder: str = Field(serialization_alias="from")
    """Who held the seat."""
    to: str
    """Who got the seat."""
    reason: str | None = None
    """The reason that was given."""
    via: str
    """How the reassignment arrived, as for a decision."""
    at: datetime
    """When it arrived."""
    rules: tuple[str, ...]
    """The rules on which the seat moved."""


class Guess(ReplyBody):
    """A mask that Sayso put in the arguments by a guess, and that an approver can reveal."""

    path: str
    """The dotted path of the argument that holds the mask, cut at 200 characters."""
    index: int
    """Which `********` it is, counted from 0 through all the arguments' values in order."""
    length: int
    """How many characters it hides."""


class Revealed(Guess):
    """A `Guess`, with one more field."""

    text: str
    """The hidden text, exactly. Escape its invisible characters before you show it."""


class Revelation(ReplyBody):
    """What a request's guessed masks hide."""

    request_id: str
    """The request."""
    revision: int
    """The revision that the values belong to."""
    values: tuple[Revealed, ...]
    """One for each guessed mask, in order."""


class Reveal(ReplyBody):
    """The record of one person's first reveal of a revision's guessed values."""

    by: str
    """Who revealed them."""
    via: str
    """How the reveal arrived, such as `api` or `inbox`."""
    at: datetime
    """When it arrived."""
    revision: int
    """The revision that was revealed."""
    paths: tuple[str, ...] = ()
    """The first 100 paths that were revealed. Erasure removes them."""
    more_paths: int = 0
    """How many more paths were revealed."""


class Change(ReplyBody):
    """One value that differs between two revisions.

    A masked value that was replaced reads the same in `before` and `after`.
    """

    path: tuple[str, ...]
    """The keys and list indexes that lead to the value. An item that was removed has its old index,
    and any other index is the new one.
    """
    kind: Literal["added", "removed", "changed"]
    """How the value differs."""
    before: Any = None
    """The old value, masked."""
    after: Any = None
    """The new value, masked. For a removed member, the default that the tool's schema gives it."""
    moved: int | None = Field(None, exclude_if=lambda index: index is None)
    """An item that moved is both `removed` and `added`, and each has the other's index here. Moves
    come after the other changes.
    """


class Revision(ReplyBody):
    """How a request came to one of its revisions after the first."""

    revision: int
    """The revision's number."""
    cause: Literal["edit", "preview", "facts", "budget"]
    """Someone edited the call, or its preview, tool, facts or budget changed before it ran."""
    by: str | None = None
    """Who made the edit."""
    at: datetime | None = None
    """When the revision was made."""
    since: int | None = None
    """The revision that this is compared with, normally the one before. Release 0.1.0 kept only a
    request's first and last arguments, so for its requests this is 1 on the last revision and null
    on those between.
    """
    changes: tuple[Change, ...] = ()
    """How the arguments differ."""
    preview_before: Masked | None = None
    """The old preview, if the preview differs."""
    preview_after: Masked | None = None
    """The new preview, if the preview differs."""
    fact_changes: tuple[Change, ...] = ()
    """How the facts differ."""


class Request(ReplyBody):
    """A call or a question that waits, or waited, for people. Secrets in it are masked."""

    id: str
    """The request's id."""
    run_id: str | None
    """The run that asks. It is null for an external request."""
    session: str | None = None
    """For an external request: its caller's name for the conversation."""
    call_id: str
    """The id of the call that asks."""
    kind: Kind
    """`approval` is about a call, and `question` wants an answer."""
    subject: Annotated[str, AfterValidator(lambda _: "")] = Field(
        json_schema_extra={"deprecated": True}
    )
    """Always empty. The Python client requires the field."""
    started_by: str | None = None
    """Who counts as having started the run or the external request."""
    end_user: str | None = None
    """The id of its run's end user, for whom `end_user` among a rule's approvers stands."""
    choices: tuple[Masked, ...] | None = None
    """If a question has choices, the answer must be one of them."""
    status: RequestStatus = "pending"
    """Every status but `pending` means that the request is settled."""
    revision: int = 1
    """Starts at 1, and rises with each edit or other change. Send it with a decision."""
    created_at: datetime
    """When the request first opened."""
    opened_at: datetime
    """When its timers count from. This moves only if the request is reopened."""
    expires_at: datetime
    """The soonest deadline of the rules that are not met."""
    rules: tuple[RuleState, ...] = ()
    """The ask rules, all of which must be met."""
    decisions: tuple[Decision, ...] = ()
    """The decisions that were accepted, oldest first."""
    channels: tuple[str, ...] = ()
    """Every channel that has been told."""
    settled_at: datetime | None = None
    """When the request was settled."""
    settled_by: str | None = None
    """The name of whoever settled it, or null after an expiry. If a grant settled it, this is just
    the giver's name, and `decisions` shows that it was a grant.
    """
    reason: str | None = None
    """Why it was rejected or cancelled."""
    answer: str | None = None
    """The answer to a question. For a form or several choices, this is `value` as JSON text."""
    stop_run: bool = False
    """Whether this outcome also ends the run."""
    agent: str
    """The agent that asks."""
    server: str | None = None
    """The MCP server that has the tool."""
    tool: str | None = None
    """The tool's name."""
    arguments: MaskedJson | None = None
    """The call's arguments at this revision."""
    omitted: tuple[str, ...] = ()
    """The dotted paths of the arguments that were not sent, and that show their defaults."""
    question: Masked | None = None
    """The question's text."""
    preview: Masked | None = None
    """What the call would do."""
    task: Masked | None = None
    """The start of the run's input."""
    last_words: Masked | None = None
    """What the model said as it made the call."""
    opened_by: str | None = None
    """The person or service whose token started the run or opened the external request."""
    revisions: tuple[Revision, ...] = ()
    """Each revision after the first, oldest first."""
    call_status: CallProgress | None = None
    """What became of the call. It is `waiting` until it starts, and `asking` while the tool asks a
    question of its own. `handed_over` means that a coding agent or a user's own workflow makes the
    call, and has not reported back.
    """
    call_result: Masked | None = None
    """The first 500 characters of the call's result or error."""
    cannot_run: Masked | None = None
    """Why no live worker can run the call, as after a deploy that removed its tool. An approval
    still counts, and the call then waits for a worker that can, until `expires_at`.
    """
    cancel_requested_by: str | None = None
    """Who cancelled the run. It is set while the run waits for a tool with effects to finish."""
    multiple: bool = False
    """Whether several choices may be picked."""
    has_form: bool = False
    """Whether the question has a form."""
    form: JsonObject | None = None
    """The JSON Schema that the answer must fit."""
    value: Any = None
    """The answer: an object for a form, a list for several choices, and otherwise text."""
    context: MaskedJson | None = None
    """The context of the run or of the external request."""
    above: tuple[str, ...] = ()
    """For a sub-agent: the agents that it works for, from the top down."""
    facts: MaskedJson | None = None
    """What your own systems say about the call."""
    facts_error: Masked | None = None
    """Why the facts could not be looked up."""
    files: tuple[File, ...] = ()
    """The files that its conversation had at the call, which the tool can read."""
    instructed_by: tuple[str, ...] = ()
    """Who else has instructed the run, and so counts as its starter under `self_approval: false`.
    """
    queued: int = 0
    """How many edits or forms are queued for a worker's check."""
    reassignments: tuple[Reassigned, ...] = ()
    """The seats that were reassigned, oldest first."""
    erased_at: datetime | None = None
    """When the request's content was erased."""
    guesses: tuple[Guess, ...] | None = None
    """The masks in `arguments` that can be revealed. It is null unless the arguments have masks
    and a person reads this one request while it is pending. So it is null in a list.
    """
    reveals: tuple[Reveal, ...] = ()
    """Who has revealed those values, oldest first."""


class OpenedRequest(Request):
    """A `Request`, with one more field."""

    claimed: bool = False
    """True if policy allowed the call and `claim` was sent. Make the call as it was sent, and
    report its outcome.
    """


class Approved(ReplyBody):
    """The right to make one call, once."""

    request_id: str
    """The request that was claimed."""
    arguments: JsonObject
    """The real, unmasked arguments, with any edit. Make the call with these."""
    edited: bool = False
    """Whether a reviewer edited the arguments."""
    approved_by: tuple[str, ...] = ()
    """Who approved the call. It is empty if policy allowed the call."""
    idempotency_key: str
    """A key for the system that the call acts on, so that a retry there has no second effect."""


class Grant(ReplyBody):
    """A standing approval ("always allow") of later calls to one tool."""

    id: str
    """The grant's id."""
    by: str
    """Who gave the grant."""
    request_id: str
    """The request whose approval gave the grant."""
    agent: str
    """The agent whose calls it covers."""
    server: str | None = None
    """The MCP server that has the tool."""
    tool: str
    """The tool whose calls it covers."""
    scope: Literal["run", "agent"]
    """`run` covers one run or session, and `agent` any run of the agent."""
    run_id: str | None = None
    """The run that it is limited to."""
    session: str | None = None
    """The session of external requests that it is limited to."""
    rules: dict[str, str]
    """The rules that it meets, each with the rule's fingerprint when the grant was given."""
    when: str | None = None
    """The condition that a call must meet to be covered."""
    uses: int | None = None
    """How many requests it may serve. Null means no limit."""
    used: int = 0
    """How many requests it has served."""
    created_at: datetime
    """When the grant was given."""
    expires_at: datetime | None = None
    """When the grant expires. Null means at the end of its run."""
    status: Literal["active", "spent", "expired", "revoked", "lapsed"] = "active"
    """`spent` has no uses left. `lapsed` does not apply at present, and `fault` says why."""
    fault: str | None = None
    """Why the grant has lapsed, such as a change to its rule."""


class Budget(ReplyBody):
    """How one budget stands. A rule has one budget for each value of its `by`."""

    rule: str
    """The name of the rule that has the budget."""
    by: Masked | None = None
    """The value of the rule's `by`."""
    run_id: str | None = None
    """With `per: run`, the run."""
    session: str | None = None
    """With `per: run`, the session of external requests."""
    max: float
    """The most that may be used."""
    per: float | None = None
    """The rolling period in seconds, or null with `per: run`."""
    used: float = 0
    """How much is used."""
    left: float
    """How much is left."""
    calls: int = 0
    """How many calls make up `used`."""
    frees_at: datetime | None = None
    """When the oldest of those calls stops counting."""


class Away(ReplyBody):
    """A person's absence."""

    name: str
    """Who is away."""
    to: str
    """Their deputy."""
    until: datetime
    """When the absence ends."""


class Absent(ReplyBody):
    """A person who is away, as their deputy sees them."""

    name: str
    """Who is away."""
    groups: tuple[str, ...] = ()
    """Their groups, for which the deputy may vote."""
    aliases: tuple[str, ...] = ()
    """Their earlier names, under which they may have voted."""
    until: datetime
    """When the absence ends."""


class Principal(ReplyBody):
    """A person or a service."""

    name: str
    """Their name in Sayso."""
    role: Literal["person", "service", "channel"] = "person"
    """A service has no vote of its own."""
    end_users: bool = False
    """For a service: whether it may act for end users."""
    groups: tuple[str, ...] = ()
    """Their groups at present, with those from the identity provider."""
    admin: bool = False
    """Whether they see everything."""
    email: str | None = None
    """Their e-mail address."""
    slack: str | None = None
    """Their Slack member id."""
    agents: tuple[str, ...] = ("*",)
    """The agents that they may use, by name or glob."""
    aliases: tuple[str, ...] = ()
    """Their earlier names, under which they may have voted."""
    away: Away | None = None
    """Their own absence."""
    away_warning: str | None = None
    """Set for someone who is away, if their deputy is away too or was removed, or if `delegation`
    was turned off. It says which. In the last two cases `away` is null, since nobody stands in.
    """
    stands_for: tuple[Absent, ...] = ()
    """Those who are away and have named this person as their deputy."""
