"""`Principal`, the person, service or channel that acts, and people's absences."""

from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_serializer, field_validator

from sayso.core.base import Input, Record
from sayso.core.people.absences import read_until


def _not_blank(name: Any) -> Any:
    if isinstance(name, str) and not name.strip():
        raise ValueError("Give a person's name or e-mail address.")
    return name


PersonName = Annotated[str, Field(min_length=1, max_length=200), BeforeValidator(_not_blank)]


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

    @classmethod
    def of(cls, person: Someone, until: datetime) -> Self:
        return cls(name=person.name, groups=person.groups, aliases=person.aliases, until=until)


class Away(Record):
    """A person's absence. `to` is their deputy."""

    name: str
    to: str
    until: datetime


class NewAway(Input):
    to: PersonName = Field(description="The deputy.")
    until: datetime = Field(
        description="A time with its offset, or the last day. A day ends in UTC, unless a zone or "
        "an offset follows it in brackets, as in `2030-01-31[America/Los_Angeles]`."
    )

    @field_serializer("until")
    def _as_text(self, until: datetime) -> str:
        return until.isoformat()

    @field_validator("until", mode="before")
    @classmethod
    def _as_a_time(cls, until: Any) -> datetime:
        return read_until(until, UTC)


class Principal(Someone):
    """A person, a service, its end user or a deciding channel, with their current rights."""

    role: Literal["person", "service", "channel", "end_user"] = "person"
    admin: bool = False
    email: str | None = None
    slack: str | None = None
    agents: tuple[str, ...] = ("*",)
    end_users: bool = False
    """For a service: whether it may act for end users."""
    end_user: str | None = None
    """For an end user: the id by which their `service` knows them."""
    service: str | None = None
    away: Away | None = None
    """Their absence, while a deputy stands in for them."""
    away_warning: str | None = None
    """Tells a person who is away that their deputy is away too, or no longer stands in."""
    stands_for: tuple[Absent, ...] = ()
    """Those who are away, and have named this person as their deputy."""
    since: datetime | None = Field(None, exclude=True)
    """When an earlier holder gave up this name. Anything started before then is that holder's."""

    def was(self, name: str | None, at: datetime) -> bool:
        """Tell whether this principal held `name` at the time `at`, or else their service did."""
        return name == (self.service or self.name) and (self.since is None or at >= self.since)

    def may_use(self, agent: str) -> bool:
        return any(fnmatchcase(agent, pattern) for pattern in self.agents)
