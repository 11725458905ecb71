"""Connections and transactions, and the decorators that turn a store's methods into them."""

import asyncio
import functools
import sqlite3
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from sayso.core.errors import ConfigError, Unavailable
from sayso.core.runs import Event
from sayso.core.timeline import Entry
from sayso.ledger import schema

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S", bound="Store")

_THREADS = 8
_READ_SECONDS = 5
_WRITE_SECONDS = 20
_IDLE_MILLISECONDS = 10_000
_TIMEOUTS: dict[str, Any] = {"connect_timeout": 3, "tcp_user_timeout": 15_000}
_ENGINE = {"pool_size": _THREADS, "hide_parameters": True}
_CHANNEL = "sayso_events"
_INSERT_EVENT = schema.events.insert()
# The lock makes ids commit in order. Otherwise a reader that resumes from one would skip events.
_LOCK_AND_NOTIFY = sa.text(
    f"SELECT pg_advisory_xact_lock({0x5A750001}), pg_notify('{_CHANNEL}', '')"
)


class Tx:
    """One transaction. The events that it emits are inserted last, just before the commit."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.execute = connection.execute
        self.now = datetime.now(UTC)
        self.events: list[Event] = []

    def first(self, query: sa.Executable, **parameters: Any) -> Any:
        return self.execute(query, parameters).first()

    def insert_new(self, table: sa.Table, **row: Any) -> bool:
        """Insert unless the key is taken. True if this call made the row."""
        statement = _insert_new(self.connection.dialect.name, table)
        return self.execute(statement, row).first() is not None

    def insert_missing(self, table: sa.Table, rows: list[dict[str, Any]]) -> None:
        """Insert the rows whose keys are not taken, in one statement."""
        self.execute(_insert_new(self.connection.dialect.name, table), rows)

    def update(self, table: sa.Table, id: str, /, **changes: Any) -> None:
        self.execute(_update(table), {"row_id": id, **changes})

    def emit(self, entry: Entry, run_id: str | None, request_id: str | None = None) -> None:
        self.events.append(entry.event(self.now, run_id, request_id))


# Building a statement costs more than running it, so the hot ones are built once.
@functools.cache
def _insert_new(dialect: str, table: sa.Table) -> sa.Executable:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    return insert.on_conflict_do_nothing().returning(*table.primary_key)


@functools.cache
def _update(table: sa.Table) -> sa.Executable:
    return table.update().where(table.c.id == sa.bindparam("row_id"))


Query = Callable[Concatenate[S, Tx, P], R]
Awaited = Callable[Concatenate[S, P], Coroutine[Any, Any, R]]


class Database:
    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.place = self.url.set(query={}).render_as_string(hide_password=True)
        self.engine = _sqlite_engine(self.url) if self.is_sqlite else _postgres_engine(self.url)
        self.listeners: list[Callable[[list[Event]], None]] = []
        """Called, on a ledger thread, after this process commits events."""
        self.readers = ThreadPoolExecutor(_THREADS, "ledger")
        # SQLite waits for a busy writer by sleeping, so its writers queue for one thread.
        self.writers = ThreadPoolExecutor(1, "ledger") if self.is_sqlite else self.readers

    @contextmanager
    def reading(self) -> Iterator[Tx]:
        try:
            with self.engine.connect() as connection:
                yield Tx(connection)
        except sa.exc.DBAPIError as error:
            lost = isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
            lost = lost or error.connection_invalidated
            if not lost and type(error.orig) is not sqlite3.DatabaseError:
                raise
            raise self._unreachable(str(error.orig).partition("\n")[0]) from error

    @contextmanager
    def writing(self) -> Iterator[Tx]:
        with self.reading() as tx:
            if self.is_sqlite:
                tx.connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield tx
            if tx.events:
                if not self.is_sqlite:
                    tx.execute(_LOCK_AND_NOTIFY)
                tx.execute(_INSERT_EVENT, [event.model_dump(exclude={"id"}) for event in tx.events])
            tx.connection.commit()
        for listener in list(self.listeners) if tx.events else ():
            listener(tx.events)

    async def listen(self, on_events: Callable[[], None]) -> None:
        """Call `on_events` after any process commits events to PostgreSQL, until cancelled."""
        import psycopg

        _, options = self.engine.dialect.create_connect_args(self.url)
        try:
            connecting = psycopg.AsyncConnection.connect(autocommit=True, **options, **_TIMEOUTS)
            async with await connecting as connection:
                await connection.execute(f"LISTEN {_CHANNEL}")
                on_events()  # For those that were committed while nobody listened.
                async for _ in connection.notifies():
                    on_events()
        except psycopg.OperationalError as error:
            raise self._unreachable(str(error).partition("\n")[0]) from error

    async def run(self, work: Callable[[], R], threads: Executor, timeout: float | None) -> R:
        """Run blocking work off the event loop. After a timeout it may still commit."""
        try:
            async with asyncio.timeout(timeout):
                return await asyncio.get_running_loop().run_in_executor(threads, work)
        except TimeoutError:
            raise self._unreachable(f"no answer in {timeout} s") from None

    def close(self) -> None:
        for threads in (self.readers, self.writers):
            threads.shutdown(wait=False, cancel_futures=True)
        self.engine.dispose()

    def _unreachable(self, cause: str) -> Unavailable:
        return Unavailable(f"The ledger at {self.place} is unreachable: {cause}")


class Store:
    """One family of queries. Its decorated methods take a `Tx`; callers await them without."""

    def __init__(self, db: Database) -> None:
        self.db = db


def reads(method: Query[S, P, R]) -> Awaited[S, P, R]:
    return _transactional(method, write=False)


def writes(method: Query[S, P, R]) -> Awaited[S, P, R]:
    return _transactional(method, write=True)


def _transactional(method: Query[S, P, R], *, write: bool) -> Awaited[S, P, R]:
    async def call(store: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        db = store.db

        def work() -> R:
            with db.writing() if write else db.reading() as tx:
                return method(store, tx, *args, **kwargs)

        threads, timeout = (db.writers, _WRITE_SECONDS) if write else (db.readers, _READ_SECONDS)
        return await db.run(work, threads, timeout)

    return call


def _parse(text: str) -> sa.URL:
    repair = "Set SAYSO_DATABASE_URL to postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH."
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise ConfigError(f"The ledger's address is not a URL. {repair}") from None
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise ConfigError(f"The ledger must be PostgreSQL or a SQLite file, not {backend}. {repair}")


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    path = Path(str(url.database))
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # It holds real arguments. Opening a file that exists would drop SQLite's locks on it.
        if not path.exists():
            path.touch(mode=0o600)
    except OSError as error:
        raise ConfigError(f"Cannot create the ledger at {path}: {error.strerror}.") from None
    options = {"isolation_level": None, "timeout": _WRITE_SECONDS}
    engine = sa.create_engine(url, connect_args=options, **_ENGINE)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, record: object) -> None:
        connection.execute("PRAGMA synchronous=FULL")

    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url, connect_args=_TIMEOUTS, pool_pre_ping=True, **_ENGINE)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, record: object) -> None:
        # A process that freezes in a transaction would otherwise hold up every other writer.
        connection.execute(f"SET idle_in_transaction_session_timeout = {_IDLE_MILLISECONDS}")
        connection.commit()
        # A pooler can lend out the connection that ran LISTEN. psycopg would hoard what it hears.
        connection.add_notify_handler(lambda notification: None)

    return engine
