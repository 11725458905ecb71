"""Indexing for search what earlier releases stored. `rows.py` passes these functions each batch.

None of this text is on the audit chain. A row that cannot be read is left for `sayso audit verify`
to report.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from sayso.core.errors import NotFound
from sayso.core.masking.masks import scrub
from sayso.core.requests import search
from sayso.core.requests.state import MaskedSubject, RequestState
from sayso.ledger.audit.stored_records import each_or_why_not
from sayso.ledger.db import values
from sayso.ledger.db.database import Tx
from sayso.ledger.db.schema import calls, events, messages, requests, run_texts, runs
from sayso.ledger.runs import texts
from sayso.ledger.runs.runs import secrets_of

log = logging.getLogger("sayso.ledger")

_UNINDEXED = ~sa.exists().where(run_texts.c.run_id == runs.c.id)
_Write = Callable[[], None]


def index_requests(tx: Tx, ids: Sequence[str]) -> None:
    """Bring the words for each request's state, such as "edited", up to date."""
    for id, found in each_or_why_not(tx, _outdated_states, ids):
        if not isinstance(found, str):
            tx.update(requests, id, **found)


def _outdated_states(tx: Tx, ids: Sequence[str]) -> dict[str, dict[str, str]]:
    query = sa.select(*requests.c["id", "state", "search_state"]).where(requests.c.id.in_(ids))
    return {
        id: {"search_state": text}
        for id, state, stored in tx.execute(query).all()
        if (text := search.of_state(RequestState.model_validate_json(state))) != stored
    }


def index_runs(tx: Tx, ids: Sequence[str]) -> None:
    """Give each run that has no searchable text all that it would have gained as it ran."""
    due = tx.execute(sa.select(runs.c.id).where(runs.c.id.in_(ids), _UNINDEXED)).scalars().all()
    for source in (_of_runs, _of_messages, _of_steps):
        for id, writes in list(each_or_why_not(tx, source, due)):
            if isinstance(writes, str):
                log.warning("A search will miss some text of the run %s: %s.", id, writes)
                continue
            for write in writes:
                write()


def _of_runs(tx: Tx, ids: Sequence[str]) -> dict[str, list[_Write]]:
    return {
        run.id: [
            partial(texts.add_start, tx, run.id, run, run.input, run.shown_context),
            partial(texts.add_end, tx, run.id, run.output, run.result, run.error),
        ]
        for run in tx.execute(sa.select(runs).where(runs.c.id.in_(ids))).all()
    }


def _of_messages(tx: Tx, ids: Sequence[str]) -> dict[str, list[_Write]]:
    found, secrets = defaultdict[str, list[_Write]](list), dict[str, list[str]]()
    for row in tx.execute(sa.select(messages).where(messages.c.run_id.in_(ids))).all():
        if row.run_id not in secrets:
            try:
                secrets[row.run_id] = list(secrets_of(tx, row.run_id))
            except NotFound as error:
                raise ValueError(str(error)) from None
        text = scrub(row.text, secrets[row.run_id])
        found[row.run_id].append(partial(texts.add_message, tx, row.run_id, row.sender, text))
    return found


def _of_steps(tx: Tx, ids: Sequence[str]) -> dict[str, list[_Write]]:
    """Read the model's words and the calls' results from events, which have the masked copies."""
    found, results = defaultdict[str, list[_Write]](list), dict[str, Any]()
    with_text = (events.c.kind == "model.said") | events.c.kind.startswith("call.")
    query = sa.select(events.c.run_id, events.c.data).where(events.c.run_id.in_(ids), with_text)
    for id, data in tx.execute(query.order_by(events.c.id)).all():
        if "text" in data:
            found[id].append(partial(texts.add_said, tx, id, data["text"]))
        elif "result" in data:
            results[data["call_id"]] = data["result"]
    body = values.body_of(calls.c.subject).label("body")
    ended = calls.c.run_id.in_(ids), calls.c.status != "open", calls.c.erased_at.is_(None)
    query = sa.select(*calls.c["id", "run_id", "shown"], body).where(*ended)
    for call in tx.execute(query).all():
        masked = MaskedSubject.model_validate(dict(call.body).get("shown"))
        result = results.get(call.id, call.shown)
        found[call.run_id].append(partial(texts.add_call, tx, call.run_id, masked, result))
    return found
