"""Sending the client's HTTP requests, and turning each response into a model or a `SaysoError`."""

import asyncio
import logging
import math
import os
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, ValidationError
from tenacity import RetryCallState, retry, retry_if_exception, wait_exponential

from sayso.client.connection import PROXY_IS_BUSY, Connection, find_connection
from sayso.core.base import Input, validated
from sayso.core.errors import BY_STATUS, ConfigError, Invalid, NotFound, SaysoError, Unavailable
from sayso.core.json.exact import number_of, replace_numbers, write_json
from sayso.core.people.end_users import END_USER_HEADER, check_id
from sayso.core.requests.state import Request
from sayso.core.runs.attachments import Attachment
from sayso.core.runs.run import Run
from sayso.core.wording.durations import parse_duration
from sayso.core.wording.text import shorten, visible

log = logging.getLogger("sayso.client")

M = TypeVar("M", bound=BaseModel)
B = TypeVar("B", bound=Input)
R = TypeVar("R")

# Shorter than the idle timeout of common proxies.
POLL_SECONDS = 25
_CONNECT_SECONDS = 3
_REPLY_SECONDS = 30
_PROBLEM_MEMBERS = ("type", "title", "status", "detail")


class Transport:
    """One client's address, token and connection pools."""

    def __init__(self, url: str | None, token: str | None) -> None:
        self._given = url, token
        self._pools: dict[tuple[int, asyncio.AbstractEventLoop], httpx2.AsyncClient] = {}
        self._connection: Connection | None = None
        try:
            self._connection = find_connection(url, token)
        except ConfigError:
            # Fail at first use instead, so that a module with gated functions imports without
            # Sayso.
            if url:
                raise

    @property
    def connection(self) -> Connection:
        self._connection = self._connection or find_connection(*self._given)
        return self._connection

    async def get(self, kind: type[M], path: str, **query: Any) -> M:
        return self.read(kind, await self.send("GET", path, **query))

    async def post(self, kind: type[M], path: str, body: Input | None = None) -> M:
        return self.read(kind, await self.send("POST", path, body))

    async def send(
        self,
        method: str,
        path: str,
        body: Input | None = None,
        *,
        end_user: str | None = None,
        **query: Any,
    ) -> httpx2.Response:
        params = {name: value for name, value in query.items() if value is not None}
        long_poll = params.get("wait", 0) + params.get("wait_call", 0)
        content = _encode(body) if body else None
        headers = {"Content-Type": "application/json", **relayed(end_user)}
        return await self.exchange(
            method, path, long_poll, params=params or None, content=content, headers=headers
        )

    async def exchange(
        self, method: str, path: str, wait: float = 0, *, stream: bool = False, **options: Any
    ) -> httpx2.Response:
        """Send an HTTP request, and raise unless it succeeds. `options` are as for httpx.

        With `stream`, the caller must read the response's body and close it.
        """
        timeout = httpx2.Timeout(_REPLY_SECONDS + wait, connect=_CONNECT_SECONDS)
        pool, url = self._pool(), f"{self.connection.url}/v1{path}"
        request = pool.build_request(method, url, timeout=timeout, **options)
        with self.reaching():
            try:
                response = await pool.send(request, stream=stream)
            except (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError):
                # A keep-alive connection may have died. Every body has an id, so a repeat is safe.
                response = await pool.send(request, stream=stream)
            if not response.is_success:
                await response.aread()
        if not response.is_success:
            raise self._error(response)
        return response

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turn a failure of the network into `Unavailable`."""
        try:
            yield
        except httpx2.RequestError as error:
            message = f"Sayso at {self.connection.url} is unreachable: {_cause(error)}."
            raise Unavailable(message) from None

    def read(self, kind: type[M], response: httpx2.Response) -> M:
        try:
            return kind.model_validate_json(response.content)
        except ValidationError:
            raise self.foreign(response) from None

    async def close(self) -> None:
        here = asyncio.get_running_loop()
        for pid, loop in list(self._pools):
            pool = self._pools.pop((pid, loop))
            if loop is here:
                await pool.aclose()
            elif pid == os.getpid() and loop.is_running():
                asyncio.run_coroutine_threadsafe(pool.aclose(), loop)

    def _pool(self) -> httpx2.AsyncClient:
        """Return this event loop's connections. One client may be used on several loops."""
        key = os.getpid(), asyncio.get_running_loop()
        if key not in self._pools:
            for old in [old for old in list(self._pools) if old[1].is_closed()]:
                self._pools.pop(old, None)
            self._pools[key] = httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {self.connection.token}"},
                # No limit: each long poll occupies a connection, and a claim must never queue.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
                trust_env=not self.connection.is_local,
            )
        return self._pools[key]

    def _error(self, response: httpx2.Response) -> SaysoError:
        """Return the error for a failed response. Its `extra` has the problem's other members.

        A proxy's 429, 502, 503 or 504 gives `Unavailable`. A 500, or any other reply that is not
        Sayso's, gives a plain `SaysoError`.
        """
        try:
            problem = response.json()
        except ValueError:
            problem = None
        if not isinstance(problem, dict) or not problem.keys() >= set(_PROBLEM_MEMBERS):
            return self.foreign(response)
        error = BY_STATUS.get(response.status_code, SaysoError)(str(problem["detail"]))
        error.extra = {k: v for k, v in problem.items() if k not in _PROBLEM_MEMBERS}
        return error

    def foreign(self, response: httpx2.Response) -> SaysoError:
        url, status = self.connection.url, response.status_code
        if status in PROXY_IS_BUSY:
            return Unavailable(f"Sayso at {url} is unreachable: a proxy answered HTTP {status}.")
        what = response.headers.get("content-type", "no content").partition(";")[0]
        if response.is_redirect:
            what = f"a redirect to {response.headers.get('location', '').partition('?')[0]}"
        return SaysoError(
            f"The reply from {url} is not Sayso's: HTTP {status}, {shorten(visible(what), 200)}. "
            "Check that this is the API's address, and that no proxy answers in its place."
        )


