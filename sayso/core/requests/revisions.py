"""A request's revisions, and the difference between two sets of arguments."""

import copy
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, Literal

from sayso.core.base import JsonObject, KeepsDigits, Record
from sayso.core.ids import same_json
from sayso.core.masking.masks import Masked


class Change(Record):
    """One argument that differs. For a replaced secret, `before` and `after` are the same mask."""

    path: tuple[str, ...]
    kind: Literal["added", "removed", "changed"]
    before: Any = None
    after: Any = None

    @property
    def label(self) -> str:
        return ".".join(self.path)

    @property
    def is_masked(self) -> bool:
        """Whether the change is inside a masked value, so that people cannot see it."""
        return self.kind == "changed" and same_json(self.before, self.after)

    def reversed(self) -> "Change":
        kind = {"added": "removed", "removed": "added"}.get(self.kind, self.kind)
        return Change.model_validate(
            {"path": self.path, "kind": kind, "before": self.after, "after": self.before}
        )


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
    def headline(self) -> str:
        if self.cause == "edit":
            return f"{self.by} edited the call"
        if self.cause == "budget":
            return "its budget ran out before it ran, so it was asked again"
        return f"its {self.cause} changed before it ran, so it was asked again"

    @property
    def caveat(self) -> str | None:
        if self.since is None:
            return "An earlier release did not keep what changed in this revision."
        return None if self.since == self.revision - 1 else f"Compared with revision {self.since}."


def changes(
    before: JsonObject, after: JsonObject, real: tuple[JsonObject, JsonObject] | None = None
) -> tuple[Change, ...]:
    """List what differs. Pass the `real` arguments too, to detect a replaced secret."""

    def walk(old: Any, new: Any, was: Any, now: Any, path: tuple[str, ...]) -> Iterator[Change]:
        for key in {**old, **new}:
            here = (*path, key)
            if key not in new:
                yield Change(path=here, kind="removed", before=old[key])
            elif key not in old:
                yield Change(path=here, kind="added", after=new[key])
            elif isinstance(old[key], dict) and isinstance(new[key], dict):
                yield from walk(old[key], new[key], was[key], now[key], here)
            elif not same_json(was[key], now[key]):
                yield Change(path=here, kind="changed", before=old[key], after=new[key])

    return tuple(walk(before, after, *real or (before, after), ()))


def _applied(arguments: JsonObject, wanted: Iterable[Change]) -> JsonObject:
    """Return the arguments with these changes made, and everything else as it is."""
    result = copy.deepcopy(arguments)
    for change in wanted:
        *parents, key = change.path
        holder = result
        for parent in parents:
            if not isinstance(holder.get(parent), dict):
                holder[parent] = {}
            holder = holder[parent]
        if change.kind == "removed":
            holder.pop(key, None)
        else:
            holder[key] = change.after
    return result


def arguments_at(number: int, latest: JsonObject, revisions: Iterable[Revision]) -> JsonObject:
    """Work back from the latest arguments to those of an earlier revision."""
    for revision in sorted(revisions, key=lambda each: -each.revision):
        if revision.revision > number:
            latest = _applied(latest, (change.reversed() for change in revision.changes))
    return latest


def merged(base: JsonObject, mine: JsonObject, theirs: JsonObject) -> tuple[JsonObject, list[str]]:
    """Join two edits of `base`. Where both changed a value, `mine` wins and its path is listed."""
    clashes, absent = [], object()

    def merge(old: Any, new: Any, other: Any, path: tuple[str, ...], whole: bool = False) -> Any:
        if same_json(new, old) or same_json(new, other):
            return other
        if same_json(other, old):
            return new
        sides = old, new, other
        if not whole and all(isinstance(side, dict) for side in sides):
            both = {
                key: merge(
                    old.get(key, absent), new.get(key, absent), other.get(key, absent), (*path, key)
                )
                for key in {**other, **new}
            }
            return {key: value for key, value in both.items() if value is not absent}
        if not whole and all(isinstance(side, list) and len(side) == len(old) for side in sides):
            # Merge list items whole, since either edit may have put a different item there.
            return [merge(old[n], new[n], other[n], (*path, str(n)), True) for n in range(len(old))]
        clashes.append(".".join(path))
        return new

    return merge(base, mine, theirs, ()), clashes
