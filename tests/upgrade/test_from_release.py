"""The released processes open waits of every kind, and this version's processes end them."""

import asyncio
import io
import json
import subprocess
import sys
import tarfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.chaos.channel import Receiver
from tests.support.docs import ROOT
from tests.support.processes import SAYSO, Sayso, run_sayso
from tests.support.servers import TemporalServer, free_port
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


def refund(case, amount=300):
    return ["refund", {"case": case, "amount": amount}]


PLAIN = [[refund("plain")]]
RUNS = {
    **dict.fromkeys(["approved", "rejected", "edited-later", "cancelled", "queued"], PLAIN),
    **dict.fromkeys(["through-old-api", "through-new-api"], PLAIN),
    "half-voted": [[refund("pair")]],
    "edited-before": [[refund("pair")]],
    "granted": [[refund("plain")], [["ask_human", {"question": "More?"}]], [refund("plain", 7)]],
    "two-calls": [[refund("plain", 1), refund("plain", 2)]],
    "question": [[["ask_human", {"question": "Colour?", "choices": ["Red", "Blue"]}]]],
    "tool-asks": [[["book", {}]]],
    "decimals": [[["wire", {"amount": "30.50", "fee": "2.00"}]]],
    "unknown": [[["hang", {}]]],
    "by-channel": [[refund("told")]],
}
# These start last, so that their timers fall due with no old worker up.
TIMED = {"expired": [[refund("brief")]], "escalated": [[refund("slow")]]}
# Each run's status, some words of its output, and what its tools did.
ENDINGS = {
    "approved": ("completed", "Refunded 300.", ["300"]),
    "rejected": ("completed", "Too much", []),
    "edited-later": ("completed", "Refunded 120.", ["120"]),
    "cancelled": ("cancelled", "", []),
    "queued": ("completed", "Refunded 300.", ["300"]),
    "through-old-api": ("completed", "Refunded 300.", ["300"]),
    "through-new-api": ("completed", "Refunded 300.", ["300"]),
    "half-voted": ("completed", "Refunded 300.", ["300"]),
    "edited-before": ("completed", "Refunded 80.", ["80"]),
    "granted": ("completed", "Refunded 7.", ["300", "7"]),
    "two-calls": ("completed", "Refunded 1. Refunded 2.", ["1", "2"]),
    "question": ("completed", "Blue", []),
    "tool-asks": ("completed", "Booked Monday.", []),
    "decimals": ("completed", "Wired.", ["30.50+2.00"]),
    "unknown": ("completed", "It went through", ["began"]),
    "by-channel": ("completed", "Refunded 300.", ["300"]),
    "expired": ("completed", "nobody answered", []),
    "escalated": ("completed", "Refunded 300.", ["300"]),
    "begun-later": ("completed", "Refunded 300.", ["300"]),
}


class Api:
    def __init__(self, http, port, tokens):
        self._http, self._url, self._tokens = http, f"http://127.0.0.1:{port}", tokens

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
        for id in runs:
            await self.pending(id)

    async def pending(self, run, kind=None):
        async def found():
            page = await self.get("requests", run_id=run, status="pending", wait=5)
            return [each for each in page["items"] if kind in (None, each["kind"])]

        return await eventually(found)

    async def decide(self, run, action="approve", by="ana", **body):
        request, *_ = await self.pending(run)
        path = f"requests/{request['id']}/{action}"
        return await self.post(path, by, revision=request["revision"], **body)


