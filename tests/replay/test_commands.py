"""`sayso replay` and `sayso history`, on files and on a cluster."""

import asyncio
import json
import subprocess
import uuid

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from sayso.cli.main import main
from sayso.core.wire.names import FORMAT_MARK, RUN_WORKFLOW
from sayso.core.wire.workflow_inputs import RunInput
from sayso.dev.temporal_binary import find_temporal
from sayso.runtime.migration.leftovers import start_of
from tests.replay.record import HERE, RELEASED, history_path, read
from tests.replay.reordered import StrayingRun
from tests.support.processes import run_sayso
from tests.support.servers import free_port
from tests.support.shop import REFUND
from tests.support.stack import eventually

GOOD = history_path(HERE, "approve")


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs in this process, which saves two seconds a time. Returns the status and the output."""
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        return ending.value.code, "".join(capsys.readouterr())

    return lambda *arguments: asyncio.to_thread(run, arguments)


@pytest.fixture
async def waiting(sayso, shop, temporal_server, monkeypatch):
    """A stack with a waiting run, and the settings that lead to it."""
    stack = await sayso(shop.agent(REFUND))
    stack.run = await stack.start()
    stack.waits = await stack.pending(stack.run)
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_server.address)
    monkeypatch.setenv("SAYSO_TASK_QUEUE", stack.settings.task_queue)
    return stack


def changed(text, old, new):
    assert old in text
    return text.replace(old, new)


def test_each_failure_gets_one_line_and_the_rest_are_still_checked(tmp_path):
    text, events = GOOD.read_text(), json.loads(GOOD.read_text())["events"]
    files = {
        "a-diverged.json": changed(text, '"execute_tool"', '"run_tool"'),
        "b-cut-short.json": text[:500],
        "c-no-events.json": '{"events": []}',
        "d-other-json.json": "[1]",
        "e-gap.json": json.dumps({"events": events[:3] + events[4:]}),
        "f-foreign.json": history_path(HERE, "caller").read_text(),
        "g-good.json": text,
        "h-just-started.json": json.dumps({"events": events[:2]}),
    }
    (tmp_path / "saved").mkdir()
    (tmp_path / "empty").mkdir()
    for name, content in files.items():
        (tmp_path / "saved" / name).write_text(content)

    done = run_sayso("replay", "saved", "empty", "missing.json", cwd=tmp_path)
    lines = dict(line.split(": ", 1) for line in done.stdout.splitlines())
    assert list(lines) == [*(f"saved/{name}" for name in list(files)[:6]), "empty", "missing.json"]
    assert "run_tool" in lines["saved/a-diverged.json"]
    assert "not a workflow history" in lines["saved/c-no-events.json"]
    assert "'Caller'" in lines["saved/f-foreign.json"]
    assert done.stderr == "Error: 8 of 10 histories did not replay under this release.\n"
    assert done.returncode == 1


async def test_good_files_succeed_and_naming_nothing_does_not(command):
    assert await command("replay", GOOD) == (0, "1 history replayed.\n")
    assert (await command("replay"))[0] == 2
    assert (await command("replay", GOOD, "--open"))[0] == 2


@pytest.mark.parametrize("release", RELEASED)
async def test_of_a_releases_histories_it_says_that_the_migration_can_take_them(command, release):
    folder, can = HERE / "histories" / release, "of an earlier release: `sayso migrate` can move"
    count = len(list(folder.iterdir()))
    assert await command("replay", folder) == (0, f"{count} histories {can} them.\n")
    both = await command("replay", folder / "approve.json", GOOD)
    assert both == (0, f"1 history {can} it.\n1 history replayed.\n")


async def test_an_old_history_that_the_migration_cannot_read_fails(command, tmp_path):
    history = read(HERE / "histories" / "0.2.0" / "continued.json")
    start = start_of(history)
    start.data = changed(start.data, b'"action"', b'"deed"')
    (tmp_path / "odd.json").write_text(history.to_json())
    status, output = await command("replay", "odd.json")
    assert (status, "odd.json: `sayso migrate` could not read it" in output) == (1, True)
    assert "can move" not in output


async def test_an_exported_history_replays_and_is_what_temporals_cli_gives(
    command, waiting, temporal_server, tmp_path
):
    await waiting.approve(waiting.waits)
    await waiting.temporal.get_workflow_handle(waiting.run).result()
    status, ours = await command("history", waiting.run)
    show = [
        "workflow",
        "show",
        "-w",
        waiting.run,
        "-o",
        "json",
        "--address",
        temporal_server.address,
    ]
    theirs = await asyncio.to_thread(subprocess.check_output, [find_temporal(), *show], text=True)
    assert status == 0
    assert WorkflowHistory.from_json("", ours) == WorkflowHistory.from_json("", theirs)
    (tmp_path / "ours.json").write_text(ours)
    (tmp_path / "theirs.json").write_text(theirs)
    assert await command("replay", "ours.json", "theirs.json") == (0, "2 histories replayed.\n")


async def test_history_finds_an_external_request_and_names_an_unknown_id(command, waiting):
    external = (await waiting.post("/v1/requests", agent="bot", question="Go?")).json()
    status, output = await command("history", external["id"])
    assert (status, "sayso.request" in output) == (0, True)
    status, output = await command("history", "run_typo")
    assert (status, "no workflow for 'run_typo'" in output) == (1, True)


async def test_open_replays_the_queues_open_runs_and_names_one_that_would_not_go_on(
    command, waiting, temporal
):
    queue = waiting.settings.task_queue

    async def listed(count):
        query = f"TaskQueue = '{queue}' AND ExecutionStatus = 'Running'"
        return (await temporal.count_workflows(query)).count == count

    await eventually(lambda: listed(1))
    assert await command("replay", "--open") == (0, "1 history replayed.\n")

    await waiting.stop_worker()
    id, start = f"stray-{uuid.uuid4().hex}", RunInput(agent="support")
    async with Worker(
        temporal,
        task_queue=queue,
        workflows=[StrayingRun],
        identity=f"stray{FORMAT_MARK}",
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        stray = await temporal.start_workflow(RUN_WORKFLOW, start, id=id, task_queue=queue)

        async def asleep():
            return (await stray.describe()).history_length > 4

        await eventually(asleep)
    await eventually(lambda: listed(2))
    status, output = await command("replay", "--open")
    assert (status, output.startswith(f"{id}: "), "1 of 2" in output) == (1, True, True)

    await stray.terminate()
    await temporal.get_workflow_handle(waiting.run).terminate()
    await eventually(lambda: listed(0))
    assert await command("replay", "--open") == (0, "Nothing is open, so none to replay.\n")


@pytest.mark.parametrize(
    ("setting", "value", "complaint"),
    [
        ("SAYSO_TASK_QUEUE", "misspelt", "Nothing was checked"),
        ("TEMPORAL_NAMESPACE", "misspelt", "misspelt"),
        ("TEMPORAL_ADDRESS", "127.0.0.1:{unused}", "unreachable"),
    ],
)
async def test_open_fails_when_a_setting_leads_to_nothing(
    command, temporal_server, monkeypatch, setting, value, complaint
):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_server.address)
    monkeypatch.setenv(setting, value.format(unused=free_port()))
    status, output = await command("replay", "--open")
    assert (status, complaint in output) == (1, True), output


async def test_beside_sayso_dev_no_setting_is_needed(
    command, waiting, temporal_server, tmp_path, monkeypatch
):
    monkeypatch.delenv("TEMPORAL_ADDRESS")
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "none.toml"))
    status, output = await command("history", waiting.run)
    assert (status, "Cannot find Temporal" in output) == (1, True)
    (tmp_path / ".sayso").mkdir()
    published = {"temporal_address": temporal_server.address}
    (tmp_path / ".sayso" / "dev.json").write_text(json.dumps(published))
    assert (await command("history", waiting.run))[0] == 0
