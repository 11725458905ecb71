"""What each framework's module implements, and the words for what it cannot gate."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

from sayso.agents.adopted.contract import Ended, FrameworkTool
from sayso.agents.adopted.session import Session
from sayso.agents.models.prices import ModelName


class Framework(ABC):
    """One agent of another framework.

    Making one examines the agent. `read_only` has the names that the user says change nothing.
    """

    def __init__(self, agent: Any, read_only: Collection[str]) -> None:
        self.agent, self.read_only = agent, read_only
        self.model = "its own"
        """The model's name, for people."""
        self.models: list[ModelName] = []
        """The models that start-up has found, for checking that they have prices."""
        self.tools: list[FrameworkTool] = []
        self.has_unlisted_tools = False
        self.refusals: list[str] = []
        """For each thing that cannot be gated, sentences that name it and say what to do."""
        self.callbacks: set[str] = set()
        """The names of functions that the model can set off, but that are not tools."""

    @abstractmethod
    async def run(self, session: Session) -> Ended:
        """Run the agent from `session.state`, or from its beginning if that is None.

        No tool may run here. Give each call to `session.answer`, and await `session.stop` when the
        agent can get no further without answers.
        """

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Hold the agent's connections open while a worker serves it."""
        yield

    def check_callback(self, name: str, what: str) -> None:
        """Refuse a function that runs at the model's wish, unless the user calls it read-only."""
        self.callbacks.add(name)
        if name not in self.read_only:
            self.refusals.append(
                f"{what} runs code that Sayso cannot gate. Move its effects into a tool, and "
                f"list {name!r} in `read_only` once it changes nothing outside the agent."
            )

    def delegates(self, tool: str) -> bool:
        """Accept a tool whose own code runs an agent with tools, if the user calls it read-only.

        That code runs from its top again after each wait, so it must have no effect.
        """
        if tool not in self.read_only:
            self.refusals.append(
                f"The tool {tool!r} runs an agent that has tools. Sayso gates those tools, and "
                f"starts {tool!r} again after each wait. Move any effect of its own into another "
                "tool, and list it in `read_only`."
            )
        return True


def hidden_agent(tool: str, inner: str) -> str:
    return (
        f"The tool {tool!r} runs an agent that Sayso did not find at start-up, so that agent's "
        f"tool {inner!r} cannot be gated, and did not run. Give that agent its tasks from a tool "
        "that names it directly."
    )


def after_note(note: str, content: Any) -> Any:
    """Put a note for the model before a tool's result, which is text or a list of blocks."""
    if isinstance(content, str):
        return f"{note}\n{content}"
    return [{"type": "text", "text": note}, *content]
