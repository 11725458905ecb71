"""Changing a request's state, and applying the consequences to its call and its run."""

from sayso.core.requests import machine, notices
from sayso.core.requests.state import RequestState
from sayso.core.runs.withholding import stopped_by
from sayso.ledger.calls import calls
from sayso.ledger.db.database import Tx
from sayso.ledger.requests import requests
from sayso.ledger.requests.requests import Stored
from sayso.ledger.runs import stopping


def change(tx: Tx, stored: Stored, state: RequestState) -> Stored:
    """Save a request's next state. Settling the request may end its call and stop its run."""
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
    """Apply the consequences of a settled request. Safe to repeat.

    The call ends unless an approval or an answer lets it go on. The run stops if the request says
    so.
    """
    calls.close_for(tx, state)
    if state.stop_run and state.run_id:
        stopping.stop_with_ancestors(tx, state.run_id, stopped_by(state))
