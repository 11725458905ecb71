"""Requests: the workflow's record of each, and the lists that people read."""

import functools
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from sayso.core import search, timeline
from sayso.core.decisions import Receipt
from sayso.core.external import by_policy
from sayso.core.grants import given
from sayso.core.ids import keyed
from sayso.core.messages import Opened, Saved, SaveInput
from sayso.core.requests import Request, RequestState
from sayso.core.runs import Cursor, Page
from sayso.core.subjects import Subject
from sayso.ledger import (
    budgets,
    calls,
    grants,
    lineage,
    metrics,
    owners,
    parts,
    queue,
    receipts,
    revisions,
    values,
)
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.schema import audience, requests, runs
from sayso.ledger.searching import in_order, searched
from sayso.ledger.views import VIEW, matching, view
from sayso.ledger.visibility import ANY_PERSON, Viewer, in_all_history, sees_request

_BY_ID = requests.c.id == sa.bindparam("id")
_VIEW_ONE = VIEW.where(_BY_ID)
_WITH_RECEIPT = _VIEW_ONE.add_columns(receipts.RECEIPT.scalar_subquery().label("receipt"))
_STATE = sa.select(requests.c.state).where(_BY_ID)
_PARENT = sa.select(runs.c.parent_id).where(runs.c.id == requests.c.run_id).label("parent_id")
_SAVED = *requests.c["summary", "opened_by", "revision", "revisions"], _PARENT
_LOCK = _STATE.add_columns(*_SAVED).with_for_update()
_RUN_OPENER = sa.select(runs.c.opened_by).where(runs.c.id == sa.bindparam("id"))


@functools.lru_cache(1024)
def _view_for(viewer: Viewer) -> sa.Executable:
    return _VIEW_ONE.where(sees_request(viewer))


def insert(tx: Tx, state: RequestState, subject: Subject, opened_by: str | None) -> bool:
    """Record a new request. False if it is there already."""
    if state.run_id:
        opened_by = tx.first(_RUN_OPENER, id=state.run_id).opened_by
    created = tx.insert_new(
        requests,
        id=state.id,
        run_id=state.run_id,
        call_id=state.call_id,
        kind=state.kind,
        agent=subject.shown.agent,
        tool=subject.shown.tool,
        digest=keyed(tx.db.digest_key, subject.digest),
        started_by=state.started_by,
        opened_by=opened_by,
        created_at=state.created_at,
        revisions="[]",
        **state_columns(state),
        **_subject_columns(state, subject, opened_by),
    )
    if created:
        if state.run_id is None:
            calls.add(tx, state.call_id, subject, state.workflow_id)
        tx.link(*parts.of_request(state))
        _invite(tx, state, _approvers(state))
        queue.refile(tx, None, state)
        metrics.count_if_settled(tx, state)
        for entry in timeline.request_changed(None, state, subject.summary):
            tx.emit(entry, state.run_id, state.id)
        if subject.shown.above:
            lineage.tell_ancestors(tx, state)
    return created


def load(tx: Tx, id: str, *, lock: bool = False) -> RequestState | None:
    row = tx.first(_LOCK if lock else _STATE, id=id)
    return RequestState.model_validate_json(row.state) if row else None


def save(tx: Tx, state: RequestState) -> RequestState | None:
    """Take each version once. If the ledger has moved on, write nothing and return its state."""
    row = tx.first(_LOCK, id=state.id)
    stored = RequestState.model_validate_json(row.state)
    if state.version != stored.version + 1:
        return None if stored == state else stored
    changes = {"summary": row.summary, **state_columns(state)}
    cause, revised = "preview", []
    if state.subject != stored.subject:
        owners.refuse_if_erased(tx, state.workflow_id)
        before, after = (values.subject(tx, each.subject) for each in (stored, state))
        earlier = revisions.read(row.revisions) if row.revisions else revisions.recover(tx, stored)
        revised = [revisions.latest(state, before, after)]
        changes["revisions"], cause = revisions.dump([*earlier, *revised]), revised[0].cause
        changes |= _subject_columns(state, after, row.opened_by)
        values.adopt(tx, state.subject, state.workflow_id)
        calls.replace_subject(tx, state.call_id, state.subject, after)
    if row.revision is None:  # The backfill has yet to see it.
        del changes["revision"]
    tx.update(requests, state.id, **changes)
    tx.link(*parts.of_request(state, revised, since=stored))
    _invite(tx, state, _approvers(state) - _approvers(stored))
    queue.refile(tx, stored, state)
    if stored.pending:
        metrics.count_if_settled(tx, state)
    for entry in timeline.request_changed(stored, state, changes["summary"], cause):
        tx.emit(entry, state.run_id, state.id)
    if row.parent_id and (state.pending, state.revision) != (stored.pending, stored.revision):
        lineage.tell_ancestors(tx, state)
    if any(vote.grant for vote in state.approvals):
        subject = values.subject(tx, state.subject)
        for grant in given(state, subject.shown):
            grants.add(tx, grant, state.run_id, subject)
    return None


