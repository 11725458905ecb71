"""Storing files, and attaching them to runs. A file belongs to one run, and is erased with it."""

import base64
import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from sayso.core.errors import Conflict, Fault, Invalid, NotFound
from sayso.core.limits import (
    MAX_CONVERSATION_FILES,
    MAX_UNATTACHED_FILES,
    MAX_UNATTACHED_SERVICE_FILES,
    UNATTACHED_HOURS,
)
from sayso.core.people.principals import Principal
from sayso.core.runs.attachments import Attachment
from sayso.ledger.access.visibility import sees_request, sees_run
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import files, lineage, requests, runs

_READ_SECONDS = 20
_DROPPED_AT_ONCE = 100
_UNATTACHED_FOR = timedelta(hours=UNATTACHED_HOURS)
_ABOUT = sa.select(*(column for column in files.c if column.name != "body"))


def attach(
    tx: Tx, ids: Sequence[str], run_id: str, message_id: str | None = None
) -> list[Attachment]:
    """Give reserved files to a run, and add them to the files of its conversation."""
    if not ids:
        return []
    about = {row.id: row.about for row in tx.execute(_ABOUT.where(files.c.id.in_(ids)))}
    new = [Attachment.model_validate_json(about[id]) for id in ids if id in about]
    before = tx.execute(sa.select(runs.c.files).where(runs.c.id == run_id)).scalar() or []
    for position, file in enumerate(new, len(before)):
        tx.update(files, file.id, run_id=run_id, message_id=message_id, position=position)
    tx.update(runs, run_id, files=[*before, *(file.model_dump() for file in new)])
    return new


def attachments(stored: Any) -> tuple[Attachment, ...]:
    """Read the column `runs.files`."""
    return tuple(map(Attachment.model_validate, stored or ()))


def of_run(tx: Tx, run_id: str) -> dict[str | None, list[Attachment]]:
    """List a run's own files by the id of their message. Those of its input are under None."""
    found: dict[str | None, list[Attachment]] = {}
    for row in tx.execute(_ABOUT.where(files.c.run_id == run_id).order_by(files.c.position)):
        found.setdefault(row.message_id, []).append(Attachment.model_validate_json(row.about))
    return found


def unread(tx: Tx, among: Sequence[Attachment]) -> list[tuple[Attachment, bytes]]:
    """Read those of a conversation's files that its model has not been given."""
    ids = [file.id for file in among]
    query = sa.select(files.c.id).where(files.c.id.in_(ids), files.c.is_read.is_(None))
    new = set(tx.execute(query).scalars()) if ids else ()
    return [(file, content(tx, file.id)) for file in among if file.id in new]


def mark_read(tx: Tx, ids: Sequence[str]) -> None:
    if ids:
        tx.execute(files.update().where(files.c.id.in_(ids)).values(is_read=True))


def content(tx: Tx, id: str) -> bytes:
    body = tx.execute(sa.select(files.c.body).where(files.c.id == id)).scalar()
    if body is None:
        raise NotFound(f"There is no file {id!r}.")
    return base64.b64decode(body)


def _check_room(tx: Tx, run_id: str, more: int) -> None:
    """Refuse to add `more` files to a run's conversation if it would then have too many."""
    has = len(tx.execute(sa.select(runs.c.files).where(runs.c.id == run_id)).scalar() or ())
    if more and has + more > MAX_CONVERSATION_FILES:
        full = f"a conversation may have {MAX_CONVERSATION_FILES} files, and this one has {has}"
        raise Invalid.of(Fault("too_many", "files", full))


def _check_allowance(tx: Tx, sender: Principal) -> None:
    """Refuse a sender who has too many unattached files. Uploads that race may each get through."""
    most = MAX_UNATTACHED_SERVICE_FILES if sender.role == "service" else MAX_UNATTACHED_FILES
    waiting = sa.select(sa.func.count()).where(
        files.c.run_id.is_(None),
        files.c.created_at > tx.now - _UNATTACHED_FOR,
        files.c.sent_by == (sender.service or sender.name),
        files.c.end_user == sender.end_user,
    )
    if tx.execute(waiting).scalar_one() >= most:
        raise Conflict(
            f"{sender.name} has uploaded {most:,} files that are not attached, which is the limit. "
            f"Attach some to a run or a message, or wait: they expire after {UNATTACHED_HOURS} "
            "hours.",
            code="full",
        )


