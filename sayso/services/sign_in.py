"""Authentication: finding the person or service behind a token or a browser's session.

Sessions live in the ledger, so every API process honours them. A session or sign-in link stores a
"proof": the person's `name`, with the `token_id` or `email` that they signed in by. Groups come
from the current roster, so no credential carries rights of its own.
"""

from dataclasses import replace
from functools import partial

from sayso.core.base import JsonObject
from sayso.core.errors import Forbidden, Unauthorized
from sayso.core.people.admission import admit
from sayso.core.people.members import SIGN_IN_SECONDS, Account
from sayso.core.people.principals import Principal
from sayso.runtime.runtime import Runtime

_SESSION_SECONDS = 7 * 86400


async def token_holder(runtime: Runtime, secret: str) -> tuple[Principal, str]:
    """Return whose token this is, and the token's id."""
    token = await runtime.ledger.tokens.find(secret)
    if token is None:
        raise Unauthorized("The token is unknown, or has been revoked.")
    principal = runtime.roster.principal(token.name)
    principal = principal or (await runtime.people.fresh()).principal(token.name)
    if principal is None:
        lapsed = ", or must sign in through the provider again" if runtime.roster.mapped else ""
        raise Unauthorized(f"The token is for {token.name}, who is not in the config{lapsed}.")
    return principal, token.id


async def proof_of_token(runtime: Runtime, secret: str) -> JsonObject:
    """Return the proof for a person who signs in to the inbox with a token."""
    person, token_id = await token_holder(runtime, secret)
    if person.role != "person":
        raise Forbidden(f"{person.name} is a service, and the inbox is for people.")
    return {"name": person.name, "token_id": token_id}


async def proof_of_account(runtime: Runtime, account: Account) -> JsonObject:
    """Return the proof for a person who signed in through the provider, and renew their groups."""
    config = runtime.config.roster
    if not config.mapped:
        if person := config.with_email(account.email):
            return {"name": person.name, "email": person.email}
        raise Forbidden(
            f"Nobody in the config has the address {account.email}. Ask an admin to add it."
        )
    account = replace(account, groups=tuple(sorted(config.mapped.keys() & set(account.groups))))
    is_welcome = account.groups or config.with_email(account.email)
    # Record a known person's sign-in even if it is then refused, so that they lose their groups.
    if is_welcome or await runtime.ledger.people.knows(account.issuer, account.subject):
        naming = partial(admit, account, config=config, now=await runtime.now())
        member = await runtime.ledger.people.admit(account.issuer, naming)
        if person := (await runtime.people.fresh()).people.get(member.name):
            return {"name": person.name, "email": person.email}
    cause = account.fault or "The provider has you in no group that `oidc.groups` maps."
    raise Forbidden(f"{cause} Nobody in the config has the address {account.email}, either.")


async def holder(runtime: Runtime, proof: JsonObject) -> Principal | None:
    """Return a proof's person, or None if its token was revoked or its address has changed."""
    person = runtime.roster.people.get(proof["name"])
    if person is None or person.email != proof.get("email", person.email):
        person = (await runtime.people.fresh()).people.get(proof["name"])  # They may be new.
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
    """Start a session. Return its secret, and how many seconds it lasts."""
    seconds = SIGN_IN_SECONDS if "email" in proof else _SESSION_SECONDS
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
