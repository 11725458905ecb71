"""Sending a decision, and learning what the workflow made of it. Every way to decide ends here."""

import uuid
from dataclasses import dataclass

from temporalio.service import RPCError

from sayso.api.context import Api
from sayso.core import machine
from sayso.core.decisions import Approval, Body, Envelope, Receipt, Refusal, Signal, action_of
from sayso.core.errors import Conflict, Forbidden, Invalid, NotFound, SaysoError
from sayso.core.ids import digest
from sayso.core.limits import check_json
from sayso.core.people import Principal
from sayso.core.requests import Request
from sayso.core.text import did_you_mean
from sayso.policy.conditions import Condition

CONFIRM_SECONDS = 3
_ERRORS: dict[str, type[SaysoError]] = {
    "unknown": NotFound,
    "ineligible": Forbidden,
    "settled": Conflict,
    "stale": Conflict,
}


@dataclass(frozen=True)
class Decided:
    request: Request
    confirmed: bool
    """False means that Temporal has stored it and no worker has judged it yet."""


async def decide(api: Api, request_id: str, voter: Principal, body: Body, via: str) -> Decided:
    """A refusal is raised, with `code` and how the request stands in the error's `extra`."""
    arrived = await api.runtime.now()
    decision_id = body.decision_id or f"dec_{uuid.uuid4().hex}"

    async def read() -> tuple[Request, Receipt | None]:
        request, receipt = await api.ledger.requests.with_receipt(
            request_id, voter.name, decision_id
        )
        if request is None:
            raise NotFound(f"There is no request {request_id!r}.", code="unknown")
        return request, receipt

    request, receipt = await read()
    if voter.role == "service":
        raise Forbidden(f"{voter.name} is a service, and only people decide.", code="ineligible")
    edit = body.arguments if isinstance(body, Approval) else None
    envelope = Envelope(
        request_id=request_id,
        by=voter.name,
        role=voter.role,
        groups=voter.groups,
        at=arrived,
        via=via,
        arguments_ref=None if edit is None else digest(edit),
    )
    body = body.but(decision_id=decision_id)
    signal = Signal(envelope=envelope, body=body if edit is None else body.but(arguments=None))

    if receipt is None:
        _refuse_early(request, signal, voter)
        if edit is not None:
            check_json(edit)
            await api.ledger.values.put(edit)
        stored = await _send(api, request, signal)
        request, receipt = await api.feed.until(
            request_id,
            read,
            _is_judged,
            CONFIRM_SECONDS if stored else 0,
            recheck=0.25,
        )
        if not (stored or receipt) and request.pending:
            gone = "This request's workflow has ended, so it cannot be decided."
            raise _error(Refusal(code="settled", message=gone), request)

    if receipt is None:
        if request.pending:
            news = f"A decision by {voter.name} is stored, and waits for a worker"
            await api.note_if_unserved("signal.queued", news, request.run_id, request.id)
            return Decided(request, confirmed=False)
        raise _error(machine.already_settled(request), request)
    if receipt.fingerprint != signal.fingerprint():
        raise Conflict(f"{voter.name} has used the id {decision_id!r} for another decision.")
    if receipt.refusal:
        raise _error(receipt.refusal, request)
    return Decided(request, confirmed=True)


def _is_judged(found: tuple[Request, Receipt | None]) -> bool:
    """An edit's fate may hang on a decider, which is worth waiting a moment for."""
    request, receipt = found
    held = any(rule.held for rule in request.rules)
    return not request.pending or bool(receipt and (receipt.refusal or not held))


def _refuse_early(request: Request, signal: Signal, voter: Principal) -> None:
    """Refuse what the workflow surely would, even with no worker up. Never judge the deadline:
    an earlier decision may be waiting in Temporal."""
    assert signal.envelope.at
    decision = signal.decision(signal.envelope.at)
    state = machine.escalate(request, decision.at) if request.pending else request
    # Someone who may not vote learns nothing of how it stands.
    unsettled = machine.check(state.but(status="pending"), decision, voter.groups)
    if unsettled and unsettled.code == "ineligible":
        raise Forbidden(unsettled.message, code=unsettled.code)
    if refusal := machine.check(state, decision, voter.groups):
        raise _error(refusal, request)
    if decision.grant and decision.grant.when is not None:
        try:
            _check_bounds(Condition(decision.grant.when), request)
        except Invalid as error:
            raise Invalid(f"grant.when: {error}", code="invalid") from None


def _check_bounds(when: Condition, request: Request) -> None:
    """A misspelt argument would make a grant that looks active and never applies."""
    given = request.arguments or {}
    for path in set(when.arguments) - when.optional:
        if path[0] not in given and (hint := did_you_mean(path[0], given)):
            raise Invalid(f"This call has no argument {path[0]!r}.{hint}")


async def _send(api: Api, request: Request, signal: Signal) -> bool:
    """False if the workflow has closed."""
    try:
        async with api.runtime.temporal.calling() as client:
            handle = client.get_workflow_handle(request.workflow_id)
            await handle.signal(action_of(signal.body), signal.payload())
    except RPCError:
        return False
    return True


def _error(refusal: Refusal, request: Request) -> SaysoError:
    return _ERRORS.get(refusal.code, Invalid)(
        refusal.message,
        code=refusal.code,
        request_status=request.status,
        settled_by=request.settled_by,
        revision=request.revision,
    )
