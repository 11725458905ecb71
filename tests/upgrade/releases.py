"""One deployment, on which the processes of a release and of this version can be started."""

import asyncio
import io
import json
import subprocess
import sys
import tarfile
from collections import defaultdict
from pathlib import Path

import psycopg

from sayso.ledger.db.migrate import WORKFLOW_FORMAT_ROW
from tests.support.docs import ROOT
from tests.support.processes import SAYSO, Sayso, run_sayso
from tests.support.servers import free_port
from tests.support.stack import eventually

RELEASES = {
    "0.1.0": "e22a4344b6a09577f860e124512b83196d0398bc",
    "0.2.0": "95e5fcd4a32361dbd4fca8ebd49ac93bff4b1eca",
}
HERE = Path(__file__).parent
NAMES = ["ana", "ben", "cy", "dee", "backend"]
# One process, where `sayso token create` would take one for each name.
MAKE_TOKENS = f"""
from contextlib import suppress
from sayso.cli.main import main
for name in {NAMES}:
    with suppress(SystemExit):
        main(["token", "create", name])
"""


def unpack(version, folder):
    """The released package, from Git. It runs on this environment's libraries."""
    archived = subprocess.run(
        ["git", "archive", RELEASES[version], "sayso"], cwd=ROOT, capture_output=True
    )
    assert archived.returncode == 0, f"This needs Git's whole history: {archived.stderr.decode()}"
    with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder


class Api:
    def __init__(self, http, tokens):
        self.port = free_port()
        self._http, self._url, self._tokens = http, f"http://127.0.0.1:{self.port}", tokens

    async def send(self, method, path, by="ana", **options):
        headers = {"Authorization": f"Bearer {self._tokens[by]}"}
        return await self._http.request(method, self._url + path, headers=headers, **options)

    async def get(self, path, **query):
        return (await self.send("GET", f"/v1/{path}", params=query)).raise_for_status().json()

    async def post(self, path, by="ana", **body):
        reply = await self.send("POST", f"/v1/{path}", by, json=body)
        assert reply.is_success, reply.text
        return reply

    async def start(self, runs):
        for id, turns in runs.items():
            await self.post("runs", "backend", agent="support", id=id, input=json.dumps(turns))

    async def pending(self, run, kind=None):
        async def found():
            page = await self.get("requests", run_id=run, status="pending", wait=5)
            return [each for each in page["items"] if kind in (None, each["kind"])]

        return await eventually(found)

    async def decide(self, run, action="approve", by="ana", **body):
        request, *_ = await self.pending(run)
        path = f"requests/{request['id']}/{action}"
        return await self.post(path, by, revision=request["revision"], **body)


class Deployment:
    """`old` is the release's API and `new` is this version's. Both take the same tokens."""

    def __init__(self, version, folder, env, http, exit_stack):
        self.version, self.folder, self.processes = version, folder, []
        self._exit_stack, self._tokens = exit_stack, {}
        self.env = env | {"SAYSO_CONFIG": HERE / "sayso.yaml", "UPGRADE_FROM": version}
        self._old_env = self.env | {"PYTHONPATH": unpack(version, folder / "release")}
        self.old, self.new = Api(http, self._tokens), Api(http, self._tokens)

    def start(self, *arguments, old=False, program=SAYSO):
        env = self._old_env if old else self.env
        self.processes.append(Sayso(*arguments, cwd=self.folder, env=env, program=program))
        return self._exit_stack.enter_context(self.processes[-1])

    def start_api(self, *, old=False):
        return self.start("api", "--port", (self.old if old else self.new).port, old=old)

    def start_worker(self, *, old=False):
        return self.start("worker", HERE / "agents.py", old=old)

    def start_own_worker(self, *, old=False):
        return self.start(HERE / "own_worker.py", old=old, program=[sys.executable])

    async def start_release(self):
        """Returns its API's process and its worker's."""
        maker = self.start("-c", MAKE_TOKENS, old=True, program=[sys.executable])
        started = self.start_api(old=True), self.start_worker(old=True)
        await printed(" is ready", *started)
        assert await asyncio.to_thread(maker.process.wait, 60) == 0, maker.output
        secrets = [line for line in maker.output.splitlines() if line and " " not in line]
        self._tokens.update(zip(NAMES, secrets, strict=True))
        assert self.rows("sayso_version") in ([("0001",)], [("0006",)])
        return started

    async def command(self, *arguments, status=0, **env):
        """Run one of this version's commands to its end, and return all that it printed."""
        done = await asyncio.to_thread(run_sayso, *arguments, cwd=self.folder, env=self.env | env)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def connect(self):
        return psycopg.connect(self.env["SAYSO_DATABASE_URL"])

    def rows(self, table):
        with self.connect() as ledger:
            return sorted(ledger.execute(f"SELECT * FROM {table}").fetchall(), key=repr)

    def workflow_format(self):
        return next(row[1] for row in self.rows("versions") if row[0] == WORKFLOW_FORMAT_ROW)

    def effects(self):
        """What the tools of each run have done."""
        found = defaultdict(list)
        for run, what in map(str.split, (self.folder / "effects").read_text().splitlines()):
            found[run].append(what)
        return found


async def printed(text, *processes):
    for process in processes:
        await asyncio.to_thread(process.wait_for, text)
