"""The bodies of the chat routes. They name only what Sayso reads. Other fields are ignored."""

from typing import Annotated

from pydantic import ConfigDict, Field, StringConstraints

from sayso.api.replies import ReplyBody
from sayso.core.base import Input, JsonObject
from sayso.core.ids import CHAT_ID_PATTERN

ChatId = Annotated[str, StringConstraints(pattern=CHAT_ID_PATTERN)]


class _Posted(Input):
    model_config = ConfigDict(extra="ignore")


class AiSdkChat(_Posted):
    """What `useChat` posts."""

    id: ChatId
    """The chat's id, which is that of its conversation."""
    messages: list[JsonObject] = Field(min_length=1)
    """The browser's `UIMessage`s. Only a new last message, and answers to approvals, are read."""
    message_id: str | None = Field(None, alias="messageId")
    """The message that the browser goes on with."""


class AgUiRun(_Posted):
    """AG-UI's `RunAgentInput`."""

    thread_id: ChatId = Field(alias="threadId")
    """The thread's id, which is that of its conversation."""
    run_id: str = Field(alias="runId", max_length=200)
    """The client's id for this exchange. It is not the id of a Sayso run."""
    messages: list[JsonObject] = Field(default_factory=list)
    """The browser's messages. Only a new last message is read."""
    resume: list[JsonObject] | None = Field(None, max_length=128)
    """The answers to interrupts. Each `payload` has `approved`, and optionally `reason`."""


class AiSdkHistory(ReplyBody):
    """The stored part of a chat."""

    messages: list[JsonObject]
    """Its `UIMessage`s, oldest first. The last has `metadata.sayso`.

    That has the run's `status`, the `requests` that wait for the end user, whether the chat is
    `waiting` for staff, and `after`.
    """
    next_cursor: str | None = None
    """Send this as `cursor` to get the messages before these. It is null if there are none."""
