"""A worker's probes, around a stand-in for the worker. tests/acceptance runs the real one."""

import asyncio
import socket
import threading
from contextlib import asynccontextmanager, nullcontext

import httpx2
import pytest

from sayso.agents.user_code import invoke
from sayso.core.errors import ConfigError
from sayso.dev.ports import is_listening
from sayso.runtime.http import probes
from tests.support.processes import wait_until
from tests.support.servers import free_port
from tests.support.stack import eventually


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def http(port):
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        yield http


def statuses(http):
    return http.get("/healthz").status_code, http.get("/readyz").status_code


async def test_a_worker_that_starts_or_drains_is_live_and_not_ready(port, http):
    seen = []

    @asynccontextmanager
    async def worker():
        seen.append(statuses(http))
        yield
        seen.append(statuses(http))

    with probes.probes(port) as watched:
        async with watched(worker()):
            seen.append(statuses(http))
    assert seen == [(200, 503), (200, 200), (200, 503)]
    assert not is_listening(port)


async def test_a_worker_is_not_live_while_its_event_loop_is_stalled(port, http, monkeypatch):
    monkeypatch.setattr(probes, "STALL_SECONDS", 0.2)
    monkeypatch.setattr(probes, "_TICK_SECONDS", 0.02)
    with probes.probes(port) as watched:
        async with watched(nullcontext()):
            wait_until(lambda: statuses(http) == (503, 503), timeout=10)  # This blocks the loop.
            await eventually(lambda: statuses(http) == (200, 200))


async def test_a_worker_is_not_live_if_an_async_tool_blocks_for_too_long(port, http, monkeypatch):
    monkeypatch.setattr(probes, "USER_STALL_SECONDS", 0.2)
    monkeypatch.setattr(probes, "_TICK_SECONDS", 0.02)
    released = threading.Event()

    async def blocks():
        released.wait(30)

    with probes.probes(port) as watched:
        async with watched(nullcontext()):
            tool = asyncio.create_task(invoke("the tool blocks", blocks))
            await eventually(lambda: statuses(http) == (503, 503), 10)
            released.set()
            await tool
            await eventually(lambda: statuses(http) == (200, 200))


def test_a_probe_gets_a_status_alone_even_beside_a_client_that_says_nothing(port, http):
    with probes.probes(port), socket.create_connection(("127.0.0.1", port)):
        replies = [http.get("/healthz?x=1"), http.head("/readyz"), http.get("/"), http.post("/")]
    assert [reply.status_code for reply in replies] == [200, 503, 404, 501]
    assert all(dict(reply.headers) == {"content-length": "0"} for reply in replies)


def test_a_port_that_is_taken_is_named(port):
    with probes.probes(port), pytest.raises(ConfigError, match=f"on port {port}: .*in use"):
        probes.probes(port).__enter__()
