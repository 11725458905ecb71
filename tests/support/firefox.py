"""Firefox as people install it, driven over WebDriver BiDi. Playwright needs a build of its own."""

import asyncio
import itertools
import json
import subprocess
from contextlib import asynccontextmanager, suppress

import aiohttp

from tests.support.programs import firefox
from tests.support.servers import free_port
from tests.support.stack import eventually


class Tab:
    """The few methods of Playwright's `Page` that the tests of Back and of ticks use."""

    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count()

    async def begin(self):
        await self._send("session.new", capabilities={})
        self._context = (await self._send("browsingContext.getTree"))["contexts"][0]["context"]

    async def goto(self, url):
        await self._here("browsingContext.navigate", url=url, wait="complete")

    async def reload(self):
        await self._here("browsingContext.reload", wait="complete")

    async def go_back(self):
        await self._here("browsingContext.traverseHistory", delta=-1)

    async def evaluate(self, expression):
        """Gives None while one page is replacing another."""
        how = {"target": {"context": self._context}, "awaitPromise": True}
        with suppress(RuntimeError):
            answer = await self._send(
                "script.evaluate", expression=f"JSON.stringify({expression})", **how
            )
            return json.loads(answer.get("result", {}).get("value", "null"))
        return None

    async def click(self, selector):
        find = f"document.querySelector({json.dumps(selector)})"
        middle = f"""(e => {{
            e.scrollIntoView({{block: "center"}});
            const box = e.getClientRects()[0];
            return [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
        }})({find})"""
        x, y = await eventually(lambda: self.evaluate(middle))
        steps = [{"type": "pointerMove", "x": x, "y": y}]
        steps += [{"type": step, "button": 0} for step in ("pointerDown", "pointerUp")]
        await self._act("pointer", steps)

    async def type(self, selector, text):
        await self.click(selector)
        await self._act(
            "key", [{"type": t, "value": c} for c in text for t in ("keyDown", "keyUp")]
        )

    async def _act(self, device, steps):
        actions = [{"type": device, "id": device, "actions": steps}]
        await self._here("input.performActions", actions=actions)

    async def _here(self, method, **params):
        return await self._send(method, context=self._context, **params)

    async def _send(self, method, **params):
        await self._socket.send_json(
            {"id": (id := next(self._ids)), "method": method, "params": params}
        )
        while (answer := await self._socket.receive_json(timeout=60)).get("id") != id:
            pass
        if answer["type"] == "error":
            raise RuntimeError(f"{method}: {answer['message']}")
        return answer["result"]


@asynccontextmanager
async def firefox_tab(profile):
    profile.mkdir()
    port = free_port()
    process = await asyncio.create_subprocess_exec(
        *(firefox(), "--headless", "--profile", profile, "--remote-debugging-port", str(port)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        async with aiohttp.ClientSession() as http:

            async def connect():
                with suppress(aiohttp.ClientError):
                    return await http.ws_connect(f"ws://127.0.0.1:{port}/session")

            tab = Tab(await eventually(connect, 90))
            await tab.begin()
            yield tab
    finally:
        process.terminate()
        await process.wait()
