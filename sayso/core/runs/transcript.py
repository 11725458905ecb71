"""Messages to a run, and its conversation as its starter may read it."""

from typing import Literal

from pydantic import Field, field_validator

from sayso.core.base import Input, Record
from sayso.core.ids import Id
from sayso.core.limits import MAX_OBSERVATION_CHARS
from sayso.core.masking.masks import Masked, MaskedJson
from sayso.core.requests.decisions import Name


class NewMessage(Input):
    text: str = Field(max_length=MAX_OBSERVATION_CHARS)
    id: Id | None = Field(None, description="Makes sending it again safe.")

    @field_validator("text")
    @classmethod
    def _says_something(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("the message is empty")
        return text


class MessageSignal(NewMessage):
    by: Name


class CallMade(Record):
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
    """A follow-up's conversation begins with those of the runs that it continues."""
    id: str | None = None
    """A sent message's id, or that of the call whose result this is."""
    by: str | None = None
    read: bool = True
    """False for a sent message that the model has not been given."""
    calls: tuple[CallMade, ...] = ()
