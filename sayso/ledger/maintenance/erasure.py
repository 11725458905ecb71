"""Erasing the content of a run or an external request that has ended.

Rows that say who decided, or that prevent a second execution, are kept. `core/runs/erasure.py` says
which fields are kept.
"""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from sayso.core import ids
from sayso.core.calls.stored_executions import CallEnded
from sayso.core.calls.subjects import Subject
from sayso.core.errors import Conflict, NotFound
from sayso.core.requests import search
from sayso.core.requests.decisions import Receipt, Refusal
from sayso.core.requests.grants import Grant, grant_id
from sayso.core.requests.state import MaskedSubject, RequestState
from sayso.core.runs import timeline
from sayso.core.runs.erasure import erased, erased_event, erased_subject, name_of
from sayso.core.runs.run import Cursor, Page
from sayso.core.wire import outbox
from sayso.core.wording.text import listed, union
from sayso.ledger.access.visibility import Condition
from sayso.ledger.audit import chain, entries, stored_records
from sayso.ledger.audit.entries import AuditEntry
from sayso.ledger.audit.verifying import faults_in
from sayso.ledger.db import schema, values
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.paging import page
from sayso.ledger.db.schema import calls, events, executions, grants, receipts, requests, runs
from sayso.ledger.requests import revisions
from sayso.ledger.requests.requests import state_columns
from sayso.ledger.runs import conversations, lineage, owners, texts
from sayso.ledger.runs.runs import ERASED

_AT_ONCE = 200
_VALUES = schema.values.c
_RUN = sa.select(*runs.c["id", "status", "parent_id", "erased_at"])
_CALLS = sa.select(*calls.c["id", "status", "subject", "erased_at"]).with_for_update()
_RUN_CONTENT = dict.fromkeys(
    ("output", "error", "context", "shown_context", "secrets", "result", "files")
)
_IS_UNOWNED = _VALUES.owner == values.UNOWNED
_REWRITE_EVENT = events.update().where(events.c.id == sa.bindparam("event_id"))


class Erasing(NamedTuple):
    owners: list[str]
    """The ids of what was erased. Empty if the owner had been erased already."""
    faults: list[str]


class Erasure(Store):
    @reads
    def owners_named(self, tx: Tx, id: str, *, related: bool = False) -> list[str]:
        """Find the run or external request with this id. A run and a request may share one.

        With `related`, a run or its request stands for the top-level run and all its follow-ups.
        """
        request = tx.first(sa.select(requests.c.run_id).where(requests.c.id == id))
        found = [id] if tx.first(_RUN.where(runs.c.id == id)) else []
        if related and (run_id := id if found else request and request.run_id):
            top = above[-1].id if (above := lineage.above(tx, run_id)) else run_id
            found = conversations.from_run(tx, top)
        found += [ids.workflow_id(None, id)] if request and not request.run_id else []
        if request and not found:
            message = f"The request {id} is part of the run {request.run_id}. Erase that run."
            raise Conflict(message, code="in_run")
        if not found:
            raise NotFound(f"There is no run or request {id!r} in {self.db.place}.")
        return found

    @reads
    def newest_first(self, tx: Tx, ids: Sequence[str]) -> list[str]:
        """Order owners so that each follow-up comes before the run that it continues."""
        query = sa.select(runs.c.id).where(runs.c.id.in_(ids)).order_by(runs.c.created_at.desc())
        return list(union(tx.execute(query).scalars().all(), ids))

    @writes
    def erase(self, tx: Tx, owner: str, by: str, *, despite_faults: bool = False) -> Erasing:
        """Erase a run with its sub-agents' runs, or an external request.

        Raises `Conflict` if the owner cannot be erased yet, or if its rows differ from the audit
        chain and `despite_faults` is not set.
        """
        request_id = ids.external_request_id(owner)
        members, call_ids = _lock_request(tx, request_id) if request_id else _lock_run(tx, owner)
        faults = _check(tx, [] if request_id else members, call_ids)
        if faults and not despite_faults:
            message = f"The {name_of(owner)} is not what Sayso wrote. {faults[0]}"
            raise Conflict(message, code="tampered")
        for member in members:
            (_erase_request if request_id else _erase_run)(tx, member, by)
            tx.send(outbox.delete(member))
        return Erasing(members, faults)

    async def ended_before(self, moment: datetime) -> AsyncIterator[str]:
        """Yield the runs and external requests that ended before `moment`, and are not erased.

        The newest come first, so a follow-up is erased before the run that it continues.
        """
        of_runs = sa.select(runs.c.id, runs.c.ended_at, runs.c.id.label("owner"))
        owner = (sa.literal(ids.workflow_id(None, "")) + requests.c.id).label("owner")
        of_calls = sa.select(calls.c.id, calls.c.ended_at, owner)
        of_calls = of_calls.join(requests, requests.c.call_id == calls.c.id)
        for table, query in (
            (runs, of_runs.where(runs.c.parent_id.is_(None))),
            (calls, of_calls.where(calls.c.run_id.is_(None))),
        ):
            due = query.where(table.c.erased_at.is_(None), table.c.ended_at < moment)
            cursor = None
            while True:
                found = await self._page(due, table.c.ended_at, cursor)
                for row in found.items:
                    yield row.owner
                if not (cursor := found.next_cursor):
                    break

    @reads
    def _page(self, tx: Tx, query: Any, order: Any, cursor: Cursor) -> Page[Any]:
        return page(tx, query, order, _AT_ONCE, cursor)

    @writes
    def drop_orphans(self, tx: Tx, before: datetime) -> bool:
        """Delete a batch of values whose run or request was never recorded.

        True if more may remain.
        """
        early = sa.select(_VALUES.owner).where(_VALUES.early_at < before).limit(_AT_ONCE)
        found = tx.execute(early).scalars().all()
        for owner in set(found):
            its = _VALUES.owner == owner, _VALUES.early_at < before
            row = owners.find(tx, owner)
            if row and not row.erased_at:
                tx.execute(schema.values.update().where(*its).values(early_at=None))
            else:
                tx.execute(schema.values.delete().where(*its))
        return len(found) == _AT_ONCE

    async def drop_unowned(self) -> int:
        """Delete the values that release 0.1.0 stored with no owner.

        Any of these values may belong to any run or call from before the migration. So they are
        deleted once one such run or call has been erased, but not while another is still open.
        Returns how many values had to stay for an open run or call.
        """
        while (left := await self._drop_some_unowned()) is None:
            pass
        return left

    @writes
    def _drop_some_unowned(self, tx: Tx) -> int | None:
        some = sa.select(_VALUES.ref).where(_IS_UNOWNED).limit(_AT_ONCE)
        if not tx.first(some) or not (begun := chain.beginning(tx.connection)):
            return 0

        def any_old(table: sa.Table, condition: Any) -> bool:
            query = sa.select(table.c.id).where(table.c.created_at < begun.at, condition)
            return tx.first(query.limit(1)) is not None

        if not any(any_old(table, table.c.erased_at.is_not(None)) for table in (runs, calls)):
            return 0
        if any_old(runs, runs.c.status == "running") or any_old(calls, calls.c.status == "open"):
            return int(tx.first(sa.select(sa.func.count()).where(_IS_UNOWNED))[0])
        tx.execute(schema.values.delete().where(_IS_UNOWNED, _VALUES.ref.in_(some)))
        return None


