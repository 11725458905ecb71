"""From a request's credential to a person or service."""

from fastapi import Request

from sayso.api.context import Api, api_of
from sayso.api.inbox import sessions
from sayso.core.errors import Unauthorized
from sayso.core.people import Principal


async def authenticate(request: Request) -> Principal:
    api = await api_of(request)
    header = request.headers.get("authorization", "")
    # A browser's EventSource cannot send a header. No other route here may take the cookie,
    # because none checks a CSRF token.
    is_stream = request.method == "GET" and request.scope["path"] == "/v1/events"
    if not header and is_stream and sessions.cookie(api, request, "session"):
        return await sessions.person_of(api, request)
    scheme, _, secret = header.partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthorized(
            "Send the header `Authorization: Bearer TOKEN`. `sayso token create NAME` makes one."
        )
    return await holder_of(api, secret.strip())


async def holder_of(api: Api, secret: str) -> Principal:
    """Groups come from the present config, so a token carries no rights of its own."""
    token = await api.ledger.tokens.find(secret)
    if token is None:
        raise Unauthorized("The token is unknown, or has been revoked.")
    principal = api.runtime.config.principal(token.name)
    if principal is None:
        raise Unauthorized(f"The token is for {token.name}, who is not in the config.")
    return principal
