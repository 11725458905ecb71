"""The channels' HTTP session. It is aiohttp's because Slack's SDK needs that.

Errors are reworded, because aiohttp's messages quote the URL, which may hold a secret.
"""

import math
import os
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import aiohttp

from sayso.channels.base import ChannelError
from sayso.core.limits import MAX_SERVICE_REPLY_BYTES, read_within

ANSWER_SECONDS = 20


class _LimitedResponse(aiohttp.ClientResponse):
    async def read(self) -> bytes:
        if self._body is None:
            fault = f"The reply is over the limit of {MAX_SERVICE_REPLY_BYTES >> 20} MiB."
            chunks = self.content.iter_any()
            self._body = await read_within(chunks, MAX_SERVICE_REPLY_BYTES, ChannelError(fault))
        return await super().read()


@asynccontextmanager
async def reaching(what: str) -> AsyncIterator[aiohttp.ClientSession]:
    """Open an HTTP session. A failure of the network becomes a `ChannelError` that names `what`."""
    limit = aiohttp.ClientTimeout(total=ANSWER_SECONDS)
    try:
        async with aiohttp.ClientSession(
            timeout=limit, trust_env=True, response_class=_LimitedResponse
        ) as session:
            yield session
    except (aiohttp.ClientError, OSError) as error:
        raise ChannelError(f"{what} was not reached: {cause_of(error)}.") from None


def cause_of(error: BaseException) -> str:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, TimeoutError):
            return "it did not answer in time"
        if isinstance(cause, ssl.SSLError):
            detail = getattr(cause, "verify_message", None) or getattr(cause, "reason", None)
            if detail:
                return f"TLS failed ({detail})"
        elif isinstance(cause, socket.gaierror):
            return "its host name does not resolve"
        elif isinstance(cause, ConnectionError) and cause.errno:
            return os.strerror(cause.errno).lower()
        cause = cause.__cause__
    return f"the connection failed ({type(error).__name__})"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds to wait from a `Retry-After` header, which may be a number or a date."""
    value = next((text for name, text in headers.items() if name.lower() == "retry-after"), "")
    with suppress(ValueError):
        return seconds if 0 < (seconds := float(value)) < math.inf else None
    with suppress(ValueError, TypeError, OverflowError):
        return max(0, (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds())
    return None
