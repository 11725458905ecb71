"""Where the searchable text of requests and of runs is stored. `searching` does the search."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import get_args

import sqlalchemy as sa

from sayso.core.runs.run import RunStatus
from sayso.core.wording.statements import CALL_LABELS
from sayso.ledger.access.visibility import Condition, Viewer, owns_run
from sayso.ledger.db.columns import Label
from sayso.ledger.db.paging import Order, Select
from sayso.ledger.db.schema import requests, run_texts, runs
from sayso.ledger.db.search_indexes import IN_CLEAR, REQUEST_TEXT, TEXT
from sayso.ledger.requests.views import PROGRESS, its_call
from sayso.ledger.runs import views

Within = Callable[[sa.ColumnElement[str]], Condition]
"""Builds the condition that a column of indexed text has one term."""


@dataclass(frozen=True)
class Corpus:
    """One kind of record that can be searched."""

    id: sa.Column[str]
    labels: Mapping[str, Condition]
    """Words that pages derive from a row's state, each with the condition for showing it."""
    has: Callable[[Within], Condition]
    """Builds the condition that any of a row's stored texts has a term."""
    rows: Select
    """Selects each row's id, the columns that lists are ordered by, and the `size` of its texts."""
    texts: Select
    """Selects an id and then stored texts, for the rows with these `ids`."""
    having: sa.TextClause
    """Selects the ids of `most` texts that match `pattern`, by PostgreSQL's trigram indexes."""
    lately: sa.TextClause
    """Counts how many of the latest 200 rows match `pattern`."""
    order: Order | None = None
    """If set, a search with no index reads a stretch at a time, newest first by this column.

    That is for texts so long that one statement could not read them all in time.
    """


_IDS: sa.BindParameter[str] = sa.bindparam("ids", expanding=True)
_PATTERN = sa.bindparam("pattern", type_=Label)
_IS_APPROVED = requests.c.status == "approved"
_OF_REQUEST, _OF_TEXT = f"{REQUEST_TEXT} LIKE :pattern", f"{TEXT} LIKE :pattern"


def _its_call(condition: Condition) -> Condition:
    found = sa.select(its_call.c.id).where(its_call.c.id == requests.c.call_id, condition)
    return found.correlate(requests).exists()


def _progress_is(label: str) -> Condition:
    return PROGRESS.in_([status for status, its in CALL_LABELS.items() if its == label])


REQUESTS = Corpus(
    id=requests.c.id,
    labels={
        **{label: _IS_APPROVED & _its_call(_progress_is(label)) for label in CALL_LABELS.values()},
        "Erased": _its_call(its_call.c.erased_at.is_not(None)),
    },
    has=lambda within: sa.or_(
        within(requests.c.search),
        within(requests.c.search_state),
        _IS_APPROVED & _its_call(within(its_call.c.search)),
    ),
    rows=sa.select(
        *requests.c["id", "created_at", "expires_at", "settled_at"],
        sa.func.length(requests.c.search).label("size"),
    ),
    texts=sa.select(*requests.c["id", "search", "search_state"], its_call.c.search)
    .outerjoin(its_call, (its_call.c.id == requests.c.call_id) & _IS_APPROVED)
    .where(requests.c.id.in_(_IDS)),
    having=sa.text(
        f"SELECT id FROM requests WHERE settled_at IS NOT NULL AND {IN_CLEAR} AND {_OF_REQUEST} "
        f"UNION ALL SELECT id FROM requests WHERE settled_at IS NULL AND {_OF_REQUEST} "
        "UNION ALL SELECT id FROM requests WHERE call_id IN "
        f"(SELECT id FROM calls WHERE {IN_CLEAR} AND {_OF_TEXT}) LIMIT :most"
    ).bindparams(_PATTERN),
    lately=sa.text(
        "SELECT count(*) FROM (SELECT search, search_state FROM requests WHERE settled_at IS NOT "
        f"NULL ORDER BY settled_at DESC LIMIT 200) AS latest WHERE {_OF_REQUEST}"
    ).bindparams(_PATTERN),
)


@functools.lru_cache(1024)
def runs_for(viewer: Viewer) -> Corpus:
    """Describe the runs' texts that this viewer may search. The list checks who sees each run."""
    its = run_texts.c.run_id == runs.c.id
    readable = its & (~run_texts.c.is_private | owns_run(viewer))
    size = sa.select(sa.func.coalesce(sa.func.sum(sa.func.length(run_texts.c.search)), 0))

    def has(within: Within) -> Condition:
        found = sa.select(run_texts.c.id).where(readable, within(run_texts.c.search))
        # An offset keeps PostgreSQL from reading the texts of every run.
        return found.correlate(runs).offset(0).exists()

    return Corpus(
        id=runs.c.id,
        labels={
            **{status: views.has_status(status) for status in get_args(RunStatus)},
            "sub-agent": runs.c.parent_id.is_not(None),
            "follow-up": runs.c.continues.is_not(None),
            "being cancelled": runs.c.cancelled_by.is_not(None),
            "Erased": runs.c.erased_at.is_not(None),
        },
        has=has,
        rows=sa.select(runs.c.id, runs.c.created_at, size.where(its).label("size")),
        texts=sa.select(runs.c.id, run_texts.c.search).where(readable, runs.c.id.in_(_IDS)),
        having=sa.text(
            f"SELECT run_id FROM run_texts WHERE {IN_CLEAR} AND {_OF_TEXT} LIMIT :most"
        ).bindparams(_PATTERN),
        lately=sa.text(
            "SELECT count(*) FROM (SELECT id FROM runs ORDER BY created_at DESC LIMIT 200) AS run "
            f"WHERE EXISTS (SELECT FROM run_texts WHERE run_id = run.id AND {_OF_TEXT} OFFSET 0)"
        ).bindparams(_PATTERN),
        order=runs.c.created_at,
    )