def body_of(kind: type[B], **fields: Any) -> B:
    """Build a body without the fields that are None, and check it as the API would."""
    return validated(kind, {name: value for name, value in fields.items() if value is not None})


def relayed(end_user: str | None) -> dict[str, str]:
    """Return the header that limits a service to one end user's rights, if there is one."""
    if end_user is not None:
        check_id(end_user)
    return {} if end_user is None else {END_USER_HEADER: end_user}


def path_of(kind: str, which: str | Run | Request | Attachment) -> str:
    """Build the path of a run or the like. Refuse an id that could reach another route."""
    id = which if isinstance(which, str) else which.id
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.:-]*", id):
        raise NotFound(f"There is no {kind} {id!r}: no id looks like that.")
    return f"/{kind}s/{id}"


def countdown(timeout: float | str | None) -> Callable[[], float]:
    """Return a function that gives the seconds left."""
    try:
        seconds = parse_duration(timeout) if isinstance(timeout, str) else timeout
    except ValueError as error:
        raise Invalid(f"timeout: {error}.") from None
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    return lambda: max(0, deadline - time.monotonic())


async def retry_unavailable(
    work: Callable[[], Awaitable[R]],
    seconds: float | None,
    warn: Callable[[str], None] = log.warning,
) -> R:
    """Repeat idempotent work while Sayso is unavailable, for up to `seconds` or for ever."""
    left, backoff = countdown(seconds), wait_exponential(0.05, max=2)

    def warn_once(state: RetryCallState) -> None:
        if state.attempt_number == 1 and state.outcome:
            warn(f"{str(state.outcome.exception()).rstrip('.')}. Trying again.")

    @retry(
        retry=retry_if_exception(lambda error: isinstance(error, Unavailable) and left() > 0),
        wait=lambda state: min(backoff(state), left()),
        before_sleep=warn_once,
    )
    async def attempt() -> R:
        return await work()

    return await attempt()


def _encode(body: Input) -> bytes:
    """Encode a body. Pydantic's encoder would turn NaN into null, and so change the call."""
    try:
        data = replace_numbers(body.model_dump(exclude_unset=True), number_of, Decimal)
        return write_json(data, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()
    except (TypeError, ValueError, RecursionError) as error:
        cause = "text holds a lone surrogate" if isinstance(error, UnicodeError) else error
        raise Invalid(f"This cannot be sent as JSON: {cause}.") from None


def _cause(error: httpx2.RequestError) -> str:
    if isinstance(error, httpx2.TimeoutException):
        return "it did not answer in time"
    root: BaseException = error
    while cause := root.__cause__ or root.__context__:
        root = cause
    # An `ExceptionGroup` means that connecting failed on each of the host's addresses.
    if isinstance(root, ConnectionRefusedError | ExceptionGroup):
        return "nothing accepts connections there"
    return str(error).rstrip(".") or "the connection broke"