def _may_read(tx: Tx, row: Any, viewer: Principal) -> bool:
    """Tell whether the viewer uploaded a file, sees its run, or sees a request that lists it."""
    if viewer.was(row.sent_by, row.created_at) and viewer.end_user in (None, row.end_user):
        return True
    if row.run_id is None:
        return False
    if tx.first(sa.select(runs.c.id).where(runs.c.id == row.run_id, sees_run(viewer))):
        return True
    return not viewer.end_user and row.id in _under_review(tx, row.run_id, viewer)


def _under_review(tx: Tx, run_id: str, viewer: Principal) -> set[str]:
    """Return the ids of the files of those requests of a conversation that the viewer sees."""
    first = sa.func.coalesce(runs.c.first_id, runs.c.id)
    above = sa.select(lineage.c.ancestor_id).where(lineage.c.run_id == run_id)
    tops = sa.select(first).where((runs.c.id == run_id) | runs.c.id.in_(above))
    firsts = tx.execute(tops).scalars().all()
    chain = sa.select(runs.c.id).where(runs.c.id.in_(firsts) | runs.c.first_id.in_(firsts))
    below = sa.select(lineage.c.run_id).where(lineage.c.ancestor_id.in_(chain))
    ours = requests.c.run_id.in_(sa.union_all(chain, below))
    seen = tx.execute(sa.select(requests.c.shown).where(ours, sees_request(viewer))).scalars()
    return {file["id"] for shown in seen for file in json.loads(shown).get("files", ())}


class Files(Store):
    @writes
    def add(self, tx: Tx, file: Attachment, data: bytes, sender: Principal) -> None:
        """Store a file, unless its id is stored already."""
        if tx.first(sa.select(files.c.id).where(files.c.id == file.id)):
            return
        _check_allowance(tx, sender)
        tx.insert_missing(
            files,
            id=file.id,
            sent_by=sender.service or sender.name,
            end_user=sender.end_user,
            created_at=tx.now,
            about=file.model_dump_json(),
            body=base64.b64encode(data).decode(),
        )

    @writes
    def reserve(
        self,
        tx: Tx,
        ids: Sequence[str],
        caller: Principal,
        end_user: str | None,
        purpose: str,
        joins: str | None = None,
    ) -> None:
        """Set a caller's own files aside for one run or message. Repeating that is safe.

        A service may attach what it uploaded for an end user only to that end user's messages.
        `joins` is the last run of the conversation that the files are for, if that has begun.
        """
        query = _ABOUT.where(files.c.id.in_(ids)).order_by(files.c.id).with_for_update()
        found = {row.id: row for row in tx.execute(query)}
        if len(set(ids)) < len(ids):
            raise Invalid.of(Fault("repeated", "files", "it names one file twice"))
        for id in ids:
            row = found.get(id)
            is_own = row and caller.was(row.sent_by, row.created_at)
            if not (row and is_own and row.end_user in (caller.end_user, end_user)):
                unknown = f"{caller.name} has uploaded no file {id!r}, or it has expired"
                raise Invalid.of(Fault("unknown", "files", unknown))
            if row.reserved_for not in (None, purpose):
                raise Conflict(f"The file {id} is attached already. Upload it again.", code="used")
            tx.update(files, id, reserved_for=purpose)
        if joins:
            _check_room(tx, joins, sum(row.run_id is None for row in found.values()))

    @reads
    def read(self, tx: Tx, id: str, viewer: Principal) -> tuple[Attachment, bytes] | None:
        row = tx.first(_ABOUT.where(files.c.id == id))
        if row is None or not _may_read(tx, row, viewer):
            return None
        return Attachment.model_validate_json(row.about), content(tx, id)

    @writes
    def drop_unattached(self, tx: Tx, now: datetime, reserved_age: timedelta) -> int:
        """Delete some files that have expired, and return how many.

        A reserved file is kept until `reserved_age`, because a worker may yet record its run.
        """
        has_expired = sa.and_(
            files.c.run_id.is_(None),
            files.c.created_at < now - _UNATTACHED_FOR,
            files.c.reserved_for.is_(None) | (files.c.created_at < now - reserved_age),
        )
        some = sa.select(files.c.id).where(has_expired).limit(_DROPPED_AT_ONCE).correlate(None)
        return tx.execute(files.delete().where(files.c.id.in_(some), has_expired)).rowcount

    def content(self, id: str) -> bytes:
        """Read a file on the calling thread, for a tool."""
        with self.db.reading(_READ_SECONDS) as tx:
            return content(tx, id)
