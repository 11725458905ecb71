"""The execution claim: the row that makes one approval at most one execution."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from sayso.core.calls import Ending, Subject
from sayso.core.messages import Asking, Executed, SaveInput
from sayso.ledger import calls, requests, values
from sayso.ledger.database import Store, Tx, reads, writes
from sayso.ledger.schema import executions

_EXECUTION = sa.select(executions).where(executions.c.id == sa.bindparam("id"))


@dataclass(frozen=True)
class Claim:
    """Whose turn it is to run a tool."""

    mine: bool = False
    ended: Executed | None = None
    """Set when there is nothing left to run. With neither field, another owner holds it."""
    attempts: int = 0


class Executions(Store):
    """Every write locks the call's row, so claims and results of one call never race."""

    @reads
    def is_to_come(self, tx: Tx, id: str, call_id: str) -> bool:
        """The call is open, and nobody has claimed this execution."""
        is_open = tx.first(calls.LOCK_CALL, id=call_id).status == "open"
        return is_open and tx.first(_EXECUTION, id=id) is None

    @writes
    def claim(
        self,
        tx: Tx,
        id: str,
        call_id: str,
        owner: str,
        *,
        repeatable: bool = False,
        refusal: Ending | None = None,
        approval: tuple[str, str] | None = None,
        unsaved: SaveInput | None = None,
    ) -> Claim:
        """Take the claim, or say why not. The same `owner` may ask again.

        A `refusal` ends a call that has not started. It never hides one that may have run.
        `approval` is the request and subject that the ledger must hold as approved, once it has
        taken `unsaved`.
        """
        if unsaved and requests.accept(tx, unsaved).stored:
            return Claim(ended=Executed(status="changed"))
        if approval:
            state = unsaved.state if unsaved else requests.load(tx, approval[0])
            if not state or (state.status, state.subject) != ("approved", approval[1]):
                return Claim(ended=Executed(status="changed"))
        return claim(tx, id, call_id, owner, repeatable=repeatable, refusal=refusal)

    @writes
    def doubt(self, tx: Tx, id: str, call_id: str, subject: Subject, asking: Asking) -> Executed:
        """Declare the outcome unknown, unless the result has come in meanwhile."""
        call = tx.first(calls.LOCK_CALL, id=call_id)
        row = tx.first(_EXECUTION, id=id)
        if row.result:
            return _result(row)
        if row.doubt:
            return Executed(status="unknown", asking=_doubt(row))
        values.put(tx, subject)
        tx.update(executions, id, doubt=asking.model_dump_json())
        summary = f"{call.tool} started but has not reported back"
        tx.emit("call.doubted", summary, call.run_id, None, call_id=call_id)
        return Executed(status="unknown", asking=asking)

    @writes
    def finish(
        self,
        tx: Tx,
        id: str,
        call_id: str,
        result: Executed,
        outcome: Ending | Subject,
        *,
        output: Any = None,
        shown: str | None = None,
    ) -> Executed:
        """Store how the tool ended, or the question that it asked. The first result stands."""
        tx.first(calls.LOCK_CALL, id=call_id)
        row = tx.first(_EXECUTION, id=id)
        if row.result:
            return _result(row)
        tx.update(executions, id, result=result.model_dump_json(), output=output, ended_at=tx.now)
        if isinstance(outcome, Subject):
            values.put(tx, outcome)
        else:
            calls.close(tx, call_id, outcome, shown=shown, overwrite=True)
        return result.but(doubt=_doubt(row))


def claim(
    tx: Tx, id: str, call_id: str, owner: str, *, repeatable: bool, refusal: Ending | None
) -> Claim:
    call = tx.first(calls.LOCK_CALL, id=call_id)
    row = tx.first(_EXECUTION, id=id)
    if row and row.result:
        return Claim(ended=_result(row))
    if call.status != "open":
        return Claim(ended=Executed(status=call.status))
    if row and row.owner == owner:
        return Claim(mine=True, attempts=row.attempts)
    if row and (refusal or row.doubt or not repeatable):
        return Claim(attempts=row.attempts)
    if refusal:
        calls.close(tx, call_id, refusal)
        return Claim(ended=Executed(status=refusal.status))
    if row:
        tx.update(executions, id, owner=owner, attempts=row.attempts + 1)
        return Claim(mine=True, attempts=row.attempts + 1)
    tx.insert_new(executions, id=id, call_id=call_id, owner=owner, attempts=1, claimed_at=tx.now)
    where = (call.run_id, calls.lone_request(tx, call))
    tx.emit("call.started", f"{call.tool} started", *where, call_id=call_id, tool=call.tool)
    return Claim(mine=True, attempts=1)


def _result(row: Any) -> Executed:
    return Executed.model_validate_json(row.result).but(doubt=_doubt(row))


def _doubt(row: Any) -> Asking | None:
    return Asking.model_validate_json(row.doubt) if row.doubt else None
