"""The real AI SDK and AG-UI clients, under Node. A `Tab` is one open chat in a browser."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.packages import chat_clients
from tests.support.programs import node_bin
from tests.support.stack import eventually

CLIENTS = ["ai6", "ai7", "ag-ui"]
_DRIVER = Path(__file__).parent.parent / "chat-clients" / "driver.mjs"


@asynccontextmanager
async def running_node():
    """Yield a function that gives the driver one command, and returns its value."""
    words = node_bin() / "node", "--input-type=module", "--eval", _DRIVER.read_text()
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    node = await asyncio.create_subprocess_exec(*words, cwd=chat_clients(), limit=2**24, **pipes)

    async def command(tab, name, **options):
        line = json.dumps({"tab": tab, "command": name, "options": options})
        node.stdin.write(f"{line}\n".encode())
        reply = json.loads(await node.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply.get("value")

    try:
        yield command
    finally:
        node.stdin.close()
        await node.wait()


@dataclass
class Tab:
    node: object
    number: int

    @classmethod
    async def open(cls, node, client, customer, chat, **options):
        """Load the chat as a page does, and follow any reply that is being written."""
        token = await customer.stack.token(customer.service)
        headers = {"Authorization": f"Bearer {token}", "Sayso-End-User": customer.id}
        where = {"url": customer.stack.url, "headers": headers, "id": chat}
        tab = cls(node, await node(None, "open", client=client, **where, **options))
        if options.get("history", True):
            await tab.do("resume")
        return tab

    async def do(self, command, **options):
        return await self.node(self.number, command, **options)

    async def until(self, check):
        seen = None

        async def look():
            nonlocal seen
            seen = await self.do("look")
            return check(seen)

        try:
            await eventually(look, 20)
        except TimeoutError:
            raise AssertionError(seen) from None
        return seen

    async def shows(self, *lines, busy=False):
        """Wait until the chat has exactly these lines, with no error, and return what it shows."""
        wanted = [*lines], busy, None
        return await self.until(lambda seen: (seen["lines"], seen["busy"], seen["error"]) == wanted)

    async def fails(self):
        return (await self.until(lambda seen: seen["error"] and not seen["busy"]))["error"]
