"""Importing the user's code: the file of agents, and functions named in the config."""

import importlib
import importlib.util
import sys
import sysconfig
import traceback
from pathlib import Path
from types import ModuleType

from sayso.agents.agent import Agent, with_sub_agents
from sayso.core.errors import ConfigError
from sayso.core.ids import derive
from sayso.core.wording.text import did_you_mean

_LIBRARIES = ("<", str(Path(__file__).parent), *map(sysconfig.get_path, ("stdlib", "purelib")))


def load_agents(file: str | None) -> list[Agent]:
    """Return every `Agent` at the top level of a file or module."""
    if file is None:
        return []
    agents: dict[str, Agent] = {}
    for value in vars(load_module(file)).values():
        if isinstance(value, Agent) and agents.setdefault(value.name, value) is not value:
            raise ConfigError(f"{file} has two agents named {value.name!r}. Rename one.")
    if not agents:
        raise ConfigError(
            f"{file} has no agents. Assign one at its top level, as in "
            'support = sayso.Agent("support", model="openai:gpt-5.6").'
        )
    with_sub_agents(agents.values())
    return list(agents.values())


def load_module(name: str, folder: Path | None = None) -> ModuleType:
    """Import a Python file by its path, or a module by its name. Raises `ConfigError`.

    A module may be installed, in `folder` or in the working folder.
    """
    path = Path(name).expanduser()
    is_path = name.endswith(".py") or not all(part.isidentifier() for part in name.split("."))
    if is_path and not path.is_file():
        hint = did_you_mean(path.name, (each.name for each in path.parent.glob("*.py")))
        raise ConfigError(f"There is no file {name!r} (looking from {Path.cwd()}).{hint}")
    if folder is not None:
        _add_to_sys_path(folder.resolve())
    _add_to_sys_path(Path.cwd())
    importlib.invalidate_caches()
    try:
        return _import_file(path.resolve()) if is_path else importlib.import_module(name)
    except (Exception, SystemExit) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if not is_path and missing and f"{name}.".startswith(f"{missing}."):
            hint = did_you_mean(name, (each.stem for each in Path.cwd().glob("*.py")))
            raise ConfigError(
                f"There is no module {name!r}, installed or under {Path.cwd()}.{hint}"
            ) from None
        raise ConfigError(_describe(name, error)) from error


def _import_file(path: Path) -> ModuleType:
    _add_to_sys_path(path.parent)
    # Use the file's real module name if possible, so that it does not run twice when the config
    # imports it too.
    name = path.stem if _is_found_at(path) else derive("sayso_file", str(path))
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ConfigError("it is not a Python file. Give one that ends in .py.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _is_found_at(path: Path) -> bool:
    try:
        spec = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    except ValueError:
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == path)


def _add_to_sys_path(folder: Path) -> None:
    # Appended, so that a user's `email.py` or `mcp.py` cannot shadow a library imported later.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _describe(name: str, error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
    place = f"{own[-1].filename}, line {own[-1].lineno}" if own else name
    kind = "" if isinstance(error, ConfigError) else f"{type(error).__name__}: "
    return f"{place}: {kind}{error}"
