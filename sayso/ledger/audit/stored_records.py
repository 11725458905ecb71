"""Reading the rows that the audit chain covers. The export and verification share these reads."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

import sqlalchemy as sa
from pydantic import ValidationError

from sayso.core.calls.subjects import Subject
from sayso.core.errors import Unreadable
from sayso.core.ids import workflow_id
from sayso.core.requests.revisions import Revision
from sayso.core.requests.state import RequestState
from sayso.core.runs.run import Event
from sayso.ledger.audit import entries
from sayso.ledger.audit.entries import AuditEntry
from sayso.ledger.db.database import Tx
from sayso.ledger.db.schema import calls, events, executions, requests, runs, values
from sayso.ledger.db.values import UNOWNED
from sayso.ledger.events.config_changes import IS_CHANGE
from sayso.ledger.requests import revisions

K = TypeVar("K")
T = TypeVar("T")

_CALLS = sa.select(
    *calls.c["id", "run_id", "agent", "tool", "proposed", "subject", "status"],
    *calls.c["created_at", "ended_at", "erased_at"],
    runs.c.id.label("its_run"),
    *runs.c["started_by", "parent_id", "end_user"],
    runs.c.status.label("run_status"),
    runs.c.ended_at.label("run_ended_at"),
).outerjoin(runs, runs.c.id == calls.c.run_id)
_REQUESTS = sa.select(*requests.c["id", "call_id", "status", "created_at", "state", "revisions"])
_EXECUTIONS = sa.select(*executions.c["id", "call_id", "claimed_at"])


class Broken(Exception):
    """A record's rows do not fit together. The message says how."""


@dataclass(frozen=True)
class StoredCall:
    """A call's row, with its subjects, requests and executions."""

    row: Any
    owner: str
    proposed: Subject
    subject: Subject
    requests: Sequence[tuple[RequestState, Sequence[Revision]]]
    executions: Sequence[Any]

    def audit_entries(self, digest_key: str) -> list[AuditEntry]:
        row, digest = self.row, entries.digest_of(self.proposed, digest_key)
        found = [
            entries.of_proposal(row.id, row.run_id, row.agent, row.tool, row.created_at, digest),
            entries.of_assessment(row.id, self.subject, digest_key),
            *(entry for each in self.requests for entry in entries.of_request(*each)),
            *(entries.of_execution(row.id, each.id, each.claimed_at) for each in self.executions),
            entries.of_outcome(row.id, row.status, row.ended_at),
        ]
        return [*found, entries.of_erasure(row.id, row.erased_at)] if row.erased_at else found

    def run_audit_entries(self) -> list[AuditEntry]:
        row = self.row
        start = row.started_by, row.parent_id, row.end_user
        return _of_run(row.run_id, row.run_status, row.run_ended_at, *start) if row.its_run else []


def stored_calls(tx: Tx, ids: Sequence[str]) -> dict[str, StoredCall]:
    asked, claims = defaultdict(list), defaultdict(list)
    of_these = _REQUESTS.where(requests.c.call_id.in_(ids))
    for row in tx.execute(of_these.order_by(requests.c.created_at, requests.c.id)).all():
        asked[row.call_id].append((_state(row), revisions.read(row.revisions or "[]")))
    for row in tx.execute(_EXECUTIONS.where(executions.c.call_id.in_(ids))).all():
        claims[row.call_id].append(row)
    rows = tx.execute(_CALLS.where(calls.c.id.in_(ids))).all()
    owners = {row.id: _owner(row, asked[row.id]) for row in rows}
    theirs = sa.select(*values.c["ref", "owner", "body"]).where(
        values.c.ref.in_({ref for row in rows for ref in (row.proposed, row.subject)}),
        values.c.owner.in_({UNOWNED, *owners.values()}),
    )
    subjects = {(r.ref, r.owner): Subject.model_validate(r.body) for r in tx.execute(theirs).all()}

    def stored(row: Any) -> StoredCall:
        def subject(ref: str) -> Subject:
            if found := subjects.get((ref, owners[row.id])) or subjects.get((ref, UNOWNED)):
                return found
            raise Broken("its arguments were removed")

        both = subject(row.proposed), subject(row.subject)
        return StoredCall(row, owners[row.id], *both, asked[row.id], claims[row.id])

    return {row.id: stored(row) for row in rows}


