"""A reveal: a reviewer's look at the values that Sayso masked by a guess."""

from collections.abc import Sequence
from datetime import datetime
from typing import Self

from sayso.core.base import Input, Record
from sayso.core.masking.guesses import Revealed
from sayso.core.requests.decisions import Count
from sayso.core.wording.text import listed, union

_MOST_PATHS = 100


class NewReveal(Input):
    revision: Count | None = None
    """The revision that you read. The reveal is refused if there is a newer one."""


class Reveal(Record):
    """The record of a reveal. It never holds a value."""

    by: str
    via: str
    at: datetime
    revision: int
    paths: tuple[str, ...] = ()
    more_paths: int = 0
    """How many paths there were beyond the 100 that are listed."""

    @classmethod
    def of(cls, values: Sequence[Revealed], by: str, via: str, at: datetime, revision: int) -> Self:
        paths = union(value.path for value in values)
        kept, more = paths[:_MOST_PATHS], len(paths[_MOST_PATHS:])
        return cls(by=by, via=via, at=at, revision=revision, paths=kept, more_paths=more)

    def repeats(self, other: "Reveal") -> bool:
        return self.but(at=other.at, via=other.via) == other

    @property
    def headline(self) -> str:
        more = len(self.paths[10:]) + self.more_paths
        named = listed([*self.paths[:10], *[f"{more:,} more"] * bool(more)], "and")
        return f"{self.by} revealed what was masked" + (f" in {named}" if self.paths else "")


class Revelation(Record):
    """What a reveal returns."""

    request_id: str
    revision: int
    values: tuple[Revealed, ...]