def accept(tx: Tx, saving: SaveInput) -> Saved:
    """Save a state together with the receipt of the signal that led to it.

    After a reset the ledger may be ahead, or may have refused that signal. Then the ledger wins.
    """
    state, receipt = saving.state, saving.receipt
    if receipt and receipts.was_refused(tx, receipt):
        return Saved(stored=load(tx, state.id), refused_before=True)
    stored = save(tx, state)
    if receipt and stored is None:
        receipts.add(tx, receipt, counted=True)
    return Saved(stored=stored)


def state_columns(state: RequestState) -> dict[str, Any]:
    has_decider = any(rule.decider for rule in state.rules)
    return {
        "status": state.status,
        "revision": state.revision,
        "untouched": not (state.decisions or state.reassignments or has_decider),
        "delegable": any(rule.delegation for rule in state.rules),
        "expires_at": state.expires_at,
        "settled_at": state.settled_at,
        "state": state.model_dump_json(),
        "search_state": search.of_state(state),
    }


def _subject_columns(
    state: RequestState, subject: Subject, opened_by: str | None
) -> dict[str, Any]:
    return {
        "summary": subject.summary,
        "search": search.of_subject(state, subject.shown, opened_by),
        "shown": subject.shown.model_dump_json(),
    }


def _approvers(state: RequestState) -> set[str]:
    named = {name for rule in state.rules for name in rule.approvers or [ANY_PERSON]}
    return named | {name for rule in state.rules for name in rule.reassigned.values()}


def _invite(tx: Tx, state: RequestState, names: Collection[str]) -> None:
    if rows := [{"request_id": state.id, "name": name, "run_id": state.run_id} for name in names]:
        tx.insert_missing(audience, rows)


class Requests(Store):
    @writes
    def open(
        self, tx: Tx, state: RequestState, opened_by: str | None, meets: grants.Meets
    ) -> Opened:
        """Record a request and spend the grants that apply. `meets` names a grant's rules.

        Raises `Overdrawn`, and stores nothing, if policy allowed a call that does not fit a budget.
        """
        subject = values.owned_subject(tx, state.subject, state.workflow_id)
        if insert(tx, state, subject, opened_by):
            if by_policy(state):
                budgets.reserve(tx, {state.call_id: subject}, None, state.created_at)
            return Opened(grants=grants.spend(tx, state, subject, meets))
        return Opened(stored=load(tx, state.id), grants=grants.spent_on(tx, state.id))

    @writes
    def save(self, tx: Tx, state: RequestState, receipt: Receipt | None = None) -> Saved:
        return accept(tx, SaveInput(state=state, receipt=receipt))

    @reads
    def state(self, tx: Tx, id: str) -> RequestState | None:
        return load(tx, id)

    @reads
    def get(self, tx: Tx, id: str, viewer: Viewer = None) -> Request | None:
        row = tx.first(_view_for(viewer), id=id)
        return view(row, viewer.name if viewer else None) if row else None

    @reads
    def with_receipt(
        self, tx: Tx, id: str, by: str, decision_id: str
    ) -> tuple[Request | None, Receipt | None]:
        """Return a request, and the workflow's answer to one decision on it."""
        # One statement, so that both come from the same instant.
        row = tx.first(_WITH_RECEIPT, id=id, by=by, decision_id=decision_id)
        if row is None:
            return None, None
        return view(row), Receipt.model_validate_json(row.receipt) if row.receipt else None

    @reads
    def list(
        self, tx: Tx, /, viewer: Viewer = None, limit: int = 50, cursor: Cursor = None, **only: Any
    ) -> Page[Request]:
        """List pending requests soonest deadline first, and any others newest first."""
        pending, q = only.get("status") == "pending", only.pop("q", None)
        seen_by = functools.partial(view, reader=viewer.name if viewer else None)
        if not (pending or only.get("run_id")):
            read = functools.partial(in_order, tx, requests.c.created_at, True)
            with in_all_history(tx, viewer) as seen:
                where = [seen, *matching(None, **only)]
                found = searched(tx, read, VIEW, where, q, limit, cursor, settled_too=True)
                return found.map(seen_by)
        if pending and viewer and not viewer.admin and not only.get("run_id"):
            where = matching(viewer, **only | {"status": None})
            read = functools.partial(queue.pending_page, tx, viewer)
        else:
            where = matching(viewer, **only)
            order = requests.c.expires_at if pending else requests.c.created_at
            read = functools.partial(in_order, tx, order, not pending)
        return searched(tx, read, VIEW, where, q, limit, cursor).map(seen_by)
