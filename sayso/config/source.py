"""Where each value of a config came from, and the mistakes found in it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NoReturn

from sayso.config.openings import Opening
from sayso.core.errors import ConfigError
from sayso.core.wording.text import shorten, visible

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

# In error messages, a variable's value is replaced by `${NAME}` if it is at least this long.
# Replacing a shorter value would mangle ordinary words.
_SHORTEST_MASKED = 4
# Each mistake costs a search for a suggestion, and a file can have thousands of mistakes.
_MOST_FAULTS = 20


@dataclass
class Source:
    """One config being loaded: the line and variables of each value, and the faults so far."""

    name: str
    lines: dict[Place, int] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    """The environment that `${...}` reads. A reload reuses the one from the process's start."""
    variables: dict[Place, set[tuple[str, str]]] = field(default_factory=dict)
    """The name and default of each variable that a value reads."""
    concealed: dict[Place, str] = field(default_factory=dict)
    """Each value that may hold a secret from the environment, with `${NAME}` unexpanded."""
    unreadable: set[Place] = field(default_factory=set)
    """Places with a fault already. Further faults at or below them would be noise."""
    opening: Opening = field(default_factory=Opening)
    """Where a new rule can go in the file's text."""
    _faults: list[tuple[int, str]] = field(default_factory=list)

    def line_of(self, place: Place) -> int:
        known = (place[:size] for size in range(len(place), -1, -1))
        return next((self.lines[part] for part in known if part in self.lines), 0)

    def describe(self, place: Place, message: str, line: int = 0) -> str:
        """Format a mistake as `file:line: key: message`.

        If the message quotes the value of an environment variable, `${NAME}` replaces that value,
        since it may be secret.
        """
        related = (at for at in self.variables if at[: len(place)] == place[: len(at)])
        for name in sorted({name for at in related for name, _ in self.variables[at]}):
            if len(value := self.environment.get(name, "")) >= _SHORTEST_MASKED:
                for spelling in (value, repr(value)[1:-1]):
                    message = message.replace(spelling, f"${{{name}}}")
        line = line or self.line_of(place)
        key = ""
        for size, part in enumerate(place, 1):
            if isinstance(part, str):
                key += f".{_masked_key(part)}"
            # Leave the index out if the file gave a single value in place of a list.
            elif place[:size] in self.lines or not self.lines:
                key += f"[{part}]"
        parts = [
            f"{self.name}:{line}" if line else self.name,
            key.lstrip("."),
            shorten(message, 2000),
        ]
        return visible(": ".join(part for part in parts if part))

    def fault(self, place: Place, message: str, line: int = 0) -> None:
        """Record a mistake. Raises `ConfigError` only once there are too many to go on."""
        if not any(place[: len(known)] == known for known in self.unreadable):
            self._faults.append((line or self.line_of(place), self.describe(place, message, line)))
        if len(self._faults) > _MOST_FAULTS:
            self.raise_faults(", and perhaps more")

    def raise_faults(self, more: str = "") -> None:
        """Raise one `ConfigError` with all the recorded mistakes, if there are any."""
        in_order = sorted(dict.fromkeys(self._faults), key=lambda fault: fault[0])
        faults = [text for _, text in in_order]
        if len(faults) > 1:
            faults.insert(0, f"{self.name} has {len(faults)} mistakes{more}:")
        if faults:
            raise ConfigError("\n".join(faults))

    def refuse_as_too_large(self, limit: str) -> NoReturn:
        raise ConfigError(f"{self.name} is too large: the limit is {limit}.")

    def check_environment(self) -> None:
        """Raise `ConfigError` if a variable that the config uses has changed since start-up.

        The user's code can change one, as `load_dotenv()` does. The start or the reload is then
        refused, because an API process does not run that code, and would never see the value. Set
        the variable for the command instead, as in `dotenv run sayso worker agents.py`.
        """
        for place, variables in self.variables.items():
            for name, default in sorted(variables):
                if (os.environ.get(name) or default) != (self.environment.get(name) or default):
                    raise ConfigError(self.describe(place, changed_since_start(name)))


def changed_since_start(name: str) -> str:
    return (
        f"The variable {name} got another value after Sayso started, as it does from a .env that "
        f"the agents' file loads. An API would never see that value. Set {name} in the environment "
        "of every Sayso process, and restart."
    )


def _masked_key(key: str) -> str:
    """Shorten a key for an error message, and drop whatever follows a `:` or `=` in it.

    That may be a secret: YAML reads `{token:abc}`, with no space, as the single key `token:abc`.
    """
    for index, char in enumerate(key):
        if char in ":=":
            return key[: index + 1] + "…"
    return shorten(key, 60)
