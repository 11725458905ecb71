"""Which of a database's failures are outages, and how the ledger comes back from them."""

import asyncio
import sqlite3
from contextlib import ExitStack, closing, contextmanager, suppress

import psutil
import psycopg
import pytest
import sqlalchemy as sa

from sayso.core.errors import Unavailable
from sayso.ledger import Ledger
from tests.support.servers import Postgres
from tests.support.shop import REFUND
from tests.support.stack import eventually

OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def operator(url):
    """Runs SQL in a session that the ledger's troubles do not reach."""
    with psycopg.connect(url, autocommit=True) as connection:
        yield lambda sql: connection.execute(sql.replace("$DATABASE", connection.info.dbname))


@pytest.fixture
async def ledger(url):
    with closing(Ledger(url)) as ledger:
        await ledger.migrate()
        yield ledger


@pytest.fixture
async def on_file(tmp_path):
    with closing(Ledger(f"sqlite:///{tmp_path}/ledger.db")) as ledger:
        await ledger.migrate()
        yield ledger


def fill_pool(ledger):
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(ledger.db.reading()).execute(sa.text("SELECT 1"))


def start_sessions_with(operator, setting):
    operator(f"ALTER DATABASE $DATABASE SET {setting}")
    operator(f"SELECT pg_terminate_backend(pid, 10000) {OTHERS}")


def fail(ledger, sql, parameters=None):
    with pytest.raises(Exception) as raised, ledger.db.writing() as tx:
        tx.connection.exec_driver_sql(sql, parameters)
    return raised.type


async def can_write(ledger):
    with suppress(Unavailable):
        return await ledger.tokens.create("ana")


async def test_postgresqls_errors_are_outages_only_if_a_retry_may_mend_them(ledger):
    passing = {
        "read_only_sql_transaction",
        "admin_shutdown",
        "crash_shutdown",
        "cannot_connect_now",
        "too_many_connections",
        "disk_full",
        "out_of_memory",
        "io_error",
        "lock_not_available",
        "query_canceled",
        "serialization_failure",
        "deadlock_detected",
        "connection_failure",
    }
    lasting = {
        "program_limit_exceeded",
        "statement_too_complex",
        "configuration_limit_exceeded",
        "object_not_in_prerequisite_state",
        "undefined_file",
        "undefined_table",
        "insufficient_privilege",
        "unique_violation",
        "in_failed_sql_transaction",
        "data_corrupted",
    }
    raised = {name: fail(ledger, f"DO $$ BEGIN RAISE {name}; END $$") for name in passing | lasting}
    assert {name for name, kind in raised.items() if kind is Unavailable} == passing


async def test_a_statement_that_the_driver_can_never_send_is_no_outage(ledger):
    values = (1,) * 70_000
    sql = f"SELECT 1 IN ({','.join(['%s'] * len(values))})"
    assert fail(ledger, sql, values) is sa.exc.OperationalError


async def test_a_write_after_a_read_only_one_goes_to_a_new_connection(ledger, operator):
    start_sessions_with(operator, "default_transaction_read_only = on")
    fill_pool(ledger)
    # As when the address is moved to the new primary: only new sessions can write.
    operator("ALTER DATABASE $DATABASE RESET ALL")
    with pytest.raises(Unavailable, match="read-only transaction"):
        await ledger.tokens.create("ana")
    assert await ledger.tokens.create("ana")


async def test_a_read_on_a_connection_that_broke_in_the_pool_is_made_again(ledger, operator):
    await asyncio.gather(*(ledger.events.last_id() for _ in range(20)))
    operator(f"SELECT pg_terminate_backend(pid, 10000) {OTHERS}")
    assert await ledger.events.last_id() == 0


async def test_a_read_that_was_given_up_on_does_not_wait_on(ledger, operator, monkeypatch):
    monkeypatch.setattr("sayso.ledger.db.database._READ_SECONDS", 0.3)
    operator("BEGIN; LOCK events")
    with pytest.raises(Unavailable):
        await ledger.events.last_id()
    waiting = "SELECT pid FROM pg_locks WHERE relation = 'events'::regclass AND NOT granted"
    await eventually(lambda: not operator(waiting).fetchall(), 10)


async def test_a_migration_that_meets_an_outage_does_not_blame_the_settings(url, operator):
    start_sessions_with(operator, "default_transaction_read_only = on")
    with closing(Ledger(url)) as ledger, pytest.raises(Unavailable, match="read-only"):
        await ledger.migrate()


async def test_a_wait_outlasts_a_primary_that_became_a_standby(sayso, shop, tmp_path, caplog):
    with Postgres(tmp_path / "postgres") as postgres:
        stack = await sayso(shop.agent(REFUND), database_url=postgres.new_database())
        request = await stack.pending(run := await stack.start())
        await asyncio.to_thread(postgres.demote)

        unready = await stack.http.get("/readyz")
        assert (unready.status_code, "read-only" in unready.json()["detail"]) == (503, True)
        assert (await stack.post("/v1/runs", agent="support", input="Go.")).status_code == 503
        assert (await stack.request(request))["status"] == "pending"
        await stack.signal(request, "approve", by="ana")
        await eventually(lambda: "will be tried again" in caplog.text)
        assert shop.refunds == []

        await asyncio.to_thread(postgres.promote)
        await stack.ended(run)
        assert (await stack.http.get("/readyz")).status_code == 200
        assert shop.refunds == [300]
        assert "Traceback" not in caplog.text
        await stack.close()


