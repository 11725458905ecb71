"""The PostgreSQL backend: connection settings, timeouts, the clock and LISTEN.

A pooler in transaction mode gives each transaction whichever session is free. Behind a pooler,
Sayso therefore relies on no prepared statement, setting or lock that outlives a transaction.

Round trips and planning are most of what a query costs. A direct connection therefore prepares its
statements, and keeps its timeout in the session so that a read needs no transaction.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg.abc import PQGen

T = TypeVar("T")

_CHANNEL = "sayso_events"
_IDLE_MILLISECONDS = 10_000
_ANSWER_SECONDS = 5
_CLOCK_SECONDS = 1
_DEFAULTS: dict[str, Any] = {
    "client_encoding": "utf8",
    "connect_timeout": 3,
    "tcp_user_timeout": 15_000,
    # A listener sends nothing, so only these probes tell it that its server has vanished.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
}
# Values of `synchronous_commit` that Sayso leaves alone, because an operator chose them for
# replication. Any other value is replaced with `on`.
_DURABLE_COMMITS = ("remote_write", "remote_apply")
_READ_ONLY = "25006"
# SQLSTATEs, or their classes, for which a retry may succeed.
_OUTAGES = (
    "08",  # The connection failed. PgBouncer reports all its own errors so.
    _READ_ONLY,  # A standby, or a primary that was demoted.
    *("25P03", "25P04", "55P03"),  # A transaction, or a wait for a lock, took too long.
    *("40000", "40001", "40003", "40P01"),  # A conflict with another transaction.
    *("53000", "53100", "53200", "53300"),  # Out of disk, memory or connections.
    "57",  # A statement timeout, a shutdown or a recovery.
    *("58000", "58030"),  # The server's own I/O failed.
)
# How often a direct connection runs a statement before it prepares it.
_PREPARE_AFTER = 2
# This lock makes events commit in the order of their ids. Otherwise a reader that resumes after an
# id could skip an event that was committed late.
_LOCK = f"SELECT pg_advisory_xact_lock({0x5A750001})"


class _Connection(psycopg.Connection[Any]):
    """A connection that gives up on a silent server, which would otherwise block its thread.

    TCP's own timeouts do not notice a frozen server, or a proxy that has lost its upstream.
    """

    patience: float | None = _ANSWER_SECONDS
    """How many seconds of silence from the server to allow."""
    is_direct = False
    """Whether the session is this connection's own, with no pooler between."""
    has_own_timeout = False
    """Whether the database has its own statement timeout, which Sayso then leaves alone."""
    session_timeout: float | None = None
    local_settings: tuple[str, ...] = ()
    """The statements that each transaction starts with, if the session cannot keep settings."""

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._unless_silent(gen), *args, **kwargs)

    def _unless_silent(self, exchange: PQGen[T]) -> PQGen[T]:
        heard = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                # psycopg resumes this ten times a second, whether or not the socket is ready.
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif self.patience and time.monotonic() - heard > self.patience:
                    self.close()
                    raise psycopg.OperationalError(f"no answer in {self.patience} s")
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


