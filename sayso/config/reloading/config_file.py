"""Reading the config file again while a process runs, and refusing an invalid or cut-off file."""

from pathlib import Path

from sayso.config import reading
from sayso.config.building import build_config
from sayso.config.config import Config
from sayso.config.loading import find_config, with_lines
from sayso.config.reloading.narrowing import Salvage, salvage
from sayso.config.reloading.truncation import Lines
from sayso.config.source import Source
from sayso.core.calls.verdicts import Mode
from sayso.core.errors import ConfigError
from sayso.core.wording.text import describe


class RefusedFile(ConfigError):
    """The config file has changed, and cannot be used.

    `salvaged` has the parts that could still be read, so that any rights which they remove are
    removed all the same.
    """

    def __init__(self, message: str, salvaged: Salvage | None = None) -> None:
        super().__init__(message)
        self.salvaged = salvaged or Salvage()


class ConfigFile:
    """The config file that a process polls for changes.

    Create it before calling `load_config`, or a change between the two would be missed.
    """

    def __init__(self, path: Path | None, *, mode: Mode | None = None, import_code: bool = True):
        # If there is no file yet, `read` looks again each time, since one may be created later.
        self._path, self._mode, self._import_code = find_config(path), mode, import_code
        self.at_start = self.read()
        self.confirmed: bytes | str | None = None
        """Content that an operator has confirmed is complete, although it looks truncated."""

    def read(self) -> bytes | str:
        """Return the file's bytes, or an error message as `str` if it cannot be read."""
        try:
            self._path = self._path or find_config(None)
            return reading.read(self._path) if self._path else b""
        except OSError as error:
            return f"Cannot read the config {self._path}: {error.strerror}."
        except ConfigError as error:
            return str(error)

    def load(self, content: bytes | str, present: Config) -> Config:
        """Build the config that is to replace `present`, or raise `RefusedFile`."""
        if isinstance(content, str):
            raise RefusedFile(content)
        if self._path is None:
            return present
        source = Source(str(self._path), environment=present.source.environment)
        text, data = "", None
        try:
            text = reading.decode(content, source, errors="replace")
            data = reading.parse(reading.decode(content, source), source)
            config = build_config(data, source, self._path, self._mode, self._import_code)
            config = with_lines(config, text)
            self._require_whole(config, present, content == self.confirmed)
        except (Exception, SystemExit) as error:  # A decider's module is the user's code.
            is_ours = isinstance(error, ConfigError)
            cause = str(error) if is_ours else f"The config could not be loaded: {describe(error)}"
            raise RefusedFile(cause, salvage(text, data, present)) from None
        return config

    def _require_whole(self, config: Config, present: Config, is_confirmed: bool) -> None:
        if len(config.source.lines) <= 1:
            raise ConfigError(f"{self._path} is empty.")
        # A file with no `people` would bring back the default admin, `dev`.
        if "people" in present.outline and "people" not in config.outline:
            raise ConfigError(f"{self._path} has lost its `people`. If that is meant, restart.")
        if config.lines and present.lines:
            advice = _sign_of_a_cut(present.lines, config.lines, is_confirmed)
            if advice:
                raise ConfigError(f"{self._path} may be half-written: {advice}")


def _sign_of_a_cut(before: Lines, after: Lines, is_confirmed: bool) -> str | None:
    if before.is_closed and not after.is_closed:
        return "its last line was `...`, and is not now. Put that back, or restart."
    cut = after.cut_from(before)
    return cut.advice if cut and (cut.is_mid_line or not is_confirmed) else None
