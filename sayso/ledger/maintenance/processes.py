"""The registry of workers and APIs.

Each process publishes its policy and its agents here, and a pulse: a regular write that shows that
the process is alive.
"""

import os
import socket
from collections.abc import Collection
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from pydantic import Field

from sayso.core.base import JsonObject, Record
from sayso.core.runs.run import AgentInfo
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import misfits, processes, versions

SILENCE = timedelta(seconds=30)
RESTART = timedelta(minutes=5)
"""For this long after a worker was last seen, it may only be restarting."""
_FORGOTTEN = timedelta(days=1)
_TASK_QUEUE = "task queue "
_PULSES = sa.select(
    processes.c.id, processes.c.seen_at, processes.c.stopped_at, processes.c.revision
).order_by(processes.c.seen_at)


class Process(Record):
    """What a worker or an API publishes about itself."""

    id: str
    role: Literal["worker", "api"]
    host: str
    pid: int
    policy_version: str
    policy: JsonObject
    concealed: tuple[tuple[str | int, ...], ...] = ()
    """The places in `policy` that have `${NAME}` instead of a value which may be secret."""
    retention: float | None = None
    agents: tuple[AgentInfo, ...] = ()
    task_queue: str | None = None
    """A worker's task queue, unless that is the default."""
    slots: dict[str, int] = Field(default_factory=dict)
    """A worker's capacity, by lane."""
    revision: int = 0
    """Rises with each reload of the config, whether the file was accepted or refused."""
    config_fault: str | None = None
    """Why its config file was refused, while the process runs an earlier config instead."""
    keys: tuple[str, ...] = ()
    """The ids of its encryption keys."""

    @property
    def is_known_dead(self) -> bool:
        """Whether the process ran on this host and has exited.

        Any other process counts as dead only after `SILENCE` has passed without a pulse.
        """
        # Signal 0 is not a harmless probe on Windows.
        if self.host != socket.gethostname() or os.name != "posix":
            return False
        try:
            os.kill(self.pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False

    def agent(self, name: str) -> AgentInfo | None:
        return next((agent for agent in self.agents if agent.name == name), None)

    def __str__(self) -> str:
        return f"the {self.role} {self.pid} on {self.host}"


class Pulse(NamedTuple):
    is_alive: bool
    is_recent: bool
    """Whether the process is alive, or may be restarting."""
    revision: int


def is_alive(tx: Tx, id: str) -> bool:
    row = tx.first(_PULSES.where(processes.c.id == id))
    return row is not None and _is_alive(tx, row)


def pulses(tx: Tx) -> dict[str, Pulse]:
    """Return each process's pulse. The most recently seen process is last."""
    return {
        row.id: Pulse(
            _is_alive(tx, row),
            tx.now - (row.stopped_at or row.seen_at) < RESTART,
            row.revision or 0,
        )
        for row in tx.execute(_PULSES)
    }


def alive(tx: Tx) -> list[Process]:
    """List the live processes.

    This runs before migrations too, so it must read only columns that every schema has had.
    """
    rows = tx.execute(sa.select(*processes.c["seen_at", "stopped_at", "process"])).all()
    return [Process.model_validate_json(row.process) for row in rows if _is_alive(tx, row)]


def _is_alive(tx: Tx, row: Any) -> bool:
    return not row.stopped_at and tx.now - row.seen_at < SILENCE


class Processes(Store):
    @writes
    def publish(self, tx: Tx, process: Process) -> None:
        """Record a process at its start, and again as a sign of life."""
        body = process.model_dump_json()
        fields = {"seen_at": tx.now, "process": body, "revision": process.revision}
        if not tx.insert_new(processes, id=process.id, **fields):
            tx.update(processes, process.id, seen_at=tx.now, stopped_at=None)
            older = processes.c.id == process.id, processes.c.revision < process.revision
            tx.execute(processes.update().where(*older).values(fields))
        elif process.role == "worker":
            tx.execute(processes.delete().where(processes.c.seen_at < tx.now - _FORGOTTEN))
            known = sa.select(processes.c.id)
            tx.execute(misfits.delete().where(misfits.c.worker_id.not_in(known)))
            if process.task_queue:
                tx.insert_missing(versions, id=_TASK_QUEUE + process.task_queue, version=0)

    @writes
    def retire(self, tx: Tx, id: str) -> None:
        tx.update(processes, id, stopped_at=tx.now)

    @reads
    def pulses(self, tx: Tx) -> dict[str, Pulse]:
        return pulses(tx)

    @reads
    def task_queues(self, tx: Tx) -> set[str]:
        """Return every task queue that a team's worker has ever served."""
        rows = sa.select(versions.c.id).where(versions.c.id.startswith(_TASK_QUEUE))
        return {id.removeprefix(_TASK_QUEUE) for id in tx.execute(rows).scalars()}

    @reads
    def get(self, tx: Tx, ids: Collection[str]) -> list[Process]:
        query = sa.select(processes.c.process).where(processes.c.id.in_(ids))
        return [Process.model_validate_json(body) for body in tx.execute(query).scalars()]
