"""Event streams and long polls: who gets which event, and what those who get none cost."""

import asyncio
import itertools
import json
import threading
from contextlib import AsyncExitStack, asynccontextmanager, closing
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Terms
from sayso.core.people.principals import Principal
from sayso.core.requests import machine
from sayso.core.requests.state import MaskedSubject
from sayso.core.runs import timeline
from sayso.core.wire.workflow_inputs import RunInput
from sayso.ledger import Ledger
from sayso.ledger.access.visibility import ADMINS
from sayso.ledger.db import values
from sayso.ledger.requests import requests
from sayso.ledger.runs import runs
from sayso.runtime.live.watcher import EventWatcher
from sayso.services import sign_in
from tests.support.shop import REFUND
from tests.support.stack import PEOPLE, eventually

ADMIN = Principal(name="ana", admin=True)


@pytest.fixture
async def ledger(ledger_url):
    """What a worker writes to."""
    with closing(Ledger(ledger_url)) as ledger:
        await ledger.migrate()
        yield ledger


@pytest.fixture
async def watcher(ledger, ledger_url):
    """An API's, with connections of its own."""
    with closing(Ledger(ledger_url)) as own:
        async with (watcher := EventWatcher(own)).running():
            yield watcher


def emit(ledger, count, run="run"):
    with ledger.db.writing() as tx:
        for _ in range(count):
            tx.emit(timeline.RUN_RESET, run)


def ask(tx, id, approvers, run_id=None, started_by=None, opened_by=None):
    subject = Subject(shown=MaskedSubject(agent="a", tool="pay"))
    about = {"id": id, "run_id": run_id, "call_id": f"call-{id}", "started_by": started_by}
    terms = [Terms(name="rule", approvers=approvers, timeout=60)]
    state = machine.open_request(
        terms, datetime.now(UTC), kind="approval", subject=values.put(tx, subject, "run"), **about
    )
    requests.insert(tx, state, subject, opened_by)


async def ids_until(feed, last):
    ids = []
    async with asyncio.timeout(30):
        while not ids or ids[-1] < last:
            ids += [event.id for event in await feed.take()]
    return ids


async def listed(ledger, viewer, after=0):
    return [event.id for event in await ledger.events.list(viewer, after, limit=10_000)]


async def test_each_viewer_is_fed_what_the_ledger_would_list_for_them(ledger, watcher):
    # Every role goes by every name, so that a tie of the wrong kind would show.
    viewers = {
        "admin": ADMIN,
        "starter": Principal(name="dee"),
        "in a group": Principal(name="ben", groups=("finance",)),
        "tied thrice": Principal(name="dee", groups=("finance", "hr")),
        "by name": Principal(name="cy"),
        "stranger": Principal(name="eve"),
        "opener": Principal(name="till", role="service"),
        "person named as the opener": Principal(name="till"),
        "group named as the starter": Principal(name="eve", groups=("dee",)),
        "service named as the starter": Principal(name="dee", role="service"),
        "service named as a group": Principal(name="finance", role="service"),
    }
    async with AsyncExitStack() as stack:
        feeds = {who: stack.enter_context(watcher.feed(v, 0)) for who, v in viewers.items()}
        for feed in feeds.values():
            assert await feed.take() == []  # From here on they have only what the watcher offers.
        with ledger.db.writing() as tx:
            runs.ensure(tx, "run", RunInput(agent="a", started_by="dee", opened_by="till"))
            runs.ensure(tx, "private", RunInput(agent="a", started_by="zed"))
            ask(tx, "of-run", ("finance", "hr"), "run", "dee")
            ask(tx, "private", ("cy",), opened_by="till")  # A request may share a run's id.
            ask(tx, "for-dee", ("zed",), started_by="dee", opened_by="other")
            ask(tx, "for-anyone", ())
            # Each service's last event, so that no feed is empty.
            for name in ("dee", "finance"):
                ask(tx, f"last-of-{name}", ("zed",), opened_by=name)
        expected = {who: await listed(ledger, viewer) for who, viewer in viewers.items()}
        assert {who: await ids_until(feeds[who], expected[who][-1]) for who in feeds} == expected
    assert list(expected.values()) == [
        *([1, 2, 3, 4, 5, 6, 7, 8], [1, 3, 5, 6], [1, 3, 6], [1, 3, 5, 6], [4, 6], [6]),
        *([1, 3, 4], [6], [6], [7], [8]),
    ]


async def test_a_slow_reader_is_held_little_and_misses_nothing(ledger, watcher):
    with watcher.feed(ADMIN, 0) as slow, watcher.feed(ADMIN, 0) as quick:
        assert await slow.take() == await quick.take() == []
        for last in range(150, 1500, 150):
            emit(ledger, 150)
            assert await ids_until(quick, last) == list(range(last - 149, last + 1))
        held = await slow.take()
        assert len(held) == 200
        assert [event.id for event in held] + await ids_until(slow, 1350) == list(range(1, 1351))


