"""External requests: recording a plain call, joining, and the claim and outcome of each."""

from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any, get_args

import sqlalchemy as sa

from sayso.core import claims, endings, ids
from sayso.core.endings import Ending, Result
from sayso.core.erasure import was_erased
from sayso.core.errors import Conflict
from sayso.core.executed import CallEnded
from sayso.core.external import Approved, body_digest, by_policy, circumstances_digest, ending_of
from sayso.core.masking import scrub
from sayso.core.requests import Request, RequestState, RequestStatus
from sayso.core.subjects import Subject
from sayso.core.verdicts import Call, Verdict
from sayso.ledger import budgets, calls, executions, owners, requests, schema, values
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.executions import Spending
from sayso.ledger.views import VIEW, view

Assess = Callable[[Call], Verdict]

_requests, _calls, _executions = schema.requests.c, schema.calls.c, schema.executions.c
_EXECUTION = sa.select(schema.executions).where(_executions.call_id == sa.bindparam("id"))
_FOUND = (
    VIEW.add_columns(_calls.proposed, _calls.status.label("call_status"), _executions.owner)
    .join(schema.calls, _calls.id == _requests.call_id)
    .outerjoin(schema.executions, _executions.call_id == _calls.id)
)
_ONE = _FOUND.where(_requests.id == sa.bindparam("id"))


class ExternalRequests(Store):
    @writes
    def record(
        self, tx: Tx, state: RequestState, subject: Subject, opened_by: str, owner: str | None
    ) -> bool:
        """Store a call that policy allowed or denied, or return False if its id is taken.

        With an `owner`, an allowed call is claimed for it too. Raises `Overdrawn`, and stores
        nothing, if the call does not fit a budget.
        """
        if not requests.insert(tx, state, subject, opened_by):
            return False
        if state.status != "approved":
            calls.close(tx, state.call_id, ending_of(state))
        elif owner:
            _take(
                tx,
                state,
                owner,
                None,
                Spending(subject, state.created_at) if subject.charges else None,
            )
        else:
            budgets.reserve(tx, {state.call_id: subject}, None, state.created_at)
        return True

    @reads
    def opened(self, tx: Tx, id: str) -> tuple[Request, str] | None:
        """Return a request, and the `body_digest` that it was opened with."""
        if not (row := tx.first(_ONE, id=id)):
            return None
        if row.erased_at:
            raise was_erased(ids.workflow_id(None, id))
        asked = body_digest(values.subject(tx, row.proposed), row.opened_by, row.started_by)
        return view(row, row.opened_by), asked

    @reads
    def to_join(
        self,
        tx: Tx,
        subject: Subject,
        choices: tuple[str, ...] | None,
        multiple: bool,
        opened_by: str,
        started_by: str,
        now: datetime,
        dead: Collection[str],
    ) -> Request | str:
        """Find the live request for this very call, or else the id of the next.

        That id derives from the last request's, so callers that race arrive at the same one.
        `dead` are ids whose workflow ended before it opened anything.
        """
        shown = subject.shown
        same = _FOUND.where(
            # Release 0.1.0 writes the plain digest.
            _requests.digest.in_([ids.keyed(tx.db.digest_key, subject.digest), subject.digest]),
            _requests.run_id.is_(None),
            _requests.opened_by == opened_by,
            _requests.started_by == started_by,
            _requests.agent == shown.agent,
            _requests.expires_at > _requests.created_at,  # Not settled by policy.
        )
        # A question's digest leaves out its server, and the shape of its answer.
        shape = [multiple, shown.form] if multiple or shown.form else []
        last, setting = None, circumstances_digest(subject)
        for row in tx.execute(same.order_by(_requests.created_at.desc()).limit(20)).all():
            request = view(row)
            asked = request.server, request.choices, request.multiple, request.form
            if asked == (shown.server, choices, multiple, shown.form) and (
                circumstances_digest(values.subject(tx, row.proposed)) == setting
            ):
                last = row
                break
        key = [opened_by, started_by, shown.agent, shown.server, subject.public_digest, choices]
        id = last.id if last else ""
        while not (last and _is_joinable(last, now)):
            id = ids.derive("req", "join", [*key, *shape, *setting], id)
            if (last := tx.first(_ONE, id=id)) is None and id not in dead:
                return id
        return view(last)

    @writes
    def claim(
        self, tx: Tx, id: str, owner: str, assess: Assess, now: datetime
    ) -> Approved | Conflict:
        """Spend an approval. A refusal is returned, since raising it would undo its record."""
        return _claim(tx, id, owner, assess, now, lapses=True)

    @writes
    def claim_for_workflow(
        self, tx: Tx, id: str, owner: str, assess: Assess, now: datetime
    ) -> Approved | Conflict:
        """Claim for a user's workflow, which may wait any time for a worker and never reports."""
        claimed = _claim(tx, id, owner, assess, now, lapses=False)
        if isinstance(claimed, Approved):
            calls.close(tx, ids.external_call_id(id), claims.HANDED_TO_WORKFLOW)
        return claimed

    @writes
    def report(self, tx: Tx, state: RequestState, read: Callable[[Subject], Result]) -> None:
        """Record what a claimed call did, as `read` gives it. The first report stands."""
        call = tx.first(calls.LOCK_CALL, id=state.call_id)
        row = tx.first(_EXECUTION, id=call.id)
        if call.erased_at:
            raise was_erased(state.workflow_id)
        if row is None:
            message = f"The call of request {state.id} has not been claimed, so it has no outcome."
            raise Conflict(message, code="unclaimed")
        result = read(values.subject(tx, call.subject))
        if row.result is None:
            executions.store(tx, row, CallEnded(status=result.ending.status), result)
        elif call.status != result.ending.status or not ids.same_json(row.output, result.output):
            message = f"Request {state.id} has another outcome already: the call {call.status}."
            raise Conflict(message, code="reported")

    @writes
    def withdraw(self, tx: Tx, state: RequestState, reason: str) -> None:
        """End a call so that it can never be claimed, or raise `Conflict` if it has been."""
        tx.first(calls.LOCK_CALL, id=state.call_id)
        if row := tx.first(_EXECUTION, id=state.call_id):
            raise _spent(state.id, row)
        calls.close(tx, state.call_id, endings.cancelled(reason))

    async def close_abandoned(self, now: datetime, since: datetime | None) -> None:
        """End the calls that nobody claimed or reported in time. `since` is the last `now`."""
        for id in await self._left_open(now, since):
            await self._abandon(id, now)

    @reads
    def _left_open(self, tx: Tx, now: datetime, since: datetime | None) -> list[str]:
        query = sa.select(_requests.id).join(schema.calls, _calls.id == _requests.call_id)
        query = query.where(
            _requests.status.in_(set(get_args(RequestStatus)) - {"pending"}),
            _requests.run_id.is_(None),
            _requests.settled_at < now - claims.WINDOW,
            _calls.status == "open",
        )
        if since:  # One window to claim and one to report: anything older was closed last time.
            query = query.where(_requests.expires_at >= since - 3 * claims.WINDOW)
        return list(tx.execute(query).scalars())

    @writes
    def _abandon(self, tx: Tx, id: str, now: datetime) -> None:
        request = view(tx.first(_ONE, id=id))
        tx.first(calls.LOCK_CALL, id=request.call_id)
        row = tx.first(_EXECUTION, id=request.call_id)
        if ending := claims.abandoned(request, row and row.claimed_at, now):
            calls.close(tx, request.call_id, ending)


