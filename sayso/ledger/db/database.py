"""Connections and transactions, and the `@reads` and `@writes` decorators for store methods."""

import asyncio
import contextvars
import functools
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from sayso.core.errors import ConfigError, Unavailable
from sayso.core.runs.run import Event
from sayso.core.runs.timeline import NewEvent
from sayso.core.wire.outbox import Outgoing
from sayso.ledger.audit import chain, entries
from sayso.ledger.audit.entries import AuditEntry
from sayso.ledger.db import schema
from sayso.ledger.db.columns import CIPHERS, Cipher
from sayso.ledger.db.crypto_keys import Keys, SigningKey
from sayso.ledger.db.sqlite import Sqlite, is_damaged
from sayso.ledger.db.write_buffer import WriteBuffer

if TYPE_CHECKING:
    from sayso.ledger.db.postgres import Postgres

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S", bound="Store")

_THREADS = 8
_READ_SECONDS = 5
_WRITE_SECONDS = 20
# How long the committing process has to send an outbox item before any worker may send it.
_SENT_WITHIN = timedelta(seconds=3)
_ENGINE = {"pool_size": _THREADS, "hide_parameters": True}
_INSERT_EVENT = schema.events.insert().returning(schema.events.c.id)
_EMPTY_WRITE = schema.processes.delete().where(sa.false())


class Tx:
    """One transaction.

    Events, audit links, metric totals and outbox items are collected here and inserted just before
    the commit. `write`, `insert`, `insert_missing` and `update` are buffered writes: they are sent
    with the next statement.
    """

    def __init__(self, db: "Database", connection: sa.Connection) -> None:
        self.db = db
        self._connection, self._buffer = connection, WriteBuffer(connection)
        self.write = self._buffer.add
        self.now = db.backend.now()
        self.clock = self.now
        """The time for deadlines and budgets. It equals `now`, except in a time-skipping test."""
        self.known: dict[Any, Any] = {}
        """A cache of the rows that this transaction has already locked or read."""
        self.outgoing: list[Outgoing] = []
        self.events: list[Event] = []
        self.links: list[dict[str, Any]] = []
        self.totals: Counter[tuple[str, str, str]] = Counter()

    @property
    def connection(self) -> sa.Connection:
        """The connection. Reading this property first sends any buffered writes."""
        self._buffer.send()
        return self._connection

    def execute(
        self, statement: sa.Executable, parameters: Any = None
    ) -> sa.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def first(self, query: sa.Executable, **parameters: Any) -> Any:
        return self.execute(query, parameters).first()

    def insert(self, table: sa.Table, **row: Any) -> None:
        self.write(table, "insert", row)

    def insert_missing(self, table: sa.Table, **row: Any) -> None:
        """Insert unless the key is taken."""
        self.write(table, "insert_missing", row)

    def insert_new(self, table: sa.Table, **row: Any) -> bool:
        """Insert unless the key is taken. True if this call made the row."""
        statement = _insert_new(self._connection.dialect.name, table)
        return self.execute(statement, row).first() is not None

    def update(self, table: sa.Table, id: str | int, /, **changes: Any) -> None:
        self.write(table, "update", {"id": id, **changes})

    def emit(self, entry: NewEvent, run_id: str | None, request_id: str | None = None) -> None:
        """Add an event to the timeline of a run or a request.

        An event with neither id records a change to the config or to people.
        """
        self.events.append(entry.event(self.now, run_id, request_id))

    def send(self, item: Outgoing) -> None:
        """Have something sent to Temporal if, and only if, this transaction commits."""
        self.outgoing.append(item.but(id=str(uuid.uuid4())))

    def count(self, name: str, label: str, detail: str = "", amount: int = 1) -> None:
        """Add to one of the totals behind the metrics."""
        self.totals[name, label, detail] += amount

    def link(self, *written: AuditEntry) -> None:
        """Add audit entries to the audit chain when this transaction commits."""
        self.links += (chain.prepare(entry, self.db.digest_key) for entry in written)


# Building a statement costs more than running it, so the hot ones are built once.
@functools.cache
def _insert_new(dialect: str, table: sa.Table) -> sa.Executable:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    return insert.on_conflict_do_nothing().returning(*table.primary_key)


Query = Callable[Concatenate[S, Tx, P], R]
Awaited = Callable[Concatenate[S, P], Coroutine[Any, Any, R]]


