"""Where each value of a config came from, and the mistakes found in it."""

from dataclasses import dataclass, field

from sayso.core.errors import ConfigError
from sayso.core.text import shorten, visible

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

# Replacing a shorter value wherever it occurs would mangle ordinary words.
_SHORTEST_HIDDEN = 4


@dataclass
class Source:
    name: str
    lines: dict[Place, int] = field(default_factory=dict)
    from_environment: list[tuple[Place, str, str]] = field(default_factory=list)
    """Each place, variable and value that `${...}` filled in."""
    unreadable: set[Place] = field(default_factory=set)
    """Places already reported, whose value says nothing more."""
    _faults: list[tuple[int, str]] = field(default_factory=list)

    def line_of(self, place: Place) -> int:
        known = (place[:size] for size in range(len(place), -1, -1))
        return next((self.lines[part] for part in known if part in self.lines), 0)

    def describe(self, place: Place, message: str, line: int = 0) -> str:
        """Write `file:line: key: message`, leaving the environment's values as `${NAME}`."""
        for origin, variable, value in self.from_environment:
            related = origin[: len(place)] == place[: len(origin)]
            if related and len(value) >= _SHORTEST_HIDDEN:
                for spelling in (value, repr(value)[1:-1]):
                    message = message.replace(spelling, f"${{{variable}}}")
        line = line or self.line_of(place)
        key = ""
        for size, part in enumerate(place, 1):
            if isinstance(part, str):
                key += f".{_shown_key(part)}"
            elif place[:size] in self.lines or not self.lines:  # One value may stand for a list.
                key += f"[{part}]"
        parts = [f"{self.name}:{line}" if line else self.name, key.lstrip("."), message]
        return visible(": ".join(part for part in parts if part))

    def fault(self, place: Place, message: str, line: int = 0) -> None:
        if not any(place[: len(known)] == known for known in self.unreadable):
            self._faults.append((line or self.line_of(place), self.describe(place, message, line)))

    def raise_faults(self) -> None:
        in_order = sorted(dict.fromkeys(self._faults), key=lambda fault: fault[0])
        faults = [text for _, text in in_order]
        if len(faults) > 1:
            faults.insert(0, f"{self.name} has {len(faults)} mistakes:")
        if faults:
            raise ConfigError("\n".join(faults))


def _shown_key(key: str) -> str:
    """Make a key safe to quote. `{token:abc}`, with no space, is one key that holds a secret."""
    for index, char in enumerate(key):
        if char in ":=":
            return key[: index + 1] + "…"
    return shorten(key, 60)
