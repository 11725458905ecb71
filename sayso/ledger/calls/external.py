"""External requests: recording each one, and storing its claim and its outcome.

A caller may also join an existing request for the same call, instead of opening a second one.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from sayso.core import ids
from sayso.core.calls import external_claims
from sayso.core.calls.external import Approved, body_digest, by_policy, circumstances_digest
from sayso.core.calls.outcomes import CallOutcome, Result
from sayso.core.calls.stored_executions import CallEnded
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call, Verdict
from sayso.core.errors import Conflict
from sayso.core.masking.masks import scrub
from sayso.core.people.principals import Principal
from sayso.core.people.roster import Roster
from sayso.core.requests.recount import recount
from sayso.core.requests.state import Request, RequestState
from sayso.core.runs.erasure import was_erased
from sayso.core.wire import outbox
from sayso.core.wire.steps import Wait
from sayso.core.wire.waits import wait_for
from sayso.core.wording.text import with_reason
from sayso.ledger.calls import budgets, calls, executions, steps
from sayso.ledger.calls.calls import CallRow
from sayso.ledger.db import schema, values
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.requests import requests, settling
from sayso.ledger.requests.grants import Meets
from sayso.ledger.requests.views import VIEW, view
from sayso.ledger.runs import owners, stopping


@dataclass(frozen=True)
class Today:
    """The present policy and people, by which a call is checked again as it is claimed."""

    assess: Callable[[Call], Verdict]
    roster: Roster


_requests, _calls, _executions = schema.requests.c, schema.calls.c, schema.executions.c
_FOUND = (
    VIEW.add_columns(_calls.proposed, _calls.status.label("call_status"), _executions.owner)
    .join(schema.calls, _calls.id == _requests.call_id)
    .outerjoin(schema.executions, _executions.call_id == _calls.id)
)
_ONE = _FOUND.where(_requests.id == sa.bindparam("id"))
# The conditions on the call are those of the index `calls_to_erase`, so no ended call is read.
_LEFT_OPEN = (
    sa.select(_requests.id, _requests.state, _requests.opened_by, _executions.claimed_at)
    .join_from(schema.calls, schema.requests, _requests.call_id == _calls.id)
    .outerjoin(schema.executions, _executions.call_id == _calls.id)
    .where(_calls.run_id.is_(None), _calls.erased_at.is_(None), _calls.ended_at.is_(None))
    .where(_requests.status != "pending")
)


class ExternalRequests(Store):
    @writes
    def record(
        self, tx: Tx, state: RequestState, subject: Subject, opened_by: str, owner: str | None
    ) -> bool:
        """Store a call that policy allowed or denied, or return False if its id is taken.

        With an `owner`, an allowed call is also claimed for that owner. Raises `Overdrawn`, and
        stores nothing, if the call does not fit a budget.
        """
        if not requests.insert(tx, state, subject, opened_by):
            return False
        if state.status != "approved":
            calls.close_for(tx, state)
        elif owner:
            _take(tx, state, owner, subject if subject.charges else None)
        else:
            budgets.reserve(tx, {state.call_id: subject}, None, tx.clock)
        return True

    @writes
    def open(
        self, tx: Tx, state: RequestState, subject: Subject, opened_by: str | None, meets: Meets
    ) -> None:
        """Record a request as its workflow opens it, unless it exists. May raise `Overdrawn`."""
        values.remember(tx, state.subject, subject)
        if steps.open_request(tx, state, opened_by, meets) and by_policy(state):
            calls.close_for(tx, state)
            budgets.reserve(tx, {state.call_id: subject}, None, tx.clock)

    @writes
    def catch_up(self, tx: Tx, id: str, cancel_reason: str | None) -> Wait | RequestState | None:
        """Apply a request's due reminders, escalations and deadline, and cancel it if asked to.

        Returns a `Wait` while the request is pending, its state once it is settled, or None if the
        ledger does not have it.
        """
        owners.lock(tx, workflow_id := ids.workflow_id(None, id))
        owners.refuse_if_erased(tx, workflow_id)
        if cancel_reason:
            stopping.cancel_external(tx, id, cancel_reason)
        if (stored := requests.read(tx, id)) is None:
            return None
        state, summary = settling.catch_up(tx, stored)
        if state.pending:
            return wait_for(state, summary, tx.clock)
        calls.close_for(tx, state)
        return state

    @reads
    def opened(self, tx: Tx, id: str) -> tuple[Request, str] | None:
        """Return a request, and the `body_digest` that it was opened with."""
        if not (row := tx.first(_ONE, id=id)):
            return None
        if row.erased_at:
            raise was_erased(ids.workflow_id(None, id))
        asked = body_digest(values.subject(tx, row.proposed), row.opened_by, row.started_by)
        return view(row, Principal(name=row.opened_by, role="service")), asked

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
        """Return a joinable request for the same call, or else the id to give a new request.

        The new id is derived from the previous request's id, so racing callers get the same id.
        `dead` lists ids to skip, whose workflows ended before opening a request.
        """
        masked = subject.shown
        same = _FOUND.where(
            _requests.digest == ids.keyed(tx.db.digest_key, subject.digest),
            _requests.run_id.is_(None),
            _requests.opened_by == opened_by,
            _requests.started_by == started_by,
            _requests.agent == masked.agent,
            _requests.expires_at > _requests.created_at,  # Not settled by policy.
        )
        # A question's digest leaves out its server, and the shape of its answer.
        shape = [multiple, masked.form] if multiple or masked.form else []
        last, setting = None, circumstances_digest(subject)
        for row in tx.execute(same.order_by(_requests.created_at.desc()).limit(20)).all():
            request = view(row)
            asked = request.server, request.choices, request.multiple, request.form
            if asked == (masked.server, choices, multiple, masked.form) and (
                circumstances_digest(values.subject(tx, row.proposed)) == setting
            ):
                last = row
                break
        key = [opened_by, started_by, masked.agent, masked.server, subject.public_digest, choices]
        id = last.id if last else ""
        while not (last and _is_joinable(last, now)):
            id = ids.derive("req", "join", [*key, *shape, *setting], id)
            if (last := tx.first(_ONE, id=id)) is None and id not in dead:
                return id
        return view(last)

    @writes
    def claim(self, tx: Tx, id: str, owner: str, today: Today) -> Approved | Conflict:
        """Claim an approved call for its external caller, or return a `Conflict` that says why not.

        The `Conflict` is not raised, because that would roll back what the refusal wrote, such as
        the call's outcome.
        """
        return _claim(tx, id, owner, today, by_workflow=False)

    @writes
    def claim_for_workflow(self, tx: Tx, id: str, owner: str, today: Today) -> Approved | Conflict:
        """Claim an approval for a user's workflow, and end the call.

        Unlike other approvals, this one need not be claimed within a time limit, because the
        workflow may wait any length of time for a worker. The call ends here, as `handed_over`,
        because a workflow need not report an outcome. If it does, that replaces `handed_over`.
        """
        claimed = _claim(tx, id, owner, today, by_workflow=True)
        if isinstance(claimed, Approved):
            calls.close(tx, ids.external_call_id(id), external_claims.HANDED_TO_WORKFLOW)
        return claimed

    @reads
    def claimant(self, tx: Tx, id: str) -> str | None:
        """Return the Temporal run id of the user's workflow that got a request's call, if any."""
        row = tx.first(_ONE, id=id)
        return row.owner if row and not (row.run_id or row.opened_by) else None

    @writes
    def report(self, tx: Tx, state: RequestState, read: Callable[[Subject], Result]) -> None:
        """Record a claimed call's outcome, which `read` builds. The first report stands."""
        owners.lock(tx, state.workflow_id)
        owners.refuse_if_erased(tx, state.workflow_id)
        call, row = calls.read(tx, state.call_id), executions.of_call(tx, state.call_id)
        if row is None:
            message = f"The call of request {state.id} has not been claimed, so it has no outcome."
            raise Conflict(message, code="unclaimed")
        result = read(values.subject(tx, call.subject))
        if row.result is None:
            executions.finish(tx, row.id, call.id, result)
        elif call.status != result.outcome.status or not ids.same_json(row.output, result.output):
            message = f"Request {state.id} has another outcome already: the call {call.status}."
            raise Conflict(message, code="reported")

    @writes
    def withdraw(self, tx: Tx, id: str, reason: str) -> None:
        """Cancel a request and its call, or raise `Conflict` if the call has been claimed."""
        owners.lock(tx, ids.workflow_id(None, id))
        state = requests.must_read(tx, id).state
        if row := executions.of_call(tx, state.call_id):
            raise external_claims.spent(id, row.claimed_at, calls.read(tx, state.call_id).status)
        stopping.cancel_external(tx, id, reason)
        if state.pending:
            tx.send(outbox.cancel(state.workflow_id, reason))

    async def close_abandoned(self, now: datetime) -> None:
        """End the calls that nobody claimed or reported in time."""
        for id in await self._overdue(now):
            await self._abandon(id, now)

    @reads
    def _overdue(self, tx: Tx, now: datetime) -> list[str]:
        return [row.id for row in tx.execute(_LEFT_OPEN).all() if _abandoned(row, now)]

    @writes
    def _abandon(self, tx: Tx, id: str, now: datetime) -> None:
        owners.lock(tx, ids.workflow_id(None, id))
        row = tx.first(_LEFT_OPEN.where(_requests.id == id))
        if row and (outcome := _abandoned(row, now)):
            calls.close(tx, ids.external_call_id(id), outcome)