def _is_joinable(row: Any, now: datetime) -> bool:
    if row.erased_at:
        return False
    unclaimed = row.call_status == "open" and row.owner is None
    return claims.is_joinable(view(row), now, unclaimed=unclaimed)


def _take(
    tx: Tx, state: RequestState, owner: str, refusal: Ending | None, spending: Spending | None
) -> executions.Claim:
    execution = ids.execution_id(state.call_id, 0)
    return executions.claim_once(tx, execution, state.call_id, owner, refusal, spending)


def _spent(id: str, execution: Any) -> Conflict:
    return Conflict(
        f"The approval of request {id} was spent at {execution.claimed_at:%Y-%m-%d %H:%M:%S} UTC,"
        " so the call may have been made. Making it again needs a new request.",
        code="spent",
    )


def _claim(
    tx: Tx, id: str, owner: str, assess: Assess, now: datetime, *, lapses: bool
) -> Approved | Conflict:
    state = requests.load(tx, id)
    assert state
    owners.refuse_if_erased(tx, state.workflow_id)
    if state.status != "approved":
        message = f"Request {id} is {state.outcome}, so there is no approval to claim."
        return Conflict(message, code="unapproved", request_status=state.status)
    subject = values.subject(tx, state.subject)
    assert subject.call
    verdict = assess(subject.call)
    refusal = claims.obstacle(state, subject, verdict, now if lapses else None)
    charged = subject.charged(verdict)
    try:
        claim = _take(tx, state, owner, refusal, Spending(charged, now) if charged else None)
    except budgets.Overdrawn:  # Nothing has been written yet.
        claim = _take(tx, state, owner, claims.OVER_BUDGET, None)
    call = tx.first(calls.LOCK_CALL, id=state.call_id)
    if not isinstance(claim, executions.Claimed):
        row = tx.first(_EXECUTION, id=call.id)
        if row is None:
            code = {"denied": "denied", "cancelled": "withdrawn"}.get(call.status, "lapsed")
            return Conflict(scrub(call.observation, subject.secrets), code=code)
        # A workflow's activity may be retried after its first attempt has closed the call.
        if lapses or row.owner != owner:
            return _spent(id, row)
    return Approved(
        request_id=id,
        arguments=subject.call.arguments,
        edited=call.subject != call.proposed,
        approved_by=() if by_policy(state) else state.approved_by,
        idempotency_key=ids.execution_id(call.id, 0),
    )
