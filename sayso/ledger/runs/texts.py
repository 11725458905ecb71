"""Storing the text that a search of runs looks in. All of it is masked.

A run's reviewers search only what its page shows to all of them. The rest is private: its calls,
which may be another team's to review, and the model's words on the way. Each write is buffered, so
on PostgreSQL it joins a statement that the transaction sends anyway.
"""

import uuid
from typing import Any, Protocol

from sayso.core.limits import EVENT_CHARS, MAX_OBSERVATION_CHARS
from sayso.core.masking.masks import Masked, MaskedJson
from sayso.core.people.end_users import name_of
from sayso.core.requests.state import MaskedSubject
from sayso.core.runs.withholding import without_notes
from sayso.core.search import indexed, texts_in
from sayso.ledger.db.database import Tx
from sayso.ledger.db.schema import run_texts


class Names(Protocol):
    """The names of a run's agent and people, which erasure keeps."""

    @property
    def agent(self) -> str: ...
    @property
    def started_by(self) -> str | None: ...
    @property
    def opened_by(self) -> str | None: ...


def add_start(
    tx: Tx,
    run_id: str,
    names: Names,
    input: Masked | None,
    context: MaskedJson | None,
    end_user: str | None = None,
) -> None:
    by, through = names.started_by, names.opened_by
    people = by and f"started by {by}", through if through != by else None
    whose = end_user and name_of(end_user)
    _add(tx, run_id, [run_id, names.agent, *people, whose, input, context], is_private=False)


def add_end(tx: Tx, run_id: str, output: Masked | None, result: Any, error: Masked | None) -> None:
    shown = error and without_notes(error)
    _add(tx, run_id, [output if result is None else result, shown], is_private=False)
    if error != shown:
        _add(tx, run_id, error, is_private=True)


def add_message(tx: Tx, run_id: str, by: str, text: Masked) -> None:
    _add(tx, run_id, [by, text[:EVENT_CHARS]], is_private=False)
    if len(text) > EVENT_CHARS:
        _add(tx, run_id, text, is_private=True)


def add_said(tx: Tx, run_id: str, text: Masked) -> None:
    _add(tx, run_id, text, is_private=True)


def add_call(tx: Tx, run_id: str, call: MaskedSubject, result: Masked | None) -> None:
    """Add a call that has ended, with as much of its result as the model is told."""
    asked = call.tool, call.arguments, call.question, call.preview, call.facts
    _add(tx, run_id, [*asked, result and result[:MAX_OBSERVATION_CHARS]], is_private=True)


def erase(tx: Tx, run_id: str, names: Names) -> None:
    tx.execute(run_texts.delete().where(run_texts.c.run_id == run_id))
    add_start(tx, run_id, names, None, None)


def _add(tx: Tx, run_id: str, value: Any, *, is_private: bool) -> None:
    if text := indexed(*texts_in(value)):
        id = uuid.uuid4().hex[:16]
        tx.insert(run_texts, run_id=run_id, id=id, search=text, is_private=is_private)
