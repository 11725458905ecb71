"""Stop, migrate, start. A release opens waits of every kind, and this version ends them."""

import asyncio
import json
import re
import signal
import threading
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime
from urllib.parse import urlsplit

import httpx2
import pytest
from temporalio.client import Client

from sayso.core.wire.names import RUN_WORKFLOW, WORKFLOW_FORMAT
from sayso.ledger.db import schema
from sayso.ledger.db.migrate import known_revisions
from sayso.runtime.migration.leftovers import is_old, was_moved
from tests.chaos.channel import Receiver
from tests.support.histories import executions
from tests.support.model_servers import Loopback, Reply
from tests.support.servers import PROMPT_TIMERS, TemporalServer
from tests.support.stack import eventually
from tests.upgrade.releases import Deployment, printed

KEY = "dGhlIHVwZ3JhZGUgdGVzdCdzIG93biBrZXksIG9wZW4="
SERVER_OPTIONS = {
    "extra_args": ["--namespace", "default", "--namespace", "elsewhere"],
    "dynamic_config": PROMPT_TIMERS | {"limit.historyCount.suggestContinueAsNew": 60},
}


def refund(case, amount=300):
    return ["refund", {"case": case, "amount": amount}]


PLAIN, PAIR = [[refund("plain")]], [[refund("pair")]]
DELEGATES = [[["clerk", {"task": json.dumps(PLAIN)}]]]
REFUNDED, CANCELLED = ("completed", "Refunded 300.", ["300"]), ("cancelled", "", [])
# Each run's turns. Then its status in the end, some words of its output, and what its tools did.
RUNS = {
    "approved": (PLAIN, REFUNDED),
    "rejected": (PLAIN, ("completed", "Too much", [])),
    "rejected-by-hand": (PLAIN, ("completed", "From the UI", [])),
    "edited-later": (PLAIN, ("completed", "Refunded 120.", ["120"])),
    "cancelled": (PLAIN, CANCELLED),
    "half-voted": (PAIR, REFUNDED),
    "half-voted-by-hand": (PAIR, REFUNDED),
    "edited-before": (PAIR, ("completed", "Refunded 80.", ["80"])),
    "granted": (
        [[refund("plain")], [["ask_human", {"question": "More?"}]], [refund("plain", 7)]],
        ("completed", "Refunded 7.", ["300", "7"]),
    ),
    "repeats-a-rejected-call": (
        [[refund("plain")], [refund("pair", 7)], [refund("plain")]],
        ("completed", "Never", ["7"]),
    ),
    "two-calls": (
        [[refund("plain", 1), refund("plain", 2)]],
        ("completed", "Refunded 1. Refunded 2.", ["1", "2"]),
    ),
    "question": (
        [[["ask_human", {"question": "Colour?", "choices": ["Red", "Blue"]}]]],
        ("completed", "Blue", []),
    ),
    "tool-asks": ([[["book", {}]]], ("completed", "Booked Monday.", [])),
    "decimals": (
        [[["wire", {"amount": "30.50", "fee": "2.00"}]]],
        ("completed", "Wired.", ["30.50+2.00"]),
    ),
    "unknown": ([[["hang", {}]]], ("completed", "It went through", ["began"])),
    "by-channel": ([[refund("told")]], REFUNDED),
    "notice-under-way": ([[refund("untold")]], REFUNDED),
    "queued": (PLAIN, REFUNDED),
    "queued-edit": (PLAIN, ("completed", "Refunded 45.", ["45"])),
    "queued-cancel": (PLAIN, CANCELLED),
}
SINCE_0_2_0 = {
    "form": ([[["deliver", {}]]], ("completed", "To Leeds.", [])),
    "queued-form": ([[["deliver", {}]]], ("completed", "To Ely.", [])),
    "delegates": (DELEGATES, ("completed", "Refunded 300.", [])),
    "queued-cancel-above": (DELEGATES, CANCELLED),
}
# These start last, so that their timers fall due with no worker up.
TIMED = {
    "expired": ([[refund("brief")]], ("completed", "nobody answered", [])),
    "queued-in-time": ([[refund("brief")]], REFUNDED),
    "escalated": ([[refund("slow")]], REFUNDED),
}
KILLED = {"tool-under-way": ([[["linger", {}]]], ("completed", "It did not", ["began"]))}
NEVER_BEGUN = {"queued-start": (PLAIN, REFUNDED)}
OUTSIDE = {"agent": "support", "tool": "refund", "arguments": {"case": "plain", "amount": 5}}


