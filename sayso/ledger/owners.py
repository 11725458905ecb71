"""Runs and external requests as the owners of content. Each is known by its workflow's id."""

from typing import Any

import sqlalchemy as sa

from sayso.core.erasure import was_erased
from sayso.core.ids import external_call_id, external_request_id
from sayso.ledger.database import Tx
from sayso.ledger.schema import calls, runs

_RUN = sa.select(runs.c.erased_at).where(runs.c.id == sa.bindparam("id"))
_CALL = sa.select(calls.c.erased_at).where(calls.c.id == sa.bindparam("id"))


def find(tx: Tx, owner: str) -> Any:
    """Return a row with the owner's `erased_at`, or None if the ledger does not have it."""
    if request_id := external_request_id(owner):
        return tx.first(_CALL, id=external_call_id(request_id))
    return tx.first(_RUN, id=owner)


def is_erased(tx: Tx, owner: str) -> bool:
    return bool((row := find(tx, owner)) and row.erased_at)


def refuse_if_erased(tx: Tx, owner: str) -> None:
    if is_erased(tx, owner):
        raise was_erased(owner)