class _Clock:
    """The server's time, carried forward between readings by this process's monotonic clock."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()
        self.read_at = 0.0

    def now(self) -> datetime:
        return datetime.fromtimestamp(time.monotonic() + self._offset, UTC)

    def read(self, fetch: Callable[[str], Sequence[Any]]) -> None:
        """Ask the server for its time, and correct the offset by as little as possible.

        The server read its clock somewhere between our question and its reply. An offset that fits
        that interval is kept, so that a slow reply does not move the clock.
        """
        asked = time.monotonic()
        ((epoch,),) = fetch("SELECT date_part('epoch', clock_timestamp())")
        self.read_at = time.monotonic()
        self._offset = min(max(self._offset, epoch - self.read_at), epoch - asked)


class Postgres:
    def __init__(self, url: sa.URL, **options: Any) -> None:
        self._clock = _Clock()
        self.now = self._clock.now
        self.engine = sa.create_engine(url, **options)
        self._options = {**_DEFAULTS, **self.engine.dialect.create_connect_args(url)[1]}
        sa.event.listen(self.engine, "do_connect", self._connect)
        sa.event.listen(self.engine, "handle_error", _leave_if_read_only)

    def begin(
        self, connection: sa.Connection, write: bool, timeout: float | None, snapshot: bool
    ) -> None:
        """Start a transaction in which no statement takes longer than `timeout` seconds."""
        try:
            _begin(connection, write, timeout, snapshot)
        except sa.exc.DBAPIError as error:
            if not error.connection_invalidated:
                raise
            # The connection broke while idle in the pool. After a rollback, SQLAlchemy reconnects.
            connection.rollback()
            _begin(connection, write, timeout, snapshot)
        if write and time.monotonic() - self._clock.read_at > _CLOCK_SECONDS:
            self._clock.read(lambda sql: connection.exec_driver_sql(sql).fetchall())

    def lock_commits(
        self, connection: sa.Connection, query: str = "SELECT 1", kinds: Iterable[str] = ()
    ) -> Any:
        """Take the lock on adding events and audit links, and return the first row of `query`.

        Other commits wait for this lock, so the lock and the query share one round trip. They must
        be two statements, because a single statement would see the rows from before the lock was
        granted.

        Listeners are notified of `kinds`, the kinds of the commit's events. These are constants in
        Sayso's code, so they are safe to put in the SQL.
        """
        notify = f"pg_notify('{_CHANNEL}', '{' '.join(kinds)}')"
        with connection.exec_driver_sql(f"{_LOCK}, {notify}; {query}") as results:
            results.cursor.nextset()
            return results.cursor.fetchone()

    def notify(self, connection: sa.Connection, kind: str) -> None:
        """Tell listeners of a commit that adds no event. `kind` is a constant in Sayso's code."""
        connection.exec_driver_sql(f"NOTIFY {_CHANNEL}, '{kind}'")

    @contextmanager
    def unprepared(self, connection: sa.Connection) -> Iterator[None]:
        """Have each statement in the block planned for its own values."""
        driver: Any = connection.connection.driver_connection
        usual, driver.prepare_threshold = driver.prepare_threshold, None
        try:
            yield
        finally:
            driver.prepare_threshold = usual

    def is_outage(self, error: sa.exc.DBAPIError) -> bool:
        """Tell whether the same work may succeed later."""
        if error.connection_invalidated:
            return True
        if state := getattr(error.orig, "sqlstate", None):
            return bool(state.startswith(_OUTAGES))
        # libpq gives no code for a failure to connect, so a wrong password counts too.
        return isinstance(error, sa.exc.OperationalError) and error.statement is None

    async def listen(self, on_events: Callable[[list[str]], None]) -> None:
        """Call `on_events` when listening starts, and after any process commits events.

        Behind a pooler this returns at once. Otherwise it runs until it is cancelled, or raises
        `ConnectionError`.
        """
        try:
            connecting = psycopg.AsyncConnection.connect(autocommit=True, **self._options)
            async with await connecting as connection:
                # A pooler would accept LISTEN, deliver nothing, and lend the listening session to
                # its other clients.
                asked = await connection.execute("SELECT pg_backend_pid()")
                if await asked.fetchone() != (connection.info.backend_pid,):
                    return
                await connection.execute(f"LISTEN {_CHANNEL}")
                on_events([])
                async for notice in connection.notifies():
                    on_events(notice.payload.split())
        except (psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction) as error:
            raise ConnectionError(str(error)) from error

    def _connect(self, *ignored: object) -> _Connection:
        connection = _Connection.connect(autocommit=True, prepare_threshold=None, **self._options)
        asked = connection.execute(
            "SELECT pg_backend_pid(), current_setting('statement_timeout'), "
            "current_setting('synchronous_commit')"
        )
        ((pid, timeout, commit),) = asked.fetchall()
        self._clock.read(lambda sql: connection.execute(sql.encode()).fetchall())
        connection.has_own_timeout = timeout != "0"
        # PgBouncer reports a made-up backend PID, so a mismatch means that we are behind a pooler.
        connection.is_direct = pid == connection.info.backend_pid
        settings = _relied_on(commit)
        if connection.is_direct:
            connection.prepare_threshold = _PREPARE_AFTER
            connection.execute("; ".join(f"SET {each}" for each in settings).encode())
        else:
            connection.local_settings = tuple(f"SET LOCAL {each}" for each in settings)
        return connection


def _relied_on(commit: str) -> list[str]:
    """List the settings that Sayso needs, whatever defaults the database or the role has."""
    return [
        # A statement that has waited for a lock must see what the lock's holder committed.
        "default_transaction_isolation = 'read committed'",
        # A claim that a crash could undo would let its tool run twice.
        f"synchronous_commit = {commit if commit in _DURABLE_COMMITS else 'on'}",
        "DateStyle = ISO",  # psycopg can read times in no other style.
        "TimeZone = UTC",
    ]


def _begin(connection: sa.Connection, write: bool, timeout: float | None, snapshot: bool) -> None:
    """Begin a transaction and set its timeouts, in one round trip.

    A plain read on a direct connection gets no transaction, and uses the session's timeout.

    Without the statement timeout, an abandoned statement would keep its connection busy. Without
    the idle timeout, a process that froze in a transaction would block every other writer.
    """
    driver: Any = connection.connection.driver_connection
    driver.patience = _ANSWER_SECONDS
    limit = f"statement_timeout = {round((timeout or 0) * 1000)}"
    if write or snapshot or not (timeout and driver.is_direct):
        statements = [
            f"BEGIN ISOLATION LEVEL {'REPEATABLE READ' if snapshot else 'READ COMMITTED'}",
            *driver.local_settings,
            f"SET LOCAL idle_in_transaction_session_timeout = {_IDLE_MILLISECONDS}",
            *(() if driver.has_own_timeout else [f"SET LOCAL {limit}"]),
        ]
        connection.exec_driver_sql("; ".join(statements))
    elif not driver.has_own_timeout and driver.session_timeout != timeout:
        connection.exec_driver_sql(f"SET {limit}")
        driver.session_timeout = timeout
    # The extra second lets a server that is merely busy end the statement itself.
    driver.patience = timeout and timeout + 1


def _leave_if_read_only(context: sa.engine.ExceptionContext) -> None:
    """On a read-only error, drop every pooled connection.

    The server has probably been demoted in a failover, and reconnecting may reach the new primary.
    """
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
        context.is_disconnect = True
