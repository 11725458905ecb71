"""What a user tells the gate, and the check that its names exist."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.exceptions import UserError
from pydantic_ai.tools import ToolDefinition

from sayso.agents.tools.foreign import misspellings
from sayso.core.base import JsonObject

Person = str | Callable[[RunContext[Any]], str | None] | None
Context = JsonObject | Callable[[RunContext[Any]], JsonObject | None] | None


@dataclass(frozen=True)
class Options:
    """The arguments of `Gate`, whose docstring explains each."""

    read_only: frozenset[str]
    idempotent: frozenset[str]
    secret: frozenset[str]
    agent: str | None
    on_behalf_of: Person
    context: Context
    timeout: timedelta | float | str | None
    task_queue: str

    def check_names(self, tools: Collection[ToolDefinition]) -> None:
        """Refuse a name that none of these tools has."""
        for fault in misspellings(self, [(t.name, t.parameters_json_schema) for t in tools]):
            raise UserError(f"The gate {fault}")


def names_in(given: str | Iterable[str]) -> frozenset[str]:
    return frozenset([given] if isinstance(given, str) else given)
