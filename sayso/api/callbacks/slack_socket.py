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
        # An acknowledged click is never sent again, so it must be seen through.
        if busy := [task for connection in connections.values() for task in connection.busy]:
            await asyncio.wait(busy, timeout=_DRAIN_SECONDS)
        tasks = [connection.task for connection in connections.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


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
        pause = 1.0
        while True:
            try:
                await self._until_lost()
                cause, pause = "The connection was lost.", 1
            except ChannelError as error:
                cause, pause = str(error), max(pause, error.retry_after or 0)
            except Exception as error:
                cause = f"The socket did not open: {type(error).__name__}."
            log.warning("Slack's buttons do not work for %s just now. %s", self._names, cause)
            await asyncio.sleep(pause)
            pause = min(pause * 2, 60)

    async def _until_lost(self) -> None:
        """Connect, until a lasting break. The library can get stuck on an expired URL."""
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
