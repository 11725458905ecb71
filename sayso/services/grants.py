"""Listing and revoking grants."""

from sayso.core.errors import Forbidden, NotFound
from sayso.core.grants import Grant, rules_met
from sayso.core.people import Principal
from sayso.core.runs import Cursor, Page
from sayso.runtime.runtime import Runtime


async def list_grants(
    runtime: Runtime, viewer: Principal, limit: int = 50, cursor: Cursor = None
) -> Page[Grant]:
    page = await runtime.ledger.grants.list(viewer, await runtime.now(), limit, cursor)
    return page.map(lambda grant: _as_it_stands(runtime, grant))


async def revoke_grant(runtime: Runtime, caller: Principal, id: str) -> Grant:
    grant = await runtime.ledger.grants.get(id, await runtime.now())
    if grant is None:
        raise NotFound(f"There is no grant {id!r}.")
    if not caller.admin and caller.name != grant.by:
        raise Forbidden("Only the person who gave a grant, or an admin, may revoke it.")
    await runtime.ledger.grants.revoke(grant, caller.name)
    return grant.but(status="revoked")


def _as_it_stands(runtime: Runtime, grant: Grant) -> Grant:
    config = runtime.config
    rules = filter(None, map(config.policy.terms_of, grant.rules))
    lapsed = not rules_met(grant, config.people.get(grant.by), rules)
    return grant.but(status="lapsed") if lapsed and grant.status == "active" else grant
