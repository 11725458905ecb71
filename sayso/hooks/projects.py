"""Deciding whether a call belongs to a project.

The hook is installed in the user's settings, so it is run for the calls of every project.
"""

import os
from contextlib import suppress
from pathlib import Path

_LINK_BYTES = 4096


def is_in(project: Path, folder: str) -> bool:
    """Tell whether a folder is in the project, in this or any other of its Git worktrees."""
    projects, places = _in_main_worktree(project), _in_main_worktree(Path(folder))
    above = [each for place in places for each in _upwards(place)]
    return any(_is_same(one, other) for one in projects for other in above)


def _in_main_worktree(folder: Path) -> list[Path]:
    """List a folder and, if it is in a linked Git worktree, its counterpart in the main one."""
    real, *_ = above = _upwards(folder)
    return [real, *(main / real.relative_to(top) for top in above if (main := _main_of(top)))]


def _upwards(folder: Path) -> list[Path]:
    real = Path(os.path.realpath(folder))
    return [real, *real.parents]


def _main_of(folder: Path) -> Path | None:
    """Read a linked worktree's `.git`, which is a file that names MAIN/.git/worktrees/NAME."""
    with suppress(OSError):
        if (folder / ".git").is_file():
            with (folder / ".git").open("rb") as link:
                named = os.fsdecode(link.read(_LINK_BYTES).removeprefix(b"gitdir:").strip())
            if (own := Path(os.path.realpath(folder / named))).parent.name == "worktrees":
                repository = own.parent.parent  # A bare repository has no main worktree.
                return repository.parent if repository.name == ".git" else repository
    return None


def _is_same(one: Path, other: Path) -> bool:
    """Compare by inode, since file names on macOS are case-insensitive."""
    with suppress(OSError):
        return one.samefile(other)
    return one == other