@pytest.fixture
async def deployed(postgres, tmp_path):
    async with Receiver(0).serving() as channel, httpx2.AsyncClient(timeout=40) as http:
        with ExitStack() as stack:
            server = TemporalServer(tmp_path / "temporal", **SERVER_OPTIONS)
            stack.enter_context(server)
            is_back = threading.Event()
            down = Loopback(lambda received: Reply(200 if is_back.is_set() else 502))
            stack.enter_context(down)

            async def deploy(version, **env):
                env |= {
                    "TEMPORAL_ADDRESS": server.address,
                    "SAYSO_DATABASE_URL": postgres.new_database(),
                    "WEBHOOK": channel.url,
                    "WEBHOOK_THAT_IS_DOWN": down.url,
                }
                deployment = Deployment(version, tmp_path, env, http, stack)
                return Story(deployment, await Client.connect(server.address), channel, is_back)

            yield deploy


async def test_from_0_1_0_new_processes_wait_for_the_old_and_then_migrate_by_themselves(deployed):
    story = await deployed("0.1.0")
    site = story.site
    await story.open_waits()
    worker, api = site.start_worker(), site.start_api()
    await printed(f"the worker {story.worker.process.pid} on ", worker, api)
    assert "Waiting to upgrade" in worker.output
    await story.stop_the_worker_and_queue(kill=True)
    assert " is ready" not in worker.output + api.output
    assert site.rows("sayso_version") == [("0001",)]

    await asyncio.to_thread(story.api.stop)
    await printed(" is ready", worker, api)
    assert re.search(r"Moved [1-9]", worker.output + api.output)
    await story.end_waits()


async def test_from_0_2_0_encrypted_sayso_migrate_is_refused_killed_and_repeated(deployed):
    story = await deployed("0.2.0", SAYSO_ENCRYPTION_KEYS=KEY)
    site = story.site
    await story.open_waits()
    replayed, refusal = await asyncio.gather(
        site.command("replay", "--open"), site.command("migrate", status=1)
    )
    assert "of an earlier release: `sayso migrate` can move them." in replayed
    assert f"the worker {story.worker.process.pid} on " in refusal
    assert f"the api {story.api.process.pid} on " in refusal
    assert site.rows("sayso_version") == [("0006",)]
    await story.stop_the_worker_and_queue()
    await asyncio.to_thread(story.api.stop)

    astray = await site.command("migrate", status=1, TEMPORAL_NAMESPACE="elsewhere")
    assert f"from schema 0006 to {known_revisions()[-1]}" in astray
    assert "Nothing was moved: the namespace 'elsewhere'" in astray
    assert site.workflow_format() < WORKFLOW_FORMAT

    with site.connect() as ledger:  # The migration gets no further with this run.
        ledger.execute("SELECT FROM runs WHERE id = 'queued-cancel' FOR UPDATE")
        migrating = site.start("migrate")
        await printed(" open workflows", migrating)
        total = int(re.search(r"(\d+) open workflows", migrating.output)[1])
        await printed(f"{total - 1} of {total}\n", migrating)
        assert migrating.stop(signal.SIGKILL) == -signal.SIGKILL
    assert was_moved(await story.history("queued"))
    assert is_old(await story.history("queued-cancel"))
    assert site.workflow_format() < WORKFLOW_FORMAT

    moved = await story.executions()
    assert "Moved " in await site.command("migrate")
    assert site.workflow_format() == WORKFLOW_FORMAT
    before = await story.executions(), [site.rows(table) for table in schema.metadata.tables]
    assert {id for id in moved if moved[id] != before[0][id]} == {"queued-cancel"}
    assert "already" in await site.command("migrate")
    assert (await story.executions(), [site.rows(t) for t in schema.metadata.tables]) == before

    await printed(" is ready", worker := site.start_worker(), site.start_api())
    assert "Moving" not in worker.output
    await story.end_waits()


