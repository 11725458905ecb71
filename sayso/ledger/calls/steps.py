"""Working out a call's next step from the ledger alone, and opening the requests that it needs.

A workflow does not remember how far a call has come. After a retry, a reset or a continue-as-new,
the workflow simply asks for the next step again.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from sayso.core import ids
from sayso.core.calls import outcomes
from sayso.core.calls.stored_executions import ToolAsked
from sayso.core.calls.subjects import Subject
from sayso.core.requests import machine
from sayso.core.requests.state import RequestState
from sayso.core.runs.turns import PlannedCall, RequestSpec
from sayso.core.wire.activity_payloads import CallResult, OpenCall, Position
from sayso.core.wire.steps import Done, RunSubAgent, RunTool, Step, Stop, WaitForCalls
from sayso.core.wire.waits import wait_for
from sayso.core.wording.text import shorten
from sayso.ledger.calls import calls, open_calls
from sayso.ledger.calls.calls import CallRow
from sayso.ledger.calls.open_calls import CallState
from sayso.ledger.db import schema, values
from sayso.ledger.db.database import Store, Tx, writes
from sayso.ledger.requests import grants, requests, settling
from sayso.ledger.requests.grants import Meets
from sayso.ledger.requests.requests import Stored
from sayso.ledger.runs import owners, stopping
from sayso.ledger.runs.owners import LockedRun

_CALLS, _REQUESTS = schema.calls.c, schema.requests.c
_IN_RUN = _CALLS.run_id == sa.bindparam("run_id")
_EARLIER = (
    sa.select(*_CALLS["id", "position", "tool", "status", "proposed", "subject"])
    .where(_IN_RUN, _CALLS.step == sa.bindparam("step"), _CALLS.position < sa.bindparam("position"))
    .order_by(_CALLS.position)
)
_ASKED = schema.requests.alias()
_LAST_ANSWER = sa.select(sa.func.max(_ASKED.c.settled_at)).where(
    _ASKED.c.run_id == sa.bindparam("run_id"), _ASKED.c.status == "answered"
)
_REJECTED = (
    sa.select(_REQUESTS.state, _CALLS.proposed)
    .join(schema.calls, _CALLS.id == _REQUESTS.call_id)
    .where(_REQUESTS.run_id == sa.bindparam("run_id"))
    .where(_CALLS.tool.in_(sa.bindparam("names", expanding=True)))
    .where(_REQUESTS.status == "rejected", _REQUESTS.kind == "approval")
    .where(_CALLS.step < sa.bindparam("step"))
    .where(
        _REQUESTS.settled_at
        >= sa.func.coalesce(_LAST_ANSWER.scalar_subquery(), _REQUESTS.settled_at)
    )
    .order_by(_REQUESTS.settled_at.desc())
)


class NextStep:
    """Finds the next step of one call, in a transaction that has locked its run."""

    def __init__(self, tx: Tx, run: LockedRun, call: CallState, meets: Meets) -> None:
        self._tx, self._run, self._call, self._row, self._meets = tx, run, call, call.row, meets

    def find(self) -> Step:
        step = self._of_open_call() if self._run.goes_on and self._row.status == "open" else None
        stopping.end_if_idle(self._tx, self._run)
        if self._run.stopping or self._run.status == "cancelled":
            return Stop()
        # Only a tool's own result goes to the workflow. The text of any other outcome may quote a
        # reviewer, whose words must stay out of Temporal's history.
        result = self._row.shown if self._row.status in ("succeeded", "failed") else None
        return step or Done(status=self._row.status, result=result and shorten(result, 120))

    def _of_open_call(self) -> Step | None:
        """Return an open call's next step, or None if the call ends instead."""
        tx, call, execution = self._tx, self._call, self._call.execution
        if not (call.approval or values.subject(tx, self._row.subject).call):  # It is `ask_human`.
            id, asking = ids.request_id(self._row.id, "question"), self._planned().asking
            assert asking
            return self._question(id, asking)
        if execution and execution.delegated:
            return RunSubAgent.model_validate_json(execution.delegated)
        if execution and execution.result:
            return self._question(
                call.question_id, ToolAsked.model_validate_json(execution.result).asking
            )
        if execution and execution.doubt:
            return self._question(
                call.outcome_question_id, RequestSpec.model_validate_json(execution.doubt)
            )
        has_begun = bool(execution or call.answered)
        if call.approval is None:
            subject = values.subject(tx, self._row.subject)
            if not has_begun and self._is_rejected_already(subject):
                return None
            if subject.verdict and subject.verdict.effect == "ask":
                spec = RequestSpec(
                    kind="approval", subject=self._row.subject, terms=subject.verdict.terms
                )
                call.approval = self._open(ids.request_id(self._row.id, "approval"), spec)
        if call.approval:
            call.approval = settling.catch_up(tx, call.approval)
            if call.approval.state.status != "approved":
                return self._wait_or_end(call.approval)
        if not has_begun and (ahead := self._gated_calls_ahead()):
            return self._after(ahead)
        if call.approval:
            return RunTool(
                summary=call.approval.summary, approved_by=call.approval.state.approved_by
            )
        return RunTool(summary=subject.summary)

    def _planned(self) -> PlannedCall:
        return _planned(self._tx, self._run, self._row)

    def _question(self, id: str, spec: RequestSpec) -> Step | None:
        stored = requests.read(self._tx, id) or self._open(id, spec)
        return self._wait_or_end(settling.catch_up(self._tx, stored))

    def _wait_or_end(self, stored: Stored) -> Step | None:
        if stored.state.pending:
            return wait_for(stored.state, stored.summary, self._tx.clock)
        settling.conclude(self._tx, stored.state)
        return None

    def _open(self, id: str, spec: RequestSpec) -> Stored:
        run = self._run
        state = machine.open_request(
            spec.terms,
            self._tx.clock,
            id=id,
            run_id=run.id,
            call_id=self._row.id,
            started_by=run.started_by,
            end_user=run.end_user,
            instructed_by=tuple(run.instructed_by or ()),
            **spec.model_dump(exclude={"terms"}),
        )
        stored = open_request(self._tx, state, run.opened_by, self._meets)
        assert stored
        return stored

    def _is_rejected_already(self, subject: Subject) -> bool:
        """End the call and return True if the same call was rejected in an earlier turn.

        It is the same call even if a deploy has since renamed the tool or given it a new default. A
        rejection stops counting once someone has answered a later question in the run.
        """
        if not (self._run.has_rejections and subject.call):
            return False
        names = self._meets.names_of(subject.call)
        where = {"run_id": self._run.id, "step": self._row.step, "names": names}
        for row in self._tx.execute(_REJECTED, where).all():
            earlier = values.subject(self._tx, row.proposed)
            if earlier.shown.server == subject.shown.server and subject.has_arguments_of(earlier):
                rejected = RequestState.model_validate_json(row.state)
                calls.close(self._tx, self._row.id, outcomes.repeated(rejected))
                return True
        return False

    def _gated_calls_ahead(self) -> list[Any]:
        """List the turn's earlier calls that this call depends on, and that have not succeeded.

        A call waits for the gated calls before it, such as those that need approval. So no
        confirmation is sent for a rejected booking, for example. A read-only call, or a call that a
        person approved, waits for nothing.
        """
        row, approval = self._row, self._call.approval
        votes = approval.state.approvals if approval else ()
        if not row.position or any(vote.is_a_vote for vote in votes):
            return []
        if self._planned().read_only:
            return []
        turn = calls.turn_of(self._tx, self._run.id, row.step)
        where = {"run_id": self._run.id, "step": row.step, "position": row.position}
        return [
            each
            for each in self._tx.execute(_EARLIER, where)
            if (turn.calls[each.position].is_gated or each.subject != each.proposed)
            and each.status not in ("succeeded", "answered")
        ]

    def _after(self, ahead: list[Any]) -> Step | None:
        """Wait for the earlier calls that are open. If all have ended, skip this call."""
        if still_open := tuple(each.id for each in ahead if each.status == "open"):
            return WaitForCalls(call_ids=still_open)
        reason = (
            f"{ahead[0].tool or 'A question'}, earlier in this turn, ended as {ahead[0].status}."
        )
        calls.close(self._tx, self._row.id, outcomes.skipped(reason))
        return None


