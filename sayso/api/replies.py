"""The bodies of the API's replies. A field that the docs show may not go or change.

They are filled by name from Sayso's own records. A field that is added to a record stays out of
the API until it is added here.
"""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from fastapi import Response
from pydantic import ConfigDict, Field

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
        body = cls.model_validate(record).model_dump_json()
        return Response(body, status, media_type="application/json")


class Page(ReplyBody, Generic[T]):
    items: list[T]
    next_cursor: str | None = None


class Usage(ReplyBody):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Run(ReplyBody):
    id: str
    agent: str
    status: RunStatus
    input: Masked
    output: Masked | None = None
    error: Masked | None = None
    started_by: str | None = None
    opened_by: str | None = None
    created_at: datetime
    ended_at: datetime | None = None
    cancel_requested_by: str | None = None
    context: MaskedJson
    result: Any = None
    usage: Usage = Usage()
    parent_id: str | None = None
    continues: str | None = None
    erased_at: datetime | None = None


class CallMade(ReplyBody):
    id: str
    tool: str | None = None
    server: str | None = None
    arguments: MaskedJson | None = None
    question: Masked | None = None


class Message(ReplyBody):
    role: Literal["user", "assistant", "tool"]
    text: Masked
    run_id: str
    id: str | None = None
    by: str | None = None
    read: bool = True
    calls: tuple[CallMade, ...] = ()


class Event(ReplyBody):
    id: int = 0
    kind: str
    at: datetime
    summary: Masked
    run_id: str | None = None
    request_id: str | None = None
    data: JsonObject = Field(default_factory=dict)


class Escalation(ReplyBody):
    after: float
    approvers: tuple[str, ...] = ()
    notify: tuple[str, ...] = ()


class Opinion(ReplyBody):
    decider: str
    verdict: Literal["approve", "reject", "pass"]
    reason: str = ""
    confidence: float | None = None


class RuleState(ReplyBody):
    name: str
    timeout: float
    fingerprint: str = ""
    reason: str | None = None
    approvers: tuple[str, ...] | None = None
    quorum: int = 1
    self_approval: bool = True
    on_timeout: Literal["reject", "stop"] = "reject"
    remind_every: float | None = None
    escalate: tuple[Escalation, ...] = ()
    notify: tuple[str, ...] = ()
    decider: str | None = None
    error: str | None = None
    deadline: datetime
    votes: tuple[str, ...] = ()
    met: bool = False
    escalated: int = 0
    reminded: int = 0
    opinions: tuple[Opinion, ...] = ()
    held: bool = False
    budget: str | None = None
    note: str | None = None
    delegation: bool = False
    stood_for: tuple[str, ...] = ()
    reassigned: dict[str, str] = Field(default_factory=dict)
    moved_by: tuple[str, ...] = ()


class Decision(ReplyBody):
    id: str
    action: Literal["approve", "reject", "reply"]
    by: str
    role: Literal["person", "channel", "decider", "grant", "policy"] = "person"
    via: str
    at: datetime
    revision: int | None = None
    rules: tuple[str, ...] = ()
    edited: bool = False
    comment: str | None = None
    grant: GrantTerms | None = None
    reason: str | None = None
    stop_run: bool = False
    answer: str | None = None
    stands_for: tuple[str, ...] = ()


class Reassigned(ReplyBody):
    id: str
    by: str
    holder: str = Field(serialization_alias="from")
    to: str
    reason: str | None = None
    via: str
    at: datetime
    rules: tuple[str, ...]


class Change(ReplyBody):
    path: tuple[str, ...]
    kind: Literal["added", "removed", "changed"]
    before: Any = None
    after: Any = None


class Revision(ReplyBody):
    revision: int
    cause: Literal["edit", "preview", "facts", "budget"]
    by: str | None = None
    at: datetime | None = None
    since: int | None = None
    changes: tuple[Change, ...] = ()
    preview_before: Masked | None = None
    preview_after: Masked | None = None
    fact_changes: tuple[Change, ...] = ()


class Request(ReplyBody):
    id: str
    run_id: str | None
    session: str | None = None
    call_id: str
    kind: Kind
    subject: str
    started_by: str | None = None
    choices: tuple[Masked, ...] | None = None
    status: RequestStatus = "pending"
    revision: int = 1
    version: int = 1
    created_at: datetime
    opened_at: datetime
    expires_at: datetime
    rules: tuple[RuleState, ...] = ()
    decisions: tuple[Decision, ...] = ()
    announced: int = 0
    channels: tuple[str, ...] = ()
    settled_at: datetime | None = None
    settled_by: str | None = None
    reason: str | None = None
    answer: str | None = None
    stop_run: bool = False
    agent: str
    server: str | None = None
    tool: str | None = None
    arguments: MaskedJson | None = None
    omitted: tuple[str, ...] = ()
    question: Masked | None = None
    preview: Masked | None = None
    task: Masked | None = None
    last_words: Masked | None = None
    opened_by: str | None = None
    revisions: tuple[Revision, ...] = ()
    call_status: CallProgress | None = None
    call_result: Masked | None = None
    cancel_requested_by: str | None = None
    multiple: bool = False
    has_form: bool = False
    form: JsonObject | None = None
    value: Any = None
    context: MaskedJson | None = None
    above: tuple[str, ...] = ()
    facts: MaskedJson | None = None
    facts_error: Masked | None = None
    instructed_by: tuple[str, ...] = ()
    queued: int = 0
    recounts: int = 0
    reassignments: tuple[Reassigned, ...] = ()
    erased_at: datetime | None = None


class OpenedRequest(Request):
    claimed: bool = False


class Approved(ReplyBody):
    request_id: str
    arguments: JsonObject
    edited: bool = False
    approved_by: tuple[str, ...] = ()
    idempotency_key: str


class Grant(ReplyBody):
    id: str
    by: str
    request_id: str
    agent: str
    server: str | None = None
    tool: str
    scope: Literal["run", "agent"]
    run_id: str | None = None
    session: str | None = None
    rules: dict[str, str]
    when: str | None = None
    uses: int | None = None
    used: int = 0
    created_at: datetime
    expires_at: datetime | None = None
    status: Literal["active", "spent", "expired", "revoked", "lapsed"] = "active"
    fault: str | None = None


class Budget(ReplyBody):
    rule: str
    by: Masked | None = None
    run_id: str | None = None
    session: str | None = None
    max: float
    per: float | None = None
    used: float = 0
    left: float
    calls: int = 0
    frees_at: datetime | None = None


class Away(ReplyBody):
    name: str
    to: str
    until: datetime


class Absent(ReplyBody):
    name: str
    groups: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    until: datetime


class Principal(ReplyBody):
    name: str
    role: Literal["person", "service", "channel"] = "person"
    groups: tuple[str, ...] = ()
    admin: bool = False
    email: str | None = None
    slack: str | None = None
    agents: tuple[str, ...] = ("*",)
    aliases: tuple[str, ...] = ()
    away: Away | None = None
    stands_for: tuple[Absent, ...] = ()
