"""Messages to a run, and its conversation as its starter may read it."""

from typing import Any, Literal

from pydantic import Field, field_validator

from sayso.core.base import Input, JsonObject, Record
from sayso.core.ids import Id
from sayso.core.limits import MAX_OBSERVATION_CHARS
from sayso.core.masking.masks import Masked, MaskedJson
from sayso.core.people.end_users import EndUserId, name_of
from sayso.core.requests.decisions import Name
from sayso.core.runs.attachments import Attachment, FileIds


class _Text(Input):
    text: str = Field(max_length=MAX_OBSERVATION_CHARS)
    """What the agent should know."""
    id: Id | None = Field(None, description="Makes sending it again safe.")

    @field_validator("text")
    @classmethod
    def _says_something(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("the message is empty")
        return text


class NewMessage(_Text):
    files: FileIds = ()
    """The ids of up to 8 files that the caller has uploaded, for the model and the tools."""


class ConversationMessage(NewMessage):
    agent: Name | None = None
    """The agent's name. The first message needs it, and a later one may repeat it."""
    context: JsonObject | None = None
    """As on a run. Only a service or an admin may set it, and a later message may only repeat it.
    """
    end_user: EndUserId | None = None
    """For a service with `end_users`: the customer whose conversation this is."""


class MessageSignal(_Text):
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
    step: int | None = None
    """For the model's words: their turn, as in the run's stream."""
    calls: tuple[CallMade, ...] = ()
    files: tuple[Attachment, ...] = ()


def input_of(run: Any) -> Message:
    """Return the input of a `Run`, or of a run's row, as the message that started the run."""
    by = name_of(run.end_user) if run.end_user and not run.parent_id else run.started_by
    return Message(role="user", text=run.input, run_id=run.id, id=run.message_id, by=by)
