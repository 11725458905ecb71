"""Writes that share a commit."""

import asyncio
from contextlib import closing

import sqlalchemy as sa

from sayso.ledger.db import schema
from sayso.ledger.db.database import Database, Store
from sayso.ledger.db.grouping import writes_in_groups
from sayso.ledger.db.migrate import migrate


class Counters(Store):
    @writes_in_groups(lambda name: name)
    def count(self, tx, name):
        tx.count(name, "")
        if name == "bad":
            raise ValueError(name)
        return name, tx


async def test_writes_that_wait_together_share_a_commit_and_one_that_fails_fails_alone(ledger_url):
    with closing(Database(ledger_url)) as db:
        migrate(db)
        count = Counters(db).count
        (first, tx), (second, other) = await asyncio.gather(count("b"), count("a"))
        assert (first, second) == ("b", "a") and tx is other

        good, bad = await asyncio.gather(count("a"), count("bad"), return_exceptions=True)
        assert good[0] == "a" and isinstance(bad, ValueError)
        with db.reading() as tx:
            totals = dict(tx.execute(sa.select(*schema.totals.c["name", "total"])).all())
        assert (totals["a"], totals["b"], totals.get("bad")) == (2, 1, None)
