"""Where a model's words go while it is still writing them."""

from typing import Protocol


class Words(Protocol):
    """Takes the text of one turn, unmasked. Its methods are quick, and any thread may call them."""

    def add(self, text: str) -> None:
        """Take the next piece. The pieces should add up to the text that the turn will store."""

    def restart(self) -> None:
        """Take back the pieces so far, because the model is being asked again."""
