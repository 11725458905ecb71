"""A reviewer's place: the list that they came from, and where they are in it.

The place travels in the query of every link and form between the list and its requests. So Next
and the way back stay in that list, even after a decision has taken the request off it.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any, Self, get_args

from sayso.core.errors import Invalid
from sayso.core.requests.state import Request, RequestStatus
from sayso.core.runs.run import Page
from sayso.ledger.db.paging import cursor_at
from sayso.web.routing import PageContext, address

SETTLED_STATUSES = [status for status in get_args(RequestStatus) if status != "pending"]
_EARLIER, _LATER = 4, 15

Position = tuple[datetime, str]
"""The time and the id by which a list sorts a request."""


@dataclass(frozen=True)
class Neighbours:
    """The requests round one in its list."""

    earlier: list[Request]
    later: list[Request]
    following: Request | None
    """The next request. After the last of a list that waits, that is its first."""


@dataclass(frozen=True)
class Place:
    """The names of these fields are those of the query's parameters."""

    status: str = ""
    agent: str = ""
    tool: str = ""
    q: str = ""
    run: str = ""
    """Set if the list is on this run's page."""
    near: str = ""
    """The position at which the reviewer found the open request. A vote can move its deadline."""

    @classmethod
    def of(cls, ctx: PageContext) -> Self:
        place = cls(**{name: ctx.query.get(name, "").strip() for name in asdict(cls())})
        if place.status not in ("", *(known := ["pending", "settled", *SETTLED_STATUSES])):
            raise Invalid(f"There is no status {place.status!r}. Use {', '.join(known)}.")
        return place

    @property
    def tab(self) -> str:
        return {"": "mine", "pending": "pending"}.get(self.status, "settled")

    @property
    def is_filtered(self) -> bool:
        return bool(self.agent or self.tool or self.q or self.status in SETTLED_STATUSES)

    @property
    def title(self) -> str:
        """Name the list, as in `Settled: refund, “Okafor”`."""
        names = {"mine": "Waiting for you", "pending": "All pending", "settled": "Settled"}
        name = "Waiting in this run" if self.run else names[self.tab]
        name = self.status.capitalize() if self.status in SETTLED_STATUSES else name
        filters = ", ".join(filter(None, [self.agent, self.tool, self.q and f"“{self.q}”"]))
        return f"{name}: {filters}" if filters else name

    @property
    def position(self) -> Position | None:
        with suppress(ValueError, OverflowError):
            time, id = self.near.split(" ", 1)
            return datetime.fromisoformat(time).astimezone(UTC), id
        return None

    @property
    def query(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value}

    @property
    def back(self) -> str:
        return address(f"/runs/{self.run}") if self.run else address("/", **self.query)

    def link(self, path: str, **more: Any) -> str:
        return address(path, **self.query, **more)

    def to(self, request: Request) -> str:
        """Link to another request of the same list."""
        return replace(self, near="").link(f"/requests/{request.id}")

    def at(self, request: Request) -> Self:
        """Fix the position of an open request, unless an earlier page has."""
        if self.position and self.position[1] == request.id:
            return self
        time, id = self.position_of(request)
        return replace(self, near=f"{time.isoformat()} {id}")

    def position_of(self, request: Request) -> Position:
        settled_at = request.settled_at if self.tab == "settled" else None
        return settled_at or request.expires_at, request.id

    def precedes(self, request: Request) -> bool:
        """Tell whether a request comes before the reviewer's position."""
        own, mine = self.position_of(request), self.position
        return mine is not None and (own > mine if self.tab == "settled" else own < mine)

    @property
    def cursor_from_here(self) -> str:
        """The cursor of the page that starts at the reviewer's position."""
        assert self.position
        time, id = self.position
        return cursor_at(time, f"{id}0" if self.tab == "settled" else id[:-1])

    async def read(self, ctx: PageContext, **paging: Any) -> Page[Request]:
        """Read a page of the list. `paging` may have a `cursor`, a `limit` and `backwards`."""
        ledger, me = ctx.runtime.ledger, ctx.person
        only: dict[str, Any] = {"agent": self.agent, "tool": self.tool, "q": self.q, **paging}
        if self.run or self.tab == "pending":
            return await ledger.requests.list(me, status="pending", run_id=self.run, **only)
        if self.tab == "mine":
            return await ledger.inbox.waiting(me, ctx.now, **only)
        status = self.status if self.status in SETTLED_STATUSES else None
        return await ledger.inbox.settled(me, status=status, **only)

    async def neighbours(self, ctx: PageContext) -> Neighbours:
        here = self.position
        assert here

        async def others(**paging: Any) -> list[Request]:
            return [each for each in await self.read(ctx, **paging) if each.id != here[1]]

        earlier = await others(cursor=cursor_at(*here), limit=_EARLIER, backwards=True)
        later = await others(cursor=cursor_at(*here), limit=_LATER)
        wraps = earlier and not later and self.tab != "settled"
        onward = await others(limit=1) if wraps else later
        return Neighbours(earlier[::-1], later, next(iter(onward), None))
