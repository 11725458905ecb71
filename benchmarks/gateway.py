"""What the MCP gateway adds to an allowed call. Run it with `python -m benchmarks.gateway`.

The official client calls the same server over stdio, directly and through `sayso gateway` by turns.
Sayso is `sayso dev`, in processes of its own, and records every call.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import mcp

from tests.support.processes import SAYSO, Dev, environment

CONFIG = """
services: {bench: {agents: [mcp]}}
rules: [{tool: echo, effect: allow}]
"""
SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("echo")

@server.tool()
async def echo(text: str) -> str:
    return text

server.run()
"""
WARM_UP = 30


async def measure(calls: int = 300) -> dict:
    """Times are milliseconds. `added_ms` is the difference of the two medians."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "sayso.yaml").write_text(CONFIG)
        (folder / "server.py").write_text(SERVER)
        dev = await asyncio.to_thread(Dev("dev", cwd=folder).start)
        try:
            direct, gated = await _time(dev, WARM_UP + calls)
            recorded = _count_outcomes(dev)
        finally:
            dev.kill()
    if recorded != WARM_UP + calls:
        raise RuntimeError(f"Sayso has the outcome of {recorded} of {WARM_UP + calls} calls.")
    direct, gated = direct[WARM_UP:], gated[WARM_UP:]
    figures = {
        "direct_ms": statistics.median(direct),
        "gateway_ms": statistics.median(gated),
        "added_ms": statistics.median(gated) - statistics.median(direct),
        "direct_p95_ms": statistics.quantiles(direct, n=20)[-1],
        "gateway_p95_ms": statistics.quantiles(gated, n=20)[-1],
    }
    return {"calls": calls} | {name: round(value, 2) for name, value in figures.items()}


async def _time(dev: Dev, calls: int) -> tuple[list[float], list[float]]:
    env = environment({"SAYSO_URL": dev.url, "SAYSO_TOKEN": dev.published["tokens"]["bench"]})
    server = [sys.executable, str(dev.cwd / "server.py")]

    def client(program: str, *arguments: str) -> mcp.Client:
        parameters = mcp.StdioServerParameters(command=program, args=list(arguments), env=env)
        return mcp.Client(mcp.stdio_client(parameters, errlog=sys.__stderr__))

    times: tuple[list[float], list[float]] = [], []
    async with client(*server) as direct, client(*SAYSO, "gateway", "--", *server) as gated:
        for number in range(calls):
            for way, taken in zip((direct, gated), times, strict=True):
                began = time.perf_counter()
                result = await way.call_tool("echo", {"text": f"call {number}"})
                taken.append((time.perf_counter() - began) * 1000)
                if result.content[0].text != f"call {number}":
                    raise RuntimeError(f"The call went wrong: {result}")
                # The outcome is reported after the reply. Unless it is given time, as a model's
                # turn would give it, it slows the direct call and flatters the difference.
                await asyncio.sleep(0.02)
    return times


def _count_outcomes(dev: Dev) -> int:
    count, query = 0, {"limit": 100}
    with dev.http() as http:
        while True:
            page = http.get("/v1/requests", params=query).raise_for_status().json()
            for request in page["items"]:
                events = http.get(f"/v1/requests/{request['id']}/events").json()["items"]
                count += any(event["kind"] == "call.succeeded" for event in events)
            if not page["next_cursor"]:
                return count
            query["cursor"] = page["next_cursor"]


if __name__ == "__main__":
    print(json.dumps(asyncio.run(measure()), indent=2))
