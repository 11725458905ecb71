"""Keeping people's tokens and sign-in links out of the project, where an agent can read them."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from sayso.client.own_files import state_folder
from sayso.core.errors import ConfigError
from sayso.core.ids import digest


def people_file(data_folder: Path) -> Path:
    """Choose the file for people's tokens, and create its folder.

    The file goes in Sayso's per-user state folder. If that folder is read-only or inside the
    project, the file goes in a temporary folder.
    """
    places = state_folder(), Path(tempfile.gettempdir(), f"sayso-{os.getuid()}")
    for place in places:
        with suppress(OSError):
            if not _is_in_project(data_folder, place):
                place.mkdir(mode=0o700, parents=True, exist_ok=True)
                if place.lstat().st_uid == os.getuid() and os.access(place, os.W_OK):
                    return place / f"dev-{digest(ascii(data_folder.resolve()))[:20]}.json"
    raise ConfigError(
        f"People's tokens must be kept outside {Path.cwd()}, and neither {places[0]} nor "
        f"{places[1]} can hold them. Set XDG_STATE_HOME to a folder of yours that is outside."
    )


def may_hold_output(data_folder: Path) -> bool:
    """Tell whether standard output may be going to a file in the project.

    A file whose path cannot be found counts as in the project.

    A pipe, such as one to `tee`, defeats this check.
    """
    output = os.fstat(1)
    if not (stat.S_ISREG(output.st_mode) and output.st_nlink):
        return False
    link = Path("/dev/fd/1")  # It is a link to the file on Linux, and not on macOS.
    return not link.is_symlink() or _is_in_project(data_folder, link)


def _is_in_project(data_folder: Path, path: Path) -> bool:
    """Tell whether a path is under the working folder or the data folder.

    If either folder is `/`, it is ignored, since every path would be under it.
    """
    folders = {Path.cwd(), data_folder.resolve()} - {Path("/")}
    return any(map(path.resolve().is_relative_to, folders))
