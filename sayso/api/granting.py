"""Listing and revoking grants."""

from sayso.api.context import Api
from sayso.core.errors import Forbidden, NotFound
from sayso.core.grants import Grant, rules_met
from sayso.core.people import Principal
from sayso.core.runs import Page


async def list_grants(
    api: Api, viewer: Principal, limit: int = 50, cursor: str | None = None
) -> Page[Grant]:
    page = await api.ledger.grants.list(viewer, await api.runtime.now(), limit, cursor)
    return page.but(items=[_as_it_stands(api, grant) for grant in page.items])


async def revoke_grant(api: Api, caller: Principal, id: str) -> Grant:
    grant = await api.ledger.grants.get(id, await api.runtime.now())
    if grant is None:
        raise NotFound(f"There is no grant {id!r}.")
    if not caller.admin and caller.name != grant.by:
        raise Forbidden("Only the person who gave a grant, or an admin, may revoke it.")
    await api.ledger.grants.revoke(grant, caller.name)
    return grant.but(status="revoked")


def _as_it_stands(api: Api, grant: Grant) -> Grant:
    config = api.runtime.config
    rules = filter(None, map(config.policy.terms_of, grant.rules))
    lapsed = not rules_met(grant, config.people.get(grant.by), rules)
    return grant.but(status="lapsed") if lapsed and grant.status == "active" else grant
