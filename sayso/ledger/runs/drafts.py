"""The pieces of replies that models are still writing. Workers add them, and APIs read them.

They are only a preview. A reader gets every word from the stored turn in the end, so a lost piece
loses nothing, and PostgreSQL does not log the table.
"""

import functools
import json
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from sayso.core.runs.stream import Piece
from sayso.ledger.db.database import Store, Tx, reads, writes
from sayso.ledger.db.schema import drafts

NEW_PIECES = "pieces"
"""What a commit of pieces tells listeners, in place of the kinds of its events."""
_LONGEST_REPLY = timedelta(hours=2)
_DROP = drafts.delete().where(
    drafts.c.run_id == sa.bindparam("id"), drafts.c.number <= sa.bindparam("last")
)


class Numbered(NamedTuple):
    run_id: str
    number: int
    piece: Piece


@functools.cache
def _after(is_sqlite: bool) -> sa.Executable:
    marks = sa.bindparam("marks", type_=sa.Text)
    each = (
        sa.func.json_each(marks) if is_sqlite else sa.func.json_each_text(sa.cast(marks, sa.JSON))
    )
    mark = each.table_valued("key", "value")
    is_new = drafts.c.run_id == mark.c.key, drafts.c.number > sa.cast(mark.c.value, sa.BigInteger)
    return sa.select(drafts).join_from(mark, drafts, sa.and_(*is_new)).order_by(drafts.c.number)


def _microseconds(tx: Tx, ago: timedelta = timedelta()) -> int:
    return int((tx.now - ago).timestamp() * 1e6)


class Drafts(Store):
    @writes
    def write(
        self, tx: Tx, pieces: Mapping[str, Piece], ended: Mapping[str, int], last: int
    ) -> int:
        """Add a piece for each run, and return their number, which is above the writer's `last`.

        `ended` gives each run whose draft has ended, with the number of that draft's last piece.
        """
        if ended:
            tx.execute(_DROP, [{"id": id, "last": number} for id, number in ended.items()])
        number = max(_microseconds(tx), last + 1)
        for run_id, piece in pieces.items():
            tx.insert_missing(drafts, run_id=run_id, number=number, piece=json.dumps(piece))
        if pieces:
            tx.db.backend.notify(tx.connection, NEW_PIECES)
        return number

    @reads
    def after(self, tx: Tx, marks: Mapping[str, int]) -> Sequence[Numbered]:
        """Read each run's pieces that have a higher number than its mark, in order."""
        rows = tx.execute(_after(tx.db.is_sqlite), {"marks": json.dumps(marks)})
        return [Numbered(id, number, Piece(*json.loads(piece))) for id, number, piece in rows]

    @writes
    def drop_stale(self, tx: Tx) -> None:
        """Delete the pieces that workers left behind as they died."""
        tx.execute(drafts.delete().where(drafts.c.number < _microseconds(tx, _LONGEST_REPLY)))
