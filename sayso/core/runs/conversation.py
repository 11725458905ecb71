"""A conversation: a run and its follow-ups, as one viewer sees them.

The API lets a run be followed up more than once, so the runs form a tree. A conversation is one
path through that tree, and names the branches that leave it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple


class Member(NamedTuple):
    """One run of the tree."""

    id: str
    continues: str | None
    created_at: datetime
    is_erased: bool
    is_visible: bool


@dataclass(frozen=True)
class Link:
    """A run of a conversation that the viewer may see."""

    id: str
    follows_hidden: bool
    """Whether the run before it is one that the viewer may not see."""
    follow_ups: int
    """How many follow-ups it has, counting hidden and erased ones."""
    branches: tuple[Member, ...]
    """Each other way that the conversation went on from here, by the last run that is visible.

    A branch in which no run is visible is represented by its first run.
    """


def conversation_through(id: str, tree: Sequence[Member]) -> list[Link]:
    """List the visible runs of the conversation that a visible run is in, oldest first.

    Where the tree branches after that run, it takes the branch that was added to last.
    """
    members, later = {each.id: each for each in tree}, defaultdict[str | None, list[Member]](list)
    for each in sorted(tree, key=lambda each: (each.created_at, each.id)):
        later[each.continues if each.continues in members else None].append(each)
    from_the_root = list(later[None])
    for each in from_the_root:
        from_the_root += later[each.id]
    ends: dict[str, Member] = {}
    for each in reversed(from_the_root):
        further = [ends[next.id] for next in later[each.id]]
        further = [end for end in further if _worth(end) >= _worth(each) and end.is_visible]
        ends[each.id] = max(further, key=lambda end: (_worth(end), end.created_at), default=each)
    links: list[Link] = []
    others: list[Member] = []
    run, came_from = members.get(ends[id].id), None
    while run:
        others = [ends[each.id] for each in later[run.id] if each is not came_from] + others
        before = members.get(run.continues or "")
        if run.is_visible:
            hidden = before is not None and not before.is_visible
            links.append(Link(run.id, hidden, len(later[run.id]), tuple(others)))
            others = []
        run, came_from = before, run
    return links[::-1]


def _worth(run: Member) -> tuple[bool, bool]:
    """Rank a run as the end of a conversation. Nobody can go on from an erased run."""
    return run.is_visible, not run.is_erased
