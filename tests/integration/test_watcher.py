"""How a process on PostgreSQL hears of the events that another commits."""

import asyncio
from contextlib import AsyncExitStack, closing

import pytest
import sqlalchemy as sa

from sayso.core import timeline
from sayso.ledger import Ledger
from sayso.runtime.watcher import EventWatcher
from tests.support.stack import eventually

LISTENERS = "FROM pg_stat_activity WHERE query LIKE 'LISTEN %' AND datname = current_database()"


@pytest.fixture
async def ledgers(postgres):
    """Two, as two processes would have."""
    url = postgres.new_database()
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
    monkeypatch.setattr("sayso.runtime.watcher._SLOW_POLL_SECONDS", 3600)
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
    """A pooler in transaction mode takes LISTEN, and then delivers nothing."""
    here, there = ledgers
    monkeypatch.setattr(here.db, "listen", lambda on_events: asyncio.Event().wait())
    async with (watcher := EventWatcher(here)).running():
        await hears(watcher, there)
