"""Detecting a truncated config file. Half a YAML file is often valid, with a looser policy.

Compared with the last good file, a file looks half-written if it:

- has shrunk, and ends in the middle of a line;
- stops at a line after which the last good file went on; or
- lacks the last line `...` that the last good file had (`config_file.py` checks this).

Stopping early needs no confirmation if it loses only comments and whole allow rules that have no
budget. Sayso cannot recognise a cut just after a line that is new, or a cut in a file that it has
never seen whole. `runtime/live/truncated_config.py` has the check at start-up.
"""

from collections import Counter
from collections.abc import Collection
from enum import IntEnum
from typing import Self

from sayso.config.source import Place, Source
from sayso.core.base import Record
from sayso.core.ids import digest, keyed

_END = "..."
"""YAML's mark for the end of a document."""
_COMPARED_LINES = 8
_DIGITS = 10


class Loss(IntEnum):
    """The most serious thing that a file loses when its end is cut off."""

    NOTHING = 0
    """Comments, and whole allow rules that have no budget."""
    NAMES = 1
    """Whole entries for people or services."""
    MORE = 2
    """Anything else, such as a stricter rule or part of an entry."""


class Cut(Record):
    """A suspected truncation: what it loses, and what to tell the operator."""

    loss: Loss
    advice: str
    is_mid_line: bool = False
    is_placed: bool = True
    """Whether the point of the cut was found in the old file.

    If not, the only sign of a cut is that the file has shrunk and lacks its last line break.
    """


class Lines(Record):
    """A summary of a file's non-blank lines, for telling whether a later version is truncated."""

    digests: tuple[str, ...]
    losses: tuple[Loss, ...]
    """For each line, what would be lost if the file ended just before it."""
    size: int
    is_closed: bool
    """Whether the last line is `...`, which shows that the file is complete."""
    ends_its_line: bool
    """Whether the file ends with a line break."""

    @classmethod
    def of(cls, text: str, source: Source | None = None, allows: Collection[Place] = ()) -> Self:
        """Describe a file. `allows` has the places of its allow rules that have no budget."""
        lines = {n: kept for n, line in enumerate(text.split("\n"), 1) if (kept := line.rstrip())}
        starts = _entries(source, allows) if source else {}
        losses, worst, is_whole = [], Loss.NOTHING, True
        for number, line in reversed(lines.items()):
            if line != _END and not line.lstrip().startswith("#"):
                is_whole = number in starts
                worst = max(worst, starts.get(number, Loss.NOTHING))
            losses.append(worst if is_whole else Loss.MORE)
        return cls(
            digests=tuple(digest(line)[:_DIGITS] for line in lines.values()),
            losses=tuple(reversed(losses)),
            size=len(text),
            is_closed=next(reversed(lines.values()), "") == _END,
            ends_its_line=text.endswith("\n"),
        )

    def sealed(self, key: str) -> Self:
        """Return a copy that is safe to store in the ledger, with its digests hashed under `key`.

        A line may hold a secret, and guesses could be tested against its plain digest.
        """
        return self.but(digests=tuple(keyed(key, each)[:_DIGITS] for each in self.digests))

    def ends_like(self, before: Self) -> bool:
        return self.is_closed or self.digests[-1:] == before.digests[-1:]

    def cut_from(self, before: Self) -> Cut | None:
        """Return a `Cut` if this file looks like `before` with its end missing."""
        if self.is_closed:
            return None
        kept = _end_in(self.digests, before.digests)
        if before.ends_its_line and not self.ends_its_line and not self.ends_like(before):
            # The last line may be cut in half, or may be the old last line after an edit.
            if kept is None and len(self.digests) > 1:
                kept = _end_in(self.digests[:-1], before.digests[:-1])
            if 0 < self.size < before.size:
                advice = (
                    "it has shrunk, and ends in the middle of a line. End it with a line break."
                )
                is_placed = kept is not None and before.losses[kept] == Loss.MORE
                return Cut(loss=Loss.MORE, advice=advice, is_mid_line=True, is_placed=is_placed)
        if kept is None or before.losses[kept] == Loss.NOTHING:
            return None
        advice = (
            "it stops where the last good config went on. If you removed its end on purpose, "
            f"confirm that by adding a last line of three dots: {_END}"
        )
        return Cut(loss=before.losses[kept], advice=advice)


def _end_in(new: tuple[str, ...], old: tuple[str, ...]) -> int | None:
    """Return the position in `old` at which `new` stops, or None if `new` is not cut short.

    Only the last lines are matched, so edits further up do not hide a truncation.
    """
    if new == old[: len(new)]:
        return len(new) if len(new) < len(old) else None

    def overlap(end: int) -> int:
        backwards = range(1, min(_COMPARED_LINES, len(new), end) + 1)
        return next((n - 1 for n in backwards if new[-n] != old[end - n]), len(backwards))

    def copies(lines: tuple[str, ...]) -> int:
        return sum(lines[at : at + length] == new[-length:] for at in range(len(lines)))

    length, end = max((overlap(end), end) for end in range(len(old) + 1))
    if not length or end == len(old):
        return None
    # Two ordinary edits look similar, and are not truncations: adding a copy of earlier lines at
    # the end, and moving the old file's last lines further up.
    is_lost = not (Counter(old) - Counter(new)).keys().isdisjoint(old[end:])
    return end if is_lost and copies(new) <= copies(old) else None


def _entries(source: Source, allows: Collection[Place]) -> dict[int, Loss]:
    """Map the first line of each section and entry to the `Loss` if that entry were cut off."""
    found: dict[int, Loss] = {}
    people = [place for place in source.lines if len(place) == 2 and place[0] == "people"]
    others = set(people[1:])  # Losing the first person too would bring back the default admin.
    for place, line in source.lines.items():
        if 1 <= len(place) <= 2:
            if place == ("rules",) or place in allows:
                loss = Loss.NOTHING
            else:
                loss = Loss.NAMES if place in others or place[0] == "services" else Loss.MORE
            found[line] = max(loss, found.get(line, loss))
    return found
