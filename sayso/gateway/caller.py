"""`Caller`: one JSON-RPC request from an MCP client, and the way to reply to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sayso.core.base import JsonObject, member_of
from sayso.gateway.messages import PROGRESS, Message, Send, is_id, notification

# The gateway's progress steps are tiny, so that the server's own values usually exceed them.
_STEP = 0.001


@dataclass
class Caller:
    """An MCP client that is waiting for the answer to one JSON-RPC request."""

    request: Message
    send: Send
    """Sends the client this request's notifications, and then its answer."""
    headers: Mapping[str, str] | None = None
    """The HTTP headers of a stateless request, which repeat some of its arguments."""
    forwarded: bool = False
    """Whether the request has been passed on to the server."""
    overhear: Callable[[Message], Message] | None = None
    """Takes each of the server's notifications for this request, and returns what to relay."""
    _progress: float | None = None

    @property
    def params(self) -> JsonObject:
        return member_of(self.request, "params")

    def still_waiting(self, text: str) -> None:
        """Send a progress notification, if the client asked for progress."""
        token = member_of(self.params, "_meta").get("progressToken")
        if is_id(token):
            self._progress = round((self._progress or 0) + _STEP, 3)
            params = {"progressToken": token, "progress": self._progress, "message": text}
            self.send(notification(PROGRESS, params))

    def pass_on(self, message: Message) -> None:
        """Relay a server's notification. Progress must increase, so raise it past our own."""
        if self.overhear:
            message = self.overhear(message)
        params = member_of(message, "params")
        value = params.get("progress")
        if message["method"] == PROGRESS and self._progress and isinstance(value, int | float):
            self._progress = max(value, self._progress + _STEP)
            message = {**message, "params": {**params, "progress": self._progress}}
        self.send(message)
