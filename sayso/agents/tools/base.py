"""What all tools have in common, whether a function, a sub-agent or an MCP server's tool."""

import asyncio
import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from sayso.agents.user_code import invoke
from sayso.core.arguments.rebuilding import Reading, apply_edit, reread
from sayso.core.base import JsonObject
from sayso.core.errors import ConfigError, Invalid, TooLarge
from sayso.core.masking.secret_schemas import takes_secret
from sayso.core.runs.run import ToolInfo
from sayso.core.wording.durations import parse_duration

T = TypeVar("T")

TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
DEFAULT_TIMEOUT = 600
_QUICK_CHARS = 2000
_VALIDATION_SECONDS = 30


@dataclass(frozen=True)
class File:
    """A file that someone attached to the run's conversation. `size` is in bytes."""

    id: str
    name: str
    media_type: str
    size: int
    _load: Callable[[], bytes] = field(repr=False, compare=False)

    def read(self) -> bytes:
        """Return the file's content. This blocks, so in async code use `aread`."""
        return self._load()

    async def aread(self) -> bytes:
        return await asyncio.to_thread(self._load)


@dataclass(frozen=True)
class ToolContext:
    """What a tool can know about its run. Annotate a parameter with this type to receive it.

    The model neither sees nor sets that parameter. A `preview`, a `facts` lookup and an
    `instructions` function can receive a `ToolContext` too.
    """

    run_id: str
    started_by: str | None = None
    """The name of the run's starter: who started it, or for whom a service did."""
    approved_by: list[str] = field(default_factory=list)
    """The names of those whose approvals counted. Empty if policy allowed the call.

    If a grant approved the call, this has just the giver's name, with no sign that it was a grant.
    """
    idempotency_key: str = ""
    """Stays the same when the tool is retried. Pass it to APIs that take an idempotency key."""
    answers: list[Any] = field(default_factory=list)
    """The replies so far to the `Ask`s of this call, oldest first: text, a list, or a form."""
    context: JsonObject = field(default_factory=dict, repr=False)
    """The run's context, unmasked. This is a copy, so changing it affects nothing else."""
    deps: Any = field(default=None, repr=False)
    """What the agent's `lifespan` yielded on this worker."""
    end_user: str | None = None
    """The id of the customer whose run this is, as their service gave it."""
    files: list[File] = field(default_factory=list)
    """The files of the conversation, oldest first, as they were when the call was made."""


class ToolFailed(Exception):
    """The tool answered, with an error. Trying again would not help."""


class NoAnswer(Exception):
    """The call may have reached the tool, and no answer will come, so its outcome is unknown."""


