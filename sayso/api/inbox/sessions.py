"""Sign-ins. They live in the ledger, so every API process honours them."""

import hashlib
import hmac

from fastapi import Request, Response

from sayso.api.context import Api
from sayso.core.base import JsonObject
from sayso.core.errors import Unauthorized
from sayso.core.people import Principal

_PURPOSE = "session"
_SECONDS = 7 * 86400
# Sayso is not told when a provider closes an account, so those sign-ins are short.
_PROVIDER_SECONDS = 12 * 3600


def cookie(api: Api, request: Request, name: str) -> str:
    return request.cookies.get(_cookie_name(api, name), "")


def set_cookie(api: Api, response: Response, name: str, value: str, seconds: int | None) -> None:
    # Lax, not Strict: a link in a chat message or an e-mail must find the person signed in.
    response.set_cookie(
        _cookie_name(api, name), value, seconds, secure=_secure(api), httponly=True, samesite="lax"
    )


def _secure(api: Api) -> bool:
    return api.runtime.settings.public_url.startswith("https:")


def _cookie_name(api: Api, name: str) -> str:
    """The prefix keeps a neighbouring subdomain from setting it."""
    return f"{'__Host-' if _secure(api) else ''}sayso_{name}"


def sign(secret: str, message: str) -> str:
    """Proof that a page made for the holder of this cookie gave out `message`."""
    key, text = (part.encode(errors="replace") for part in (secret, message))
    return hmac.new(key, text, hashlib.sha256).hexdigest()[:32]


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


async def holder(api: Api, proof: JsonObject) -> Principal | None:
    """The person, for as long as the config and the token or address behind `proof` stand."""
    config = api.runtime.config
    person = config.people.get(proof["name"])
    if person and "token_id" in proof:
        token = await api.ledger.tokens.get(proof["token_id"])
        return person if token and not token.revoked_at else None
    if person and "email" in proof:
        return person if config.oidc and person.email == proof["email"] else None
    return person


async def person_of(api: Api, request: Request) -> Principal:
    secret = cookie(api, request, "session")
    session = await api.ledger.links.find(_PURPOSE, secret) if secret else None
    if session and not session.spent and (person := await holder(api, session.data)):
        return person
    raise Unauthorized("You are not signed in, or your sign-in has ended.")


async def begin(api: Api, request: Request, response: Response, proof: JsonObject) -> None:
    """`proof` has the person's `name`, and the `token_id` or `email` that vouched for them."""
    await _spend(api, request)
    seconds = _PROVIDER_SECONDS if "email" in proof else _SECONDS
    secret = await api.ledger.links.create(_PURPOSE, proof, seconds)
    set_cookie(api, response, "session", secret, seconds)


async def end(api: Api, request: Request, response: Response) -> None:
    await _spend(api, request)
    set_cookie(api, response, "session", "", 0)


async def _spend(api: Api, request: Request) -> None:
    if secret := cookie(api, request, "session"):
        await api.ledger.links.spend(_PURPOSE, secret)
