"""Committing a decision. The API, the inbox, channels and signals sent by hand all end here."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from sayso.core.arguments.form_values import check_answer
from sayso.core.base import JsonObject
from sayso.core.calls.verdicts import Call
from sayso.core.errors import Fault, Forbidden, Invalid, NotFound, SaysoError, TooLarge
from sayso.core.ids import same_json
from sayso.core.json.exact import read_json
from sayso.core.limits import check_json
from sayso.core.masking.masks import Masked, scrub
from sayso.core.people.end_users import acting_for
from sayso.core.people.members import SIGN_IN_SECONDS
from sayso.core.people.principals import Principal
from sayso.core.people.roster import Roster
from sayso.core.requests import machine
from sayso.core.requests.decisions import Approval, Body, Reassignment, Refusal, Reply, Sent
from sayso.core.requests.reassigning import leavers, reassign
from sayso.core.requests.state import Request, RequestState
from sayso.core.wording.text import shorten, well_formed
from sayso.ledger.requests.decisions import Judged, Queue
from sayso.policy import bounds
from sayso.runtime.runtime import Runtime

_OF_END_USERS = {"revision", "decision_id", "comment", "reason", "stop_run", "answer", "value"}


@dataclass(frozen=True)
class Standing:
    """A voter as the roster has them at this moment."""

    runtime: Runtime
    roster: Roster
    voter: Principal
    member: Principal
    """The same voter, with any groups that count only after they sign in again."""
    lapsed: bool

    def refusal(self, state: RequestState, body: Body | None = None) -> Refusal | None:
        """Refuse a voter with no say here. Raises `Forbidden` if they must sign in again."""
        voter, member = self.voter, self.member
        if self.lapsed or (
            machine.ineligible(state, voter) and machine.eligible_rules(state, member)
        ):
            raise must_sign_in_again(self.runtime, voter.name)
        return _without_standing(self.roster, state, voter, body)


async def standing_of(runtime: Runtime, voter: Principal) -> Standing:
    """Look a voter up again.

    Another process may just have ended an absence that they cover, or their membership of a group.
    """
    roster = await runtime.people.fresh()
    if voter.role != "person" or not (runtime.config.policy.delegates or roster.mapped):
        return Standing(runtime, roster, voter, voter, lapsed=False)
    if voter.name not in roster.people:
        raise Forbidden(f"{voter.name} can no longer decide.", code="ineligible")
    member, person = roster.people[voter.name], roster.voter(voter.name)
    return Standing(runtime, roster, person or member, member, lapsed=person is None)


async def commit(
    runtime: Runtime,
    request_id: str,
    voter: Principal,
    body: Body,
    via: str,
    *,
    signal: bool = True,
) -> tuple[Sent, Judged]:
    """Judge and store a decision, whose `body` must have a `decision_id`.

    Some refusals are raised, and the others are returned in the receipt.
    """
    if voter.role == "service":
        raise Forbidden(f"{voter.name} is a service, and only people decide.", code="ineligible")
    if voter.end_user:
        await _check_end_user(runtime, request_id, voter, body)
    elif not isinstance(body, Reassignment):
        acting_for(voter, body.end_user)  # Raises if a person or a channel names an end user.
    standing = await standing_of(runtime, voter)
    roster, voter = standing.roster, standing.voter
    checked = await _checked(runtime, roster, request_id, body)

    def judge(state: RequestState, sent: Sent) -> RequestState | Refusal | Queue:
        if refusal := standing.refusal(state, body):
            return refusal
        if isinstance(judged := count(roster, state, sent, may_edit=True), Refusal):
            return judged
        if checked.fault:
            raise checked.fault
        return Queue() if checked.needs_worker else judged

    sent = Sent.of(request_id, voter, checked.body, via, runtime.ledger.values.digest_key)
    if judged := await runtime.ledger.decisions.commit(sent, judge, signal=signal):
        return sent, judged
    raise no_such_request(request_id)


async def _check_end_user(runtime: Runtime, request_id: str, voter: Principal, body: Body) -> None:
    """Let an end user say only yes, no or their answer, and only to their own requests."""
    if not await runtime.ledger.requests.get(request_id, voter):
        raise no_such_request(request_id)
    for name in body.model_dump(exclude_defaults=True).keys() - _OF_END_USERS:
        raise Forbidden(f"{name}: an end user may not send it.", code="ineligible")


def count(
    roster: Roster, state: RequestState, sent: Sent, *, may_edit: bool = False
) -> RequestState | Refusal:
    """Return a request's state after a decision, or the reason to refuse the decision.

    Edited arguments in the decision are ignored here. `activities/review.py` applies them. Pass
    `may_edit` until they are known to change nothing, because an edit needs no unfilled seat.
    """
    decision, body, voter = sent.decision(), sent.body, sent.voter
    if machine.is_repeat(state, decision):
        return state
    if not isinstance(body, Reassignment):
        is_edit = may_edit and isinstance(body, Approval) and body.arguments is not None
        return (
            machine.check(state, decision, voter)
            or (None if is_edit else machine.uncounted(state, decision, voter))
            or machine.decide(state, decision, voter)
        )
    if (to := roster.people.get(body.to)) is None:
        return Refusal(code="ineligible", message=f"{body.to} is not among Sayso's people.")
    # The seat's holder may have left the config.
    holder = roster.people.get(body.holder, Principal(name=body.holder)) if body.holder else voter
    return reassign(state, decision, roster.people.get(sent.by, voter), holder, to)


@dataclass(frozen=True)
class _Checked:
    body: Body
    fault: SaysoError | None = None
    """What is wrong with the body. It is raised only to someone who is entitled to decide."""
    needs_worker: bool = False


async def _checked(runtime: Runtime, roster: Roster, request_id: str, body: Body) -> _Checked:
    """Do the checks that are too slow to run under the request's lock. A plain vote needs none."""
    edit, grant = (body.arguments, body.grant) if isinstance(body, Approval) else (None, None)
    if edit is None and grant is None and not isinstance(body, Reply | Reassignment):
        return _Checked(body)
    if (request := await runtime.ledger.requests.get(request_id)) is None:
        raise no_such_request(request_id)
    if isinstance(body, Reassignment):
        return _Checked(_by_name(roster, request, body))
    try:
        if isinstance(body, Reply):
            return await _checked_reply(runtime, request, body)
        if edit is not None:
            check_json(edit)
        if grant and (fault := fault_of_condition(grant.when, request, edit)):
            raise Invalid.of(Fault("condition", "grant.when", fault), code="invalid")
    except (Invalid, TooLarge) as error:
        return _Checked(body, error)
    return _Checked(body, None, edit is not None)


