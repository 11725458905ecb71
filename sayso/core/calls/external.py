"""External requests, from agents that run elsewhere: what a caller sends, and what it gets back."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Annotated, Any, Self, TypedDict

from pydantic import Field, StrictBool, field_validator, model_validator

from sayso.core.arguments import forms
from sayso.core.base import Input, JsonObject, KeepsDigits, Record
from sayso.core.calls import outcomes, sessions
from sayso.core.calls.outcomes import CallOutcome
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call, Terms, Verdict
from sayso.core.errors import SaysoError
from sayso.core.ids import Id, digest, external_call_id, keyed
from sayso.core.json.exact import without_padding
from sayso.core.limits import (
    MAX_CHOICE_CHARS,
    MAX_CHOICES,
    MAX_FACTS_BYTES,
    MAX_OBSERVATION_CHARS,
    MAX_SECRETS,
    TASK_CHARS,
    check_context,
    check_json,
)
from sayso.core.masking.masks import mask, scrub
from sayso.core.requests import machine
from sayso.core.requests.decisions import Name
from sayso.core.requests.state import MaskedSubject, Request, RequestState
from sayso.core.runs.turns import request_spec
from sayso.core.wire.external_outcome import RefusedStatus
from sayso.core.wording.durations import Duration
from sayso.core.wording.text import shorten, union, well_formed

Choice = Annotated[str, Field(min_length=1, max_length=MAX_CHOICE_CHARS)]

_DERIVED_ID = re.compile(r"req_[0-9a-f]{20}")
_ONLY_FOR_CALLS = (
    *("arguments", "read_only", "parameters", "secret", "public", "omitted", "claim"),
    *("preview", "facts"),
)


class Circumstances(TypedDict, total=False):
    """What a caller may tell policy and reviewers about a call. `NewRequest` has each field."""

    task: str | None
    last_words: str | None
    preview: str | None
    context: JsonObject | None
    facts: JsonObject | None
    session: str | None


class NewRequest(KeepsDigits, Input):
    """A call (`tool` and `arguments`) to approve, or a `question` to answer."""

    agent: Name
    """The agent's name, for rules. A service may use only its own `agents`."""
    tool: Name | None = None
    """The tool of a call to approve. Give either this or `question`."""
    arguments: JsonObject | None = None
    """The call's arguments."""
    question: str | None = Field(None, max_length=MAX_OBSERVATION_CHARS)
    """A question. Its settled request has the `answer`, and needs no claim."""
    choices: tuple[Choice, ...] | None = Field(None, min_length=1, max_length=MAX_CHOICES)
    """The answers that a question allows."""
    multiple: StrictBool = Field(False, description="The answer is a list of the choices.")
    form: JsonObject | None = Field(None, description="The JSON Schema of the answer.")
    id: Id | None = Field(None, description="Makes sending it again safe.")
    """The request's id, which makes sending it again safe. It may not be `req_` and 20 hex digits.
    """
    server: Name | None = None
    """The MCP server that has the tool, for rules."""
    on_behalf_of: Name | None = None
    """For a service: the person who counts as the starter."""
    timeout: Duration | None = Field(None, description="The wait, where the config names none.")
    """How long the request waits, where neither its rule nor `questions` says."""
    read_only: StrictBool = False
    """The call changes nothing, so it is allowed unless a rule says otherwise."""
    parameters: JsonObject | None = Field(None, description="A JSON Schema that edits must fit.")
    secret: tuple[Name, ...] = Field((), description="Names of arguments to mask.")
    public: tuple[Name, ...] = Field((), description="Names of arguments not to mask on a guess.")
    """Names of arguments to leave unmasked though they look like credentials."""
    omitted: tuple[str, ...] = Field((), description="Paths of arguments that only show a default.")
    """The dotted paths of arguments that were not sent, and only show their defaults."""
    join: StrictBool = Field(False, description="Take up a live request for the same call.")
    """Reuse a request that is pending, claimable, or was rejected in the last five minutes.

    Its opener, starter, agent, server, tool, session, context, facts, preview and original
    arguments must all match. A call that policy settles never joins, and an answer is never given
    twice.
    """
    claim: StrictBool = Field(False, description="Claim it at once if policy plainly allows it.")
    """If policy allows the call without asking, claim it too. The reply has `claimed: true`."""
    claim_id: Id | None = None
    """The id of that claim, as for the claim route."""
    may_ask: StrictBool = Field(True, description="If false, a call that would ask gets 409.")
    """If false, a call that would ask, and that no grant covers, gets 409 with `would_ask`.

    So a caller can keep `task` private until it knows that someone must be asked.
    """
    task: str | None = Field(None, description="What the agent was asked to do.")
    """What the agent was asked to do. Reviewers see the first 2,000 characters."""
    last_words: str | None = Field(None, description="What the model said as it made the call.")
    """What the model said as it made the call. Reviewers see the first 2,000 characters."""
    preview: str | None = Field(None, description="What the call would do, in words or as a diff.")
    context: JsonObject | None = Field(None, description="Policy trusts it. Services and admins.")
    """Up to 16 KiB for rules and reviewers. Policy trusts it, so only a service or an admin may
    send it.
    """
    facts: JsonObject | None = Field(None, description="What your systems say about the call.")
    """What your systems say about the call, in up to 16 KiB. Only a service or an admin may send
    it.
    """
    session: Name | None = Field(None, description="It stands for a run in grants and budgets.")
    """Your name for the conversation. It counts as a run for grants and budgets."""

    @field_validator("id")
    @classmethod
    def _is_not_derived(cls, id: str | None) -> str | None:
        if id and _DERIVED_ID.fullmatch(id):
            raise ValueError("`req_` and 20 hex digits is the form of Sayso's own ids; use another")
        return id

    @field_validator("form", mode="before")
    @classmethod
    def _as_a_schema(cls, form: Any) -> JsonObject | None:
        return None if form is None else forms.schema_of(form)

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if (self.tool is None) == (self.question is None):
            raise ValueError("give either `tool` with its `arguments`, or `question`")
        for name in ("choices", "form") if self.question is None else ():
            if getattr(self, name):
                raise ValueError(f"`{name}` goes with `question`, not with `tool`")
        forms.check_kind(self.choices, self.multiple, self.form)
        if self.question is not None:
            if not self.question.strip():
                raise ValueError("the question is empty")
            for name in filter(lambda name: getattr(self, name), _ONLY_FOR_CALLS):
                raise ValueError(f"`{name}` goes with `tool`, not with `question`")
        for name in sorted({*self.secret} & {*self.public}):
            raise ValueError(f"{name!r} is in both `secret` and `public`")
        if self.join and self.id:
            raise ValueError("give `id` or `join`, not both")
        return self

    def check_sizes(self) -> None:
        check_json(self.arguments)
        check_context(self.context)
        check_json(self.facts, "The facts", MAX_FACTS_BYTES)

    def subject(
        self,
        started_by: str | None,
        opened_by: str | None,
        assess: Callable[[Call], Verdict],
        key: str,
        public: Iterable[str],
    ) -> Subject:
        """Assess the call or question, and mask it.

        `key` is the ledger's digest key. `public` names the arguments that the config makes public
        for this tool.
        """
        context, secrets = mask(self.context or {}, self.secret)
        subject = Subject(
            shown=MaskedSubject(agent=self.agent, server=self.server, context=context or None),
            key=key,
            session=self.session and sessions.key_of(opened_by, self.session),
        ).with_secrets(secrets[:MAX_SECRETS])
        if self.tool is None:
            subject.check_choices(self.choices)
            asked = self.model_dump(mode="json", include={"question", "choices", "timeout"})
            asked |= self.model_dump(include={"multiple", "form", "context"}, exclude_defaults=True)
            subject = subject.but(raw=asked).with_question(self.question or "", self.form)
            return self._with_task_and_last_words(subject)
        call = Call(
            agent=self.agent,
            server=self.server,
            tool=self.tool,
            arguments=self.arguments or {},
            started_by=started_by,
            read_only=self.read_only,
            default_timeout=self.timeout,
            context=self.context or {},
            facts=self.facts or {},
        )
        subject = subject.but(
            secret_keys=tuple(sorted(set(self.secret))),
            public_keys=union(self.public, public),
            parameters=self.parameters,
        ).with_call(call, assess(call), omitted=self.omitted)
        subject = subject.with_facts(None) if self.facts else subject
        return self._with_task_and_last_words(
            subject.with_preview(self.preview) if self.preview else subject
        )

    def _with_task_and_last_words(self, subject: Subject) -> Subject:
        task, words = (
            shorten(subject.scrub(well_formed(text[: TASK_CHARS * 10])), TASK_CHARS)
            if text
            else None
            for text in (self.task, self.last_words)
        )
        return subject.but(shown=subject.shown.but(task=task, last_words=words))


