"""A team with its own Temporal client: its codec, its interceptor, and its own process."""

import asyncio
import sys
import uuid
from dataclasses import replace

import pytest
from temporalio.client import Client, WorkflowFailureError
from temporalio.converter import DataConverter
from temporalio.worker import Worker

from sayso import Client as SaysoClient
from sayso import ConfigError, Unavailable
from sayso.dev.ports import is_listening
from sayso.hosting import encryption_codec, run_api, run_worker
from sayso.ledger.db.crypto_keys import new_key
from sayso.runtime.temporal.connection import Temporal
from tests.support import own_client
from tests.support.docs import blocks
from tests.support.markers import Marked
from tests.support.own_workflows import Asker
from tests.support.servers import free_port
from tests.support.shop import REFUND
from tests.support.stack import eventually

KEY = new_key()


@pytest.fixture
def site(monkeypatch, temporal_server):
    monkeypatch.setenv("SAYSO_TASK_QUEUE", queue := uuid.uuid4().hex)
    monkeypatch.setenv("OWN_ADDRESS", temporal_server.address)
    return queue


async def asked(client, queue, request, decide):
    """Run a user's workflow that asks once, and return its outcome."""
    async with Worker(client, task_queue=f"{queue}-own", workflows=[Asker]):
        handle = await client.start_workflow(
            Asker.run, args=[queue, [request], 0], id=uuid.uuid4().hex, task_queue=f"{queue}-own"
        )
        await decide()
        return (await handle.result())[0]


async def test_sayso_runs_in_a_users_process_with_their_codec_and_interceptor(
    site, cli, shop, monkeypatch, temporal_server
):
    marked, port, client = Marked(), free_port(), await own_client.connect()
    token = (await cli("token", "create", "dev")).out.split()[0]
    # The worker is handed the client. The API and the commands find it by the setting.
    monkeypatch.setenv("SAYSO_TEMPORAL_CLIENT", "tests.support.own_client:connect")
    own_client.SEEN.clear()
    async with (
        run_worker([shop.agent(REFUND)], client=client, slots={"model": 5}),
        run_api(port=port),
        SaysoClient(f"http://127.0.0.1:{port}", token) as api,
    ):

        async def approve():
            (request,) = await api.list_requests(status="pending", wait=30)
            await api.approve(request, comment=marked.comment)

        run = await api.start_run("support", marked.input)
        await api.list_requests(status="pending", wait=30)
        assert "1 history replayed" in (await cli("replay", "--open")).out
        await approve()
        assert (await client.get_workflow_handle(run.id).result())["status"] == "completed"
        assert {"start sayso.run", "signal approve", "activity execute_tool"} <= set(
            own_client.SEEN
        )
        assert "binary/wrapped" not in (await cli("history", run.id)).out

        paying = {"tool": "pay", "arguments": {"to": marked.argument}}
        assert (await asked(client, site, paying, approve))["arguments"] == paying["arguments"]
    assert marked.in_files(temporal_server.folder, "temporal.db*") == set()


async def test_a_run_waits_while_its_worker_lacks_the_codec(
    site, sayso, shop, temporal_server, caplog, short_workflow_tasks
):
    stack = await sayso(shop.agent(REFUND), on=await Client.connect(temporal_server.address))
    request = await stack.pending(run := await stack.start())
    stack.temporal = await own_client.connect()
    await stack.stop_api()
    await stack.start_api()
    assert (await stack.approve(request)).status_code == 200
    await eventually(lambda: "which this worker cannot read" in caplog.text)
    await stack.stop_worker()
    await stack.start_worker()
    await stack.ended(run)


async def test_the_manuals_program_serves_a_run(site, cli, shop, temporal_server):
    (program,), port, names = blocks("docs/hosting.md", "python"), free_port(), {}
    exec(
        program.replace("127.0.0.1:7233", temporal_server.address).replace("8000", str(port)), names
    )
    token = (await cli("token", "create", "dev")).out.split()[0]
    serving = asyncio.create_task(names["serve"]([shop.agent()], stop := asyncio.Event()))
    await eventually(lambda: serving.done() or is_listening(port))
    async with SaysoClient(f"http://127.0.0.1:{port}", token) as api:
        run = await api.start_run("support", "Go.")
        assert (await api.get_run(run.id, wait=30)).status == "completed"
    stop.set()
    await serving


@pytest.mark.parametrize("has_codec", [False, True])
async def test_a_users_workflow_is_answered_in_the_way_that_it_asked(
    sayso, monkeypatch, temporal_server, has_codec
):
    monkeypatch.setenv("SAYSO_ENCRYPTION_KEYS", KEY)
    converter = replace(
        DataConverter.default, payload_codec=encryption_codec() if has_codec else None
    )
    client = await Client.connect(temporal_server.address, data_converter=converter)
    marked = Marked()
    stack = await sayso(on=client, settings={"encryption_keys": KEY})
    queue = stack.settings.task_queue

    async def reply():
        await stack.reply(await stack.only_pending(), marked.answer)

    outcome = await asked(client, queue, {"question": marked.question}, reply)
    assert outcome["answer"] == marked.answer
    in_clear = set() if has_codec else {"question", "answer"}
    assert marked.in_files(temporal_server.folder, "temporal.db*") == in_clear

    async def nothing():
        pass

    with pytest.raises(WorkflowFailureError) as raised:
        await asked(client, queue, {"tool": "pay", "on_behalf_of": "nobody"}, nothing)
    assert "nobody" in raised.value.cause.message


@pytest.mark.parametrize(
    ("function", "error", "cause"),
    [
        ("connect", ConfigError, "as module:function"),
        ("nowhere:connect", ConfigError, "nowhere"),
        ("theirs:blocking", ConfigError, "no async function 'blocking'"),
        ("theirs:forgetful", ConfigError, "returned NoneType"),
        ("theirs:locked_out", Unavailable, "gave no client: KeyError: 'VAULT'"),
    ],
)
async def test_a_wrong_client_function_is_named(monkeypatch, tmp_path, function, error, cause):
    functions = (
        "def blocking(): ...",
        "async def forgetful(): ...",
        "async def locked_out(): {}['VAULT']",
    )
    (tmp_path / "theirs.py").write_text("\n".join(functions))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("SAYSO_TEMPORAL_CLIENT", function)
    with pytest.raises(error, match=f"SAYSO_TEMPORAL_CLIENT: .*{cause}"):
        await Temporal().client()


@pytest.mark.parametrize(
    "wrong",
    [
        {"slots": {"models": 5}},
        {"heartbeat": 0},
        {"agents": "a.py"},
        {"client": "host:7233"},
        {"health_port": "80"},
    ],
)
async def test_a_wrong_option_for_a_worker_is_named(wrong):
    with pytest.raises(ConfigError, match=f"^{next(iter(wrong))}: "):
        await run_worker(**wrong).__aenter__()