class Database:
    """The connection pool and threads of one ledger.

    An outage raises `Unavailable`, as does no answer within 5 s to a read or 20 s to a write. Other
    errors, such as a missing table, a missing privilege or a damaged file, are not outages. No
    retry would mend them, so the API answers them with a 500.
    """

    def __init__(
        self, url: str, keys: Keys | None = None, signing_key: SigningKey | None = None
    ) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.place = self.url.set(query={}).render_as_string(hide_password=True)
        self.backend = _backend(self.url)
        self.engine = self.backend.engine
        self.keys, self.signing_key = keys or Keys(), signing_key
        self.cipher = CIPHERS[self.engine.dialect] = Cipher(self.keys)
        self._key_is_listed = False
        self.digest_key = ""
        """The key for keyed digests, which never leaves the ledger. `Ledger.migrate` sets it."""
        self.listeners: list[Callable[[list[Event]], None]] = []
        self.on_outgoing: Callable[[list[Outgoing]], object] | None = None
        """Called on a ledger thread after a commit, to send its outbox items to Temporal.

        If this is unset, a worker finds the items in the ledger and sends them later.
        """
        self.test_clock: Callable[[], Awaitable[datetime]] | None = None
        """The clock of a time-skipping test server. If set, deadlines go by this clock."""
        self.shared: dict[type, Any] = {}
        """Helpers that all of this database's stores use, by their classes."""
        self.readers = ThreadPoolExecutor(_THREADS, "ledger")
        # SQLite sleeps and polls while another writer is busy, so queueing on one thread is faster.
        self.writers = ThreadPoolExecutor(1, "ledger") if self.is_sqlite else self.readers

    async def now(self) -> datetime:
        """Return the database's time, by which all deadlines and budgets are judged.

        Temporal's clock only fires timers, except in a time-skipping test.
        """
        return await self.test_clock() if self.test_clock else self.backend.now()

    def reading(self, timeout: float | None = None) -> AbstractContextManager[Tx]:
        """Open a connection for reads.

        Each statement sees the latest commits, so two may disagree. `timeout` is for each
        statement.
        """
        return self._transaction(write=False, timeout=timeout)

    def snapshot(self, timeout: float | None = None) -> AbstractContextManager[Tx]:
        """Open a transaction for reading, in which every statement sees the same instant."""
        return self._transaction(write=False, timeout=timeout, snapshot=True)

    @contextmanager
    def writing(self, timeout: float | None = None) -> Iterator[Tx]:
        """Open a write transaction, and commit it if the block ends without an exception."""
        with self._transaction(write=True, timeout=timeout) as tx:
            yield tx
            _insert_outgoing(tx)
            if tx.events or tx.links or tx.totals:
                last = self.backend.lock_commits(
                    tx.connection, chain.HEAD, {e.kind for e in tx.events}
                )
                _insert_events(tx)
                _insert_totals(tx)  # Under the lock, or two commits could deadlock on these rows.
            if tx.links:
                head = chain.Head(*last) if last else None
                for link in chain.placed(tx.links, head, tx.now, self.signing_key):
                    tx.insert(schema.chain, **link)
            # List an encryption key in the ledger only once it has encrypted something. Every
            # process must have all the listed keys, so listing a mistyped key would lock the other
            # processes out.
            if lists_key := self.cipher.has_encrypted and not self._key_is_listed:
                tx.insert_missing(schema.encryption_keys, id=self.keys.ids[0])
            tx.connection.commit()
            self._key_is_listed |= lists_key
        if tx.outgoing and (on_outgoing := self.on_outgoing):
            on_outgoing(tx.outgoing)
        for listener in list(self.listeners) if tx.events else ():
            listener(tx.events)

    @contextmanager
    def on_commit(self, listener: Callable[[list[Event]], None]) -> Iterator[None]:
        """Within the block, call `listener` on a ledger thread when this process commits events."""
        self.listeners.append(listener)
        try:
            yield
        finally:
            self.listeners.remove(listener)

    async def listen(self, on_events: Callable[[list[str]], None]) -> None:
        """Call `on_events` when listening starts, and then with the event kinds of each commit.

        Returns at once where LISTEN does not work: on SQLite, and behind a pooler.
        """
        if not isinstance(self.backend, Sqlite):
            try:
                await self.backend.listen(on_events)
            except ConnectionError as error:
                raise self._unreachable(_first_line(error)) from error

    async def check(self) -> None:
        """Raise `Unavailable` unless this process can write to the ledger. No data is changed."""

        def work() -> None:
            try:
                with self.writing(_READ_SECONDS) as tx:
                    tx.execute(_EMPTY_WRITE)
                    self.require_keys(tx)
                    chain.require_signing(chain.head(tx.connection), self.signing_key)
            except sa.exc.DBAPIError as error:
                raise Unavailable(self._unusable(error)) from error
            except ConfigError as error:
                raise Unavailable(str(error)) from error

        await self.run(work, self.writers, _READ_SECONDS)

    def require_keys(self, tx: Tx) -> None:
        """Raise `Unreadable` unless this process has every key that the ledger needs."""
        used = tx.execute(sa.select(schema.encryption_keys.c.id)).scalars().all()
        self.keys.require(used, f"The ledger at {self.place}")

    async def run(self, work: Callable[[], R], threads: Executor, timeout: float | None) -> R:
        """Run blocking work off the event loop. Work that has timed out may still commit."""
        context = contextvars.copy_context()  # Listeners add to the caller's trace.
        try:
            async with asyncio.timeout(timeout):
                return await asyncio.get_running_loop().run_in_executor(threads, context.run, work)
        except TimeoutError:
            raise self._unreachable(f"no answer in {timeout} s") from None

    def drop_old_copies(self) -> None:
        """Rewrite SQLite's files, so that no erased or overwritten data lingers in them.

        This does nothing on PostgreSQL, where that is the operator's job.
        """
        if isinstance(self.backend, Sqlite):
            with self.reading() as tx:
                self.backend.rewrite_file(tx.connection)

    def close(self) -> None:
        for threads in (self.readers, self.writers):
            threads.shutdown(wait=False, cancel_futures=True)
        self.engine.dispose()

    @contextmanager
    def _transaction(
        self, write: bool, timeout: float | None, snapshot: bool = False
    ) -> Iterator[Tx]:
        try:
            with self.engine.connect() as connection:
                self.backend.begin(connection, write, timeout, snapshot)
                yield Tx(self, connection)
        except sa.exc.DBAPIError as error:
            if self.backend.is_outage(error):
                raise self._unreachable(_first_line(error.orig)) from error
            if is_damaged(error):
                raise ConfigError(self._unusable(error)) from error
            raise

    def _unusable(self, error: sa.exc.DBAPIError) -> str:
        return f"The ledger at {self.place} cannot be used: {_first_line(error.orig)}"

    def _unreachable(self, cause: str) -> Unavailable:
        return Unavailable(f"The ledger at {self.place} is unreachable: {cause}")


