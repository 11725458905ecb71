"""Finding which masks in a call's arguments stand for a guess, and what each of them hides."""

import re
import secrets
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from sayso.core.base import JsonObject, Record
from sayso.core.masking.masks import MASK, PLAIN_RUN
from sayso.core.masking.secret_patterns import credentials_in, is_copy_of
from sayso.core.wording.text import as_text, shorten

KeyPath = tuple[str | int, ...]

_MASKS = re.compile(re.escape(MASK))
_PATH_CHARS = 200
_MARGIN = 3


class Guess(Record):
    """A mask that Sayso put in a call's arguments by a guess, and that nobody declared."""

    path: str
    """The dotted path of the argument that holds the mask, cut at 200 characters."""
    index: int
    """Which `********` it is, counted from 0 through all the arguments' values in order."""
    length: int
    """How many characters it hides."""


class Revealed(Guess):
    """A guess with the text that it hides."""

    text: str = Field(repr=False)


@dataclass(frozen=True)
class Hidden:
    """What one mask hides."""

    path: KeyPath
    index: int
    text: str = field(repr=False)
    credential: str = field(repr=False)
    """The whole credential. In free text, one with a character such as `$` gets several masks."""
    surroundings: str = field(repr=False)
    """The credential with a few characters of the text on each side."""

    @property
    def identity(self) -> tuple[tuple[str, ...], str]:
        """What stays the same when an edit keeps the mask, even if it moves within a list."""
        return tuple(key for key in self.path if isinstance(key, str)), self.credential

    def revealed(self) -> Revealed:
        path = shorten(".".join(str(key)[: _PATH_CHARS + 1] for key in self.path), _PATH_CHARS)
        return Revealed(path=path, index=self.index, length=len(self.text), text=self.text)


def leaves(
    value: Any, declared: Collection[str] = (), path: KeyPath = (), is_declared: bool = False
) -> Iterator[tuple[KeyPath, Any, bool]]:
    """Yield each plain value with its path, and whether it is under a declared key or its copy."""
    if isinstance(value, dict):
        for key, item in value.items():
            is_secret = is_declared or key in declared or is_copy_of(key, declared)
            yield from leaves(item, declared, (*path, key), is_secret)
    elif isinstance(value, list):
        for place, item in enumerate(value):
            yield from leaves(item, declared, (*path, place), is_declared)
    else:
        yield path, value, is_declared


def hidden_by_guess(
    masked: JsonObject, real: JsonObject, declared: Collection[str], public: Collection[str]
) -> Iterator[Hidden]:
    """Yield what each mask hides, except under the `declared` keys.

    This compares the two copies, because an earlier release may have masked by other guesses.
    """
    values, passed = {path: value for path, value, _ in leaves(real)}, 0
    for path, seen, is_declared in leaves(masked, declared):
        if not (isinstance(seen, str) and MASK in seen):
            continue
        if not is_declared and path in values and (text := as_text(values[path])) != seen:
            if seen == MASK:
                yield Hidden(path, passed, text, text, text)
            else:
                yield from _in_text(path, passed, seen, text, public)
        passed += seen.count(MASK)


def _in_text(
    path: KeyPath, passed: int, seen: str, text: str, public: Collection[str]
) -> list[Hidden]:
    """Find the guesses in free text, or none unless they explain the masked text exactly."""
    starts = [mask.start() for mask in _MASKS.finditer(seen)]
    found, pieces, done, at = [], [], 0, 0
    for start, end in credentials_in(text, public):
        credential, around = text[start:end], text[max(start - _MARGIN, 0) : end + _MARGIN]
        for run in PLAIN_RUN.finditer(text, start, end):
            pieces += [text[done : run.start()], MASK]
            at += run.start() - done
            index = passed + bisect_right(starts, at) - 1
            found.append(Hidden(path, index, run[0], credential, around))
            done, at = run.end(), at + len(MASK)
    return found if "".join([*pieces, text[done:]]) == seen else []


class Markers:
    """Carries guesses through a page's layout of the arguments, so that each can be labelled.

    `arguments` has a marker after each guessed mask. The marker is one random word, so a layout
    keeps it whole and an agent cannot forge it.
    """

    def __init__(self, masked: JsonObject, guesses: Iterable[Guess]) -> None:
        self._word = f"g{secrets.token_hex(8)}"
        lengths, passed = {guess.index: guess.length for guess in guesses}, -1

        def marked(mask: re.Match[str]) -> str:
            nonlocal passed
            passed += 1
            return f"{MASK}{self._word}{lengths[passed]}g" if passed in lengths else MASK

        self.arguments: JsonObject = _with_texts(masked, lambda text: _MASKS.sub(marked, text))

    def split(self, laid_out: str) -> Iterator[tuple[str, int | None]]:
        """Yield the text before each marker with the guess's length, and then the rest."""
        parts = re.split(rf"{self._word}(\d+)g", laid_out)
        yield from zip(parts[::2], [*map(int, parts[1::2]), None], strict=True)


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