class BaseTool(ABC):
    """The interface that activities use to validate, preview and execute any kind of tool.

    In its methods, `raw` is the JSON that was sent, `arguments` is the canonical JSON that policy
    and reviewers see, and `values` are the Python values that the tool is called with.
    """

    name: str
    """The name that rules and people use. The model's name for an MCP tool may differ."""
    aliases: tuple[str, ...] = ()
    """The names that the tool had before it was renamed."""
    owner: str
    """How log messages refer to the tool, as in "the tool refund"."""
    description: str
    schema: JsonObject
    timeout: float
    server: str | None = None
    read_only = False
    requires_approval: bool | None = None
    idempotent = False
    has_preview = False
    has_facts = False
    can_be_stopped = True
    has_plain_parameters = False
    """Whether validating the arguments runs none of the user's code."""
    alone_after: int | None = None
    """Set if no other call of the turn may run beside this tool's one call.

    It is how many of them had ended when the tool was prepared, with what they had changed.
    """
    secret: frozenset[str] = frozenset()
    public: frozenset[str] = frozenset()

    @abstractmethod
    def read(self, raw: JsonObject) -> Reading:
        """Validate what a model sent, or raise `Invalid`."""

    def edit(self, arguments: JsonObject, raw: JsonObject, edited: JsonObject) -> Reading:
        """Validate a reviewer's edit of a call, or raise `Invalid`."""
        try:
            before = self.reread(arguments, raw)
        except (Invalid, TooLarge):  # A deploy has made the call invalid. The edit may be the fix.
            before = Reading(raw, arguments, arguments)
        return apply_edit(self.read, before, edited)

    @abstractmethod
    def values(self, arguments: JsonObject, raw: JsonObject) -> dict[str, Any] | None:
        """Convert approved `arguments` to the Python values to call the tool with.

        Returns None if validation would change or refuse them, or add to them.
        """

    @abstractmethod
    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any: ...

    async def preview(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        return ""

    async def facts(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        return {}

    @cached_property
    def takes_secret(self) -> bool:
        return bool(self.secret) or takes_secret(self.schema)

    def info(self) -> ToolInfo:
        return ToolInfo(
            name=self.name,
            aliases=self.aliases,
            description=self.description,
            parameters=copy.deepcopy(self.schema),
            read_only=self.read_only,
            requires_approval=self.requires_approval,
            has_facts=self.has_facts,
        )

    def validate(self, raw: JsonObject) -> JsonObject:
        """Return the canonical arguments, which policy and reviewers get, or raise `Invalid`."""
        arguments: JsonObject = self.read(raw).canonical
        return arguments

    def bind(self, arguments: JsonObject, raw: JsonObject) -> "Bound":
        """Prepare a call, or raise `Invalid` if the tool would not get exactly `arguments`."""
        values = self.values(arguments, raw)
        if values is None:
            raise Invalid("The tool would not get the arguments that were assessed.")
        return Bound(self, values)

    def reread(self, arguments: JsonObject, raw: JsonObject) -> Reading:
        """Validate a stored call, adding the defaults of new parameters. Raises `Invalid`."""
        return reread(self.read, raw, arguments)

    async def checked_read(self, raw: JsonObject) -> Reading:
        """Do `read` without stalling the worker's event loop."""
        return self.read(raw) if self._is_quick(raw) else await self.checking(self.read, raw)

    async def checked_bind(self, arguments: JsonObject, raw: JsonObject) -> "Bound":
        """Do `bind` without stalling the worker's event loop."""
        if self._is_quick(arguments) and self._is_quick(raw):
            return self.bind(arguments, raw)
        return await self.checking(self.bind, arguments, raw)

    def _is_quick(self, arguments: JsonObject) -> bool:
        """Tell whether validating these arguments is quicker than starting a thread to do it."""
        if not (self.has_plain_parameters and isinstance(arguments, dict)):
            return False
        sizes = (len(each) if isinstance(each, str) else 50 for each in arguments.values())
        is_flat = not any(isinstance(each, dict | list) for each in arguments.values())
        return is_flat and sum(sizes) < _QUICK_CHARS

    async def checking(self, check: Callable[..., T], *args: Any) -> T:
        """Run a validating method on a thread, with a time limit: validators are user code."""
        try:
            async with asyncio.timeout(_VALIDATION_SECONDS):
                checked: T = await invoke(self.owner, check, *args)
        except TimeoutError:
            raise Invalid(f"Checking the arguments took over {_VALIDATION_SECONDS} s.") from None
        return checked


class ToolsByName(dict[str, BaseTool]):
    """Tools under their present names. `get` also finds a tool by an alias.

    A stored call may have the old name, and a model may repeat it from its conversation.
    """

    def get(self, name: str, default: Any = None, /) -> Any:
        renamed = (tool for tool in self.values() if name in tool.aliases)
        return super().get(name) or next(renamed, default)


@dataclass(frozen=True)
class Bound:
    """A tool and the values of one call."""

    tool: BaseTool
    values: dict[str, Any] = field(repr=False)

    async def run(self, ctx: ToolContext) -> Any:
        return await self.tool.run(self.values, ctx)

    async def preview(self, ctx: ToolContext) -> Any:
        return await self.tool.preview(self.values, ctx)

    async def facts(self, ctx: ToolContext) -> Any:
        return await self.tool.facts(self.values, ctx)


def timeout_of(owner: str, value: object) -> float:
    try:
        return parse_duration(value)
    except ValueError as error:
        raise ConfigError(f"{owner}: `timeout`: {error}.") from None
