"""Loading `programs.toml`, and using it to sort a command's words into flags and operands."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files

from sayso.policy.shell.words import Word

_TABLE = tomllib.loads(files(__package__).joinpath("programs.toml").read_text("utf-8"))


@dataclass(frozen=True)
class Reader:
    """One program's row in `programs.toml`, whose opening comment explains these fields."""

    flags: str = ""
    any_word: bool = False
    dashes: bool = False
    operands: int | None = None
    each: str | None = None
    script: str | None = None
    runs: int | None = None
    appends: bool = False
    words: bool = False
    leads: bool = False
    descends: str | None = None

    @cached_property
    def takes(self) -> dict[str, str]:
        """Maps each flag to a mark that says what values it takes.

        The mark has one "=" for each value that the flag needs. It is "?" for an optional value,
        and "" for none.
        """
        return {name: mark for name, mark, _ in self._listed}

    @cached_property
    def patterns(self) -> dict[str, str]:
        """Maps each flag that is harmless only with some values to the pattern of those values."""
        return {name: PATTERNS[pattern] for name, _, pattern in self._listed if pattern}

    @property
    def _listed(self) -> list[tuple[str, str, str]]:
        flags = re.sub(r"@(\w+)", lambda found: _TABLE["flag_sets"][found[1]], self.flags)
        return re.findall(r"([^\s=?]+)([=?]*)(\w*)", flags)


@dataclass
class Sorted:
    """A command's words, sorted into flags' values and operands."""

    values: list[tuple[str, Word]] = field(default_factory=list)
    """Each flag that was given a value, with that value."""
    operands: list[Word] = field(default_factory=list)
    flags_first: bool = True


READERS = {tuple(name.split()): Reader(**row) for name, row in _TABLE["readers"].items()}
MILD = {tuple(name.split()): Reader(**row) for name, row in _TABLE["mild"].items()}
PATTERNS: dict[str, str] = _TABLE["patterns"]
RUNNING: dict[str, list[str]] = _TABLE["running"]
OPERANDS_WITH_A_COMMAND: dict[str, int] = _TABLE["operands_with_a_command"]
CHECKS: list[str] = _TABLE["suggesting"]["checks"]
_LONGEST_NAME = max(map(len, READERS))


def starts_with(words: Sequence[Word], prefix: Sequence[str]) -> bool:
    return list(words[: len(prefix)]) == [Word(text) for text in prefix]


def name_of(words: Sequence[Word]) -> tuple[str, ...]:
    """Return the longest name in the table that a command starts with, or an empty one."""
    for size in range(min(len(words), _LONGEST_NAME), 0, -1):
        name = tuple(word.text for word in words[:size])
        if name in READERS and starts_with(words, name):
            return name
    return ()


def reader_of(words: Sequence[Word]) -> tuple[Reader, Sequence[Word]] | None:
    """Find a command's row in the table, and the words after its name."""
    return (READERS[name], words[len(name) :]) if (name := name_of(words)) else None


def sort(reader: Reader, words: Sequence[Word]) -> Sorted | None:
    """Split the words after a program's name into flags' values and operands.

    Return None if any word is, or might expand to, a flag that the program's row does not list.
    """
    found, rest = Sorted(), iter(words)
    for word in rest:
        if word == Word("--") and not reader.words:
            found.operands += (after := list(rest))
            if not (reader.dashes or reader.any_word) and any(w.may_start("-") for w in after):
                return None
        elif not word.may_start("-") or word == Word("-") or "*" in reader.takes:
            found.operands.append(word)
            if reader.leads or reader.runs is not None or reader.script in ("awk", "printf"):
                # Such a program reads no flags after its first operand.
                found.operands += rest
        elif found.operands and reader.operands is not None:
            return None  # BSD's programs would take this as one more operand.
        elif not word.known:
            if not reader.any_word:
                return None
        elif (flag := _flag(reader, word.text)) is None or (
            values := _values(reader, *flag, rest)
        ) is None:
            return None
        elif values:
            found.values += [(flag[0], value) for value in values]
            found.flags_first &= not found.operands
    return found


def matches(word: Word, pattern: str) -> bool:
    return word.known and bool(re.fullmatch(pattern, word.text, re.DOTALL))


def _values(
    reader: Reader, flag: str, attached: str | None, rest: Iterator[Word]
) -> list[Word] | None:
    """Collect a flag's values: any that is `attached`, as in `-n5`, and then words from `rest`.

    Return None if a value is missing, or is not allowed for this flag.
    """
    values = [] if attached is None else [Word(attached)]
    while len(values) < reader.takes.get(flag, "").count("="):
        if (value := next(rest, None)) is None or not _is_a_value(reader, value):
            return None
        values.append(value)
    pattern = reader.patterns.get(flag)
    return None if pattern and not all(matches(value, pattern) for value in values) else values


def _is_a_value(reader: Reader, word: Word) -> bool:
    if reader.any_word:
        return True
    if reader.words:
        return word.single
    # Another version of the program may take no value here, and would read this word as a flag.
    return word.single and (not word.may_start("-") or (word.known and _is_count(word.text)))


def _is_count(text: str) -> bool:
    return text[1:].isdecimal()


def _flag(reader: Reader, text: str) -> tuple[str, str | None] | None:
    """Return the last flag in a word, with any value attached to it. None if one is not listed."""
    takes = reader.takes
    if reader.words:
        return (text, None) if text in takes else None
    if text.startswith("--"):
        name, sign, value = text.partition("=")
        listed = name in takes and (takes[name] or not sign)
        return (name, value if sign else None) if listed else None
    for at, letter in enumerate(text[1:], 2):
        name = f"-{letter}"
        if name not in takes and not (letter.isdecimal() and "-NUM" in takes):
            return None
        if takes.get(name):
            return name, text[at:] or None
    return text, None
