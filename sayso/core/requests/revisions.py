"""A request's revisions."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from sayso.core.arguments.changes import Change, undone
from sayso.core.base import JsonObject, KeepsDigits, Record
from sayso.core.masking.masks import Masked


class Revision(KeepsDigits, Record):
    """What changed in a revision after the first, and why. Every value here is masked."""

    revision: int
    cause: Literal["edit", "preview", "facts", "budget"]
    by: str | None = None
    """The editor. The other causes have no author."""
    at: datetime | None = None
    since: int | None = None
    """The revision that `changes` are relative to, or None if they were not stored.

    That is the previous revision, except in requests from release 0.1.0, which stored only the
    first and the last.
    """
    changes: tuple[Change, ...] = ()
    preview_before: Masked | None = None
    preview_after: Masked | None = None
    fact_changes: tuple[Change, ...] = ()

    @property
    def what_changed(self) -> str:
        """The cause, or "tool". A deploy's changes count as `preview`, which clients know."""
        is_same_preview = self.since is not None and not (self.preview_before or self.preview_after)
        return "tool" if self.cause == "preview" and is_same_preview else self.cause

    @property
    def headline(self) -> str:
        if self.cause == "edit":
            return f"{self.by} edited the call"
        if self.cause == "budget":
            return "its budget ran out before it ran, so it was asked again"
        return f"its {self.what_changed} changed before it ran, so it was asked again"

    @property
    def caveat(self) -> str | None:
        if self.since is None:
            return "An earlier release did not keep what changed in this revision."
        return None if self.since == self.revision - 1 else f"Compared with revision {self.since}."


def arguments_at(number: int, latest: JsonObject, revisions: Iterable[Revision]) -> JsonObject:
    """Work back from the latest arguments to those of an earlier revision."""
    for revision in sorted(revisions, key=lambda each: -each.revision):
        if revision.revision > number:
            latest = undone(latest, revision.changes)
    return latest
