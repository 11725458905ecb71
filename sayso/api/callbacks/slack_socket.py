"""Slack's interactivity over Socket Mode, which needs no public URL."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from pydantic import SecretStr
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse
from tenacity import AsyncRetrying, RetryCallState, wait_exponential

from sayso.api.callbacks.slack_clicks import receive, slack_channels
from sayso.channels.base import ChannelError
from sayso.channels.slack import SILENT, Slack
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 15
_CHECK_SECONDS = 5
_DRAIN_SECONDS = 5


@asynccontextmanager
async def connected(runtime: Runtime) -> AsyncIterator[None]:
    """Keep a connection for each app-level token. The API starts even if Slack is down."""
    connections: dict[SecretStr, _Connection] = {}

    def follow_config() -> None:
        apps: dict[SecretStr, dict[str, Slack]] = {}
        for name, channel in slack_channels(runtime).items():
            if channel.app_token:
                apps.setdefault(channel.app_token, {})[name] = channel
        for token in connections.keys() - apps.keys():
            connections.pop(token).task.cancel()
        for token, channels in apps.items():
            if token in connections:
                connections[token].channels = channels
            else:
                connections[token] = _Connection(runtime, token, channels)

    follow_config()
    runtime.on_reload.append(follow_config)
    try:
        yield
    finally:
        runtime.on_reload.remove(follow_config)
        # An acknowledged click is never sent again, so let its handler finish.
        if busy := [task for connection in connections.values() for task in connection.busy]:
            await asyncio.wait(busy, timeout=_DRAIN_SECONDS)
        tasks = [connection.task for connection in connections.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _pause(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, ChannelError) else None
    return max(wait_exponential(max=60)(state), asked or 0)


class _Connection:
    def __init__(self, runtime: Runtime, token: SecretStr, channels: Mapping[str, Slack]) -> None:
        self.busy: set[asyncio.Task[Any]] = set()
        self._runtime, self._token, self.channels = runtime, token, channels
        self.task = asyncio.create_task(self.keep_open())

    @property
    def _slack(self) -> Slack:
        return next(iter(self.channels.values()))

    @property
    def _names(self) -> str:
        return ", ".join(self.channels)

    async def keep_open(self) -> None:
        """Reconnect for ever, and back off for as long as connecting fails."""
        while True:
            await AsyncRetrying(wait=_pause, before_sleep=self._log_failure)(self._until_lost)
            self._warn("The connection was lost.")
            await asyncio.sleep(1)

    def _log_failure(self, state: RetryCallState) -> None:
        error = state.outcome and state.outcome.exception()
        if isinstance(error, ChannelError):
            self._warn(str(error))
        else:  # The library's own text may quote the socket's URL, which is a credential.
            self._warn(f"The socket did not open: {type(error).__name__}.")

    def _warn(self, cause: str) -> None:
        log.warning("Slack's buttons do not work for %s just now. %s", self._names, cause)

    async def _until_lost(self) -> None:
        """Connect, and return once the library has failed to reconnect for three checks.

        The library can get stuck on an expired URL, so the caller then starts afresh.
        """
        opened = await self._slack.call("apps.connections.open", token=self._token)
        client = SocketModeClient(self._token.get_secret_value(), SILENT, self._slack.client())
        try:
            client.wss_uri = opened["url"]
            client.socket_mode_request_listeners.append(self._on_envelope)
            async with asyncio.timeout(_CONNECT_SECONDS):
                await client.connect()  # type: ignore[no-untyped-call]
            log.info("Connected to Slack by Socket Mode for %s.", self._names)
            misses = 0
            while misses < 3:
                await asyncio.sleep(_CHECK_SECONDS)
                misses = 0 if await client.is_connected() else misses + 1
        finally:
            await client.close()  # type: ignore[no-untyped-call]

    async def _on_envelope(
        self, client: AsyncBaseSocketModeClient, envelope: SocketModeRequest
    ) -> None:
        task = asyncio.current_task()
        assert task is not None
        self.busy.add(task)
        try:
            answer = await receive(self._runtime, self.channels, envelope.payload)
            try:
                response = SocketModeResponse(envelope.envelope_id, answer.body)
                await client.send_socket_mode_response(response)
            finally:
                if answer.then:
                    await answer.then()
        except Exception:
            log.exception("A payload from Slack could not be handled.")
        finally:
            self.busy.discard(task)
