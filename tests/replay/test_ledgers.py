"""Ledgers that earlier releases wrote must open under this one, whole."""

import sqlite3
from base64 import b64decode
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from runpy import run_path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.operations import Operations
from temporalio.api.common.v1 import Payload

from sayso.activities.conversation import Conversation
from sayso.core.ids import execution_id
from sayso.core.people.principals import Principal
from sayso.core.requests.notices import Notice
from sayso.core.wire.activity_payloads import Position
from sayso.core.wire.names import RUN_WORKFLOW, WORKFLOW_FORMAT
from sayso.ledger import Ledger
from sayso.ledger.audit.export import Audit
from sayso.ledger.audit.signed_exports import ExportCheck
from sayso.ledger.audit.verifying import Verification
from sayso.ledger.db import schema
from sayso.ledger.db.crypto_keys import Keys, SigningKey
from sayso.ledger.db.migrate import MIGRATIONS, WORKFLOW_FORMAT_ROW, known_revisions
from sayso.ledger.runs.runs import secrets_of
from sayso.runtime.temporal.codecs import EncryptionCodec
from tests.replay.record import HERE, RECORDED_KEY, RELEASED, ledger_path
from tests.replay.world import World

DUMPS = sorted((HERE / "ledgers").glob("*.sql"))
BOOLEANS = ("untouched", "delegable", "is_private", "wants_answer", "is_late", "is_read")
each_dump = pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)


def rows_of(dump):
    with closing(sqlite3.connect(":memory:")) as old:
        old.executescript(dump.read_text())
        old.row_factory = sqlite3.Row
        tables = [
            row[0] for row in old.execute("SELECT name FROM sqlite_master WHERE type='table'")
        ]
        return {name: list(map(dict, old.execute(f"SELECT * FROM {name}"))) for name in tables}