def _insert_events(tx: Tx) -> None:
    def row(event: Event) -> dict[str, Any]:
        return {**event.model_dump(exclude={"id"}), "call_id": event.data.get("call_id")}

    for event in tx.events:
        if event.run_id or event.request_id:
            tx.insert(schema.events, **row(event))
        else:  # `sayso audit changes` reports these.
            id = tx.execute(_INSERT_EVENT, row(event)).scalar_one()
            tx.link(entries.of_change(event.but(id=id)))


def _insert_outgoing(tx: Tx) -> None:
    for item in tx.outgoing:
        tx.insert(
            schema.outbox, id=item.id, due_at=tx.now + _SENT_WITHIN, item=item.model_dump_json()
        )


def _insert_totals(tx: Tx) -> None:
    for (name, label, detail), total in tx.totals.items():
        row = {"name": name, "label": label, "detail": detail, "total": total}
        tx.write(schema.totals, "add", row)


class Store:
    """One family of queries. Decorated methods take a `Tx`, which their callers do not pass."""

    def __init__(self, db: Database) -> None:
        self.db = db


def reads(method: Query[S, P, R]) -> Awaited[S, P, R]:
    """Make a store method async, and run it on a ledger thread with a connection for reads."""
    return _transactional(method, write=False)


def writes(method: Query[S, P, R]) -> Awaited[S, P, R]:
    """Make a store method async, and run it on a ledger thread as one write transaction."""
    return _transactional(method, write=True)


def _transactional(method: Query[S, P, R], *, write: bool) -> Awaited[S, P, R]:
    async def call(store: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
        db = store.db
        threads, timeout = (db.writers, _WRITE_SECONDS) if write else (db.readers, _READ_SECONDS)

        skipped_to = await db.test_clock() if write and db.test_clock else None

        def attempt() -> R:
            with db.writing(timeout) if write else db.reading(timeout) as tx:
                tx.clock = skipped_to or tx.now
                return method(store, tx, *args, **kwargs)

        def work() -> R:
            try:
                return attempt()
            except Unavailable as error:
                # A read sends no BEGIN, so its first query is what finds a broken pooled
                # connection. Try once more, on a new connection.
                if write or not getattr(error.__cause__, "connection_invalidated", False):
                    raise
            return attempt()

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


def _backend(url: sa.URL) -> "Sqlite | Postgres":
    if url.get_backend_name() == "sqlite":
        return Sqlite(url, _WRITE_SECONDS, **_ENGINE)
    from sayso.ledger.db.postgres import Postgres  # psycopg is slow to import.

    return Postgres(url, **_ENGINE)


def _first_line(error: BaseException | None) -> str:
    return str(error).partition("\n")[0]