@pytest.fixture(scope="module", params=RELEASES.values(), ids=RELEASES)
def release(request, tmp_path_factory):
    """The released package, from Git. It runs on this environment's libraries."""
    folder = tmp_path_factory.mktemp("release")
    archived = subprocess.run(
        ["git", "archive", request.param, "sayso"], cwd=ROOT, capture_output=True
    )
    assert archived.returncode == 0, f"This needs Git's whole history: {archived.stderr.decode()}"
    with tarfile.open(fileobj=io.BytesIO(archived.stdout)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder


async def test_every_kind_of_wait_outlives_an_upgrade(release, postgres, tmp_path):
    async with Receiver(0).serving() as channel, httpx2.AsyncClient(timeout=40) as http:
        with ExitStack() as stack:
            temporal = stack.enter_context(TemporalServer(tmp_path / "temporal"))
            ports = {"old": free_port(), "new": free_port()}
            new_env = {
                "TEMPORAL_ADDRESS": temporal.address,
                "SAYSO_DATABASE_URL": postgres.new_database(),
                "SAYSO_CONFIG": HERE / "sayso.yaml",
                "WEBHOOK": channel.url,
            }
            old_env = new_env | {"PYTHONPATH": release}

            def started(env, *arguments, program=SAYSO):
                return stack.enter_context(
                    Sayso(*arguments, cwd=tmp_path, env=env, program=program)
                )

            async def ready(*processes):
                for process in processes:
                    await asyncio.to_thread(process.wait_for, " is ready")

            async def ended(*arguments):
                done = await asyncio.to_thread(run_sayso, *arguments, cwd=tmp_path, env=new_env)
                assert done.returncode == 0, done.stdout + done.stderr
                return done.stdout

            maker = started(old_env, "-c", MAKE_TOKENS, program=[sys.executable])
            old_api = started(old_env, "api", "--port", ports["old"])
            old_worker = started(old_env, "worker", HERE / "agents.py")
            await ready(old_api, old_worker)
            assert maker.process.wait(60) == 0
            secrets = [line for line in maker.output.splitlines() if line and " " not in line]
            old, new = (
                Api(http, p, dict(zip(NAMES, secrets, strict=True))) for p in ports.values()
            )
            assert "may_ask" not in (await old.send("GET", "/openapi.json")).text

            await open_waits(old)
            assert "replay" in await ended("replay", "--open")
            assert "0006" in await ended("migrate")
            await ready(started(new_env, "api", "--port", ports["new"]))
            await new.decide("through-new-api")  # The old worker judges it, on the new schema.
            await old.start(TIMED)
            await asyncio.to_thread(old_worker.stop)
            assert (await old.decide("queued")).status_code == 202
            await ready(new_worker := started(new_env, "worker", HERE / "agents.py"))
            await old.decide("through-old-api")
            await asyncio.to_thread(old_api.stop)

            await end_waits(new, channel)
            runs = {id: await new.get(f"runs/{id}", wait=30) for id in ENDINGS}
            effects = defaultdict(list)
            for run, what in map(str.split, (tmp_path / "effects").read_text().splitlines()):
                effects[run].append(what)
            for id, (status, words, done) in ENDINGS.items():
                assert (runs[id]["status"], sorted(effects[id])) == (status, done), runs[id]
                assert words in (runs[id]["output"] or ""), runs[id]
            assert (await new.get("requests", status="pending"))["items"] == []
            assert "Intact" in await ended("audit", "verify")
            assert "Traceback" not in old_api.output + old_worker.output + new_worker.output


async def open_waits(old):
    await old.start(RUNS)
    await old.decide("half-voted", by="ben")
    await old.decide("edited-before", by="ben", arguments={"case": "pair", "amount": 80})
    await old.decide("granted", grant={"scope": "run"})
    await old.pending("granted", "question")
    call = {"agent": "support", "tool": "refund", "arguments": {"case": "plain", "amount": 5}}
    for id in ("outside-pending", "outside-approved", "outside-claimed"):
        await old.post("requests", "backend", id=id, **call)
    await old.post("requests", "backend", id="outside-question", agent="support", question="Why?")
    await old.post("requests/outside-approved/approve")
    await old.post("requests/outside-claimed/approve")
    await old.post("requests/outside-claimed/claim", "backend")


async def end_waits(new, channel):
    await new.start({"begun-later": PLAIN})
    for run in ("approved", "decimals", "begun-later"):
        await new.decide(run)
    await new.decide("rejected", "reject", reason="Too much")
    await new.decide("edited-later", arguments={"case": "plain", "amount": 120})
    await new.post("runs/cancelled/cancel")
    for run in ("half-voted", "edited-before"):
        await new.decide(run, by="cy")
    for request in await new.pending("two-calls"):
        await new.post(f"requests/{request['id']}/approve")
    answers = {"granted": "Yes", "question": "Blue", "tool-asks": "Monday"}
    for run, answer in (answers | {"unknown": "It went through"}).items():
        await new.decide(run, "reply", answer=answer)

    (told,) = await new.pending("by-channel")
    (notice,) = await eventually(lambda: channel.notices[told["id"]])
    path = urlsplit(notice["callback_url"]).path
    assert (await new.send("POST", path, json={"approved": True})).is_success
    await eventually(lambda: channel.notices[told["id"]][-1]["status"] == "approved")

    async def has_escalated():
        return (await new.pending("escalated"))[0]["rules"][0]["escalated"]

    await eventually(has_escalated)
    await new.decide("escalated", by="dee")

    await new.post("requests/outside-pending/approve")
    await new.post("requests/outside-question/reply", answer="Because")
    assert (await new.get("requests/outside-question", wait=30))["answer"] == "Because"
    for id in ("outside-pending", "outside-approved"):
        await new.get(f"requests/{id}", wait=30)
        assert (await new.post(f"requests/{id}/claim", "backend")).json()["arguments"][
            "amount"
        ] == 5
    again = await new.send("POST", "/v1/requests/outside-claimed/claim", "backend", json={})
    assert again.json()["code"] == "spent"
    await new.post("requests/outside-claimed/outcome", "backend", result="Paid.")
