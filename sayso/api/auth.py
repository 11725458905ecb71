"""From a request's credential to a person or service."""

from fastapi import Request

from sayso.core.errors import Unauthorized
from sayso.core.people import Principal
from sayso.runtime.runtime import Runtime
from sayso.services import sign_in


async def authenticate(request: Request, *, takes_cookie: bool = False) -> Principal:
    """Find the caller. A route that `takes_cookie` must change nothing: it has no CSRF token."""
    runtime: Runtime = request.app.state.runtime
    header = request.headers.get("authorization", "")
    # A browser's EventSource cannot send a header.
    is_stream = request.method == "GET" and request.scope["path"] == "/v1/events"
    session = request.cookies.get(runtime.settings.cookie_name("session"))
    if not header and (is_stream or takes_cookie) and session:
        return await sign_in.session_holder(runtime, session)
    scheme, _, secret = header.partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthorized(
            "Send the header `Authorization: Bearer TOKEN`. `sayso token create NAME` makes one."
        )
    return (await sign_in.token_holder(runtime, secret.strip()))[0]
