"""`Principal`, the person, service or channel that acts, and people's absences."""

from datetime import UTC, date, datetime, time, timedelta
from fnmatch import fnmatchcase
from typing import Any, Literal

from pydantic import Field, field_serializer, field_validator

from sayso.core.base import Input, Record


class Someone(Record):
    """What a rule needs to know of a voter."""

    name: str
    groups: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    """The person's earlier names. They prevent a second vote, but give no rights."""

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self.aliases)


class Absent(Someone):
    """A person who is away, as listed in their deputy's `stands_for`."""

    until: datetime


class Away(Record):
    """A person's absence. `to` is their deputy."""

    name: str
    to: str
    until: datetime


class NewAway(Input):
    to: str = Field(min_length=1, max_length=200, description="The deputy.")
    until: datetime = Field(description="A time with its zone, or a day, to its end in UTC.")

    @field_serializer("until")
    def _as_text(self, until: datetime) -> str:
        return until.isoformat()

    @field_validator("until", mode="before")
    @classmethod
    def _as_a_time(cls, until: Any) -> datetime:
        try:
            if isinstance(until, str):
                is_day = len(until) <= len("2030-01-31")
                until = date.fromisoformat(until) if is_day else datetime.fromisoformat(until)
            if type(until) is date:
                return datetime.combine(until + timedelta(days=1), time(), UTC)
            if isinstance(until, datetime) and until.tzinfo:
                return until.astimezone(UTC)
        except (ValueError, OverflowError):
            pass
        raise ValueError(
            "it must be a day such as 2030-01-31, or a time with its zone such as 2030-01-31T17:00Z"
        )


class Principal(Someone):
    """A person, a service or a channel that can decide, with their current groups and rights."""

    role: Literal["person", "service", "channel"] = "person"
    admin: bool = False
    email: str | None = None
    slack: str | None = None
    agents: tuple[str, ...] = ("*",)
    away: Away | None = None
    stands_for: tuple[Absent, ...] = ()
    """Those who are away, and have named this person as their deputy."""
    since: datetime | None = Field(None, exclude=True)
    """When an earlier holder gave up this name. Anything started before then is that holder's."""

    def was(self, name: str | None, at: datetime) -> bool:
        """Tell whether this principal was the holder of `name` at the time `at`."""
        return name == self.name and (self.since is None or at >= self.since)

    def may_use(self, agent: str) -> bool:
        return any(fnmatchcase(agent, pattern) for pattern in self.agents)
