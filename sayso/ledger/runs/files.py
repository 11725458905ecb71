"""Storing files, and attaching them to runs. A file belongs to one run, and is erased with it."""

import base64
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from sayso.core.errors import Conflict, Fault, Invalid, NotFound
from sayso.core.people.principals import Principal
from sayso.core.runs.attachments import Attachment
from sayso.ledger.db.database import Store, Tx, writes
from sayso.ledger.db.schema import files, runs

_READ_SECONDS = 20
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


class Files(Store):
    @writes
    def add(self, tx: Tx, file: Attachment, data: bytes, sender: Principal) -> None:
        tx.insert(
            files,
            id=file.id,
            sent_by=sender.service or sender.name,
            end_user=sender.end_user,
            created_at=tx.now,
            about=file.model_dump_json(),
            body=base64.b64encode(data).decode(),
        )

    @writes
    def reserve(self, tx: Tx, ids: Sequence[str], caller: Principal, purpose: str) -> None:
        """Set a caller's own files aside for one run or message. Repeating that is safe.

        A service may attach what it uploaded for an end user only to that end user's messages.
        """
        query = _ABOUT.where(files.c.id.in_(ids)).order_by(files.c.id).with_for_update()
        found = {row.id: row for row in tx.execute(query)}
        if len(set(ids)) < len(ids):
            raise Invalid.of(Fault("repeated", "files", "it names one file twice"))
        for id in ids:
            row = found.get(id)
            is_own = row and caller.was(row.sent_by, row.created_at)
            if not (row and is_own and row.end_user in (caller.end_user, None)):
                unknown = f"{caller.name} has uploaded no file {id!r}, or it has expired"
                raise Invalid.of(Fault("unknown", "files", unknown))
            if row.reserved_for not in (None, purpose):
                raise Conflict(f"The file {id} is attached already. Upload it again.", code="used")
            tx.update(files, id, reserved_for=purpose)

    def content(self, id: str) -> bytes:
        """Read a file on the calling thread, for a tool."""
        with self.db.reading(_READ_SECONDS) as tx:
            return content(tx, id)