def _lock_run(tx: Tx, id: str) -> tuple[list[str], list[str]]:
    """Return the owners and the calls to erase, or raise why that cannot be done."""
    run = tx.first(_RUN.where(runs.c.id == id).with_for_update())
    if run.erased_at:
        return [], []
    if run.parent_id:
        top = lineage.above(tx, id)[-1].id
        raise Conflict(f"The run {id} is a sub-agent's. Erase {top}, which it worked for.")
    members = tx.execute(_RUN.where(lineage.within(runs.c.id, id)).order_by(runs.c.id)).all()
    if going := [each.id for each in members if each.status == "running"]:
        raise _still_open(id if id in going else going[0], "Cancel it, or wait for its end.")
    later = sa.select(runs.c.id).where(runs.c.continues == id, runs.c.erased_at.is_(None))
    if follow_ups := tx.execute(later.limit(10)).scalars().all():
        raise Conflict(
            f"The run {id} was followed up in {listed(follow_ups, 'and')}, with its context and "
            "conversation. Erase that first.",
            code="continued",
        )
    its_calls = sa.select(calls.c.id).where(lineage.within(calls.c.run_id, id))
    return [each.id for each in members], list(tx.execute(its_calls).scalars())


def _lock_request(tx: Tx, id: str) -> tuple[list[str], list[str]]:
    owner = ids.workflow_id(None, id)
    owners.lock(tx, owner)
    request = tx.first(sa.select(requests.c.status).where(requests.c.id == id))
    call = tx.first(_CALLS.where(calls.c.id == ids.external_call_id(id)))
    if call is None:
        raise NotFound(f"The call of the request {id} is missing. Run `sayso audit verify`.")
    if call.erased_at:
        return [], []
    if request.status == "pending":
        raise _still_open(owner, "Withdraw or reject it, or wait for its end.")
    if call.status == "open":
        raise _still_open(owner, "Its call has yet to be claimed or reported, or to lapse.")
    return [owner], [call.id]


def _check(tx: Tx, run_ids: Sequence[str], call_ids: Sequence[str]) -> list[str]:
    """Verify records against the audit chain before they are erased, and return their faults.

    Each call's faults are also added to the chain, or erasure would destroy the evidence.
    """
    of_calls: dict[str, list[str]] = {}
    for first in range(0, len(call_ids), _AT_ONCE):
        of_calls |= faults_in(tx, stored_records.CALLS, call_ids[first : first + _AT_ONCE])
    tx.link(
        *(AuditEntry(about, entries.TAMPERED, found) for about, found in of_calls.items() if found)
    )
    of_runs = faults_in(tx, stored_records.RUNS, run_ids) if run_ids else {}
    return [fault for found in (of_runs | of_calls).values() for fault in found]


