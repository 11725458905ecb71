"""Trying one request of a framework's own model as a stream, before asking for it plainly."""

from sayso.agents.models.streaming import is_fault_of_streaming, streams
from sayso.agents.models.words import Relay


class BrokenStream(ValueError):
    """A stream gave no reply that is sure to be whole."""


class StreamAttempt:
    """A block that streams a reply. It swallows an error that a plain request may not meet.

    The frameworks act on a stream that ends early, and do not retry an error in the middle of one.
    """

    def __init__(self, relay: Relay, url: str | None, name: str) -> None:
        self._relay, self._model, self._is_at_fault = relay, (url, name), False
        self.is_worth_trying = streams.is_worth_trying(self._model)

    def __enter__(self) -> None:
        self._relay.settle("")

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if error is None:
            streams.worked(self._model)
        if not isinstance(error, Exception):
            return False
        self._relay.settle("")
        self._is_at_fault = is_fault_of_streaming(error)
        is_in_stream = type(error).__name__ == "APIError" or getattr(error, "status_code", 0) == 200
        return self._is_at_fault or is_in_stream

    def plain_request_worked(self) -> None:
        if self._is_at_fault:
            streams.failed(self._model)
