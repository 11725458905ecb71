"""Working out which item of an edited list came from which item of the old list."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from sayso.core.json.exact import exact

# Aligning costs the length times the number of differences. Past this product, only the common
# start and end are aligned. That cannot happen to a sequence of under 44,000 items.
_MOST_WORK = 2 * 10**9
_MOST_COMPARED = 20

Run = tuple[int, int, int]
"""Where some equal items start in the old sequence and in the new, and how many there are."""


def equal_runs(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Run]:
    """Find the runs of items that two sequences share, in order. The last run is an empty one."""
    # Imported late, because every command loads this module and few compare anything.
    from rapidfuzz.distance import Levenshtein, Postfix, Prefix

    numbers: dict[Hashable, int] = {}
    a, b = ([numbers.setdefault(item, len(numbers)) for item in side] for side in (old, new))
    most = _MOST_WORK // max(len(a), len(b), 1)
    distance = Levenshtein.distance(a, b, score_cutoff=most, score_hint=_MOST_COMPARED)
    if distance <= most:
        blocks = Levenshtein.editops(a, b, score_hint=distance).as_matching_blocks()
        return [(block.a, block.b, block.size) for block in blocks]
    start = Prefix.similarity(a, b)
    end = Postfix.similarity(a[start:], b[start:])
    return [(0, 0, start), (len(a) - end, len(b) - end, end), (len(a), len(b), 0)]


def origins(
    old: Sequence[Any], new: Sequence[Any], rank: Callable[[int], int] = lambda at: 0
) -> list[int | None]:
    """For each item of an edited list, return its index in the old list, or None if it was added.

    An item's origin is an equal item. Failing that, it is an object with the same id or the like,
    and failing that the item that was in its place. The higher `rank` of an index breaks a tie.
    """
    before, after = [*map(_frozen, old)], [*map(_frozen, new)]
    found: list[int | None] = [None] * len(new)
    for start, at, size in equal_runs(before, after):
        found[at : at + size] = range(start, start + size)
    left = set(range(len(old))).difference(found)

    def take(at: int, candidates: list[int]) -> None:
        """Give a new item the most similar of the candidates, or the first of several."""
        if candidates:
            best = max(candidates, key=lambda was: (_likeness(before[was], after[at]), rank(was)))
            found[at] = best
            left.remove(best)

    equal: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for was in sorted(left):
        equal[before[was]].append(was)
    for at, item in enumerate(after):
        if found[at] is None and equal.get(item):
            take(at, [equal[item].popleft()])

    owners = _owners(before) if left else {}
    for at, item in enumerate(after):
        if found[at] is None and isinstance(item, frozenset):
            named = [*left.intersection(owners.get(member) for member in item)]
            nearest = sorted(named, key=lambda was: (abs(was - at), was))[:_MOST_COMPARED]
            take(at, [was for was in nearest if 2 * _likeness(before[was], item)[0] >= len(item)])

    place = 0
    for at in range(len(new)):
        if found[at] is None:
            end = place
            while end in left and end - place < _MOST_COMPARED:
                end += 1
            elsewhere = sorted(left) if end > place and len(left) <= _MOST_COMPARED else []
            take(at, [*range(place, end), *elsewhere])
        if (origin := found[at]) is not None:
            place = origin + 1
    return found


def moved(found: Sequence[int | None]) -> set[int]:
    """Return the old indexes of the items that moved, and were not only shifted by others."""
    kept = [was for was in found if was is not None]
    runs = equal_runs(sorted(kept), kept)
    return set(kept).difference(*(kept[at : at + size] for _, at, size in runs))


def _frozen(value: Any) -> Hashable:
    """Make JSON hashable. An object becomes a set of its members, and `true` differs from `1`."""
    if isinstance(value, dict):
        return frozenset(zip(value, map(_frozen, value.values()), strict=True))
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    if isinstance(value, bool):
        return bool, value
    scalar: Hashable = exact(value) if isinstance(value, float) else value
    return scalar


def _owners(items: Sequence[Hashable]) -> dict[Hashable, int | None]:
    """Map each member, such as `"sku": "A1"`, to the object that has it, or None if several do."""
    owners: dict[Hashable, int | None] = {}
    for at, item in enumerate(items):
        for member in item if isinstance(item, frozenset) else ():
            owners[member] = None if member in owners else at
    return owners


def _likeness(one: Hashable, other: Hashable) -> tuple[int, int]:
    """Count the members that two objects share, and then those that are text, as ids mostly are."""
    if not (isinstance(one, frozenset) and isinstance(other, frozenset)):
        return 0, 0
    shared = one & other
    return len(shared), sum(isinstance(value, str) for _, value in shared)
