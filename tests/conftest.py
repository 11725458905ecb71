import asyncio
import gc
import os
import uuid
from contextlib import suppress
from types import SimpleNamespace

import pytest
from temporalio.client import Client
from temporalio.testing import WorkflowEnvironment

from sayso.core.errors import Unavailable
from sayso.runtime.temporal.payloads import CONVERTER
from tests.support.programs import time_skipping_server
from tests.support.servers import PROMPT_TIMERS, PgBouncer, Postgres, TemporalServer

# Each test process imports every library, and the collector would keep walking through them all.
gc.set_threshold(50_000, 20)
# Temporal's servers, which are written in Go, then use more memory and less CPU.
os.environ.setdefault("GOGC", "400")


def pytest_addoption(parser):
    parser.addoption("--firefox", action="store_true", help="Test Back and ticks in Firefox.")


def pytest_collection_modifyitems(items):
    """Run the quick files last, so that no process is left alone with a slow one."""
    items.sort(key=lambda item: item.nodeid.startswith(("tests/api/", "tests/unit/")))


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def short_collections():
    """Set aside what earlier files left, or one collection would stall a test for over a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def no_outside_settings(tmp_path_factory):
    """A developer's own keys and servers must never be reached from a test."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            ours = name.startswith(("SAYSO_", "TEMPORAL_", "OTEL_", "OPENAI_", "ANTHROPIC_"))
            if ours and name != "SAYSO_TEMPORAL_BIN":
                patch.delenv(name)
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def quick_uvicorn():
    """uvicorn sleeps for 0.1 s twice as it stops, which is longer than many tests take."""
    quick = SimpleNamespace(**vars(asyncio) | {"sleep": lambda pause: asyncio.sleep(pause / 10)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uvicorn.server.asyncio", quick)
        yield


@pytest.fixture(scope="session")
def temporal_server(tmp_path_factory):
    config = PROMPT_TIMERS | {
        # Otherwise the figures for a task queue's backlog are up to 5 s old.
        "matching.TaskQueueInfoByBuildIdTTL": "100ms",
        # Otherwise it closes a connection after 5 minutes, which can fail an RPC with no retry.
        "frontend.keepAliveMaxConnectionAge": "24h",
    }
    with TemporalServer(tmp_path_factory.mktemp("temporal"), dynamic_config=config) as server:
        yield server


@pytest.fixture(scope="session")
async def temporal(temporal_server):
    return await Client.connect(temporal_server.address, data_converter=CONVERTER)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(tmp_path_factory, postgres):
    with PgBouncer(tmp_path_factory.mktemp("pgbouncer"), postgres) as server:
        yield server


def _empty_database(request):
    if request.param == "sqlite":
        return f"sqlite:///{request.getfixturevalue('tmp_path')}/ledger.db"
    server = "pgbouncer" if request.param == "pgbouncer" else "postgres"
    return request.getfixturevalue(server).new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    return _empty_database(request)


@pytest.fixture(params=["sqlite", "postgresql", "pgbouncer"])
def ledger_url(request):
    """For tests of the ledger itself, which also run through a pooler."""
    return _empty_database(request)


@pytest.fixture
async def time_skipping(stacks):
    """Time keeps its usual pace until `await time_skipping.sleep(...)` skips it.

    Do not restart a worker on this server. It never hands a stopped worker's tasks to another.
    """
    async with await WorkflowEnvironment.start_time_skipping(
        test_server_existing_path=str(time_skipping_server()), data_converter=CONVERTER
    ) as environment:
        yield environment
        for stack in stacks:
            await stack.close()


@pytest.fixture
async def stacks():
    started = []
    yield started
    for stack in started:
        await stack.close()


@pytest.fixture
def sayso(temporal, tmp_path, stacks):
    """`stack = await sayso(agent, rules=[...])`, with any other keys of sayso.yaml.

    `on=` takes the `time_skipping` environment or another Temporal client. `settings=` takes
    `SAYSO_*` settings. Afterwards the audit chain must hold, whatever the test has put it through.
    """
    from tests.support.stack import Stack

    async def start(*agents, on=temporal, database_url=None, **config):
        client, now = (on, None) if isinstance(on, Client) else (on.client, on.get_current_time)
        stack = Stack(client, tmp_path / uuid.uuid4().hex[:6], agents, config, database_url, now)
        stacks.append(stack)
        return await stack.open()

    yield start
    for stack in stacks:
        if hasattr(stack, "ledger") and not stack.is_tampered:
            with suppress(Unavailable):  # The test has stopped its database.
                assert stack.faults() == []


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """`await cli("runs", status=0)` goes through `main` in this process."""
    from sayso.cli.main import main

    monkeypatch.chdir(tmp_path)

    def call_main(words):
        with pytest.raises(SystemExit) as ending:
            main(words)
        return ending.value.code

    async def cli(*words, status=0):
        code = await asyncio.to_thread(call_main, [str(word) for word in words])
        out, err = capsys.readouterr()
        assert code == status, (out, err)
        return SimpleNamespace(out=out, err=err)

    return cli


@pytest.fixture
def books():
    from tests.support.payments import Books

    return Books()


@pytest.fixture
def shop():
    from tests.support.shop import Shop

    return Shop()


@pytest.fixture
async def provider():
    from tests.support.oidc_server import OidcServer

    async with OidcServer() as server:
        yield server
