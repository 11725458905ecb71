"""The blocking client, derived from the async one."""

import functools
import sys
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from sayso.client.background import wait_for
from sayso.client.client import Client
from sayso.client.gate import Gating
from sayso.core.runs.run import Run
from sayso.core.runs.stream import StreamEvent

P = ParamSpec("P")
R = TypeVar("R")


def _blocking(
    method: Callable[Concatenate[Client, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate["SyncClient", P], R]:
    @functools.wraps(method)
    def call(self: "SyncClient", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return wait_for(method(self._client, *args, **kwargs))

    return call


class SyncClient(Gating):
    """The blocking form of `Client`, with the same arguments and methods.

    Use it with `with`, or call `close`. Threads may share one client. It works inside a running
    event loop, but blocks that loop while it waits.
    """

    _client: Client

    def __init__(
        self, url: str | None = None, token: str | None = None, *, agent: str = "python"
    ) -> None:
        self._client = Client(url, token, agent=agent)

    @property
    def url(self) -> str:
        """The address of the API."""
        return self._client.url

    me = _blocking(Client.me)
    start_run = _blocking(Client.start_run)
    get_run = _blocking(Client.get_run)
    list_runs = _blocking(Client.list_runs)
    wait_run = _blocking(Client.wait_run)
    run_events = _blocking(Client.run_events)
    cancel_run = _blocking(Client.cancel_run)
    tell = _blocking(Client.tell)
    send_message = _blocking(Client.send_message)
    conversation = _blocking(Client.conversation)
    upload = _blocking(Client.upload)
    download = _blocking(Client.download)
    request_conversation = _blocking(Client.request_conversation)
    transcript = _blocking(Client.transcript)
    get_request = _blocking(Client.get_request)
    list_requests = _blocking(Client.list_requests)
    request_events = _blocking(Client.request_events)
    approve = _blocking(Client.approve)
    reject = _blocking(Client.reject)
    reply = _blocking(Client.reply)
    reassign = _blocking(Client.reassign)
    reveal = _blocking(Client.reveal)
    go_away = _blocking(Client.go_away)
    come_back = _blocking(Client.come_back)
    list_budgets = _blocking(Client.list_budgets)
    list_grants = _blocking(Client.list_grants)
    revoke_grant = _blocking(Client.revoke_grant)
    request_approval = _blocking(Client.request_approval)
    ask = _blocking(Client.ask)
    open_request = _blocking(Client.open_request)
    wait_request = _blocking(Client.wait_request)
    claim = _blocking(Client.claim)
    withdraw = _blocking(Client.withdraw)
    report = _blocking(Client.report)
    close = _blocking(Client.close)

    def stream(self, run: Run | str, *, end_user: str | None = None) -> Iterator[StreamEvent]:
        events = self._client.stream(run, end_user=end_user)

        async def following() -> StreamEvent | None:
            return await anext(events, None)

        try:
            while event := wait_for(following()):
                yield event
        finally:
            # While Python exits, the background thread may have stopped, and would never answer.
            if not sys.is_finalizing():
                wait_for(events.aclose())

    stream.__doc__ = Client.stream.__doc__

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
