"""Reading request bodies: within the limits, and with one meaning."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.api.problems import problem_for
from sayso.core.base import JsonObject
from sayso.core.errors import TooLarge
from sayso.core.json.strict import parse_object
from sayso.core.limits import MAX_BYTES, MAX_DEPTH

# A client that is still sending would see a broken connection, not the refusal.
_DRAINED_BYTES = 64 * MAX_BYTES


class BodyLimit:
    """Refuses a body that is too large, whatever its headers claim."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            return await self._app(scope, receive, send)
        # One of Temporal's payloads may have 2 MiB, and grows by a third in JSON.
        most = MAX_BYTES * (8 if scope["path"].startswith("/codec/") else 1)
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
    """Parse a body, where an empty one is an empty object. Arguments begin one level down."""
    return parse_object(body.strip() or b"{}", "The body", MAX_DEPTH + 1)
