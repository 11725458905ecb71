"""The async client."""

from typing import Self

from sayso.client.external import ExternalCalls
from sayso.client.gate import Gating
from sayso.client.streams import StreamCalls
from sayso.client.transport import Transport


class Client(ExternalCalls, StreamCalls, Gating):
    """An async client for Sayso's HTTP API. Use it with `async with`, or call `close`.

    url: the API's address. By default SAYSO_URL, or else that of a `sayso dev` in this folder.
    token: a person's or a service's token. By default SAYSO_TOKEN, or else the token of the first
        admin of that `sayso dev`.
    agent: the agent's name that rules see in the external requests that this client opens.

    An HTTP error is raised as the `SaysoError` for its status, such as `NotFound` or `Conflict`.
    `Unavailable` means that the HTTP request may or may not have arrived. `ConfigError` means that
    the address or the token is missing or malformed.

    The client honours HTTPS_PROXY and the like, except for loopback, and follows no redirect.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, agent: str = "python"
    ) -> None:
        self._http = Transport(url, token)
        self._agent = agent
        self._client = self

    @property
    def url(self) -> str:
        """The address of the API."""
        return self._http.connection.url

    async def close(self) -> None:
        """Close the client's connections."""
        await self._http.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
