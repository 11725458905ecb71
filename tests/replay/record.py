"""Record the histories and the ledger that this version lacks: `python -m tests.replay.record`.

It never changes a released file, which stands for runs that are really waiting. With `--again`, it
replaces all that this version has recorded, unless this version is among the released.
"""

import argparse
import asyncio
import json
import shutil
import socket
import sqlite3
import sys
import tempfile
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

from temporalio.client import Client, WorkflowHistory

from sayso.core.errors import Unavailable
from sayso.core.runs.stream import Piece
from sayso.ledger.db.migrate import known_revisions
from sayso.runtime.temporal.courier import Courier
from sayso.runtime.temporal.payloads import CONVERTER
from tests.replay.scenarios import ON_SHORT_HISTORIES, SCENARIOS
from tests.replay.scene import Scene
from tests.replay.world import World, config, refund
from tests.support.model_servers import Loopback, Reply
from tests.support.servers import TemporalServer
from tests.support.stack import ADDRESSED, Stack, eventually

HERE = Path(__file__).parent
RELEASED = {"0.1.0": "0001", "0.2.0": "0006"}
"""Each release, and its schema."""
IDENTITY = "recorder"
"""It stands in for this machine's name. A worker adds the format's mark to it."""
# Between them, these put rows in nearly every table.
IN_THE_LEDGER = [
    *("grant", "notice", "failed", "external-approve", "unknown-outcome"),
    *("waiting-question", "waiting-edited", "waiting-sub-agent", "waiting-form", "follow-up"),
    *("over-budget", "deputy", "facts-reopened", "waiting-reassigned", "waiting-approval"),
    *("answered-while-waiting", "waiting-answered"),
]
# A committed ledger is partly encrypted and signed with this, so that neither format can change.
RECORDED_KEY = "c2F5c28ncyByZWNvcmRlZCBsZWRnZXJzLCBwdWJsaWM="
_SHORT_HISTORIES = {"limit.historyCount.suggestContinueAsNew": 30}


def history_path(folder, name):
    kind = "callers" if name == "caller" else "histories"
    return folder / kind / version("sayso") / f"{name}.json"


def ledger_path(folder):
    return folder / "ledgers" / f"{known_revisions()[-1]}.sql"


def read(path):
    return WorkflowHistory.from_json(path.stem, path.read_text())


async def record(folder=HERE):
    """Returns the files that it added."""
    missing = [name for name in SCENARIOS if not history_path(folder, name).exists()]
    added = []
    for short in (False, True):
        if names := [name for name in missing if (name in ON_SHORT_HISTORIES) == short]:
            async with _playing(_SHORT_HISTORIES if short else {}) as (play, _):
                for name in names:
                    added.append(_add(history_path(folder, name), _as_text(await play(name))))
    if not ledger_path(folder).exists():
        async with _playing({}) as (play, stack):
            for name in IN_THE_LEDGER:
                await play(name)
            await stack.ledger.erasure.erase("facts-reopened", "sayso erase")
            stack.use(encryption_keys=RECORDED_KEY, signing_key=RECORDED_KEY)
            await stack.deploy()
            await play("approve")
            await stack.stop_worker()
            # These stay in the outbox, and the edit also in the queue for a worker.
            with patch.object(Courier, "deliver", side_effect=Unavailable("Temporal is down.")):
                await stack.post("/v1/runs/waiting-question/cancel")
                request = await stack.pending("waiting-approval")
                await stack.approve(request, arguments=refund("plain", 120)[1])
            call = (await stack.ledger.waiting.get(request["call_id"])).call.row
            await stack.ledger.waiting.pass_on(call, call.subject, IDENTITY, set(), None)
            await stack.ledger.cursors.begin("cards")
            await stack.ledger.drafts.write({"waiting-answered": Piece("d", 2, 0, "Hel")}, {}, 0)
            added.append(_add(ledger_path(folder), _dump(stack.settings.data_dir / "ledger.db")))
    return added


async def record_again(folder=HERE):
    """Record afresh, and only then replace. Returns the new files."""
    if version("sayso") in RELEASED:
        raise SystemExit(f"{version('sayso')} is released. Raise the version first.")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if known_revisions()[-1] in RELEASED.values():
            _add(ledger_path(scratch), ledger_path(folder).read_text())
        added = await record(scratch)
        shutil.rmtree(history_path(folder, "approve").parent, ignore_errors=True)
        for path in added:
            (place := folder / path.relative_to(scratch)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, place)
    return [folder / path.relative_to(scratch) for path in added]


@asynccontextmanager
async def _playing(dynamic_config):
    async def play(name):
        scene = Scene(stack, world, name)
        handle = await SCENARIOS[name](scene) or scene.workflow()

        async def closed():
            return (await handle.describe()).close_time

        await (scene.waits(handle.id) if name.startswith("waiting-") else eventually(closed))
        return await handle.fetch_history()

    with (
        tempfile.TemporaryDirectory() as scratch,
        TemporalServer(Path(scratch, "temporal"), dynamic_config=dynamic_config) as server,
        Loopback(lambda received: Reply()) as hook,
    ):
        client = await Client.connect(server.address, data_converter=CONVERTER, identity=IDENTITY)
        world = World()
        keys = config(hook.url) | {"people": ADDRESSED}
        stack = Stack(client, Path(scratch), [world.agent, world.lead, world.chat], keys)
        try:
            await stack.start_api()
            await stack.start_worker()
            await eventually(lambda: stack.worker_runtime.temporal.indexed)
            stack.runtime.temporal.indexed = True
            yield play, stack
        finally:
            await stack.close()


def _as_text(history):
    """One event to a line, with no stack trace: those hold this machine's paths."""

    def without_traces(fields):
        return {key: value for key, value in fields.items() if key != "stackTrace"}

    events = json.loads(history.to_json(), object_hook=without_traces)["events"]
    lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in events)
    return f'{{"events":[\n{lines}\n]}}\n'


def _dump(file):
    with closing(sqlite3.connect(file)) as ledger, closing(sqlite3.connect(":memory:")) as copy:
        ledger.backup(copy)
        copy.execute("UPDATE processes SET process = json_set(process, '$.host', ?)", [IDENTITY])
        return "".join(f"{statement}\n" for statement in copy.iterdump())


def _add(path, text):
    for private in (f'"{socket.gethostname()}"', f"@{socket.gethostname()}", str(HERE), sys.prefix):
        assert private not in text, f"{path.name} would hold {private}."
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x") as file:
        file.write(text)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--again", action="store_true", help="replace this version's recordings")
    recording = record_again() if parser.parse_args().again else record()
    print(f"Wrote {len(asyncio.run(recording))} files under {HERE}.")
