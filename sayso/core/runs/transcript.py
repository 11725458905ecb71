"""Messages to a run, and its conversation as its starter may read it."""

from typing import Literal

from pydantic import Field, field_validator

from sayso.core.base import Input, Record
from sayso.core.ids import Id
from sayso.core.limits import MAX_OBSERVATION_CHARS
from sayso.core.masking.masks import Masked, MaskedJson
from sayso.core.requests.decisions import Name
from sayso.core.runs.attachments import Attachment, FileIds


class NewMessage(Input):
    text: str = Field(max_length=MAX_OBSERVATION_CHARS)
    """What the agent should know."""
    id: Id | None = Field(None, description="Makes sending it again safe.")
    files: FileIds = ()
    """The ids of up to 8 files that the caller has uploaded, for the model and the tools."""

    @field_validator("text")
    @classmethod
    def _says_something(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("the message is empty")
        return text


class MessageSignal(NewMessage):
    """A message that someone sends by hand, as a Temporal signal."""

    by: Name


class CallMade(Record):
    """A call or question in one of the model's messages, masked."""

    id: str
    tool: str | None = None
    server: str | None = None
    arguments: MaskedJson | None = None
    question: Masked | None = None


class Message(Record):
    """One step of a conversation: a person's words, the model's, or a call's result."""

    role: Literal["user", "assistant", "tool"]
    text: Masked
    run_id: str
    """The run that this is from.

    A follow-up's transcript begins with the runs that it continues.
    """
    id: str | None = None
    """The id of a sent message, or of the call whose result this is."""
    by: str | None = None
    read: bool = True
    """False for a sent message that the model has not been given."""
    calls: tuple[CallMade, ...] = ()
    files: tuple[Attachment, ...] = ()