async def _checked_reply(runtime: Runtime, request: Request, reply: Reply) -> _Checked:
    """Check an answer against its question.

    A worker must check it too if the form is a Python class, since only workers have that.
    """
    if request.form:
        value = await asyncio.to_thread(check_answer, request.form, reply.text)
        subject = request.pending and await runtime.ledger.values.subject(request.subject)
        if not same_json(value, read_json(reply.text)):
            reply = reply.but(answer=None, value=value)
        return _Checked(reply, None, bool(subject and subject.form_class))
    if not (request.multiple or isinstance(reply.value, str | None)):
        advice = "This question is not a form. Send its `answer` as text."
        raise Invalid.of(Fault("string_type", "value", advice), code="invalid")
    return _Checked(reply)


def _by_name(roster: Roster, request: Request, body: Reassignment) -> Reassignment:
    holder = body.holder
    if holder and Principal(name=holder) not in leavers(request, roster):
        holder = roster.person(holder, "from").name
    return body.but(to=roster.person(body.to, "to").name, holder=holder)


def _without_standing(
    roster: Roster, state: RequestState, voter: Principal, body: Body | None
) -> Refusal | None:
    """Refuse someone who may not decide on this request, before they can learn its status."""
    is_handing_on = isinstance(body, Reassignment)
    if is_handing_on and voter.admin:
        return None
    handed = {moved.to: moved.at for moved in state.reassignments}
    holding = {name for rule in state.rules for name in rule.reassigned.values()}
    for name in holding & {voter.name, *(absent.name for absent in voter.stands_for)}:
        if (holder := roster.people.get(name)) and not holder.was(name, handed[name]):
            message = f"A seat was handed to an earlier {name}. An admin must reassign it first."
            return Refusal(code="ineligible", message=message)
    return None if is_handing_on and state.pending else machine.ineligible(state, voter)


def fault_of_condition(
    when: str | None, request: Request, edit: JsonObject | None = None
) -> str | None:
    """Say why a grant's condition would never apply to calls like this request's, if so."""
    if when is None:
        return None
    arguments = request.arguments or {} if edit is None else edit
    names = request.model_dump(include={"agent", "server", "started_by"})
    names |= {"context": request.context or {}, "facts": request.facts or {}}
    try:
        bounds.check(when, Call(tool=request.tool or "", arguments=arguments, **names))
    except Invalid as error:
        return str(error)
    return None


def refusal_of(error: SaysoError, secrets: Sequence[str] = (), hint: str = "") -> Refusal:
    """Turn an error into a refusal, masked and shortened so that it can be stored."""
    fields: dict[Masked, Masked] = {}
    for fault in error.faults[:20]:
        texts = (well_formed(fault.field), well_formed(fault.message))
        field, message = (shorten(scrub(text, secrets), 400) for text in texts)
        fields.setdefault(field, message)
    text = shorten(scrub(well_formed(str(error)), secrets), 2000) + hint
    code = error.code if error.code in ("ineligible", "untrusted") else "invalid"
    return Refusal.model_validate({"code": code, "message": text, "fields": fields})


def no_such_request(id: str) -> NotFound:
    return NotFound(f"There is no request {id!r}.", code="unknown")


def must_sign_in_again(runtime: Runtime, name: str) -> Forbidden:
    return Forbidden(
        f"{name} last signed in through the provider over {SIGN_IN_SECONDS // 3600} hours ago, so "
        f"their groups do not count. Sign in at {runtime.settings.link('/sign-in/oidc')} and send "
        "this again.",
        code="ineligible",
    )
