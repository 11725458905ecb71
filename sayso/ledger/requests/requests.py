"""Storing each request's state, and listing requests."""

import functools
from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from sayso.core.calls.subjects import Subject
from sayso.core.ids import keyed
from sayso.core.masking.masks import Masked
from sayso.core.requests import notices, search
from sayso.core.requests.decisions import Receipt
from sayso.core.requests.grants import given
from sayso.core.requests.state import Request, RequestState
from sayso.core.runs import timeline
from sayso.core.runs.run import Cursor, Page
from sayso.core.wire import outbox
from sayso.ledger.access.visibility import ANY_PERSON, Viewer, in_all_history, sees_request
from sayso.ledger.audit import entries
from sayso.ledger.calls import calls
from sayso.ledger.db import values
from sayso.ledger.db.database import Store, Tx, reads
from sayso.ledger.db.paging import Select, page
from sayso.ledger.db.schema import audience, requests
from sayso.ledger.queries import metrics
from sayso.ledger.queries.searching import in_order, searched
from sayso.ledger.requests import grants, pending_index, receipts, revisions
from sayso.ledger.requests.views import VIEW, matching, view
from sayso.ledger.runs import lineage, owners

_BY_ID = requests.c.id == sa.bindparam("id")
_VIEW_ONE = VIEW.where(_BY_ID)
_WITH_RECEIPT = _VIEW_ONE.add_columns(
    receipts.RECEIPT.scalar_subquery().label("receipt"), receipts.IS_QUEUED.label("is_queued")
)
STORED = sa.select(requests.c.state, requests.c.summary).where(_BY_ID)
_REVISED = sa.select(requests.c.opened_by, requests.c.revisions).where(_BY_ID)


class Stored(NamedTuple):
    state: RequestState
    summary: Masked


@functools.lru_cache(1024)
def _view_for(viewer: Viewer) -> sa.Executable:
    return _VIEW_ONE.where(sees_request(viewer))


@functools.lru_cache(1024)
def _of_a_run(viewer: Viewer, **exact: str | None) -> Select:
    of_run = lineage.within(requests.c.run_id, sa.bindparam("run_id"))
    return VIEW.where(of_run, *matching(viewer, **exact))


def insert(tx: Tx, state: RequestState, subject: Subject, opened_by: str | None) -> Stored | None:
    """Record a new request. None if it is there already."""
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
    if not created:
        return None
    if state.run_id is None:
        calls.add(tx, state.call_id, subject, state.workflow_id)
    tx.link(*entries.of_request(state))
    _invite(tx, state, _approvers(state))
    pending_index.refile(tx, None, state)
    metrics.count_if_settled(tx, state)
    for entry in timeline.request_changed(None, state, subject.summary):
        tx.emit(entry, state.run_id, state.id)
    if subject.shown.above:
        lineage.tell_ancestors(tx, state)
    return Stored(state, subject.summary)


def stored_of(row: Any) -> Stored:
    return Stored(RequestState.model_validate_json(row.state), row.summary)


def read(tx: Tx, id: str) -> Stored | None:
    return stored_of(row) if (row := tx.first(STORED, id=id)) else None


def must_read(tx: Tx, id: str) -> Stored:
    return stored_of(tx.first(STORED, id=id))


def load(tx: Tx, id: str) -> RequestState | None:
    return stored.state if (stored := read(tx, id)) else None


