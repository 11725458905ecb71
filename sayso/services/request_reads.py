"""Reading requests. A request that the viewer may not see raises `NotFound`."""

from functools import partial
from typing import Any

from sayso.core.errors import NotFound
from sayso.core.people.principals import Principal
from sayso.core.requests.state import Request
from sayso.core.runs.run import Page
from sayso.runtime.runtime import Runtime
from sayso.services.reveals import with_guesses


async def get_request(runtime: Runtime, viewer: Principal, id: str, wait: float = 0) -> Request:
    """Read a request as `find_request` does, and add its `guesses` for a person."""
    return await with_guesses(runtime, viewer, await find_request(runtime, viewer, id, wait))


async def find_request(runtime: Runtime, viewer: Principal, id: str, wait: float = 0) -> Request:
    """Read a request, waiting up to `wait` seconds for it to be settled."""

    async def read() -> Request:
        if request := await runtime.ledger.requests.get(id, viewer):
            return request
        raise NotFound(f"There is no request {id!r} that {viewer.name} can see.")

    return await runtime.watcher.until(id, read, lambda request: not request.pending, wait)


async def await_call(
    runtime: Runtime, request: Request, wait: float, viewer: Principal | None = None
) -> Request:
    """Read a request again, waiting up to `wait` seconds while its approved call is open."""

    async def read() -> Request:
        return await runtime.ledger.requests.get(request.id, viewer) or request

    def is_over(now: Request) -> bool:
        return not now.approved_call_is_open or bool(now.cannot_run)

    if not wait or is_over(request):
        return request
    return await runtime.watcher.until(request.run_id or request.id, read, is_over, wait)


async def list_requests(
    runtime: Runtime, viewer: Principal, wait: float = 0, **query: Any
) -> Page[Request]:
    """List requests, waiting up to `wait` seconds for one to match."""
    read = partial(runtime.ledger.requests.list, viewer, **query)
    watched = query.get("run_id") or viewer
    # Wake on decisions too. An edit can change a request's searchable text and its approvers, and
    # so change which requests are listed.
    kinds = "request.", "decision.", "subrun."
    return await runtime.watcher.until(watched, read, bool, wait, kinds=kinds)


async def choice(runtime: Runtime, id: str, number: int) -> str:
    """Return a question's choice by its number from 1, or "" if it has no such choice."""
    state = await runtime.ledger.requests.state(id)
    return dict(enumerate((state and state.choices) or (), 1)).get(number, "")
