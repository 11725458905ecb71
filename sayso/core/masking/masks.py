"""Masking secrets, so that only the tool sees them.

Events, workflow histories and channels take free text only as `Masked`, and arguments only as
`MaskedJson`, so mypy rejects a value that has not been through `scrub` or `mask`. Only `core` may
cast to these types, which it does to join masked text with names and with Sayso's own words.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal, NewType
from urllib.parse import quote

from sayso.core.base import JsonObject
from sayso.core.json.exact import write_json
from sayso.core.masking.secret_patterns import credentials_in, is_copy_of, is_credential

Masked = NewType("Masked", str)
MaskedJson = NewType("MaskedJson", JsonObject)

MASK = "********"

# When a credential is guessed in free text, only runs of these characters are replaced by the mask.
# Any other character in it, such as `;`, `$` or `#`, stays visible. Otherwise a model could pass
# off shell or URL syntax as part of a password, and reviewers would never see it.
PLAIN_RUN = re.compile(r"[\w.~%+=!*^:,/@-]+")
# `scrub` looks for a known secret only if it is at least this long. Replacing a shorter value
# wherever it occurs would mangle ordinary text.
_SHORTEST_SCRUBBED = 4

_Treatment = Literal["declared", "guessed", "public", "text"]


def mask(
    arguments: JsonObject, secret: Collection[str] = (), public: Collection[str] = ()
) -> tuple[MaskedJson, list[str]]:
    """Return the masked arguments, and the secret strings that were replaced.

    Keys in `secret` are always masked, and keys in `public` are never masked on a guess. Both apply
    at any depth, and `secret` wins.
    """
    found: list[str] = []

    def treatment(key: str, value: Any, outer: _Treatment) -> _Treatment:
        if outer == "declared" or key in secret:
            return "declared"
        if key in public:
            return "public"
        is_secret = outer == "guessed" or is_credential(key, value) or is_copy_of(key, secret)
        return "guessed" if is_secret else "text"

    def walk(value: Any, how: _Treatment) -> Any:
        if isinstance(value, dict):
            return {key: walk(item, treatment(key, item, how)) for key, item in value.items()}
        if isinstance(value, list):
            return [walk(item, how) for item in value]
        if value is None or isinstance(value, bool) or how == "public":
            return value
        if how == "text":
            return _mask_text(value, found, public) if isinstance(value, str) else value
        found.append(str(value))
        _mask_text(str(value), found, ())
        return MASK

    return MaskedJson(walk(arguments, "text")), found


def scrub(text: str, secrets: Iterable[str], public: Collection[str] = ()) -> Masked:
    """Mask free text, such as a result or an error, which may echo a call's secrets."""
    text = text and with_known_masked(text, all_spellings(secrets))
    return Masked(_mask_text(text, [], public))


def all_spellings(secrets: Iterable[str]) -> list[str]:
    """List the spellings of some secrets, longest first, so that none is masked only in part."""
    spellings = {each for value in secrets for each in spellings_of(value)}
    return sorted(spellings, key=lambda value: (-len(value), value))


def with_known_masked(text: str, spellings: Iterable[str]) -> str:
    for value in spellings:
        text = text.replace(value, MASK)
    return text


def mask_value(value: Any, secrets: Collection[str], public: Collection[str]) -> tuple[Any, Masked]:
    """Mask any JSON value, and return both the masked value and its JSON text.

    This masks whatever looks like a credential, and each of the known `secrets` inside any string.
    """

    def walk(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: walk(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [walk(inner) for inner in item]
        return scrub(item, secrets, public) if isinstance(item, str) and secrets else item

    masked = walk(mask({"": value}, (), public)[0][""])
    return masked, Masked(write_json(masked, ensure_ascii=False))


def spellings_of(secret: str) -> Iterator[str]:
    """Yield a secret as it is, and as it reads inside JSON, a Python error or a URL."""
    if len(secret) >= _SHORTEST_SCRUBBED:
        yield secret
        if not (secret.isascii() and secret.isalnum()):
            quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
            yield from (text[1:-1] for text in quoted)
            yield quote(secret, safe="", errors="replace")


def _mask_text(text: str, found: list[str], public: Collection[str]) -> str:
    pieces, done = [], 0
    for start, end in credentials_in(text, public):
        found.append(text[start:end])
        pieces += [text[done:start], PLAIN_RUN.sub(MASK, text[start:end])]
        done = end
    return "".join([*pieces, text[done:]])
