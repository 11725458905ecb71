"""Showing a reviewer what a guess masked: its length freely, and its text on the record."""

from sayso.core.errors import Forbidden, Invalid
from sayso.core.masking.guesses import Guess, Revealed
from sayso.core.masking.secret_schemas import declared_keys
from sayso.core.people.principals import Principal
from sayso.core.requests import machine
from sayso.core.requests.decisions import Decision, Refusal
from sayso.core.requests.reveals import Reveal, Revelation
from sayso.core.requests.state import Request, RequestState
from sayso.runtime import deciding
from sayso.runtime.runtime import Runtime
from sayso.services.refusals import error_of, forbidden


async def with_guesses(runtime: Runtime, viewer: Principal, request: Request) -> Request:
    """Add `guesses` to a pending request that a person reads. With no mask, this reads nothing."""
    if not (request.pending and viewer.role == "person" and request.has_masks):
        return request
    found = await _revealable(runtime, request)
    guesses = (Guess(path=each.path, index=each.index, length=each.length) for each in found)
    return request.but(guesses=tuple(guesses))


async def reveal(
    runtime: Runtime, id: str, person: Principal, revision: int | None, via: str
) -> Revelation:
    """Record that a person reveals a request's guessed values, and only then return the values.

    Whoever could reject the request at this moment may reveal, and a refusal is as for that vote.
    """
    if person.role != "person":
        only = f"{person.name} is a {person.role}, and only people reveal masked values."
        raise Forbidden(only, code="ineligible")
    standing = await deciding.standing_of(runtime, person)
    if (request := await runtime.ledger.requests.get(id)) is None:
        raise deciding.no_such_request(id)
    now, revision = await runtime.now(), revision or request.revision
    vote = Decision(id="", action="reject", by=person.name, via=via, at=now, revision=revision)

    def refuse(state: RequestState) -> Refusal | None:
        return standing.refusal(state) or machine.check(state, vote, standing.voter)

    if not (refusal := refuse(machine.escalate(request, now))):
        if not (values := await _revealable(runtime, request)):
            nothing = "Nothing in this request can be revealed. A declared secret stays masked."
            raise Invalid(nothing, code="invalid")
        record = Reveal.of(values, person.name, via, now, revision)
        refusal = await runtime.ledger.reveals.record(
            id, record, lambda state: refuse(machine.escalate(state, now))
        )
        if not refusal:
            return Revelation(request_id=id, revision=revision, values=tuple(values))
    if refusal.code == "ineligible":
        raise await forbidden(runtime, id, person, refusal)
    raise error_of(refusal, await runtime.ledger.requests.get(id) or request)


async def _revealable(runtime: Runtime, request: Request) -> list[Revealed]:
    if not request.has_masks:
        return []
    # Earlier releases stored no schema with a function's call, so ask the tool as it is today.
    tool = runtime.processes.tool(request.agent, request.tool) if request.run_id else None
    schemas = [tool.parameters] if tool else []
    return await runtime.ledger.reveals.revealable(request, declared_keys(schemas))
