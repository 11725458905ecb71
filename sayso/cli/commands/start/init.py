"""`sayso init`."""

import os
import shlex
import shutil
import sysconfig
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from sayso.core.errors import ConfigError
from sayso.core.wording.text import listed

# The templates end in .txt, so that neither pytest nor an import finds them in the package.
_FILES = {
    "agents.py": "an agent with one risky tool, and a script in place of a model",
    "sayso.yaml": "the people, and which calls wait for whom",
    "test_agents.py": "tests of both",
}


def init(
    folder: Annotated[
        Path, typer.Argument(help="Where to write. It is created if it is missing.")
    ] = Path(),
) -> None:
    """Write an agent, a config and tests that work with no key. It overwrites nothing."""
    folder = folder.expanduser()
    if folder.suffix == ".py" and not folder.is_dir():
        instead = folder.with_suffix("")
        raise ConfigError(f"`sayso init` takes a folder, not a file. Try `sayso init {instead}`.")
    if taken := [name for name in (*_FILES, "sayso.yml") if os.path.lexists(folder / name)]:
        raise ConfigError(
            f"Nothing was written, because {folder.absolute()} already has {listed(taken, 'and')}. "
            "Name a new folder, as in `sayso init my-agent`."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            template = files("sayso.dev") / "starter" / f"{name}.txt"
            (folder / name).write_bytes(template.read_bytes())
    except OSError as error:
        raise ConfigError(f"Cannot write to {folder}: {error.strerror}.") from None
    typer.echo(_next_steps(folder))


def _next_steps(folder: Path) -> str:
    sayso = _command("sayso")
    width = max(map(len, _FILES))
    lines = [f"Wrote these in {folder.absolute()}:", ""]
    lines += [f"  {name:<{width}}  {about}" for name, about in _FILES.items()]
    lines += ["", "Start Temporal, the worker and the inbox:", ""]
    if folder.resolve() != Path.cwd():
        lines.append(f"  cd {shlex.quote(str(folder))}")
    lines += [f"  {sayso} dev agents.py", "", "Then, in another terminal in that folder:", ""]
    lines.append(f'  {sayso} run support "Refund 300 on order A1" --as ben')
    missing = "" if find_spec("pytest") else "    # once you have installed pytest"
    lines.append(f"  {_command('pytest')}{missing}")
    return "\n".join(lines)


def _command(name: str) -> str:
    """Name a program of this installation: by its full path, unless it is on PATH."""
    scripts = Path(sysconfig.get_path("scripts"))
    is_on_path = shutil.which("sayso") == str(scripts / "sayso")
    return name if is_on_path else shlex.quote(str(scripts / name))
