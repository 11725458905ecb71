"""Runs, their timelines, and the agents that workers publish."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import Field

from sayso.core.base import Input, JsonObject, Record
from sayso.core.decisions import Name
from sayso.core.ids import Id
from sayso.core.masking import Masked

RunStatus = Literal["running", "waiting", "stuck", "completed", "failed", "cancelled"]
Cursor = str | None
T = TypeVar("T")
U = TypeVar("U")


class NewRun(Input):
    agent: Name
    input: str = Field(min_length=1)
    id: Id | None = None
    on_behalf_of: Name | None = None


class Run(Record):
    """One agent working on one input."""

    id: str
    agent: str
    status: RunStatus
    input: Masked
    output: Masked | None = None
    error: Masked | None = None
    started_by: str | None = None
    opened_by: str | None = None
    """Whose credential started it: a service, when `started_by` is the person it acted for."""
    created_at: datetime
    ended_at: datetime | None = None
    cancel_requested_by: str | None = None
    """Who has cancelled it, until it ends."""

    @property
    def ended(self) -> bool:
        return self.status in ("completed", "failed", "cancelled")


class Event(Record):
    """One line of a timeline. `summary` and `data` are masked, but may hold an agent's text."""

    id: int = 0
    kind: str
    at: datetime
    summary: Masked
    run_id: str | None = None
    request_id: str | None = None
    data: JsonObject = Field(default_factory=dict)


class ToolInfo(Record):
    name: str
    description: str = ""
    parameters: JsonObject
    """The JSON Schema of the arguments."""
    read_only: bool = False
    requires_approval: bool | None = None


class AgentInfo(Record):
    name: str
    model: str
    tools: tuple[ToolInfo, ...] = ()


class Page(Record, Generic[T]):
    items: list[T]
    next_cursor: str | None = None

    def map(self, convert: Callable[[T], U]) -> "Page[U]":
        return Page(items=[convert(item) for item in self.items], next_cursor=self.next_cursor)

    # A model's own iteration gives its fields, which a loop over a page would take for items.
    def __iter__(self) -> Iterator[T]:  # type: ignore[override]
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)
