"""A user of each contender: start a run, learn that it waits, approve it, learn the result."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import aiohttp

_LONG_POLL_SECONDS = 30
_PATIENCE_SECONDS = 600


class WrongResult(Exception):
    """A contender did not do the work, so its figures would mean nothing."""


class Busy(WrongResult):
    """A 503, after which a client is meant to ask again."""


def session() -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(total=_PATIENCE_SECONDS)
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=timeout)


async def in_parallel(work: Callable[[str], Awaitable[Any]], items: Iterable[str], at_once: int):
    remaining = iter(items)

    async def one_user() -> None:
        for item in remaining:
            await work(item)

    async with asyncio.TaskGroup() as users:
        for _ in range(at_once):
            users.create_task(one_user())


class PeerUser:
    def __init__(self, http: aiohttp.ClientSession, url: str) -> None:
        self._http, self.url = http, url

    async def start(self, input: str) -> str:
        return (await self.send("POST", "/runs", json={"input": input}))["id"]

    async def until_waiting(self, run: str) -> str:
        """Returns what to approve."""
        await self.send("GET", f"/runs/{run}/waiting")
        return run

    async def approve(self, request: str) -> None:
        await self.send("POST", f"/runs/{request}/approve")

    async def result(self, run: str) -> str:
        return (await self.send("GET", f"/runs/{run}"))["output"]

    async def send(self, method: str, path: str, **options: Any) -> Any:
        async with self._http.request(method, self.url + path, **options) as response:
            if not response.ok:
                kind = Busy if response.status == 503 else WrongResult
                raise kind(f"{method} {path}: {response.status} {await response.text()}")
            return await response.json()


class SaysoUser(PeerUser):
    """A service starts runs and reads results. A reviewer, who is no admin, decides."""

    def __init__(self, http: aiohttp.ClientSession, url: str, tokens: dict[str, str]) -> None:
        super().__init__(http, url + "/v1")
        self.headers = {
            name: {"Authorization": f"Bearer {token}"} for name, token in tokens.items()
        }

    async def start(self, input: str, agent: str = "support", **more: str) -> str:
        body = {"agent": agent, "input": input, **more}
        return (await self.send("POST", "/runs", json=body, headers=self.headers["backend"]))["id"]

    async def until_waiting(self, run: str, reviewer: str = "ben") -> str:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not (found := await self.pending(reviewer, run_id=run, wait=_LONG_POLL_SECONDS)):
                if (state := await self._run(run, 0))["status"] not in ("running", "waiting"):
                    raise WrongResult(f"The run never waited: {state}")
        return found[0]["id"]

    async def approve(self, request: str) -> None:
        await self.send(
            "POST", f"/requests/{request}/approve", json={}, headers=self.headers["ben"]
        )

    async def result(self, run: str) -> str:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while (state := await self._run(run, _LONG_POLL_SECONDS))["status"] != "completed":
                if state["status"] not in ("running", "waiting"):
                    raise WrongResult(f"The run did not complete: {state}")
        return state["output"]

    async def pending(self, viewer: str, **query: Any) -> list[dict[str, Any]]:
        query["status"] = "pending"
        return (await self.send("GET", "/requests", params=query, headers=self.headers[viewer]))[
            "items"
        ]

    async def _run(self, run: str, wait: int) -> dict[str, Any]:
        return await self.send("GET", f"/runs/{run}?wait={wait}", headers=self.headers["backend"])