class OpenedRequest(Request):
    """The reply to opening an external request."""

    claimed: bool = False
    """Policy allowed the call and it is claimed: run it as it was sent, and report the outcome."""


class NewClaim(Input):
    claim_id: Id | None = Field(None, description="The same id may claim again.")
    """A fresh id of your own. If the reply is lost, the same id may claim again."""
    arguments: JsonObject | None = Field(None, description="Claim only if these are approved.")
    """For a caller that cannot apply an edit: claim only if these arguments are the approved ones.
    """


class Approved(KeepsDigits, Record):
    """A claimed approval: permission to make one call, once."""

    request_id: str
    arguments: JsonObject = Field(repr=False)
    """Real and unmasked, with any edits. Make the call with these."""
    edited: bool = False
    approved_by: tuple[str, ...] = ()
    """Empty when policy allowed the call."""
    idempotency_key: str


class Report(Input):
    """What a claimed call did."""

    result: Any = None
    """What the tool returned, which may be null. Give this, `error` or `handed_over`."""
    error: str | None = None
    """Why the call failed."""
    unknown: StrictBool = Field(False, description="With `error`: the call got no answer.")
    """With `error`: the call got no answer, and may have had its effect."""
    handed_over: StrictBool = Field(
        False, description="Another program makes it, and will not say."
    )
    """Another program makes the call, and will not report its outcome."""
    skipped: StrictBool = Field(False, description="With `error`: the call was not made.")
    """With `error`: the call was not made, so it had no effect."""
    partial: StrictBool = Field(False, description="`result` is cut, masked or only a summary.")
    """`result` is cut, masked or only a summary, so a repeat of the call must not be given it."""

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        for name in ("unknown", "skipped"):
            if getattr(self, name) and self.error is None:
                raise ValueError(f"`{name}` goes with an `error` that says why")
        if self.unknown and self.skipped:
            raise ValueError("give `unknown` or `skipped`, not both")
        if self.handed_over:
            if self.error is not None or self.result is not None:
                raise ValueError("a call that was `handed_over` has no `result` or `error`")
            return self
        if self.error is None and "result" not in self.model_fields_set:
            raise ValueError("give `result`, which may be null, or `error`")
        if self.error is not None and self.result is not None:
            raise ValueError("give `result` or `error`, not both")
        return self


