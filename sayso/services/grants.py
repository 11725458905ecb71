"""Listing and revoking grants."""

from sayso.core.errors import Forbidden, NotFound
from sayso.core.people.principals import Principal
from sayso.core.requests.grants import Grant, rules_met
from sayso.core.runs.run import Cursor, Page
from sayso.runtime.deciding import fault_of_condition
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


async def _as_it_stands(runtime: Runtime, grant: Grant) -> Grant:
    """Mark an active grant as lapsed if it could not be used under the current config."""
    if grant.status != "active":
        return grant
    policy, fault = runtime.config.policy, None
    # `approvers_from` names different people for each call, so the giver cannot be checked here.
    rules = [
        terms.but(approvers=None) if policy.approvers_from(terms.name) else terms
        for terms in filter(None, map(policy.terms_of, grant.rules))
    ]
    if not rules_met(grant, runtime.roster.people.get(grant.by), rules):
        fault = "Its rule has changed, or its giver can no longer vote."
    elif not rules_met(grant, runtime.roster.voter(grant.by), rules):
        fault = "It applies again once its giver has signed in through the provider."
    # A condition is checked when its grant is given, but the ledger may hold an unchecked one.
    elif grant.when and not grant.used:
        request = await runtime.ledger.requests.get(grant.request_id)
        fault = fault_of_condition(grant.when, request) if request else None
    return grant.but(status="lapsed", fault=fault) if fault else grant
