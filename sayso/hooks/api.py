"""A minimal API client on the standard library. `sayso.Client` is too slow to import here."""

import time
from http.client import HTTPException
from typing import Any
from urllib import request as http

from sayso.client.connection import PROXY_IS_BUSY, Connection
from sayso.core.errors import BY_STATUS, SaysoError, Unavailable
from sayso.core.json.exact import read_json, write_json

POLL_SECONDS = 25
_REPLY_SECONDS = POLL_SECONDS + 10
_PAUSE_SECONDS = 0.25
_OUR_KEYS = {"id", "request_id", "role"}


class Api:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        # Add no redirect handler: following a redirect would send the token to another address.
        self._opener = http.OpenerDirector()
        secure = connection.url.lower().startswith("https:")
        self._opener.add_handler(http.HTTPSHandler() if secure else http.HTTPHandler())
        if not connection.is_local:
            self._opener.add_handler(http.ProxyHandler())

    def call(
        self,
        path: str,
        body: dict[str, Any] | None = None,
        *,
        patience: float,
        again_on: tuple[type[SaysoError], ...] = (Unavailable,),
    ) -> dict[str, Any]:
        """Send a GET, or a POST if there is a `body`, and return the JSON reply.

        The errors in `again_on` are retried for `patience` seconds, so a POST must be safe to
        repeat.
        """
        until = time.monotonic() + patience
        while True:
            try:
                return self._once(path, body)
            except again_on:
                if time.monotonic() + _PAUSE_SECONDS >= until:
                    raise
            time.sleep(_PAUSE_SECONDS)

    def _once(self, path: str, body: dict[str, Any] | None) -> dict[str, Any]:
        url, token = self.connection.url, self.connection.token
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        data = None if body is None else write_json(body, separators=(",", ":")).encode()
        try:
            sending = http.Request(f"{url}/v1/{path}", data, headers)
            with self._opener.open(sending, timeout=_REPLY_SECONDS) as response:
                status, content = response.status, response.read()
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise Unavailable(f"Sayso at {url} is unreachable: {cause}.") from None
        try:
            reply = read_json(content)
        except ValueError:
            reply = None
        if isinstance(reply, dict) and 200 <= status < 300 and reply.keys() & _OUR_KEYS:
            return reply
        if isinstance(reply, dict) and "detail" in reply and status in BY_STATUS:
            extra = {key: reply[key] for key in ("code", "arguments") if key in reply}
            raise BY_STATUS[status](str(reply["detail"]), **extra)
        kind = Unavailable if status in PROXY_IS_BUSY else SaysoError
        raise kind(f"The reply from {url} is not Sayso's: HTTP {status}.")