def open_request(tx: Tx, state: RequestState, opened_by: str | None, meets: Meets) -> Stored | None:
    """Record a new request, with the votes of the grants that cover it. None if it exists."""
    subject = values.subject(tx, state.subject)
    if (stored := requests.insert(tx, state, subject, opened_by)) is None:
        return None
    for vote in grants.spend(tx, state, subject, meets):
        state = machine.use_grant(state, vote)
    return settling.change(tx, stored, state)


def open_call(
    tx: Tx, run: LockedRun, call: CallState, planned: PlannedCall, meets: Meets
) -> OpenCall:
    step = NextStep(tx, run, call, meets).find()
    return OpenCall(
        id=planned.id,
        summary=planned.summary,
        seconds=planned.seconds,
        read_only=planned.read_only,
        step=step,
    )


def result_of(tx: Tx, run: LockedRun, call: CallState | None, meets: Meets) -> CallResult:
    """Find a call's next step. A call that a restore has lost is done, with an unknown outcome."""
    step = NextStep(tx, run, call, meets).find() if call else Done(status="unknown")
    return CallResult(progress=run.progress, step=step)


class Steps(Store):
    @writes
    def of_call(self, tx: Tx, position: Position, call_id: str, meets: Meets) -> CallResult:
        """Return one call's next step."""
        run = owners.lock_at(tx, position)
        return result_of(tx, run, open_calls.read(tx, call_id), meets)

    @writes
    def of_turn(
        self, tx: Tx, position: Position, step: int, meets: Meets, late: Sequence[str] = ()
    ) -> list[OpenCall]:
        """Return the next step of each call in a turn, and of these calls of earlier turns."""
        run = owners.lock_at(tx, position)
        ids = [*late, *(planned.id for planned in calls.turn_of(tx, run.id, step).calls)]
        return [
            open_call(tx, run, call, _planned(tx, run, call.row), meets)
            for id in ids
            if (call := open_calls.read(tx, id))
        ]


def _planned(tx: Tx, run: LockedRun, row: CallRow) -> PlannedCall:
    return calls.turn_of(tx, run.id, row.step).calls[row.position]
