"""Finding the config file, and reading it."""

import logging
import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from sayso.config import reading
from sayso.config.building import build_config
from sayso.config.config import Config
from sayso.config.reloading.truncation import Lines
from sayso.config.source import Source
from sayso.core.base import JsonObject
from sayso.core.calls.verdicts import Mode
from sayso.core.errors import ConfigError

log = logging.getLogger(__name__)

FILE_NAMES = ("sayso.yaml", "sayso.yml")


def load_config(
    path: Path | None = None,
    *,
    mode: Mode | None = None,
    import_code: bool = True,
    agents_file: str | None = None,
) -> Config:
    """Load the config, or raise `ConfigError`.

    The file is `path`, else `SAYSO_CONFIG`, else `sayso.yaml` in the working folder. With no file
    the defaults apply, unless a config lies beside `agents_file`: that is an error, since the user
    probably meant to use it.

    `mode` replaces the file's mode. A process that runs no deciders passes `import_code=False`, and
    the deciders' Python functions are then neither imported nor checked.
    """
    if mode is not None and mode not in get_args(Mode):
        raise ConfigError(f"There is no mode {mode!r}. Use one of: {', '.join(get_args(Mode))}.")
    file = find_config(path)
    source = Source(str(file or "config"))
    if not path:
        source.variables[()] = {("SAYSO_CONFIG", str(file or ""))}
    if file is None:
        _refuse_to_overlook(agents_file)
        return build_config({}, source, None, mode)
    text = _text_of(file, source)
    # Warn, because a failed copy also leaves an empty file.
    if (data := reading.parse(text, source)) is None:
        log.warning("%s is empty, so the defaults apply: no rules, and one admin, dev.", file)
    return with_lines(build_config(data, source, file, mode, import_code), text)


def with_lines(config: Config, text: str) -> Config:
    """Add a summary of the file's lines, so that a reload can detect a truncated file."""
    rules = config.policy.rules.items()
    allows = {config.places[n] for n, rule in rules if rule.effect == "allow" and not rule.budget}
    return replace(config, lines=Lines.of(text, config.source, allows - {("filters", "hitl")}))


def read_config(file: Path, source: Source) -> Any:
    return reading.parse(_text_of(file, source), source)


def _text_of(file: Path, source: Source) -> str:
    try:
        return reading.decode(reading.read(file), source)
    except OSError as error:
        origin = " (from SAYSO_CONFIG)" if file == _named(None) else ""
        raise ConfigError(f"Cannot read the config {file}{origin}: {error.strerror}.") from None


def config_from(data: JsonObject | str) -> Config:
    """Build a config from data or from YAML text, under the same checks as a file."""
    source = Source("config")
    return build_config(reading.parse(data, source) if isinstance(data, str) else data, source)


def _named(path: str | Path | None) -> Path | None:
    named = path or os.environ.get("SAYSO_CONFIG")
    return Path(named).expanduser() if named else None


def find_config(path: str | Path | None) -> Path | None:
    if named := _named(path):
        return named
    # A broken symlink counts as a config file, so that reading it fails. Falling back to the
    # defaults would drop every deny rule.
    found = [Path(name) for name in FILE_NAMES if os.path.lexists(name)]
    if len(found) > 1:
        raise ConfigError("Both sayso.yaml and sayso.yml are here. Keep one, or pass --config.")
    return found[0] if found else None


def _refuse_to_overlook(agents_file: str | None) -> None:
    """Raise if a config lies beside the agents' file, since its rules would silently not apply."""
    for name in FILE_NAMES if agents_file else ():
        if (beside := Path(str(agents_file)).expanduser().parent / name).is_file():
            raise ConfigError(
                f"There is no sayso.yaml in the working folder, but there is {beside}, whose rules "
                f"would not apply. Go to its folder, or add: --config {shlex.quote(str(beside))}"
            )
