"""Where a model's words go while it is still writing them."""

from typing import Protocol

from sayso.agents.models.failures import ReplyTooLarge
from sayso.core.limits import MAX_REPLY_BYTES


class Words(Protocol):
    """Takes the text of one turn, unmasked. Its methods are quick, and any thread may call them."""

    def add(self, text: str) -> None:
        """Take the next piece. The pieces should add up to the text that the turn will store."""

    def restart(self) -> None:
        """Take back the pieces so far, because the model is being asked again."""


class Relay:
    """Passes pieces to `words` and remembers them, so as to take them back only if it must."""

    def __init__(self, words: Words) -> None:
        self._words, self._pieces, self._size = words, list[str](), 0

    def add(self, text: str) -> None:
        self._size += len(text)
        if self._size > MAX_REPLY_BYTES:
            raise ReplyTooLarge(f"{MAX_REPLY_BYTES // 2**20} MiB")
        if text:
            self._pieces.append(text)
            self._words.add(text)

    def settle(self, text: str) -> None:
        """Make the pieces add up to `text`."""
        if not text.startswith("".join(self._pieces)):
            self._pieces, self._size = [], 0
            self._words.restart()
        self.add(text[self._size :])
