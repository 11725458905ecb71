"""Limiting the size of HTTP bodies, and parsing them as strict JSON."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.api.problems import problem_for
from sayso.core.base import JsonObject
from sayso.core.errors import TooLarge
from sayso.core.json.strict import parse_object
from sayso.core.limits import MAX_BYTES, MAX_DEPTH

# An oversized body is read and discarded up to this size. Otherwise a client that is still sending
# would see a broken connection, and never the 413.
_DRAINED_BYTES = 64 * MAX_BYTES


class BodyLimit:
    """Middleware that refuses a body that is too large, whatever `Content-Length` claims."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            return await self._app(scope, receive, send)
        # One of Temporal's payloads may have 2 MiB, and grows by a third in JSON. An edit's form
        # holds the arguments twice, percent-encoded.
        most = MAX_BYTES * (8 if scope["path"].startswith(("/codec/", "/requests/")) else 1)
        chunks, size, more = [], 0, True
        while more and size < _DRAINED_BYTES:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            size, more = size + len(message.get("body", b"")), message.get("more_body", False)
            if size <= most:
                chunks.append(message.get("body", b""))
        if size > most:
            refusal = problem_for(TooLarge(f"The body is over the limit of {most >> 20} MiB."))
            return await refusal(scope, receive, send)
        whole: list[Message] = [{"type": "http.request", "body": b"".join(chunks)}]

        async def replay() -> Message:
            return whole.pop() if whole else await receive()

        return await self._app(scope, replay, send)


def read_json(body: bytes) -> JsonObject:
    """Parse a body as a JSON object. An empty body counts as `{}`.

    One extra level of depth is allowed, because a call's arguments are nested inside the body.
    """
    return parse_object(body.strip() or b"{}", "The body", MAX_DEPTH + 1)
