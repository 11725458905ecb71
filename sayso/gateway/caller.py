"""One request of a client, while it waits for the answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sayso.core.base import JsonObject, part
from sayso.gateway.messages import PROGRESS, Message, Send, is_id, notification

# Small, so that the server's own progress can follow the wait's unchanged.
_STEP = 0.001


@dataclass
class Caller:
    request: Message
    send: Send
    """Takes the notifications that belong to this request, and then its answer."""
    headers: Mapping[str, str] | None = None
    """Of a stateless HTTP request, which repeats parts of its body in them."""
    forwarded: bool = False
    overhear: Callable[[Message], Message] | None = None
    """Takes each of the server's notifications for this request, and returns what to relay."""
    _progress: float | None = None

    @property
    def params(self) -> JsonObject:
        return part(self.request, "params")

    def still_waiting(self, text: str) -> None:
        token = part(self.params, "_meta").get("progressToken")
        if is_id(token):
            self._progress = round((self._progress or 0) + _STEP, 3)
            params = {"progressToken": token, "progress": self._progress, "message": text}
            self.send(notification(PROGRESS, params))

    def pass_on(self, message: Message) -> None:
        """Relay a server's message. Progress must grow, so it is shifted past our own."""
        if self.overhear:
            message = self.overhear(message)
        params = part(message, "params")
        value = params.get("progress")
        if message["method"] == PROGRESS and self._progress and isinstance(value, int | float):
            self._progress = max(value, self._progress + _STEP)
            message = {**message, "params": {**params, "progress": self._progress}}
        self.send(message)
