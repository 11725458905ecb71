"""Limiting the size of HTTP bodies, and parsing them as strict JSON."""

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.api.problems import problem_for
from sayso.core.base import JsonObject
from sayso.core.errors import TooLarge
from sayso.core.json.strict import parse_object
from sayso.core.limits import MAX_BYTES, MAX_CHAT_BYTES, MAX_DEPTH, MAX_FILE_BYTES
from sayso.core.runs.file_types import too_large

MAX_UPLOAD_BYTES = MAX_FILE_BYTES + 64 * 1024
"""One file, with room for the form around it."""
# An oversized body is read and discarded up to this size. Otherwise a client that is still sending
# would see a broken connection, and never the 413.
_DRAINED_BYTES = 64 * MAX_BYTES
_HOLDS_FILES = ("/v1/files", "/v1/chat/")


class BodyLimit:
    """Middleware that refuses a body that is too large, whatever `Content-Length` claims.

    A body that may hold files is read only when its route asks for it, which is after the caller is
    authenticated. So a stranger cannot make the API buffer one.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            return await self._app(scope, receive, send)
        body = _Body(scope, receive)
        try:
            if not scope["path"].startswith(_HOLDS_FILES):
                await body.read()
        except TooLarge as refusal:
            return await problem_for(refusal)(scope, receive, send)
        except ClientDisconnect:
            return None
        return await self._app(scope, body.receive, send)


class _Body:
    def __init__(self, scope: Scope, receive: Receive) -> None:
        self._scope, self._receive = scope, receive
        self._unsent: list[Message] | None = None

    async def receive(self) -> Message:
        """Give the whole body as one message, and from then on whatever the server gives."""
        if self._unsent is None:
            await self.read()
        return self._unsent.pop() if self._unsent else await self._receive()

    async def read(self) -> None:
        (most, refusal), headers = _limit(self._scope["path"]), dict(self._scope["headers"])
        self._unsent = []
        # This client waits to be told to send, so it can be refused before it has sent anything.
        declared = headers.get(b"content-length", b"")[:20]
        if b"expect" in headers and declared.isdigit() and int(declared) > most:
            raise refusal
        chunks, size, more = [], 0, True
        while more and size < _DRAINED_BYTES:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            size, more = size + len(message.get("body", b"")), message.get("more_body", False)
            if size <= most:
                chunks.append(message.get("body", b""))
        if size > most:
            raise refusal
        self._unsent = [{"type": "http.request", "body": b"".join(chunks)}]


def _limit(path: str) -> tuple[int, TooLarge]:
    if path.startswith("/v1/files"):
        return MAX_UPLOAD_BYTES, too_large("The file")
    # One of Temporal's payloads may have 2 MiB, and grows by a third in JSON. An edit's form holds
    # the arguments twice, percent-encoded.
    most = MAX_BYTES * (8 if path.startswith(("/codec/", "/requests/")) else 1)
    most = MAX_CHAT_BYTES if path.startswith("/v1/chat/") else most
    return most, TooLarge(f"The body is over the limit of {most >> 20} MiB.")


def read_json(body: bytes) -> JsonObject:
    """Parse a body as a JSON object. An empty body counts as `{}`.

    One extra level of depth is allowed, because a call's arguments are nested inside the body.
    """
    return parse_object(body.strip() or b"{}", "The body", MAX_DEPTH + 1)
