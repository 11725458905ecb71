"""Changing a request, together with all that follows from the change."""

from sayso.core.requests import machine, notices
from sayso.core.requests.state import RequestState
from sayso.core.runs.withholding import stopped_by
from sayso.ledger.calls import calls
from sayso.ledger.db.database import Tx
from sayso.ledger.requests import requests
from sayso.ledger.requests.requests import Stored
from sayso.ledger.runs import stopping


def change(tx: Tx, stored: Stored, state: RequestState) -> Stored:
    """Save a request's next state. A no ends its call, and may stop its run."""
    if (state := notices.announce(state)) == stored.state:
        return stored
    stored = requests.save(tx, stored, state)
    if not state.pending:
        conclude(tx, stored.state)
    return stored


def catch_up(tx: Tx, stored: Stored) -> Stored:
    """Apply the reminders, escalations and deadline that are due."""
    return change(tx, stored, machine.catch_up(stored.state, tx.clock))


def conclude(tx: Tx, state: RequestState) -> None:
    """Act on a settled request. Doing so again changes nothing."""
    calls.close_for(tx, state)
    if state.stop_run and state.run_id:
        stopping.stop_with_ancestors(tx, state.run_id, stopped_by(state))
