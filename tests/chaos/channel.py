"""The far end of the webhook channel. It fails some deliveries, and notes those that it takes."""

import random
from collections import defaultdict
from contextlib import asynccontextmanager

from aiohttp import web

from tests.support.servers import free_port

_REFUSED = 0.15


class Receiver:
    def __init__(self, seed):
        self._port, self._dice = free_port(), random.Random(f"{seed} channel")
        self.url = f"http://127.0.0.1:{self._port}/"
        self.notices = defaultdict(list)
        """By request id."""
        self._refused = set()

    async def _receive(self, request):
        notice, id = await request.json(), request.headers["webhook-id"]
        # Only once for each, since the pauses between tries soon grow to minutes.
        if id not in self._refused and self._dice.random() < _REFUSED:
            self._refused.add(id)
            return web.Response(status=502)
        self.notices[notice["request_id"]].append(notice)
        return web.Response()

    @asynccontextmanager
    async def serving(self):
        app = web.Application()
        app.router.add_post("/", self._receive)
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, "127.0.0.1", self._port).start()
        try:
            yield self
        finally:
            await runner.cleanup()