def restore(dump, url):
    """At the dump's own schema, for this release to migrate."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as old:
            old.executescript(dump.read_text())
        return
    with closing(Ledger(url)) as ledger, ledger.db.writing() as tx:
        alembic = Config(attributes={"connection": tx.connection})
        alembic.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(alembic, dump.stem)
        tx.execute(sa.text("SET LOCAL timezone = 'UTC'"))
        for table, rows in rows_of(dump).items():
            if table != "sayso_version":
                tx.execute(sa.text(f"DELETE FROM {table}"))  # The migration may have added a row.
                marks = ", ".join(f"%({column})s" for column in rows[0])
                for row in rows:  # SQLite has these as numbers.
                    row |= {k: bool(row[k]) for k in BOOLEANS if row.get(k) is not None}
                insert = f"INSERT INTO {table} ({', '.join(rows[0])}) VALUES ({marks})"
                tx.connection.exec_driver_sql(insert, rows)
        tx.execute(sa.text("SELECT setval('events_id_seq', max(id)) FROM events"))


def test_this_schema_has_a_committed_ledger_with_rows_in_every_table():
    assert ledger_path(HERE) in DUMPS, "Run `python -m tests.replay.record`, and commit it."
    filled = {table for table, rows in rows_of(ledger_path(HERE)).items() if rows}
    assert filled == {*schema.metadata.tables, "sayso_version"}


@each_dump
async def test_a_committed_ledger_opens_and_every_record_reads(dump, database_url):
    restore(dump, database_url)
    old, now = rows_of(dump), datetime.now(UTC)

    def ids(table):
        return sorted(row["id"] for row in old[table])

    def ids_of(records):
        return sorted(record.id for record in records)

    with closing(
        Ledger(database_url, Keys(RECORDED_KEY), signer := SigningKey(RECORDED_KEY))
    ) as ledger:
        assert await ledger.migrate() == (dump.stem, known_revisions()[-1])
        with ledger.db.reading() as tx:
            for name, table in schema.metadata.tables.items():
                rows = tx.execute(table.select()).all()
                if name == "large_values":  # Each owner of a value has got a copy.
                    assert {row.ref for row in rows} == {row["ref"] for row in old[name]}
                elif name == "ledger_identity":  # It has got a key beside its id, if it had none.
                    assert len(rows) == 2
                elif name == "versions":
                    assert {row.id for row in rows} == {
                        WORKFLOW_FORMAT_ROW,
                        *(row["id"] for row in old.get(name, ())),
                    }
                elif name in old or name not in ("chain", "encryption_keys", "totals", "run_texts"):
                    assert len(rows) == len(old.get(name, ())), name
        is_moved = await ledger.upgrades.workflow_format() == WORKFLOW_FORMAT
        assert is_moved == (dump == ledger_path(HERE))
        assert list(Verification(ledger.db, [signer.public]).faults()) == []

        admin = Principal(name="ana", admin=True)
        assert ids_of((await ledger.runs.list()).items) == ids("runs")
        assert ids_of((await ledger.requests.list()).items) == ids("requests")
        assert ids_of(await ledger.events.list()) == ids("events")
        assert ids_of((await ledger.grants.list(admin, now, 50, None)).items) == ids("grants")
        assert ids_of(await ledger.tokens.list()) == ids("tokens")
        assert ids_of(await ledger.processes.get(ids("processes"))) == ids("processes")
        assert len([each async for each in Audit(ledger.db).records()]) == len(old["calls"])
        for row in old["calls"]:
            assert (await ledger.values.subject(row["subject"])).shown.agent == row["agent"]
        for row in old["runs"]:
            if row.get("erased_at"):
                continue
            transcript = await ledger.transcripts.page(row["id"], 500, None)
            own = [m for m in transcript if (m.run_id, m.role) == (row["id"], "assistant")]
            taken = sum(turn["run_id"] == row["id"] for turn in old["turns"])
            whole = await ledger.turns.progress(Position(run_id=row["id"], agent=""), (0, 0))
            assert (len(own), Conversation().plus(whole.past.entries).turns) == (taken, taken)
        for row in old["receipts"]:
            key = row["request_id"], row["voter"], row["decision_id"]
            assert (await ledger.requests.with_receipt(*key))[1].by == row["voter"]
        for row in old["deliveries"]:
            assert row["id"] in await ledger.deliveries.for_channel(Notice.model_validate(row))
        for row in old["executions"]:
            # What ran under the old release stays spent: a new claim would have the same id.
            assert row["id"] == execution_id(row["call_id"], 0)
            position = Position(run_id="any", agent="any")
            assert await ledger.claims.job(position, row["call_id"], None) is None


@pytest.mark.parametrize("revision", RELEASED.values())
async def test_a_released_ledger_gives_a_signed_export_of_every_call(
    revision, database_url, tmp_path, cli, monkeypatch
):
    restore(dump := HERE / "ledgers" / f"{revision}.sql", database_url)
    keys = dict.fromkeys(("SAYSO_ENCRYPTION_KEYS", "SAYSO_SIGNING_KEY"), RECORDED_KEY)
    for name, value in {"SAYSO_DATABASE_URL": database_url, **keys}.items():
        monkeypatch.setenv(name, value)
    (export := tmp_path / "export").write_text((await cli("audit", "export")).out)
    check = ExportCheck(export, [SigningKey(RECORDED_KEY).public])
    assert (list(check.faults()), check.ledger_faults) == ([], 0)
    assert f"Intact: {len(rows_of(dump)['calls'])} records" in check.summary()


@each_dump
async def test_a_run_that_was_recorded_as_waiting_goes_on(dump, database_url, sayso):
    """A server cannot be handed a history. So this does what a reset to its first event does."""
    restore(dump, database_url)
    world, run = World(), "waiting-edited"
    keys = {"encryption_keys": RECORDED_KEY, "signing_key": RECORDED_KEY}
    stack = await sayso(world.agent, database_url=database_url, settings=keys)
    await stack.stop_worker()
    (request,) = (await stack.ledger.requests.list(run_id=run)).items
    assert (request.status, request.rules[0].votes) == ("pending", ("ben",))

    start, queue = {"agent": "support", "ledger": stack.ledger.id}, stack.settings.task_queue
    await stack.temporal.start_workflow(RUN_WORKFLOW, start, id=run, task_queue=queue)
    # Queued in time for the migration, so that this holds however old the recording is.
    in_time = (request.opened_at + timedelta(minutes=1)).isoformat()
    stamp = {"groups": ["finance"], "at": in_time, "via": "api", "decision_id": "last"}
    await stack.signal(dict(request), "approve", by="cy", revision=2, **stamp)
    await stack.ledger.upgrades.set_workflow_format(WORKFLOW_FORMAT - 1)
    await stack.start_worker()

    assert "Refunded 120." in (await stack.ended(run))["output"]
    assert world.refunds == [120]
    client = await stack.runtime.temporal.client()
    assert (await client.get_workflow_handle(run).result())["status"] == "completed"


async def test_requests_of_the_first_release_gain_search_revisions_and_results(database_url):
    restore(DUMPS[0], database_url)
    with closing(Ledger(database_url)) as ledger:
        await ledger.migrate()

        async def found(q):
            return (await ledger.requests.list(q=q)).items

        (edited,) = await found('"waiting-edited" "amount 120.0" finance edited')
        (revision,) = edited.revisions
        (change,) = revision.changes
        assert (revision.by, change.before, change.after) == ("ben", 300, 120)
        assert await found('"amount 12"') == []
        done = await found('done "Refunded 300"')
        assert done and {(r.call_status, r.call_result) for r in done} == {
            ("succeeded", "Refunded 300.")
        }


@pytest.mark.parametrize("revision", RELEASED.values())
async def test_what_a_release_stored_is_found_by_search(revision, database_url):
    restore(HERE / "ledgers" / f"{revision}.sql", database_url)
    with closing(Ledger(database_url, Keys(RECORDED_KEY))) as ledger:
        await ledger.migrate()
        runs = (await ledger.runs.list()).items
        for run in runs:
            texts = [run.id, run.agent, run.input, run.output, run.error, *run.context.values()]
            texts += (e.data.get("result") for e in await ledger.events.list(run_id=run.id))
            for text in filter(None, texts):
                assert run in (await ledger.runs.list(q=str(text))).items, text
        assert 0 < len(await ledger.runs.list(q='"Refunded 300" $300.00')) < len(runs)
        assert [r.run_id for r in await ledger.requests.list(q="edited $120")] == ["waiting-edited"]
        with ledger.db.reading() as tx:
            stored = tx.execute(sa.text("SELECT search FROM run_texts")).scalars().all()
        assert {text[:5] for text in stored} == {"\x01enc:"}


async def test_a_released_chain_of_follow_ups_is_a_conversation_that_keeps_its_secrets(
    database_url, tmp_path
):
    more = """
    UPDATE turns SET secrets = '["hunter22"]' WHERE run_id = 'follow-up' AND step = 0;
    UPDATE runs SET continues = 'run_e8893995a300405f9618' WHERE id = 'failed';
    """
    dump = tmp_path / "0006.sql"
    dump.write_text((HERE / "ledgers" / dump.name).read_text() + more)
    restore(dump, database_url)
    with closing(Ledger(database_url, Keys(RECORDED_KEY))) as ledger:
        await ledger.migrate()
        with ledger.db.reading() as tx:
            later = sa.select(schema.runs.c.id).filter_by(first_id="follow-up")
            assert {*tx.execute(later).scalars()} == {"run_e8893995a300405f9618", "failed"}
            assert secrets_of(tx, "failed") == ("hunter22",)
        assert (await ledger.runs.usage("follow-up")).cost_usd is None


async def test_a_payload_that_was_encrypted_for_a_history_still_opens():
    metadata = {"encoding": b"binary/sayso-encrypted", "encryption-key-id": b"1233b0cd"}
    data = b64decode(
        "pIFfOUJlMUl8MbGaLn7TK/L2Xv6K//WsbK70ez8pEss06prmmLjZCxnCK30iyD4G2OimpOGxHFdrOyJf"
    )
    codec = EncryptionCodec(Keys(RECORDED_KEY))
    (opened,) = await codec.decode([Payload(metadata=metadata, data=data)])
    assert (opened.metadata["encoding"], opened.data) == (b"json/plain", b'"kept"')


async def test_the_migration_counts_the_totals_that_workers_would_have(database_url):
    """This dump has totals that its workers kept. They are dropped, and counted again."""
    restore(HERE / "ledgers" / "0006.sql", database_url)
    with closing(Ledger(database_url, Keys(RECORDED_KEY))) as ledger:
        kept = await ledger.metrics.counts()
        with ledger.db.writing() as tx:
            tx.execute(schema.totals.delete())
            with Operations.context(MigrationContext.configure(tx.connection)):
                migration = run_path(MIGRATIONS / "versions" / "0006_totals_and_search.py")
                migration["_count_what_is_there"](ledger.db.is_sqlite)
        counted = await ledger.metrics.counts()
    # The dump has one approval that changed facts reopened, which only its worker saw twice.
    assert kept.requests == Counter(counted.requests) + Counter({("approval", "approved"): 1})
    assert kept.decided_within == [n + 1 for n in counted.decided_within]
    assert 0 < counted.decided_seconds <= kept.decided_seconds
    assert (counted.calls, counted.usage) == (kept.calls, kept.usage)
    assert kept.calls["succeeded"] > 5
    assert min(usage.requests for usage in kept.usage.values()) > 0
