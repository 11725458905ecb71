"""Who is acting."""

from fnmatch import fnmatchcase
from typing import Literal

from sayso.core.base import Record


class Principal(Record):
    """A person, a service or a deciding channel, as the config describes them now."""

    name: str
    role: Literal["person", "service", "channel"] = "person"
    groups: tuple[str, ...] = ()
    admin: bool = False
    email: str | None = None
    slack: str | None = None
    agents: tuple[str, ...] = ("*",)

    def may_use(self, agent: str) -> bool:
        return any(fnmatchcase(agent, pattern) for pattern in self.agents)
