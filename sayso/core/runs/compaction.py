"""How a conversation is shortened for its model, as the ledger stores it. Never rename a field."""

from typing import NamedTuple

from sayso.core.base import Record
from sayso.core.calls.outcomes import CallStatus
from sayso.core.masking.masks import Masked


class Window(Record):
    """A model's context window, as learnt from a refusal."""

    model: str
    tokens: int
    is_guess: bool = False
    """True if the server has neither stated this size nor accepted a prompt of it."""


class Compaction(Record):
    """What the model reads in place of the whole conversation, until the next compaction.

    It is stored with the first turn that used it, and describes the `turns` before that turn and
    that turn's prompt. Anything later is sent unchanged. The texts are not masked.
    """

    summarised: int = 0
    """How many of the conversation's first turns `summary` covers."""
    turns: int = 0
    """How many turns follow those. A worker needs no earlier turn than these."""
    hidden: int = 0
    """How many of `turns`, oldest first, are left out though no summary covers them yet."""
    old: int = 0
    """How many of `turns`, oldest first, have their results and files set aside."""
    old_chars: int | None = None
    """How much is left of each result or text file that is set aside."""
    most_chars: int | None = None
    """How much is sent of any one text, if the prompt does not fit otherwise."""
    most_files: int | None = None
    """How many of the newest images and PDFs are sent, if the prompt does not fit otherwise."""
    earliest: tuple[str, ...] = ()
    """The first messages of the turns that are left out, word for word."""
    latest: tuple[str, ...] = ()
    """The last messages of those turns, which may hold the task in hand."""
    summary: str = ""
    calls: str = ""
    """The ledger's list of the calls that were made in those turns, and of every open call."""
    fault: Masked | None = None
    """Why there is no summary of the `hidden` turns."""
    window: Window | None = None


class PastCall(NamedTuple):
    summary: Masked
    status: CallStatus
    told: str | None
    """What the model was told, if that is a person's or policy's word and not a tool's."""