async def test_of_several_hosts_the_one_that_takes_writes_can_be_asked_for(url, operator):
    start_sessions_with(operator, "default_transaction_read_only = on")
    address = sa.make_url(url)
    hosts = f"host={address.host}:{address.port}&host={address.host}:{address.port}"
    several = f"postgresql://sayso@/{address.database}?{hosts}&target_session_attrs=read-write"
    with closing(Ledger(several)) as ledger:
        with pytest.raises(Unavailable, match="session is read-only"):
            await ledger.migrate()
        operator("ALTER DATABASE $DATABASE RESET ALL")
        assert (await ledger.migrate())[0] is None


async def test_a_full_server_is_an_outage(url, ledger, operator):
    operator("CREATE ROLE $DATABASE LOGIN CONNECTION LIMIT 0")
    limited = url.replace("sayso@", f"{sa.make_url(url).database}@")
    with closing(Ledger(limited)) as other, pytest.raises(Unavailable, match="too many conn"):
        await other.tokens.list()


@pytest.mark.parametrize("setting", ["lock_timeout", "statement_timeout"])
async def test_the_databases_own_timeouts_stand_and_are_outages(ledger, operator, setting):
    start_sessions_with(operator, f"{setting} = 300")
    operator("BEGIN; LOCK tokens")
    with pytest.raises(Unavailable, match=setting.replace("_", " ")):
        await ledger.tokens.create("ana")


async def test_a_statement_that_was_given_up_on_does_not_wait_on(ledger, operator, monkeypatch):
    monkeypatch.setattr("sayso.ledger.db.database._WRITE_SECONDS", 0.3)
    operator("BEGIN; LOCK tokens")
    with pytest.raises(Unavailable):
        await ledger.tokens.create("ana")
    waiting = "SELECT pid FROM pg_locks WHERE relation = 'tokens'::regclass AND NOT granted"
    await eventually(lambda: not operator(waiting).fetchall(), 10)


@contextmanager
def frozen(operator):
    """Stop the server's side of the ledger's connections. The kernel still acknowledges."""
    backends = [psutil.Process(pid) for (pid,) in operator(f"SELECT pid {OTHERS}")]
    with ExitStack() as stack:
        for backend in backends:
            backend.suspend()
            stack.callback(backend.resume)
        yield


async def test_connections_that_never_answer_do_not_keep_the_threads(ledger, operator, monkeypatch):
    monkeypatch.setattr("sayso.ledger.db.database._WRITE_SECONDS", 0.3)
    monkeypatch.setattr("sayso.ledger.db.postgres._ANSWER_SECONDS", 1)
    fill_pool(ledger)
    with frozen(operator):
        assert not any(await asyncio.gather(*(can_write(ledger) for _ in range(8))))
        await eventually(lambda: can_write(ledger), 15)


async def test_a_server_that_falls_silent_in_a_transaction_is_an_outage(ledger, operator):
    def write():
        with ExitStack() as thaw, ledger.db.writing(timeout=0.3) as tx:
            thaw.enter_context(frozen(operator))
            # Several rows go in psycopg's pipeline mode, which waits in its own way.
            tx.execute(sa.text("SELECT :n"), [{"n": 1}, {"n": 2}])

    with pytest.raises(Unavailable, match="no answer"):
        await asyncio.to_thread(write)
    assert await can_write(ledger)


async def test_a_ledger_that_has_lost_its_tables_is_not_ready(sayso, database_url):
    stack = await sayso(database_url=database_url)
    with stack.ledger.db.writing() as tx:
        tx.execute(sa.text("ALTER TABLE processes RENAME TO mislaid"))
    unready = await stack.http.get("/readyz")
    with stack.ledger.db.writing() as tx:
        tx.execute(sa.text("ALTER TABLE mislaid RENAME TO processes"))
    assert unready.status_code == 503
    assert "cannot be used" in unready.json()["detail"]


async def test_sqlites_lasting_errors_are_no_outages(on_file):
    assert fail(on_file, "SELECT * FROM absent") is sa.exc.OperationalError
    assert fail(on_file, "SELECT abs(-9223372036854775808)") is sa.exc.OperationalError


async def test_a_full_sqlite_file_is_an_outage(on_file):
    with pytest.raises(Unavailable, match="full"), on_file.db.writing() as tx:
        tx.execute(sa.text("PRAGMA max_page_count = 1"))
        tx.execute(sa.text("INSERT INTO large_values (ref, body) VALUES ('a', zeroblob(1000000))"))


async def test_a_locked_sqlite_file_is_an_outage(on_file, monkeypatch):
    monkeypatch.setattr("sayso.ledger.db.database._WRITE_SECONDS", 0.1)
    with closing(Ledger(str(on_file.db.url))) as other, on_file.db.writing():
        assert fail(other, "SELECT 1") is Unavailable


async def test_a_read_only_sqlite_file_is_an_outage_until_it_is_opened_again(on_file):
    def open_read_only(dialect, record, arguments, options):
        # SQLite falls back to this on a file that it may not write. Root may write any.
        return sqlite3.connect(f"file:{arguments[0]}?mode=ro", uri=True, **options)

    on_file.db.engine.dispose()
    sa.event.listen(on_file.db.engine, "do_connect", open_read_only)
    with pytest.raises(Unavailable, match="readonly"):
        await on_file.db.check()
    fill_pool(on_file)
    sa.event.remove(on_file.db.engine, "do_connect", open_read_only)
    assert not await can_write(on_file)
    assert await can_write(on_file)
