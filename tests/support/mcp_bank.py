"""An MCP server written with the official SDK, served over HTTP in this process."""

import asyncio
from contextlib import contextmanager
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, ConfigDict, Field

from tests.support.servers import free_port
from tests.support.stack import eventually


class Memo(BaseModel):
    text: str


class Receipt(BaseModel):
    model_config = ConfigDict(extra="forbid")
    refunded: float


def _memo() -> Elicit[Memo]:
    return Elicit("What is it for?", Memo)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self):
        yield


class Bank:
    """`payments` is what it has done, through any restarts."""

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.payments = []
        self.headers = {}
        self._task = None

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *exception):
        await self.stop()

    async def start(self):
        config = uvicorn.Config(
            self.server().streamable_http_app(),
            port=self.port,
            log_config=None,
            timeout_graceful_shutdown=0,
        )
        self._uvicorn = _Server(config)
        self._task = asyncio.create_task(self._uvicorn.serve())
        await eventually(lambda: self._uvicorn.started)

    async def stop(self):
        self._uvicorn.should_exit = True
        await self._task

    def server(self):
        server = MCPServer("bank", instructions="Mind the money.", log_level="CRITICAL")
        routed = Field(json_schema_extra={"x-mcp-header": "Payee"})

        @server.tool()
        async def pay(amount: int, to: Annotated[str, routed], ctx: Context) -> str:
            self.payments.append((amount, to))
            self.headers = dict(ctx.headers or {})
            for step in range(3):
                await ctx.report_progress(step, 2)
            return f"Paid {amount} to {to}."

        @server.tool()
        async def pay_with_memo(amount: int, memo: Annotated[Memo, Resolve(_memo)]) -> str:
            self.payments.append((amount, memo.text))
            return f"Paid {amount} for {memo.text}."

        @server.tool()
        async def refund(amount: Annotated[float, Field(multiple_of=0.01)]) -> Receipt:
            self.payments.append((amount, "refund"))
            return Receipt(refunded=amount)

        @server.tool()
        async def pay_all(
            amounts: list[int], to: str | list[str], memo: str | None = None
        ) -> dict[str, int]:
            self.payments.append((amounts, to, memo))
            return {"total": sum(amounts)}

        @server.tool()
        async def echo(text: str, ctx: Context) -> str:
            await ctx.report_progress(1, message=text)
            await ctx.notify_resource_updated("bank://balance")
            return text

        @server.resource("bank://balance")
        def balance() -> str:
            return "100"

        @server.prompt()
        def remind(who: str) -> str:
            return f"Remind {who} to pay."

        return server