def _erase_run(tx: Tx, id: str, by: str) -> None:
    tx.update(runs, id, input="", digest=ERASED, erased_at=tx.now, **_RUN_CONTENT)
    for table in (schema.turns, schema.messages, schema.files, schema.drafts):
        tx.execute(table.delete().where(table.c.run_id == id))
    texts.erase(tx, id, owners.run_of(tx, id))
    _erase_content(tx, id, calls.c.run_id == id, events.c.run_id == id)
    tx.emit(timeline.erased("run", by), id)


def _erase_request(tx: Tx, owner: str, by: str) -> None:
    id = str(ids.external_request_id(owner))
    _erase_content(tx, owner, calls.c.id == ids.external_call_id(id), events.c.request_id == id)
    tx.emit(timeline.erased("request", by), None, id)
    if not tx.first(sa.select(requests.c.opened_by).where(requests.c.id == id)).opened_by:
        tx.send(outbox.delete(ids.report_workflow_id(id)))  # Its history holds the call's result.


def _still_open(owner: str, advice: str) -> Conflict:
    return Conflict(f"The {name_of(owner)} is open, so it was not erased. {advice}", code="open")


def _erase_content(tx: Tx, owner: str, of_calls: Condition, its_events: Condition) -> None:
    its_calls = tx.execute(_CALLS.where(of_calls)).all()
    left = {call.id: erased_subject(values.subject(tx, call.subject)) for call in its_calls}
    tx.execute(schema.values.delete().where(_VALUES.owner == owner))
    for call in its_calls:
        _erase_call(tx, call, left[call.id], owner)
    rewritten = []
    for id, kind, data in tx.execute(sa.select(*events.c["id", "kind", "data"]).where(its_events)):
        summary, kept = erased_event(kind, data)
        rewritten.append({"event_id": id, "summary": summary, "data": kept})
    if rewritten:
        tx.execute(_REWRITE_EVENT, rewritten)


def _erase_call(tx: Tx, call: Any, left: Subject, owner: str) -> None:
    ref = values.put(tx, left, owner)
    nothing = dict.fromkeys(("observation", "shown", "search", "cannot_run"))
    tx.execute(schema.misfits.delete().filter_by(call_id=call.id))
    tx.update(calls, call.id, proposed=ref, subject=ref, erased_at=tx.now, **nothing)
    claims = executions.update().where(executions.c.call_id == call.id)
    ended = CallEnded(status=call.status).model_dump_json()
    tx.execute(claims.where(executions.c.result.is_not(None)).values(result=ended))
    tx.execute(claims.values(doubt=None, delegated=None, output=None))
    # The amount stays, or erasing would refill the budget.
    tx.execute(schema.charges.update().filter_by(call_id=call.id).values(label=""))
    tx.execute(schema.chain.update().filter_by(about=f"call {call.id}").values(salt=None))
    for row in tx.execute(sa.select(requests).where(requests.c.call_id == call.id)).all():
        _erase_asked(tx, row, ref)
    tx.link(entries.of_erasure(call.id, tx.now))


def _erase_asked(tx: Tx, row: Any, ref: str) -> None:
    whole = RequestState.model_validate_json(row.state)
    if whole.pending:
        raise _still_open(whole.workflow_id, f"Its request {row.id} has yet to be cancelled.")
    state, masked = (
        erased(whole).but(subject=ref),
        erased(MaskedSubject.model_validate_json(row.shown)),
    )
    tx.update(
        requests,
        row.id,
        digest="",
        summary=row.tool or "",
        shown=masked.model_dump_json(),
        search=search.of_subject(state, masked, row.opened_by),
        revisions=revisions.dump([erased(each) for each in revisions.read(row.revisions or "[]")]),
        **state_columns(state),
    )
    _erase_receipts(tx, row.id)
    tx.execute(schema.deliveries.update().filter_by(request_id=row.id).values(receipt=None))
    given = [grant_id(whole, vote) for vote in whole.decisions if vote.grant and vote.grant.when]
    for stored in (
        tx.execute(sa.select(grants).where(grants.c.id.in_(given))).all() if given else ()
    ):
        # The grant's condition is erased. The grant would then cover more calls, so revoke it.
        terms = Grant.model_validate_json(stored.terms).but(when=None).model_dump_json()
        tx.update(grants, stored.id, terms=terms, revoked_at=stored.revoked_at or tx.now)


def _erase_receipts(tx: Tx, request_id: str) -> None:
    for row in tx.execute(sa.select(receipts).filter_by(request_id=request_id)).all():
        whole = Receipt.model_validate_json(row.receipt)
        refusal = whole.refusal and Refusal(code=whole.refusal.code, message="It was refused.")
        key = {name: row._mapping[name] for name in ("request_id", "voter", "decision_id")}
        left = erased(whole).but(refusal=refusal).model_dump_json()
        tx.execute(receipts.update().filter_by(**key).values(receipt=left))