def _state(row: Any) -> RequestState:
    state = RequestState.model_validate_json(row.state)
    columns = row.id, row.call_id, row.status, row.created_at
    if columns != (state.id, state.call_id, state.status, state.created_at):
        raise Broken(f"its request {row.id} was changed")
    return state


def _owner(row: Any, asked: Sequence[tuple[RequestState, Any]]) -> str:
    if not (row.run_id or asked):
        raise Broken("its request was removed")
    return str(row.run_id or workflow_id(None, asked[0][0].id))


def _call_entries(tx: Tx, ids: Sequence[str]) -> dict[str, list[AuditEntry]]:
    return {id: call.audit_entries(tx.db.digest_key) for id, call in stored_calls(tx, ids).items()}


def _run_entries(tx: Tx, ids: Sequence[str]) -> dict[str, list[AuditEntry]]:
    query = sa.select(*runs.c["id", "status", "ended_at", "started_by", "parent_id", "end_user"])
    return {row.id: _of_run(*row) for row in tx.execute(query.where(runs.c.id.in_(ids))).all()}


def _of_run(id: str, status: str, ended_at: datetime | None, *start: Any) -> list[AuditEntry]:
    return [entries.of_run(id, *start), entries.of_run_outcome(id, status, ended_at)]


def stored_changes(tx: Tx, ids: Sequence[int]) -> dict[int, Event]:
    rows = tx.execute(sa.select(events).where(events.c.id.in_(ids))).all()
    return {row.id: Event.model_validate(row._mapping) for row in rows}


def _change_entries(tx: Tx, ids: Sequence[int]) -> dict[int, list[AuditEntry]]:
    return {id: [entries.of_change(event)] for id, event in stored_changes(tx, ids).items()}


@dataclass(frozen=True)
class Kind:
    """One kind of record that the audit chain covers: runs, calls, or config and people changes."""

    noun: str
    id: sa.Column[Any]
    where: sa.ColumnElement[bool]
    audit_entries: Callable[[Tx, Sequence[Any]], Mapping[Any, list[AuditEntry]]]

    @property
    def ids(self) -> sa.Select[Any]:
        return sa.select(self.id).where(self.where)


CALLS = Kind("call", calls.c.id, sa.true(), _call_entries)
CHANGES = Kind("change", events.c.id, IS_CHANGE, _change_entries)
RUNS = Kind("run", runs.c.id, sa.true(), _run_entries)
KINDS = (RUNS, CALLS, CHANGES)


def each_or_why_not(
    tx: Tx, read: Callable[[Tx, Sequence[K]], Mapping[K, T]], ids: Sequence[K]
) -> Iterator[tuple[K, T | str]]:
    """Read records in one batch, and yield each with its id.

    If the batch fails, read the records one at a time, and yield the reason in place of each
    unreadable record.
    """
    try:
        found = read(tx, ids)
    except (Broken, Unreadable, ValueError, TypeError) as error:
        if len(ids) > 1:
            yield from (each for id in ids for each in each_or_why_not(tx, read, [id]))
        else:
            yield ids[0], _why(error)
    else:
        yield from ((id, found[id]) for id in ids if id in found)


def _why(error: Exception) -> str:
    if isinstance(error, Broken):
        return str(error)
    # A validation error would quote the content.
    cause = "It has the wrong shape." if isinstance(error, ValidationError) else str(error)
    return f"one of its rows cannot be read. {cause.rstrip('.')}"
