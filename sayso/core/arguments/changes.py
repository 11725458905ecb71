"""The changes between two sets of arguments: finding them, undoing them, and joining two edits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import Field

from sayso.core.arguments.shapes import Shape
from sayso.core.base import JsonObject, Record
from sayso.core.ids import same_json
from sayso.core.json.aligning import moved, origins

_ABSENT: Any = object()

Path = tuple[str, ...]


class Change(Record):
    """One value that differs. For a replaced secret, `before` and `after` are the same mask."""

    path: Path
    """Keys and indexes. A removed item has its old index, and any other index is the new one."""
    kind: Literal["added", "removed", "changed"]
    before: Any = None
    after: Any = None
    """For a removed member, this is the default that the tool uses in its place, if known."""
    moved: int | None = Field(default=None, exclude_if=lambda index: index is None)
    """An item that moved is both `removed` and `added`. Each change has the other's index here."""

    @property
    def label(self) -> str:
        return ".".join(self.path)

    @property
    def is_masked(self) -> bool:
        """Whether the change is inside a masked value, so that people cannot see it."""
        return self.kind == "changed" and same_json(self.before, self.after)


def changes(before: Any, after: Any, real: tuple[Any, Any] | None = None) -> tuple[Change, ...]:
    """List the smallest values that differ. Pass the `real` values too, to see a replaced secret.

    Moves come last, so that reordering a long list cannot bury a changed amount.
    """
    found = _between(before, after, *real or (before, after), ())
    return tuple(sorted(found, key=lambda change: change.moved is not None))


def _between(old: Any, new: Any, was: Any, now: Any, path: Path) -> Iterator[Change]:
    """Compare the real values `was` and `now`, and report the masked `old` and `new`."""
    if same_json(was, now):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            if key not in new:
                yield Change(path=(*path, key), kind="removed", before=old[key])
            elif key not in old:
                yield Change(path=(*path, key), kind="added", after=new[key])
            else:
                yield from _between(old[key], new[key], was[key], now[key], (*path, key))
    elif isinstance(old, list) and isinstance(new, list):
        found = origins(was, now)
        movers = moved(found)
        for gone in sorted(set(range(len(old))).difference(found)):
            yield Change(path=(*path, str(gone)), kind="removed", before=old[gone])
        for at, origin in enumerate(found):
            here = (*path, str(at))
            if origin in movers:
                yield Change(
                    path=(*path, str(origin)), kind="removed", before=old[origin], moved=at
                )
            if origin is None or origin in movers:
                yield Change(path=here, kind="added", after=new[at], moved=origin)
            if origin is not None:
                yield from _between(old[origin], new[at], was[origin], now[at], here)
    else:
        yield Change(path=path, kind="changed", before=old, after=new)


def with_defaults(made: Iterable[Change], schema: JsonObject | None) -> tuple[Change, ...]:
    """Give each removed member the default that the tool's schema names, as its `after`."""
    root = Shape.of(schema)
    return tuple(
        change.but(after=root.at(change.path).schema.get("default"))
        if change.kind == "removed"
        else change
        for change in made
    )


def undone(value: Any, made: Iterable[Change], depth: int = 0) -> Any:
    """Return a value as it was before these changes, whose first `depth` steps lead to it."""
    added, removed, within = set(), {}, defaultdict(list)
    for change in made:
        if len(change.path) == depth:
            return change.before
        step, is_last = change.path[depth], len(change.path) == depth + 1
        if is_last and change.kind == "added":
            added.add(step)
        elif is_last and change.kind == "removed":
            removed[step] = change.before
        else:
            within[step].append(change)
    members = value.items() if isinstance(value, dict) else enumerate(value)
    kept = {
        step: undone(item, within[step], depth + 1) if step in within else item
        for key, item in members
        if (step := str(key)) not in added
    }
    if isinstance(value, dict):
        return kept | removed
    rest = iter(kept.values())
    steps = map(str, range(len(kept) + len(removed)))
    return [removed[step] if step in removed else next(rest) for step in steps]


def merged(base: JsonObject, mine: JsonObject, theirs: JsonObject) -> tuple[JsonObject, list[str]]:
    """Join two edits of `base`. Where both changed a value, `mine` wins and its path is listed."""
    clashes: list[str] = []
    return _merged(base, mine, theirs, (), clashes), clashes


def _merged(old: Any, mine: Any, theirs: Any, path: Path, clashes: list[str]) -> Any:
    if same_json(mine, old) or same_json(mine, theirs):
        return theirs
    if same_json(theirs, old):
        return mine
    sides = old, mine, theirs
    if all(isinstance(side, list) for side in sides):
        return _merged_list(old, mine, theirs, path, clashes)
    if all(isinstance(side, dict) for side in sides):
        both = {}
        for key in {**theirs, **mine}:
            was, own, other = (side.get(key, _ABSENT) for side in sides)
            both[key] = _merged(was, own, other, (*path, key), clashes)
        return {key: value for key, value in both.items() if value is not _ABSENT}
    clashes.append(".".join(path))
    return mine


def _merged_list(
    old: list[Any], mine: list[Any], theirs: list[Any], path: Path, clashes: list[str]
) -> list[Any]:
    """Keep their order. An item that `mine` added or moved stays after the item before it."""
    my_origins, their_origins = origins(old, mine), origins(old, theirs)
    own = dict(zip(my_origins, mine, strict=True))
    other = dict(zip(their_origins, theirs, strict=True))
    their_additions = [item for was, item in zip(their_origins, theirs, strict=True) if was is None]
    my_additions = [item for was, item in zip(my_origins, mine, strict=True) if was is None]
    if their_additions and same_json(my_additions, their_additions):
        my_additions = []  # Both added the same items, which must not be doubled.

    def joined(was: int) -> Any:
        here = (*path, str(was))
        return _merged(old[was], own.get(was, _ABSENT), other.get(was, _ABSENT), here, clashes)

    movers, anchor = moved(my_origins), None
    following: defaultdict[int | None, list[Any]] = defaultdict(list)
    for was, item in zip(my_origins, mine, strict=True):
        if was is None:
            following[anchor] += [item] if my_additions else []
        elif was in movers or was not in other:
            following[anchor].append(joined(was))
        else:
            anchor = was
    both = following[None]
    for was, item in zip(their_origins, theirs, strict=True):
        if was is None:
            both.append(item)
        elif was not in movers:
            both += [joined(was), *following[was]]
    return [item for item in both if item is not _ABSENT]
