"""Hiding secrets from everyone but the tool.

Events, workflow histories and channels take free text only as `Masked`, and arguments only as
`MaskedJson`, so mypy rejects a value that has not been through `scrub` or `mask`. Only `core` may
cast to these types, to join masked text with names and with words of its own.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NewType
from urllib.parse import quote

from sayso.core.base import JsonObject
from sayso.core.errors import Fault, Invalid

Masked = NewType("Masked", str)
MaskedJson = NewType("MaskedJson", JsonObject)

MASK = "********"

_CREDENTIAL_KEY = re.compile(
    r"(?:^|_)(?:password|passwd|pwd|passphrase|secret|token|credentials?|authorization|cookie"
    r"|(?:api|access|secret|private|signing)_?key)$"
)
# Only a credential's own characters are hidden, so that masking cannot hide a command or a host.
_PLAIN_RUN = re.compile(r"[\w.~%+=!*^:,/@-]+")
_CODE = re.compile(r"\$[({]|[<>]\(|[;&].*[;&]|['\"].*['\"]")
_CREDENTIAL_TEXT = re.compile(
    r"(?i)(\bbearer +(?=[\w.~+/-]*[0-9._-][\w~+/-]|[\w.~+/-]{16})"
    r"|\bauthorization[\"']?: *[\"']?(?:bearer|basic|token) +)([\w.~+/-]+=*)"
    r"|(://[^\s:/@]{0,256}:)([^\s/`|@]{1,256}(?:@[\w.~%+=!*^@-]{0,256})?)(?=@)"
    r"|([?&](?:password|secret|token|access_token|api_?key)=)([\w.~+%-]+)"
)
_WHOLE_BEARER = re.compile(r"(?i)(bearer +)([\w.~+/-]+=*)")
# Blanking a shorter value wherever it occurs would mangle ordinary text.
_SHORTEST_SCRUBBED = 4


def mask(arguments: JsonObject, secret: Collection[str] = ()) -> tuple[MaskedJson, list[str]]:
    """Return the arguments as people may see them, and the secret strings that were hidden.

    `secret` names further keys to hide, at any depth.
    """
    found: list[str] = []

    def walk(value: Any, hidden: bool) -> Any:
        if isinstance(value, dict):
            return {
                key: walk(item, hidden or key in secret or _is_credential(key))
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [walk(item, hidden) for item in value]
        if value is None or isinstance(value, bool):
            return value
        if hidden:
            found.append(str(value))
            _mask_text(str(value), found)
            return MASK
        return _mask_text(value, found) if isinstance(value, str) else value

    return MaskedJson(walk(arguments, False)), found


def scrub(text: str, secrets: Iterable[str]) -> Masked:
    """Mask free text, such as a result or an error, which may echo a call's secrets."""
    spellings = {each for value in secrets for each in _spellings(value)}
    for value in sorted(spellings, key=lambda value: (-len(value), value)):
        text = text.replace(value, MASK)
    return Masked(_mask_text(text, []))


def _spellings(secret: str) -> Iterator[str]:
    """Yield a secret as it is, and as it reads inside JSON, a Python error or a URL."""
    if len(secret) >= _SHORTEST_SCRUBBED:
        yield secret
        if not (secret.isascii() and secret.isalnum()):
            quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
            yield from (text[1:-1] for text in quoted)
            yield quote(secret, safe="", errors="replace")


def unmask(edited: JsonObject, shown: JsonObject, real: JsonObject) -> JsonObject:
    """Put the real value back wherever an edit returned a masked one unchanged."""

    def walk(new: Any, seen: Any, true: Any, place: str) -> Any:
        if isinstance(new, dict):
            seen, true = (seen, true) if isinstance(seen, dict) else ({}, {})
            return {k: walk(v, seen.get(k), true.get(k), f"{place}.{k}") for k, v in new.items()}
        if isinstance(new, list):
            aligned = _in_place(new, seen, true)
            pairs = zip(seen, true, strict=True) if aligned else [(None, None)] * len(new)
            return [
                walk(item, *pair, f"{place}.{index}")
                for index, (item, pair) in enumerate(zip(new, pairs, strict=True))
            ]
        if not isinstance(new, str) or MASK not in new:
            return new
        if new == seen:
            return true
        if isinstance(true, str) and true == seen and MASK in true:
            return new  # The stars were the caller's own text.
        repair = "Send it back as it was, or write it out in full."
        fault = Fault("masked", place[1:], f"a masked value was changed or moved. {repair}")
        raise Invalid.of(fault)

    restored: JsonObject = walk(edited, shown, real, "")
    return restored


def _in_place(new: list[Any], seen: Any, true: Any) -> bool:
    """Tell whether positions still say which secret is whose. Changed items may be swapped."""
    if not isinstance(seen, list) or len(seen) != len(new):
        return False
    return sum(now != was != real for now, was, real in zip(new, seen, true, strict=True)) < 2


def _is_credential(key: str) -> bool:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", key).lower()
    return _CREDENTIAL_KEY.search(words) is not None


def _mask_text(text: str, found: list[str]) -> str:
    def hide(match: re.Match[str]) -> str:
        lead, value = (group for group in match.groups() if group is not None)
        if _CODE.search(value):
            return match[0]
        found.append(value)
        return lead + _PLAIN_RUN.sub(MASK, value)

    whole = _WHOLE_BEARER.fullmatch(text)
    return hide(whole) if whole else _CREDENTIAL_TEXT.sub(hide, text)
