"""`Caller`: one JSON-RPC request from an MCP client, and the way to reply to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sayso.core.base import JsonObject, member_of
from sayso.gateway.messages import PROGRESS, Message, Send, is_id, notification

# While a call waits for a person, the gateway's progress notifications count up by this step. MCP's
# progress must increase, and a tiny step rarely overtakes the server's own later values.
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
    """If set, each of the server's notifications for this request is passed through this function,
    and the client gets what it returns.
    """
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
        """Relay a notification from the server to the client.

        Progress must increase, so a value is raised above the last that the gateway sent, if need
        be.
        """
        if self.overhear:
            message = self.overhear(message)
        params = member_of(message, "params")
        value = params.get("progress")
        if message["method"] == PROGRESS and self._progress and isinstance(value, int | float):
            self._progress = max(value, self._progress + _STEP)
            message = {**message, "params": {**params, "progress": self._progress}}
        self.send(message)
