"""Finding the person or service that sent an HTTP request."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request

from sayso.core.errors import Unauthorized
from sayso.core.people.end_users import END_USER_HEADER, acting_for
from sayso.core.people.principals import Principal
from sayso.runtime.runtime import Runtime
from sayso.services import sign_in

_STREAMS = re.compile(r"/v1/events|/v1/runs/[^/]+/stream")
_PROXY_HEADERS = (
    *("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip"),
    *("cf-connecting-ip", "true-client-ip"),
)


async def authenticate(request: Request, *, takes_cookie: bool = False) -> Principal:
    """Find the caller by their bearer token, or raise `Unauthorized`.

    With `takes_cookie` the inbox's session cookie counts too. Such a route must change nothing,
    because it checks no CSRF token.
    """
    runtime: Runtime = request.app.state.runtime
    header = request.headers.get("authorization", "")
    # A browser's EventSource cannot send a header.
    is_stream = request.method == "GET" and _STREAMS.fullmatch(request.scope["path"])
    session = request.cookies.get(runtime.settings.cookie_name("session"))
    if not header and (is_stream or takes_cookie) and session:
        return await sign_in.session_holder(runtime, session)
    scheme, _, secret = header.partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthorized(
            "Send the header `Authorization: Bearer TOKEN`. `sayso token create NAME` makes one."
        )
    holder = (await sign_in.token_holder(runtime, secret.strip()))[0]
    # An empty or repeated header is refused. It must never fall back on the service's own rights.
    named = request.headers.getlist(END_USER_HEADER)
    return acting_for(holder, ", ".join(named) if named else None, END_USER_HEADER)


def is_direct_and_private(request: Request) -> bool:
    """Tell whether an HTTP request came from loopback or a private network, through no proxy."""
    settings, headers = request.app.state.runtime.settings, request.headers
    # The API speaks no TLS, so a request for its https:// address has passed a proxy.
    public_host = urlsplit(settings.public_url).netloc.lower() if settings.is_https else None
    is_proxied = (
        any(name in headers for name in _PROXY_HEADERS)
        # A service mesh adds this header too, but as "http".
        or headers.get("x-forwarded-proto") == "https"
        or headers.get("host", "").lower() == public_host
        # A bare `proxy_pass` in nginx adds no header, but speaks HTTP/1.0, which no scraper does.
        or request.scope["http_version"] == "1.0"
    )
    if is_proxied or request.client is None:
        return False
    return not ip_address(request.client.host.removeprefix("::ffff:")).is_global
