"""From a token or a browser's session to a person or service.

Sessions live in the ledger, so every API process honours them. Groups come from the present config,
so no credential carries rights of its own.
"""

from sayso.core.base import JsonObject
from sayso.core.errors import Forbidden, Unauthorized
from sayso.core.people import Principal
from sayso.runtime.runtime import Runtime

_SESSION_SECONDS = 7 * 86400
# Sayso is not told when a provider closes an account, so those sign-ins are short.
_PROVIDER_SECONDS = 12 * 3600


async def token_holder(runtime: Runtime, secret: str) -> tuple[Principal, str]:
    """Return whose token this is, and the token's id."""
    token = await runtime.ledger.tokens.find(secret)
    if token is None:
        raise Unauthorized("The token is unknown, or has been revoked.")
    principal = runtime.config.principal(token.name)
    if principal is None:
        raise Unauthorized(f"The token is for {token.name}, who is not in the config.")
    return principal, token.id


async def proof_of_token(runtime: Runtime, secret: str) -> JsonObject:
    person, token_id = await token_holder(runtime, secret)
    if person.role != "person":
        raise Forbidden(f"{person.name} is a service, and the inbox is for people.")
    return {"name": person.name, "token_id": token_id}


async def holder(runtime: Runtime, proof: JsonObject) -> Principal | None:
    """Return the person of a session or link, while the token or address behind it stands."""
    person = runtime.config.people.get(proof["name"])
    if person and "token_id" in proof:
        token = await runtime.ledger.tokens.get(proof["token_id"])
        return person if token and not token.revoked_at else None
    if person and "email" in proof:
        return person if runtime.config.oidc and person.email == proof["email"] else None
    return person


async def session_holder(runtime: Runtime, secret: str) -> Principal:
    session = await runtime.ledger.links.find("session", secret) if secret else None
    if session and not session.spent and (person := await holder(runtime, session.data)):
        return person
    raise Unauthorized("You are not signed in, or your sign-in has ended.")


async def begin_session(runtime: Runtime, proof: JsonObject) -> tuple[str, int]:
    """Return a session's secret and its seconds. `proof` has `name`, and `token_id` or `email`."""
    seconds = _PROVIDER_SECONDS if "email" in proof else _SESSION_SECONDS
    return await runtime.ledger.links.create("session", proof, seconds), seconds


async def end_session(runtime: Runtime, secret: str) -> None:
    if secret:
        await runtime.ledger.links.spend("session", secret)


async def spend_link(runtime: Runtime, secret: str) -> JsonObject | None:
    """Use up a one-time sign-in link, and return its proof if it was still good."""
    link = await runtime.ledger.links.find("sign-in", secret)
    if link and await holder(runtime, link.data):
        return link.data if await runtime.ledger.links.spend("sign-in", secret) else None
    return None