def save(tx: Tx, stored: Stored, state: RequestState) -> Stored:
    """Write a request's next state, with its events and notices.

    The caller must have locked the request's run or external call, as with `owners.lock`.
    """
    before, summary = stored
    state = state.but(version=before.version + 1)
    if state.queued and not state.pending:
        receipts.refuse_all_queued(tx, state := state.but(queued=0))
    changes, cause, revised = state_columns(state), "policy", []
    if state.subject != before.subject:
        row = tx.first(_REVISED, id=state.id)
        old, new = (values.subject(tx, each.subject) for each in (before, state))
        revised, summary = [revisions.latest(state, old, new)], new.summary
        changes["revisions"] = revisions.dump([*revisions.read(row.revisions), *revised])
        changes |= _subject_columns(state, new, row.opened_by)
        calls.replace_subject(tx, state.call_id, state.subject, new)
        cause = revised[0].what_changed
    tx.update(requests, state.id, **changes)
    tx.link(*entries.of_request(state, revised, since=before))
    _invite(tx, state, _approvers(state) - _approvers(before))
    pending_index.refile(tx, before, state)
    if before.pending:
        metrics.count_if_settled(tx, state)
    form = values.subject(tx, state.subject).shown.form if state.has_form and state.answer else None
    for entry in timeline.request_changed(before, state, summary, cause, form):
        tx.emit(entry, state.run_id, state.id)
    if state.channels:
        sent = notices.due(before)
        for notice in (each for each in notices.due(state) if each not in sent):
            tx.send(outbox.notice(notice))
    is_news = (state.pending, state.revision) != (before.pending, before.revision)
    if is_news and state.run_id and owners.run_of(tx, state.run_id).parent_id:
        lineage.tell_ancestors(tx, state)
    if any(vote.grant for vote in state.approvals):
        subject = values.subject(tx, state.subject)
        for grant in given(state, subject.shown):
            grants.add(tx, grant, state.run_id, subject)
    return Stored(state, summary)


def state_columns(state: RequestState) -> dict[str, Any]:
    """Return the columns of `requests` that are derived from a request's state."""
    has_decider = any(rule.decider for rule in state.rules)
    return {
        "status": state.status,
        "revision": state.revision,
        "untouched": not (
            state.decisions or state.reassignments or has_decider or state.instructed_by
        ),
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
    for name in names:
        tx.insert_missing(audience, request_id=state.id, name=name, run_id=state.run_id)


class Requests(Store):
    @reads
    def state(self, tx: Tx, id: str) -> RequestState | None:
        return load(tx, id)

    @reads
    def get(self, tx: Tx, id: str, viewer: Viewer = None) -> Request | None:
        row = tx.first(_view_for(viewer), id=id)
        return view(row, viewer) if row else None

    @reads
    def with_receipt(
        self, tx: Tx, id: str, by: str, decision_id: str, reader: Viewer = None
    ) -> tuple[Request | None, Receipt | None, bool]:
        """Return a request, the receipt of one decision on it, and whether that is still queued."""
        # One statement, so that all three come from the same instant.
        row = tx.first(_WITH_RECEIPT, id=id, by=by, decision_id=decision_id)
        if row is None:
            return None, None, False
        receipt = Receipt.model_validate_json(row.receipt) if row.receipt else None
        return view(row, reader), receipt, bool(row.is_queued)

    @reads
    def list(
        self, tx: Tx, /, viewer: Viewer = None, limit: int = 50, cursor: Cursor = None, **only: Any
    ) -> Page[Request]:
        """List pending requests soonest deadline first, and any others newest first.

        `only` has exact values of columns, a search as `q`, and `backwards` to reverse the order.
        """
        backwards = only.pop("backwards", False)
        pending, q = only.get("status") == "pending", only.pop("q", None)
        seen_by = functools.partial(view, reader=viewer)
        order = requests.c.expires_at if pending else requests.c.created_at
        descends = pending == backwards
        # Clients that follow a run poll this, so its query is cached.
        if only.get("run_id") and not q:
            run_id = only.pop("run_id")
            query = _of_a_run(viewer, **only)
            return page(tx, query, order, limit, cursor, descends, run_id=run_id).map(seen_by)
        if not (pending or only.get("run_id")):
            read = functools.partial(in_order, tx, order, descends)
            with in_all_history(tx, viewer) as seen:
                where = [seen, *matching(None, **only)]
                found = searched(tx, read, VIEW, where, q, limit, cursor, settled_too=True)
                return found.map(seen_by)
        if pending and viewer and not viewer.admin and not only.get("run_id"):
            where = matching(viewer, **only | {"status": None})
            read = functools.partial(pending_index.pending_page, tx, viewer, backwards)
        else:
            where = matching(viewer, **only)
            read = functools.partial(in_order, tx, order, descends)
        return searched(tx, read, VIEW, where, q, limit, cursor).map(seen_by)
