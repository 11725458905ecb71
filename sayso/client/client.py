"""The async client."""

from typing import Self

from sayso.client.external import ExternalCalls
from sayso.client.gate import Gating
from sayso.client.transport import Transport


class Client(ExternalCalls, Gating):
    """Sayso's HTTP API. A refusal is raised as the `SaysoError` for its status.

    `url` and `token` default to SAYSO_URL and SAYSO_TOKEN, and then to a running `sayso dev`.
    `agent` is the name under which this client opens requests of its own.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, agent: str = "python"
    ) -> None:
        self._http = Transport(url, token)
        self._agent = agent
        self._client = self

    @property
    def url(self) -> str:
        return self._http.connection.url

    async def close(self) -> None:
        """Close its connections."""
        await self._http.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
