"""A peer's process: `python -m benchmarks.contenders.serve PEER both|api|worker PORT`."""

import asyncio
import gc
import socket
import sys
import uuid
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel


class NewRun(BaseModel):
    input: str


def front(runs: Any) -> FastAPI:
    """The same four steps as Sayso's API, with no authentication. Both GETs are long polls."""
    app = FastAPI()

    @app.post("/runs")
    async def start(body: NewRun) -> dict[str, str]:
        await runs.start(id := uuid.uuid4().hex, body.input)
        return {"id": id}

    @app.get("/runs/{id}/waiting")
    async def waiting(id: str) -> None:
        await runs.until_waiting(id)

    @app.post("/runs/{id}/approve")
    async def approve(id: str) -> None:
        await runs.approve(id)

    @app.get("/runs/{id}")
    async def result(id: str) -> dict[str, str]:
        return {"output": await runs.result(id)}

    return app


async def serve(peer: str, role: str, port: int) -> None:
    if peer == "langgraph":
        from benchmarks.contenders.graph import opened
    else:
        from benchmarks.contenders.on_temporal import opened

    async with opened(peer, role) as runs:
        if role == "worker":
            serving = asyncio.Event().wait()
        else:
            # The server's and the collector's settings are those of `sayso dev`.
            listener = socket.create_server(("127.0.0.1", port), backlog=2048)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            quiet = {"log_config": None, "access_log": False, "server_header": False}
            config = uvicorn.Config(front(runs), lifespan="off", timeout_keep_alive=75, **quiet)
            serving = uvicorn.Server(config).serve([listener])
        gc.freeze()
        print("The peer is ready", flush=True)
        await serving


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1], sys.argv[2], int(sys.argv[3])))
