"""Noticing that the config file has changed, and refusing what looks like half of one."""

from pathlib import Path

from sayso.config import reading
from sayso.config.config import Config
from sayso.config.loading import config_of, find_config
from sayso.config.source import Source
from sayso.core.errors import ConfigError
from sayso.core.verdicts import Mode

_END = "..."
"""YAML's mark for the end of a document."""


class ConfigFile:
    """A process's config file. Make it before `load_config`, so that no change falls between."""

    def __init__(self, path: Path | None, *, mode: Mode | None = None, import_code: bool = True):
        # The file is looked for each time only if there was none, since it may be made later.
        self._path, self._mode, self._import_code = find_config(path), mode, import_code
        self.in_force = self.read()
        """The content of the config that is in force."""

    def read(self) -> bytes | str:
        """Return the file's bytes, or why there are none. They are polled, to follow any swap."""
        try:
            self._path = self._path or find_config(None)
            return self._path.read_bytes() if self._path else b""
        except OSError as error:
            return f"Cannot read the config {self._path}: {error.strerror}."
        except ConfigError as error:
            return str(error)

    def load(self, content: bytes | str, present: Config) -> Config:
        """Build the config that is to replace `present`, or raise `ConfigError`."""
        if isinstance(content, str):
            raise ConfigError(content)
        if self._path is None:
            return present
        text = self._text(content)
        config = config_of(text, self._path, mode=self._mode, import_code=self._import_code)
        if len(config.source.lines) <= 1:
            raise ConfigError(f"{self._path} is empty.")
        if "people" in present.outline and "people" not in config.outline:
            raise ConfigError(f"{self._path} has lost its `people`. If that is meant, restart.")
        before = self._text(self.in_force) if isinstance(self.in_force, bytes) else ""
        if sign := _sign_of_a_cut(before, text):
            raise ConfigError(f"{self._path} may be half-written: {sign}")
        return config

    def _text(self, content: bytes) -> str:
        source = Source(str(self._path))
        text = reading.decode(content, source)
        source.raise_faults()
        return text


def _sign_of_a_cut(before: str, after: str) -> str | None:
    """Say why a valid file looks cut short. Half of a YAML file is often valid, and looser."""
    if _is_closed(before) and not _is_closed(after):
        return f"its last line was `{_END}`, and is not now. Put that back, or restart."
    if len(after) < len(before) and before[-1] in "\r\n" and after[-1] not in "\r\n":
        return "it has shrunk, and ends in the middle of a line. End it with a line break."
    return None


def _is_closed(text: str) -> bool:
    return text.rstrip().splitlines()[-1:] == [_END]