class Story:
    def __init__(self, site, temporal, channel, webhook_is_back):
        self.site, self.temporal, self.channel = site, temporal, channel
        self.webhook_is_back = webhook_is_back
        self.is_later = site.version != "0.1.0"
        self.runs = RUNS | (SINCE_0_2_0 if self.is_later else {})
        self.direct = ["direct", "direct-and-large"] if self.is_later else ["direct"]

    def history(self, id):
        return self.temporal.get_workflow_handle(id).fetch_history()

    async def executions(self):
        handles = map(self.temporal.get_workflow_handle, [*self.runs, *self.direct])
        return {each.id: (await each.describe()).run_id for each in handles}

    async def by_hand(self, api, run, name, **fields):
        (request,) = await api.pending(run)
        body = {"request_id": request["id"], **fields}
        await self.temporal.get_workflow_handle(run).signal(name, body)

    async def asked_by_checkout(self, api):
        page = await api.get("requests", agent="Checkout", status="pending", wait=30)
        (request,) = page["items"]
        return request["id"]

    async def open_waits(self):
        site, old = self.site, self.site.old
        own_worker = site.start_own_worker(old=True)
        self.api, self.worker = await site.start_release()
        await old.start(_turns(self.runs))
        await self.temporal.start_workflow("Checkout", id="checkout", task_queue="own")
        for id in self.direct:
            padding = " " * 450_000 if id == "direct-and-large" else ""
            start = {"agent": "support", "input": json.dumps(PLAIN) + padding}
            await self.temporal.start_workflow(RUN_WORKFLOW, start, id=id, task_queue="sayso")
        for id in self.runs:
            await old.pending(id)
        await old.decide("half-voted", by="ben")
        for by in ("ben", "stranger"):
            await self.by_hand(old, "half-voted-by-hand", "approve", by=by)
        await old.decide("edited-before", by="ben", arguments={"case": "pair", "amount": 80})
        await old.decide("granted", grant={"scope": "run"})
        await old.pending("granted", "question")
        await old.decide("repeats-a-rejected-call", "reject", reason="Never")
        await old.pending("repeats-a-rejected-call")
        for id in ("pending", "approved", "claimed", "queued"):
            await old.post("requests", "backend", id=f"outside-{id}", **OUTSIDE)
        await old.post("requests", "backend", id="outside-question", agent="support", question="Hm")
        await old.post("requests/outside-approved/approve")
        await old.post("requests/outside-claimed/approve")
        await old.post("requests/outside-claimed/claim", "backend")
        await self.asked_by_checkout(old)
        own_worker.kill()
        if self.is_later:
            await self._lengthen("direct-and-large")

    async def _lengthen(self, run):
        """Make a run continue as new. A large input then goes by way of the ledger."""

        async def has_continued():
            await self.by_hand(self.site.old, run, "approve", by="stranger")
            return len(await executions(self.temporal, run)) > 1

        await eventually(has_continued)
        started = (await self.history(run)).events[0].workflow_execution_started_event_attributes
        assert started.input.ByteSize() < 1000

    async def stop_the_worker_and_queue(self, *, kill=False):
        old = self.site.old
        if kill:
            self.runs |= KILLED
            await old.start(_turns(KILLED))
            await old.decide("tool-under-way")
            await eventually(lambda: self.site.effects()["tool-under-way"])
        await old.start(_turns(TIMED))
        (timed,), *_ = [await old.pending(id) for id in ("queued-in-time", "expired", "escalated")]
        await asyncio.to_thread(self.worker.kill if kill else self.worker.stop)
        if kill:
            with self.site.connect() as ledger:  # It would count as alive for 30 s more.
                ledger.execute(
                    "UPDATE processes SET seen_at = seen_at - interval '30s'"
                    " WHERE process::json ->> 'role' = 'worker'"
                )
        self.webhook_is_back.set()
        queuing = [
            old.decide("queued-in-time"),
            old.decide("queued"),
            old.decide("queued-edit", arguments={"case": "plain", "amount": 45}),
            old.decide("queued-cancel"),
            old.post("requests/outside-queued/approve"),
        ]
        cancels = ["queued-cancel"]
        if self.is_later:
            queuing += [old.decide("queued-form", "reply", value={"town": "Ely"})]
            queuing += [old.decide("queued-cancel-above")]
            cancels += ["queued-cancel-above"]
        assert {reply.status_code for reply in await asyncio.gather(*queuing)} == {202}
        await asyncio.gather(*(old.post(f"runs/{id}/cancel") for id in cancels))
        await old.start(_turns(NEVER_BEGUN))
        self.refused_before = await self._refusals(old)
        await eventually(lambda: datetime.now(UTC) > datetime.fromisoformat(timed["expires_at"]))

    async def _refusals(self, api):
        """Count the "Ignored" events of each run."""
        found = Counter()
        for id in [*self.runs, *self.direct, *TIMED]:
            events = (await api.get(f"runs/{id}/events", limit=200))["items"]
            found[id] = sum(event["summary"].startswith("Ignored") for event in events)
        return +found

    async def end_waits(self):
        site, new = self.site, self.site.new
        site.start_own_worker()
        await new.start({"begun-later": PLAIN})
        await self._decide_in_runs(new)
        await self._end_external_requests(new)
        await new.post(f"requests/{await self.asked_by_checkout(new)}/approve")
        result = self.temporal.get_workflow_handle("checkout").result()
        assert await asyncio.wait_for(result, 60) == ["approved", refund("plain")[1]]

        endings = {id: each[1] for id, each in (self.runs | TIMED | NEVER_BEGUN).items()}
        endings |= dict.fromkeys(["begun-later", *self.direct], REFUNDED)
        runs = {id: await new.get(f"runs/{id}", wait=30) for id in endings}
        effects = site.effects()
        for id, (status, words, done) in endings.items():
            assert (runs[id]["status"], sorted(effects.pop(id, []))) == (status, done), runs[id]
            assert words in (runs[id]["output"] or ""), runs[id]
        # What is left is the sub-agents'. The one below the cancelled run has done nothing.
        assert list(effects.values()) == ([["300"]] if self.is_later else [])
        assert (await new.get("requests", status="pending"))["items"] == []

        await self._check_that_each_signal_counted_once(new)

        async def all_have_closed():
            return not (await self.temporal.count_workflows("ExecutionStatus = 'Running'")).count

        await eventually(all_have_closed)
        assert "Intact" in await site.command("audit", "verify")
        assert not [each.command for each in site.processes if "Traceback" in each.output]

    async def _decide_in_runs(self, new):
        for run in ("approved", "decimals", "begun-later", *NEVER_BEGUN, *self.direct):
            await new.decide(run)
        await new.decide("rejected", "reject", reason="Too much")
        await self.by_hand(new, "rejected-by-hand", "reject", by="ana", reason="From the UI")
        await new.decide("edited-later", arguments={"case": "plain", "amount": 120})
        await new.post("runs/cancelled/cancel")
        await new.decide("repeats-a-rejected-call", by="ben")
        for run in ("half-voted", "half-voted-by-hand", "edited-before", "repeats-a-rejected-call"):
            await new.decide(run, by="cy")
        for request in await new.pending("two-calls"):
            await new.post(f"requests/{request['id']}/approve")
        answers = {"granted": "Yes", "question": "Blue", "tool-asks": "Monday"}
        for run, answer in (answers | {"unknown": "It went through"}).items():
            await new.decide(run, "reply", answer=answer)
        if KILLED.keys() <= self.runs.keys():
            await new.decide("tool-under-way", "reply", answer="It did not")
        if self.is_later:
            await new.decide("form", "reply", value={"town": "Leeds"})
            await new.decide("delegates")

        async def was_told():
            events = (await new.get("runs/notice-under-way/events"))["items"]
            return "delivery.sent" in [event["kind"] for event in events]

        await eventually(was_told)
        await new.decide("notice-under-way")

        (told,) = await new.pending("by-channel")
        notices = self.channel.notices[told["id"]]
        (notice,) = await eventually(lambda: notices)
        path = urlsplit(notice["callback_url"]).path
        assert (await new.send("POST", path, json={"approved": True})).is_success
        await eventually(lambda: notices[-1]["status"] == "approved")

        async def has_escalated():
            return (await new.pending("escalated"))[0]["rules"][0]["escalated"]

        await eventually(has_escalated)
        await new.decide("escalated", by="dee")

    async def _end_external_requests(self, new):
        await new.post("requests/outside-pending/approve")
        await new.post("requests/outside-question/reply", answer="Because")
        assert (await new.get("requests/outside-question"))["answer"] == "Because"
        for id in ("pending", "approved", "queued"):
            claimed = await new.post(f"requests/outside-{id}/claim", "backend")
            assert claimed.json()["arguments"] == OUTSIDE["arguments"]
        again = await new.send("POST", "/v1/requests/outside-claimed/claim", "backend", json={})
        assert again.json()["code"] == "spent"
        await new.post("requests/outside-claimed/outcome", "backend", result="Paid.")

    async def _check_that_each_signal_counted_once(self, new):
        """The move delivers each old signal again."""
        voters = dict.fromkeys(("half-voted", "half-voted-by-hand", "edited-before"), "ben cy")
        voters |= dict.fromkeys(("queued", "queued-edit", "queued-in-time"), "ana")
        for run, names in voters.items():
            (request,) = (await new.get("requests", run_id=run))["items"]
            assert [vote["by"] for vote in request["decisions"]] == names.split(), run
        assert self.refused_before["half-voted-by-hand"] == 1
        # The approval that was queued beside a cancel is the only one that loses.
        assert await self._refusals(new) == self.refused_before + Counter(["queued-cancel"])


def _turns(runs):
    return {id: turns for id, (turns, _) in runs.items()}
