"""Connections and transactions, and the decorators that turn a store's methods into them."""

import asyncio
import functools
import sqlite3
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from sayso.core.errors import ConfigError, Unavailable
from sayso.core.runs import Event
from sayso.ledger import schema

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S", bound="Store")

_THREADS = 8
_READ_SECONDS = 5
_WRITE_SECONDS = 20
_IDLE_MILLISECONDS = 10_000
_EVENT_ORDER_LOCK = 0x5A750001


class Tx:
    """One transaction. Events join it last, just before the commit."""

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

    def update(self, table: sa.Table, id: str, /, **changes: Any) -> None:
        self.execute(_update(table), {"row_id": id, **changes})

    def emit(
        self, kind: str, summary: str, run_id: str | None, request_id: str | None, /, **data: Any
    ) -> None:
        where: dict[str, Any] = {"run_id": run_id, "request_id": request_id}
        self.events.append(Event(kind=kind, at=self.now, summary=summary, data=data, **where))


# Building a statement costs more than running it, so the hot ones are built once.
@functools.cache
def _insert_new(dialect: str, table: sa.Table) -> sa.Executable:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    return insert.on_conflict_do_nothing().returning(*table.primary_key)


@functools.cache
def _update(table: sa.Table) -> sa.Executable:
    return table.update().where(table.c.id == sa.bindparam("row_id"))


_INSERT_EVENT = schema.events.insert()


class Database:
    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.place = self.url.set(query={}).render_as_string(hide_password=True)
        self.engine = _sqlite_engine(self.url) if self.is_sqlite else _postgres_engine(self.url)
        self.listeners: list[Callable[[list[Event]], None]] = []
        """Called, on a ledger thread, after this process commits events."""
        self._threads = ThreadPoolExecutor(_THREADS, "ledger")
        self._spare: list[sa.Connection] = []
        # SQLite's own wait for a busy writer is a sleep, so writers here queue on a lock.
        self._writer: AbstractContextManager[Any] = (
            threading.Lock() if self.is_sqlite else nullcontext()
        )

    @contextmanager
    def reading(self) -> Iterator[Tx]:
        with self._connection() as connection:
            yield Tx(connection)

    @contextmanager
    def writing(self) -> Iterator[Tx]:
        with self._writer, self._connection() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            tx = Tx(connection)
            yield tx
            if tx.events:
                if not self.is_sqlite:
                    # Ids must commit in order, or a reader resuming from one would skip events.
                    tx.execute(sa.select(sa.func.pg_advisory_xact_lock(_EVENT_ORDER_LOCK)))
                tx.execute(_INSERT_EVENT, [event.model_dump(exclude={"id"}) for event in tx.events])
            connection.commit()
        for listener in list(self.listeners) if tx.events else ():
            listener(tx.events)

    async def run(self, work: Callable[[], R], timeout: float | None) -> R:
        """Run blocking work off the event loop. After a timeout it may still commit."""
        try:
            async with asyncio.timeout(timeout):
                return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except TimeoutError:
            raise self._unreachable(f"no answer in {timeout} s") from None

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        while self._spare:
            self._spare.pop().close()
        self.engine.dispose()

    @contextmanager
    def _kept(self) -> Iterator[sa.Connection]:
        """SQLite's connections never go stale, and the pool would cost as much as a read."""
        try:
            connection = self._spare.pop()
        except IndexError:
            connection = self.engine.connect()
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        self._spare.append(connection)

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        try:
            with self._kept() if self.is_sqlite else self.engine.connect() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            lost = isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
            lost = lost or error.connection_invalidated
            if not lost and type(error.orig) is not sqlite3.DatabaseError:
                raise
            raise self._unreachable(str(error.orig).partition("\n")[0]) from error

    def _unreachable(self, cause: str) -> Unavailable:
        return Unavailable(f"The ledger at {self.place} is unreachable: {cause}")


class Store:
    """One family of queries. Its decorated methods take a `Tx`; callers await them without."""

    def __init__(self, db: Database) -> None:
        self.db = db


def reads(
    method: Callable[Concatenate[S, Tx, P], R],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, R]]:
    return _transactional(method, Database.reading, _READ_SECONDS)


def looks_up(
    method: Callable[Concatenate[S, Tx, P], R],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, R]]:
    """Reads a few rows by an index. SQLite's readers never wait, so there it needs no thread,
    and the trip to one would cost more than the read."""
    in_thread = reads(method)

    async def call(store: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if not store.db.is_sqlite:
            return await in_thread(store, *args, **kwargs)
        with store.db.reading() as tx:
            return method(store, tx, *args, **kwargs)

    call.__doc__ = method.__doc__
    return call


def writes(
    method: Callable[Concatenate[S, Tx, P], R],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, R]]:
    return _transactional(method, Database.writing, _WRITE_SECONDS)


def _transactional(
    method: Callable[Concatenate[S, Tx, P], R],
    begin: Callable[[Database], AbstractContextManager[Tx]],
    timeout: float,
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, R]]:
    async def call(store: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        def work() -> R:
            with begin(store.db) as tx:
                return method(store, tx, *args, **kwargs)

        return await store.db.run(work, timeout)

    call.__doc__ = method.__doc__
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
    engine = sa.create_engine(url, connect_args=options, pool_size=_THREADS, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, record: object) -> None:
        connection.execute("PRAGMA synchronous=FULL")

    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(
        url,
        connect_args={"connect_timeout": 3, "tcp_user_timeout": 15_000},
        pool_size=_THREADS,
        pool_pre_ping=True,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, record: object) -> None:
        # A process that freezes in a transaction would otherwise hold up every other writer.
        connection.execute(f"SET idle_in_transaction_session_timeout = {_IDLE_MILLISECONDS}")
        connection.commit()

    return engine