def _abandoned(row: Any, now: datetime) -> CallOutcome | None:
    state = RequestState.model_validate_json(row.state)
    return external_claims.abandoned(state, row.claimed_at, now, by_workflow=not row.opened_by)


def _is_joinable(row: Any, now: datetime) -> bool:
    if row.erased_at:
        return False
    unclaimed = row.call_status == "open" and row.owner is None
    return external_claims.is_joinable(view(row), now, unclaimed=unclaimed)


def _take(tx: Tx, state: RequestState, owner: str, charged: Subject | None) -> None:
    id = ids.execution_id(state.call_id, 0)
    executions.start(tx, id, calls.read(tx, state.call_id), owner, charged)


def _claim(tx: Tx, id: str, owner: str, today: Today, *, by_workflow: bool) -> Approved | Conflict:
    owners.lock(tx, workflow_id := ids.workflow_id(None, id))
    owners.refuse_if_erased(tx, workflow_id)
    stored = requests.must_read(tx, id)
    state, call = stored.state, calls.read(tx, stored.state.call_id)
    subject, execution = values.subject(tx, state.subject), executions.of_call(tx, call.id)
    if subject.call and state.status == "approved" and call.status == "open" and not execution:
        verdict = today.assess(subject.call)
        refusal = external_claims.obstacle(
            state, subject, verdict, None if by_workflow else tx.clock
        )
        if refusal:
            calls.close(tx, call.id, refusal)
        elif (recounted := recount(state, verdict.terms, today.roster, tx.clock)).pending:
            state = settling.change(tx, stored, recounted).state
            if not by_workflow:
                tx.send(outbox.restart(workflow_id, subject.shown.agent))
        else:
            try:
                _take(tx, state, owner, subject.charged(verdict))
                return _approved(state, call, subject)
            except budgets.Overdrawn:
                calls.close(tx, call.id, external_claims.OVER_BUDGET)
    if state.status != "approved":
        why = "a stricter rule asks for more votes" if state.pending and state.recounts else ""
        message = (
            f"Request {id} is {with_reason(state.outcome, why)}, so there is no approval to claim."
        )
        return Conflict(message, code="unapproved", request_status=state.status)
    if execution is None:
        told = tx.first(sa.select(_calls.observation).where(_calls.id == call.id)).observation
        code = {"denied": "denied", "cancelled": "withdrawn"}.get(call.status, "lapsed")
        return Conflict(scrub(told, subject.secrets), code=code)
    # A workflow's activity may be retried after its first attempt has closed the call.
    if execution.owner == owner and (by_workflow or call.status == "open"):
        return _approved(state, call, subject)
    is_whole = execution.result and CallEnded.model_validate_json(execution.result).is_whole
    recorded = {"result": execution.output} if is_whole else {}
    return external_claims.spent(id, execution.claimed_at, call.status, **recorded)


def _approved(state: RequestState, call: CallRow, subject: Subject) -> Approved:
    assert subject.call
    return Approved(
        request_id=state.id,
        arguments=subject.call.arguments,
        edited=call.subject != call.proposed,
        approved_by=() if by_policy(state) else state.approved_by,
        idempotency_key=ids.execution_id(call.id, 0),
    )
