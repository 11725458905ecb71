"""The table of programs, and a command's words sorted into flags and operands by it."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files

from sayso.policy.shell.words import Word

_TABLE = tomllib.loads(files(__package__).joinpath("programs.toml").read_text("utf-8"))


@dataclass(frozen=True)
class Reader:
    """One row of the table, which explains these fields."""

    flags: str = ""
    any_word: bool = False
    dashes: bool = False
    never: str | None = None
    operands: int | None = None
    each: str | None = None
    script: str | None = None
    runs: int | None = None
    appends: bool = False
    words: bool = False
    leads: bool = False

    @cached_property
    def takes(self) -> dict[str, str]:
        """Each flag's mark: "=" if it needs a value, "?" if it may have one, and otherwise ""."""
        return {flag.rstrip("=?"): flag[len(flag.rstrip("=?")) :] for flag in self.flags.split()}


@dataclass
class Sorted:
    values: list[tuple[str, Word]] = field(default_factory=list)
    """Each flag that was given a value, with that value."""
    operands: list[Word] = field(default_factory=list)
    flags_first: bool = True


READERS = {tuple(name.split()): Reader(**row) for name, row in _TABLE["readers"].items()}
RUNNING: dict[str, list[str]] = _TABLE["running"]
OPERANDS_WITH_A_COMMAND: dict[str, int] = _TABLE["operands_with_a_command"]
SUGGESTING: dict[str, list[str]] = _TABLE["suggesting"]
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
    """Sort a reader's words, or return None if one is, or may be, a flag that is not listed."""
    if reader.never and any(re.search(reader.never, word.text) for word in words):
        return None
    found, rest = Sorted(), iter(words)
    for word in rest:
        if word == Word("--") and not reader.words:
            found.operands += (after := list(rest))
            if not (reader.dashes or reader.any_word) and any(w.may_start("-") for w in after):
                return None
        elif not word.may_start("-") or word == Word("-") or "*" in reader.takes:
            found.operands.append(word)
            if reader.leads or reader.runs is not None or reader.script in ("awk", "printf"):
                # It reads no flag after its first operand.
                found.operands += rest
        elif found.operands and reader.operands is not None:
            return None  # BSD's programs would take this as one more operand.
        elif not word.known:
            if not reader.any_word:
                return None
        elif (flag := _flag(reader, word.text)) is None:
            return None
        elif reader.takes.get(flag[0]) == "=":
            value = next(rest, None) if flag[1] is None else Word(flag[1])
            if value is None or not (flag[1] is not None or _is_a_value(reader, value)):
                return None
            found.values.append((flag[0], value))
            found.flags_first &= not found.operands
    return found


def _is_a_value(reader: Reader, word: Word) -> bool:
    if reader.any_word:
        return True
    if reader.words:
        return word.single
    # Where another version of the program takes no value there, it would read this as a flag.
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
