"""The values that pass between a framework and its `Session`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sayso.core.base import JsonObject


@dataclass(frozen=True)
class FrameworkTool:
    """A framework's description of one tool."""

    name: str
    description: str
    schema: JsonObject
    validate: Callable[[JsonObject], Any] | None = None
    """The framework's own validator, which gives the values that the tool would get.

    Without one, as for an MCP server's tool, the arguments are checked against `schema`.
    """
    needs_approval: bool = False
    """Whether the framework's own flag asks for approval."""
    delegates: bool = False
    """Whether the tool only gives a task to another agent, whose calls are gated one by one.

    Executing such a call does nothing. Its answer lets the framework call the tool itself.
    """
    has_plain_parameters: bool = False
    """Whether `validate` is known to run none of the user's code."""


class Approved(NamedTuple):
    """The arguments to call a tool with."""

    values: Any
    """What `FrameworkTool.validate` gave."""
    json: JsonObject
    """JSON that validates to those values, for a framework that insists on validating."""
    by_people: bool


class Returned(NamedTuple):
    """What a tool returned."""

    value: Any
    """The value for the ledger and for people."""
    save: Callable[[], Any] | None = None
    """Gives the JSON that the framework restores its own result from. Text needs none."""


Run = Callable[[Approved], Awaitable[Returned]]
"""Calls one tool with its framework's context. Raises `ToolFailed` if the tool reports an error."""


@dataclass(frozen=True)
class Answer:
    """How a call ended."""

    text: str
    """What the model should read, unless there is a `saved` result."""
    succeeded: bool = False
    saved: Any = None
    """The JSON from `Returned.save`. For a tool that delegates, the arguments to call it with."""
    note: str = ""
    """What the model must read before the `saved` result, such as a reviewer's edit."""


class Ended(NamedTuple):
    """The agent's final answer, and the state that a follow-up starts from."""

    output: Any
    state: Any