async def test_catching_up_while_events_come_gives_each_once(ledger, watcher, monkeypatch):
    monkeypatch.setattr("sayso.runtime.live.feed._MOST_BUFFERED", 4)
    monkeypatch.setattr("sayso.runtime.live.feed._MOST_SEARCHED", 9)
    monkeypatch.setattr("sayso.runtime.live.watcher._READ_AT_ONCE", 5)
    viewer = Principal(name="dee")
    await ledger.runs.create("run", RunInput(agent="a", started_by="dee"))

    def write():
        for count in itertools.islice(itertools.cycle([1, 7, 2, 12, 1]), 10):
            emit(ledger, count, "hidden")
            emit(ledger, count)

    async def resume(after):
        with watcher.feed(viewer, after) as feed:
            return await ids_until(feed, 185)

    write()
    starts = [0, 40, 93, 130]
    *fed, _ = await asyncio.gather(*map(resume, starts), asyncio.to_thread(write))
    assert fed == [await listed(ledger, viewer, after) for after in starts]


@pytest.mark.parametrize("ledger_url", ["postgresql", "pgbouncer"], indirect=True)
async def test_an_event_whose_commit_is_slow_is_not_overtaken(ledger, ledger_url, watcher):
    committing, go_on = threading.Event(), threading.Event()

    def stall(connection):
        committing.set()
        go_on.wait(30)

    def is_waiting():
        with ledger.db.reading() as tx:
            return tx.first(sa.text("SELECT 1 FROM pg_locks WHERE NOT granted"))

    with closing(Ledger(ledger_url)) as slow, watcher.feed(ADMIN, 0) as feed:
        sa.event.listen(slow.db.engine, "commit", stall)
        reading = asyncio.create_task(ids_until(feed, 2))
        first = asyncio.create_task(asyncio.to_thread(emit, slow, 1))
        await eventually(committing.is_set)
        second = asyncio.create_task(asyncio.to_thread(emit, ledger, 1))
        await eventually(lambda: reading.done() or is_waiting())
        go_on.set()
        await asyncio.gather(first, second)
        assert await reading == [1, 2]


class Stream:
    """Reads a response as a browser's EventSource does."""

    def __init__(self, response):
        assert response.status_code == 200
        self.lines = response.aiter_lines()
        self.last_id = None

    async def read(self, until=None):
        """Return the events up to one of this kind, or to the end."""
        events = []
        async with asyncio.timeout(30):
            async for line in self.lines:
                if line.startswith("id: "):
                    self.last_id = line[4:]
                elif line.startswith("data: "):
                    events.append(json.loads(line[6:]))
                elif not line and events and events[-1]["kind"] == until:
                    break
        return events


@asynccontextmanager
async def streaming(stack, headers):
    async with stack.http.stream("GET", "/v1/events", headers=headers) as response:
        yield Stream(response)


async def bearer(stack, name):
    return {"Authorization": f"Bearer {await stack.token(name)}"}


async def cookie(stack, name):
    proof = await sign_in.proof_of_token(stack.runtime, await stack.token(name))
    secret, _ = await sign_in.begin_session(stack.runtime, proof)
    return {"Cookie": f"{stack.settings.cookie_name('session')}={secret}"}


def checks_of(stack):
    """A growing list of the API's queries that check a credential, or what a viewer sees."""
    statements = []

    @sa.event.listens_for(stack.ledger.db.engine, "before_cursor_execute")
    def note(connection, cursor, statement, *rest):
        if any(f"FROM {table}" in statement for table in ("tokens", "links", "audience")):
            statements.append(statement)

    return statements


def waiters(stack):
    watcher = stack.runtime.watcher
    return len(set().union(*watcher._by_id.values(), *watcher._by_relation.values()))


CROWD = [f"person-{n}" for n in range(20)]


async def test_a_run_makes_no_query_for_those_whom_it_does_not_concern(sayso, shop):
    rules = [{"tool": "refund", "effect": "ask", "approvers": ["finance"]}]
    people = PEOPLE | {name: {} for name in CROWD}
    stack = await sayso(shop.agent(REFUND), rules=rules, people=people)
    async with AsyncExitStack() as held:
        for name in CROWD:
            for credential in (bearer, cookie):
                await held.enter_async_context(streaming(stack, await credential(stack, name)))
            held.callback(asyncio.create_task(stack.get("/v1/requests", name, wait=60)).cancel)
        witness = await held.enter_async_context(streaming(stack, await bearer(stack, "ana")))
        await eventually(lambda: waiters(stack) == 3 * len(CROWD) + 1)
        await stack.start()
        request_id = (await witness.read("request.opened"))[-1]["request_id"]

        checks = checks_of(stack)
        await stack.signal(await stack.request({"id": request_id}), "approve", by="ben")
        await witness.read("run.completed")
        assert len(checks) < len(CROWD)