class Refused(SaysoError):
    """The call must not be made, or the question got no answer. The message is for the model."""

    status = 409

    @property
    def code(self) -> RefusedStatus:
        code: RefusedStatus = self.extra["code"]
        return code

    @property
    def request_id(self) -> str:
        return str(self.extra["request_id"])

    @property
    def has_result(self) -> bool:
        """Whether the call was made before, and `result` is all that it returned."""
        return "result" in self.extra

    @property
    def result(self) -> Any:
        """What the call returned when it was made, as JSON. None unless `has_result`."""
        return self.extra.get("result")


def body_digest(subject: Subject, opened_by: str | None, started_by: str | None) -> str:
    """Hash who asks and what they ask for, without the verdict, to recognise a retry."""
    asked = subject.model_dump(mode="json", include={"call", "raw", "secret_keys", "parameters"})
    asked |= subject.model_dump(include={"session", "preview_digest"}, exclude_none=True)
    who = [opened_by, started_by, subject.shown.agent, subject.shown.server]
    return digest([*who, without_padding(asked)])


def circumstances_digest(subject: Subject) -> list[str]:
    """Hash a call's session, preview, context and facts together, and return the hash in a list.

    The list is empty if the call has none of the four. Two calls with equal arguments may join the
    same request only if this is equal too.
    """
    call = subject.call
    context = call.context if call else (subject.raw or {}).get("context")
    parts = [
        subject.session,
        subject.preview_digest,
        context or None,
        (call and call.facts) or None,
    ]
    return [keyed(subject.key, digest(parts))] if any(parts) else []


def by_policy(request: RequestState) -> bool:
    """Tell whether policy allowed or denied the call outright, so that the request never waited."""
    return any(decision.role == "policy" for decision in request.decisions)


def outcome_of(request: RequestState) -> CallOutcome:
    """Return the call's outcome for a request that was settled other than by approval."""
    if request.kind == "question":
        return outcomes.replied(request)
    return (
        outcomes.denied(request.reason or "") if by_policy(request) else outcomes.refused(request)
    )


def refusal_of(request: RequestState) -> Refused:
    """Make the error for a request that was rejected, expired or cancelled."""
    outcome = outcome_of(request)
    return Refused(outcome.observation, code=outcome.status, request_id=request.id)


def first_state(
    id: str, new: NewRequest, subject: Subject, question: Terms, by: str | None, now: datetime
) -> RequestState:
    """Return a new external request's state. `question` holds the terms to use for a question."""
    verdict = subject.verdict
    fields: dict[str, Any] = {"id": id, "run_id": None, "call_id": external_call_id(id)}
    fields |= {"subject": subject.ref, "started_by": by}
    fields["session"] = subject.session and sessions.name_in(subject.session)
    if verdict and verdict.effect != "ask":
        reason = scrub(verdict.reason, subject.secrets)
        return machine.settled_by_policy(verdict.effect == "allow", reason, now, **fields)
    terms = verdict.terms if verdict else (question,)
    spec = request_spec(subject, *terms, choices=new.choices, multiple=new.multiple)
    return machine.open_request(terms, now, **spec.model_dump(exclude={"terms"}) | fields)
