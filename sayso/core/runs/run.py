"""Runs, their timelines, and the agents that workers publish."""

from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import Field, model_validator

from sayso.core.base import Input, JsonObject, KeepsDigits, Record
from sayso.core.ids import Id
from sayso.core.masking.masks import Masked, MaskedJson
from sayso.core.people.end_users import EndUserId
from sayso.core.requests.decisions import Name
from sayso.core.runs.attachments import Attachment, FileIds
from sayso.core.runs.event_words import event_in_words
from sayso.core.wording.text import as_text, counted, shorten
from sayso.core.wording.values import in_words

RunStatus = Literal["running", "waiting", "stuck", "completed", "failed", "cancelled"]
AGENT_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}"
Cursor = str | None
T = TypeVar("T")
U = TypeVar("U")
_GIST_KEYS, _GIST_CHARS = 8, 50


class NewRun(Input):
    agent: Name | None = Field(None, description="Needed, unless `continues` is given.")
    """The agent's name. Required, unless `continues` is given."""
    input: str = Field(min_length=1)
    """What the agent is to do."""
    id: Id | None = None
    """The run's id. Choosing it makes sending the body again safe."""
    on_behalf_of: Name | None = None
    """For a service: the person who counts as the run's starter."""
    context: JsonObject | None = Field(None, description="Only a service or an admin may set it.")
    """Up to 16 KiB for tools and rules. Policy trusts it, so only a service or an admin may set it.
    """
    continues: Id | None = Field(None, description="An ended run, whose conversation goes on.")
    end_user: EndUserId | None = None
    """For a service with `end_users`: the customer whose run this is."""
    files: FileIds = ()
    """The ids of up to 8 files that the caller has uploaded, for the model and the tools."""

    @model_validator(mode="after")
    def _names_an_agent(self) -> Self:
        if self.agent is None and self.continues is None:
            raise ValueError("give the `agent`, or the run that this one `continues`")
        return self


class Opening(Record):
    """What a run starts with besides its input and context. It stays out of the run's history."""

    end_user: str | None = None
    conversation_id: str | None = None
    message_id: str | None = None
    files: tuple[str, ...] = ()


class Usage(Record):
    """The model requests, tokens and money that a run has used, including its sub-agents."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """How many of the input tokens the provider read from its cache."""
    cost_usd: float | None = None
    """The cost in US dollars at list prices, or None if the price of any reply is unknown."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        costs = [each.cost_usd for each in (self, other) if each.requests]
        counts = {name: n + getattr(other, name) for name, n in self if name != "cost_usd"}
        return Usage(**counts, cost_usd=None if None in costs else sum(filter(None, costs)))

    def __str__(self) -> str:
        requests = counted(self.requests, "model request")
        cached = f" ({self.cached_tokens:,} cached)" if self.cached_tokens else ""
        cost = "" if self.cost_usd is None else f", {dollars(self.cost_usd)}"
        tokens = f"{self.input_tokens:,} tokens in{cached} and {self.output_tokens:,} out"
        return f"{requests}, {tokens}{cost}"


def dollars(amount: float) -> str:
    """Write an amount in cents, with more digits if it needs them to have two that count."""
    digits = next((n for n in range(2, 9) if not 0 < amount < 10 ** (1 - n)), 9)
    return f"${amount:,.{digits}f}"


class Run(KeepsDigits, Record):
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
    """Who cancelled the run, from the cancellation until the run ends."""
    context: MaskedJson = Field(default_factory=lambda: MaskedJson({}))
    result: Any = None
    """The run's output as masked JSON, if the agent has an `output_type`."""
    usage: Usage = Usage()
    parent_id: str | None = None
    """For a sub-agent's run: the run that gave it its task."""
    continues: str | None = None
    end_user: str | None = None
    conversation_id: str | None = None
    """The id that the opener of its conversation chose, if it was started by a message."""
    first_id: str | None = Field(None, exclude=True)
    """For a follow-up: the first run of its conversation."""
    message_id: str | None = Field(None, exclude=True)
    """The id of the message that started it."""
    files: tuple[Attachment, ...] = ()
    """The files of its conversation so far."""
    erased_at: datetime | None = None
    """When its content was erased."""

    @property
    def ended(self) -> bool:
        return self.status in ("completed", "failed", "cancelled")

    @property
    def context_in_words(self) -> str:
        """The gist of the context, as in "tenant: acme, limit: 1000". Long values are cut."""
        pairs = islice(self.context.items(), _GIST_KEYS)
        return ", ".join(shorten(in_words(as_text({k: v})), _GIST_CHARS) for k, v in pairs)


def start_of(run_id: str, field: str, text: Masked, most: int) -> Masked:
    """Cut a run's input or output to `most` characters, and say where to get the full text."""
    if len(text) <= most:
        return text
    kept = f"the first {most:,} of {len(text):,} characters"
    notice = f"[Cut off: these are {kept}. GET /v1/runs/{run_id} has all of them in `{field}`.]"
    return Masked(f"{text[:most]}\n{notice}")


class Event(Record):
    """One line of a timeline. `summary` and `data` are masked, but may hold an agent's text."""

    id: int = 0
    kind: str
    at: datetime
    summary: Masked
    run_id: str | None = None
    request_id: str | None = None
    data: JsonObject = Field(default_factory=dict)

    @property
    def in_words(self) -> str:
        """The summary for people, with words in place of any JSON."""
        return event_in_words(self.kind, self.summary, self.data)

    @property
    def text_in_words(self) -> str:
        """The longer text that the summary gives the start of, if any, with words for its JSON."""
        if answer := self.data.get("answer"):
            return in_words(answer, self.data.get("titles", {}), "\n")
        return in_words(self.data.get("result") or self.data.get("text") or "", between="\n")


class ToolInfo(Record):
    """A tool, as a worker describes it in the ledger."""

    name: str
    aliases: tuple[str, ...] = ()
    """The names that it had before it was renamed."""
    description: str = ""
    parameters: JsonObject
    """The JSON Schema of the arguments."""
    read_only: bool = False
    requires_approval: bool | None = None
    has_facts: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases


class AgentInfo(Record):
    """An agent, as a worker describes it in the ledger for processes that lack its code."""

    name: str
    model: str
    tools: tuple[ToolInfo, ...] = ()
    servers: tuple[str, ...] = ()
    """Its MCP servers. Their tools are known only to a worker that has reached them."""
    has_unlisted_tools: bool = False
    """True for an adopted agent that finds more tools as it runs, such as an MCP server's."""
    sub_agents: tuple[str, ...] = ()
    startable: bool = True
    """False for an agent that is served only as a sub-agent."""
    token_limit: int | None = None
    cost_limit: float | None = None

    def tool(self, name: str | None) -> ToolInfo | None:
        """Find a tool by its name or by an alias."""
        return next((tool for tool in self.tools if name in tool.names), None)


class Page(KeepsDigits, Record, Generic[T]):
    items: list[T]
    next_cursor: str | None = None

    def map(self, convert: Callable[[T], U]) -> "Page[U]":
        return Page(items=[convert(item) for item in self.items], next_cursor=self.next_cursor)

    # Pydantic's `__iter__` yields fields, which a loop over a page would mistake for items.
    def __iter__(self) -> Iterator[T]:  # type: ignore[override]
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)
