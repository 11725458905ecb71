"""Which calls belong to a project. The hook is in the user's settings, so it sees them all."""

import os
from contextlib import suppress
from pathlib import Path

_LINK_BYTES = 4096


def is_in(project: Path, folder: str) -> bool:
    """Tell whether a folder is in the project, or in a Git worktree that was made from it."""
    above = _upwards(Path(folder))
    repositories = [found for each in above if (found := _linked_repository(each))]
    places = [*above, *(each for found in repositories for each in _upwards(found))]
    return any(_is_same(project, place) for place in places)


def _upwards(folder: Path) -> list[Path]:
    real = Path(os.path.realpath(folder))
    return [real, *real.parents]


def _linked_repository(folder: Path) -> Path | None:
    """Read a worktree's `.git`, which is a file that names a folder of the main repository."""
    with suppress(OSError):
        if (folder / ".git").is_file():
            with (folder / ".git").open("rb") as link:
                return folder / os.fsdecode(link.read(_LINK_BYTES).removeprefix(b"gitdir:").strip())
    return None


def _is_same(one: Path, other: Path) -> bool:
    """Compare by inode, since macOS takes a name in any case."""
    with suppress(OSError):
        return one.samefile(other)
    return one == other
