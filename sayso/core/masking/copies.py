"""Telling whether some text gives away a secret, in whole or in part."""

import base64
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote_plus

from sayso.core.masking.masks import spellings_of

_PART = 4
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{2,}")
_HEX = re.compile(r"[0-9A-Fa-f]{2,}")


class Copies:
    """Recognises any four characters in a row of some secrets, and the whole of a shorter one.

    Case is ignored, and so is an encoding as JSON, for a URL, in base64 or in hex.
    """

    def __init__(self, secrets: Iterable[str]) -> None:
        written = {each for secret in secrets if secret for each in (secret, *spellings_of(secret))}
        texts = {each.casefold() for each in written}
        self._parts = {part for text in texts for part in _parts(text, _PART)}
        self._short = {text for text in texts if len(text) < _PART}
        self._within = {inner for text in texts for n in (1, 2, 3) for inner in _parts(text, n)}

    def has(self, text: str) -> bool:
        """Tell whether the text is so short that all of it occurs in one of the secrets."""
        return text.casefold() in self._within

    def are_in(self, text: str) -> bool:
        if not self._within:
            return False
        return any(
            not self._parts.isdisjoint(_parts(reading, _PART))
            or (
                self._short
                and any(not self._short.isdisjoint(_parts(reading, n)) for n in (1, 2, 3))
            )
            for reading in map(str.casefold, _readings(text))
        )


def _parts(text: str, size: int) -> Iterator[str]:
    return (text[at : at + size] for at in range(len(text) - size + 1))


def _readings(text: str) -> Iterator[str]:
    """Yield the text, and whatever it may be an encoding of, starting from any character."""
    yield text
    yield unquote_plus(text)
    for run in _BASE64.findall(text):
        for rest in (run[start:] for start in range(4)):
            whole = rest[:-1] if len(rest) % 4 == 1 else rest
            yield base64.urlsafe_b64decode(f"{whole}==").decode(errors="replace")
    for run in _HEX.findall(text):
        for rest in (run, run[1:]):
            yield bytes.fromhex(rest[: len(rest) // 2 * 2]).decode(errors="replace")
