"""How a process on PostgreSQL hears of the events that another commits."""

import asyncio
from contextlib import AsyncExitStack, ExitStack, closing

import psycopg
import pytest
import sqlalchemy as sa

from sayso.core.runs import timeline
from sayso.ledger import Ledger
from sayso.runtime.live.watcher import EventWatcher
from tests.support.stack import eventually

LISTENERS = "FROM pg_stat_activity WHERE query LIKE 'LISTEN %' AND datname = current_database()"


@pytest.fixture
def url(request):
    return request.getfixturevalue(getattr(request, "param", "postgres")).new_database()


@pytest.fixture
async def ledgers(url):
    """Two, as two processes would have."""
    async with AsyncExitStack() as stack:
        here, there = (stack.enter_context(closing(Ledger(url))) for _ in range(2))
        await here.migrate()
        yield here, there


def select(ledger, what):
    with ledger.db.reading() as tx:
        return tx.execute(sa.text(f"SELECT {what} {LISTENERS}")).scalars().all()


async def hears(watcher, there):
    with watcher.watching("run_1") as news:
        await there.events.add(timeline.RUN_RESET, "run_1")
        await asyncio.wait_for(news.wait(), 20)


async def test_a_commit_is_heard_with_no_poll(ledgers, monkeypatch):
    monkeypatch.setattr("sayso.runtime.live.watcher._SLOW_POLL_SECONDS", 3600)
    here, there = ledgers
    async with (watcher := EventWatcher(here)).running():
        await eventually(lambda: select(there, "pid"))
        # The first may be found by the look that follows connecting.
        for _ in range(3):
            await hears(watcher, there)


async def test_a_broken_connection_listens_again(ledgers):
    here, there = ledgers
    async with (watcher := EventWatcher(here)).running():
        first = await eventually(lambda: select(there, "pid"))
        select(there, "pg_terminate_backend(pid)")
        await hears(watcher, there)
        await eventually(lambda: set(select(there, "pid")) - set(first))


async def test_the_poll_finds_a_commit_that_was_not_announced(ledgers, monkeypatch):
    async def deaf(on_events):
        on_events()
        await asyncio.Event().wait()

    here, there = ledgers
    monkeypatch.setattr(here.db, "listen", deaf)
    monkeypatch.setattr("sayso.runtime.live.watcher._SLOW_POLL_SECONDS", 0.2)
    async with (watcher := EventWatcher(here)).running():
        for _ in range(2):
            await hears(watcher, there)


@pytest.mark.parametrize("url", ["pgbouncer"], indirect=True)
async def test_behind_a_pooler_a_commit_does_not_wait_for_the_slow_poll(ledgers, monkeypatch):
    monkeypatch.setattr("sayso.runtime.live.watcher._SLOW_POLL_SECONDS", 3600)
    here, there = ledgers
    async with (watcher := EventWatcher(here)).running():
        for _ in range(5):
            await hears(watcher, there)


@pytest.mark.parametrize("url", ["pgbouncer"], indirect=True)
async def test_a_poolers_sessions_are_left_as_they_were_found(ledgers, url):
    here, there = ledgers
    async with (watcher := EventWatcher(here)).running():
        for _ in range(8):
            await hears(watcher, there)
    leftovers = """
        SELECT name FROM pg_settings WHERE name LIKE '%timeout' AND setting <> reset_val
        UNION SELECT statement FROM pg_prepared_statements
        UNION SELECT pg_listening_channels()
        UNION SELECT name FROM pg_cursors
        UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
    """
    with ExitStack() as stack:
        # Each stays in its transaction, so together they have all of the pool's sessions.
        sessions = [stack.enter_context(psycopg.connect(url)) for _ in range(4)]
        assert [session.execute(leftovers).fetchall() for session in sessions] == [[]] * 4


async def test_it_listens_with_the_options_in_the_address(url):
    with closing(Ledger(f"{url}?connect_timeout=10&application_name=mine")) as ledger:
        await ledger.migrate()
        async with EventWatcher(ledger).running():
            assert await eventually(lambda: select(ledger, "application_name"), 10) == ["mine"]


async def test_it_goes_on_when_the_ledger_falls_back_to_earlier_ids(ledgers):
    """A standby that takes over may lack the last commits."""
    here, there = ledgers
    async with (watcher := EventWatcher(here)).running():
        for _ in range(3):
            await hears(watcher, there)
        with watcher.watching("run_2") as news:
            with there.db.writing() as tx:
                tx.execute(sa.text("TRUNCATE events RESTART IDENTITY"))
            await asyncio.wait_for(news.wait(), 20)
        await hears(watcher, there)
