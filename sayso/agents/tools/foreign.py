"""Checks on the tools of an agent that was written for another framework."""

from collections.abc import Collection, Iterator
from typing import Protocol

from sayso.agents.tools.parameters import keys_of
from sayso.core.base import JsonObject
from sayso.core.wording.text import did_you_mean


class Listed(Protocol):
    """The names that the user has listed, in `adopt` or in `Gate`."""

    @property
    def read_only(self) -> frozenset[str]: ...
    @property
    def idempotent(self) -> frozenset[str]: ...
    @property
    def secret(self) -> frozenset[str]: ...


def misspellings(
    listed: Listed, tools: Collection[tuple[str, JsonObject]], callbacks: Collection[str] = ()
) -> Iterator[str]:
    """Describe each listed name that no tool has. A misspelt secret would not be masked.

    `tools` has each tool's name and schema. `callbacks` are other names that may be read-only.
    """
    names = [name for name, _ in tools]
    keys = [key for _, schema in tools for key in keys_of(schema)]
    for option, known, noun in (
        ("read_only", [*names, *callbacks], "tool"),
        ("idempotent", names, "tool"),
        ("secret", keys, "argument"),
    ):
        for name in sorted(getattr(listed, option).difference(known)):
            hint = did_you_mean(name, known) or f" It has: {', '.join(sorted({*known})) or 'none'}."
            yield f"lists {name!r} in `{option}`, but the agent has no such {noun}.{hint}"


def run_by_provider(tool: str) -> str:
    return (
        f"The tool {tool!r} is run by the model's provider, where Sayso cannot gate it. Remove "
        "it, or replace it with a function tool."
    )
