"""One call of a run, with the requests and the execution that decide what happens to it next."""

from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from sayso.core import ids
from sayso.core.requests.state import RequestState
from sayso.ledger.calls import calls
from sayso.ledger.calls.calls import CallRow
from sayso.ledger.db import schema
from sayso.ledger.db.database import Tx
from sayso.ledger.requests import requests
from sayso.ledger.requests.requests import Stored

_EXECUTIONS, _REQUESTS = schema.executions.c, schema.requests.c
_CLAIM = _EXECUTIONS["owner", "attempts", "doubt", "delegated", "result", "claimed_at"]
_EXECUTION = sa.select(*_CLAIM).where(_EXECUTIONS.id == sa.bindparam("id"))
CALL = (
    calls.ROW.add_columns(*_REQUESTS["state", "summary"], *_CLAIM)
    .outerjoin_from(schema.calls, schema.requests, _REQUESTS.id == sa.bindparam("approval_id"))
    .outerjoin_from(schema.calls, schema.executions, _EXECUTIONS.id == sa.bindparam("execution_id"))
)


@dataclass
class CallState:
    row: CallRow
    approval: Stored | None = None
    answered: list[RequestState] = field(default_factory=list)
    """The questions that its tool has asked, and people have answered."""
    execution: Any = None
    """The claim for the current execution, if it has been taken. Each answer needs a new claim."""

    @property
    def execution_id(self) -> str:
        return ids.execution_id(self.row.id, len(self.answered))

    @property
    def question_id(self) -> str:
        """The id for any question that the current execution asks."""
        return ids.request_id(self.row.id, f"question {len(self.answered)}")

    @property
    def outcome_question_id(self) -> str:
        """The id for the question to people if the current execution's outcome is unknown."""
        return ids.outcome_question_id(self.row.id, len(self.answered))

    @property
    def basis(self) -> tuple[object, ...]:
        """What the checks before a claim depend on, besides the call's subject."""
        return self.approval and self.approval.state.version, len(self.answered)


def read(tx: Tx, call_id: str) -> CallState | None:
    return state_of(tx, tx.first(CALL, **parameters(call_id)))


def parameters(call_id: str) -> dict[str, str]:
    first = {"execution_id": ids.execution_id(call_id, 0)}
    return {"id": call_id, "approval_id": ids.request_id(call_id, "approval"), **first}


def state_of(tx: Tx, row: Any) -> CallState | None:
    """Build a call's state from a row of `CALL`.

    A tool is executed again after each answer to a question that it asked. The row has only the
    first execution, so this steps through the answered questions to find the current one.
    """
    if row is None:
        return None
    approval = requests.stored_of(row) if row.state else None
    call = CallState(calls.row_of(tx, row), approval, execution=row if row.owner else None)
    while call.row.status == "open" and call.execution and call.execution.result:
        question = requests.load(tx, call.question_id)
        if not (question and question.status == "answered"):
            break
        call.answered.append(question)
        call.execution = execution(tx, call.execution_id)
    return call


def execution(tx: Tx, id: str) -> Any:
    return tx.first(_EXECUTION, id=id)
