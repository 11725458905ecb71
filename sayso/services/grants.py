"""Listing and revoking grants."""

from sayso.core.base import JsonObject
from sayso.core.errors import Forbidden, Invalid, NotFound
from sayso.core.grants import Grant, rules_met
from sayso.core.people import Principal
from sayso.core.requests import Request
from sayso.core.runs import Cursor, Page
from sayso.core.verdicts import Call
from sayso.policy import bounds
from sayso.runtime.runtime import Runtime


async def list_grants(
    runtime: Runtime,
    viewer: Principal,
    limit: int = 50,
    cursor: Cursor = None,
    *,
    revoked: bool = False,
) -> Page[Grant]:
    now = await runtime.now()
    page = await runtime.ledger.grants.list(viewer, now, limit, cursor, revoked=revoked)
    return page.but(items=[await _as_it_stands(runtime, grant) for grant in page.items])


async def revoke_grant(runtime: Runtime, caller: Principal, id: str) -> Grant:
    grant = await runtime.ledger.grants.get(id, await runtime.now())
    if grant is None:
        raise NotFound(f"There is no grant {id!r}.")
    if not caller.admin and caller.name != grant.by:
        raise Forbidden("Only the person who gave a grant, or an admin, may revoke it.")
    await runtime.ledger.grants.revoke(grant, caller.name)
    return grant.but(status="revoked")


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


async def _as_it_stands(runtime: Runtime, grant: Grant) -> Grant:
    if grant.status != "active":
        return grant
    policy, fault = runtime.config.policy, None
    # Whom an `approvers_from` names is known only for each call.
    rules = [
        terms.but(approvers=None) if policy.approvers_from(terms.name) else terms
        for terms in filter(None, map(policy.terms_of, grant.rules))
    ]
    if not rules_met(grant, runtime.roster.people.get(grant.by), rules):
        fault = "Its rule has changed, or its giver can no longer vote."
    elif not rules_met(grant, runtime.roster.voter(grant.by), rules):
        fault = "It applies again once its giver has signed in through the provider."
    # The API checks a condition as it comes. One sent by hand, or to release 0.1.0, was not.
    elif grant.when and not grant.used:
        request = await runtime.ledger.requests.get(grant.request_id)
        fault = fault_of_condition(grant.when, request) if request else None
    return grant.but(status="lapsed", fault=fault) if fault else grant