async def test_streams_that_get_the_same_event_share_their_queries(sayso):
    stack = await sayso(people={name: {"admin": True} for name in CROWD})
    async with AsyncExitStack() as held:
        streams = [
            await held.enter_async_context(streaming(stack, await credential(stack, name)))
            for name in CROWD
            for credential in (bearer, cookie)
        ]
        for _ in range(2):  # By the second, none is still catching up.
            checks = checks_of(stack)
            emit(stack.ledger, 1)
            for stream in streams:
                assert len(await stream.read("run.reset")) == 1
        assert len(checks) < len(CROWD)
    await eventually(lambda: waiters(stack) == 0)


@pytest.mark.parametrize("credential", [bearer, cookie])
async def test_no_event_from_after_a_revocation_is_sent(sayso, credential):
    stack = await sayso()
    async with streaming(stack, await credential(stack, "ana")) as stream:
        emit(stack.ledger, 1)
        await stream.read("run.reset")
        await stack.worker_runtime.ledger.tokens.revoke("ana")
        emit(stack.ledger, 1)
        assert await stream.read() == []


async def test_an_idle_stream_is_kept_alive_until_its_credential_ends(sayso, monkeypatch):
    monkeypatch.setattr("sayso.runtime.live.watcher._PULSE_SECONDS", 0.05)
    stack = await sayso()
    session = await cookie(stack, "cy")
    async with (
        streaming(stack, await bearer(stack, "ben")) as revoked,
        streaming(stack, session) as signed_out,
        streaming(stack, await bearer(stack, "cy")) as kept,
    ):
        await stack.ledger.tokens.revoke("ben")
        await sign_in.end_session(stack.runtime, session["Cookie"].partition("=")[2])
        assert await revoked.read() == await signed_out.read() == []
        assert [await anext(kept.lines) for _ in range(40)].count(": ping") == 19


async def test_a_stream_that_an_outage_ends_before_any_event_resumes_with_no_loss(sayso, postgres):
    stack = await sayso(database_url=(url := postgres.new_database()))
    headers = await bearer(stack, "ana")
    emit(stack.ledger, 2)
    async with streaming(stack, headers) as stream:
        waiting = asyncio.create_task(stack.get("/v1/requests", wait=50))
        await eventually(lambda: waiters(stack) == 2)
        with postgres.unreachable(url):
            assert await stream.read() == []
            assert (await asyncio.wait_for(waiting, 20)).status_code == 503
    emit(stack.ledger, 1)
    async with streaming(stack, headers | {"Last-Event-ID": stream.last_id}) as stream:
        assert [event["id"] for event in await stream.read("run.reset")] == [3]


async def test_a_list_that_waits_hears_of_an_edit_that_brings_a_request_to_it(sayso, shop):
    rules = [
        {"name": "any", "tool": "refund", "effect": "ask", "approvers": ["finance"]},
        {"name": "large", "when": "args.amount > 1000", "effect": "ask", "approvers": ["dee"]},
    ]
    stack = await sayso(shop.agent(REFUND), rules=rules)
    request = await stack.pending(await stack.start())
    waiting = asyncio.create_task(stack.read("/v1/requests", "dee", status="pending", wait=50))
    await eventually(lambda: waiters(stack))
    await stack.approve(request, "ben", arguments={"order_id": "A1", "amount": 5000})
    assert [each["id"] for each in (await asyncio.wait_for(waiting, 20))["items"]] == [
        request["id"]
    ]


async def test_a_client_that_stops_reading_holds_up_nobody_and_is_let_go(sayso):
    stack = await sayso()
    headers, bulky = await bearer(stack, "ana"), timeline.call_ended("c", "t", "failed", "x" * 9999)
    async with streaming(stack, headers) as quick, streaming(stack, headers):
        await eventually(lambda: waiters(stack) == 2)
        # This is more than the sockets between them can hold.
        with stack.ledger.db.writing() as tx:
            for entry in [bulky] * 2000 + [timeline.RUN_RESET]:
                tx.emit(entry, "run")
        assert [event["id"] for event in await quick.read("run.reset")] == list(range(1, 2002))
        feeds = stack.runtime.watcher._by_relation[ADMINS]
        assert sorted(feed._after < 2001 for feed in feeds) == [False, True]
    await eventually(lambda: waiters(stack) == 0, 10)


async def test_a_long_poll_ends_when_its_client_goes(sayso, shop, caplog):
    stack = await sayso(shop.agent(REFUND))
    request = await stack.pending(run := await stack.start())
    approved = await stack.pending(await stack.start())
    await stack.stop_worker()
    await stack.start_worker(no_remote_activities=True)
    await stack.approve(approved)
    assert (await stack.request(approved, wait=30))["status"] == "approved"
    last = (await stack.events(run))[-1]["id"]
    polls = asyncio.gather(
        stack.get(f"/v1/runs/{run}", wait=300),
        stack.get(f"/v1/runs/{run}/events", cursor=last, wait=300),
        stack.get("/v1/requests", status="rejected", wait=300),
        stack.get(f"/v1/requests/{request['id']}", wait=300),
        stack.get(f"/v1/requests/{approved['id']}", wait_call=300),
    )
    await eventually(lambda: waiters(stack) == 5)
    polls.cancel()
    await eventually(lambda: waiters(stack) == 0, 10)
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
