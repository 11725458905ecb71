"""Putting real secrets back into an edit, without letting the editor send one somewhere new.

An editor cannot read a secret. So they must not be able to point it at a server of their own, or
to change its surroundings so that it is shown.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import urlsplit

from sayso.core.base import JsonObject
from sayso.core.errors import Fault, Invalid
from sayso.core.ids import same_json
from sayso.core.masking import MASK, scrub

Path = tuple[str, ...]

_SERVER_KEY = re.compile(r"(?i)(?:^|[_-])(?:ur[li]|host(?:name)?|server|endpoint|proxy|dsn)s?$")
_RECIPIENT_KEY = re.compile(r"(?i)^(?:to|b?cc)$|(?:^|[_-])(?:recipient|e?mail|channel|phone)s?$")
_CODE_KEY = re.compile(r"(?i)(?:^|[_-])(?:command|cmd|script|shell|code|sql|argv|args)s?$")
_URL = re.compile(r"[A-Za-z][\w+.-]*://\S+")
# In a command, one plain word can name a host.
_CODE = re.compile(r"(?:^|\s)--?[A-Za-z]|[|`]|&&|\$[({A-Za-z]|\b(?:curl|wget|ssh|git|psql|mysql)\s")
# A word of a sentence: no address, no path, no markup and no operator.
_PLAIN_WORD = re.compile(r"(?:(?![.:]+[^\W\d]|\d+\.\d+\.\d)[^/\\@<>=\[\]{}|`])*")
_REPAIR = "Undo that, or write the secret out in full."


def unmask(
    edited: JsonObject, shown: JsonObject, real: JsonObject, public: Collection[str] = ()
) -> JsonObject:
    """Put the real value back wherever an edit kept a masked one. Raises `Invalid`."""
    restored: JsonObject = _restore(edited, shown, real, (), public)
    return restored


def _restore(new: Any, seen: Any, true: Any, path: Path, public: Collection[str]) -> Any:
    if isinstance(new, dict):
        seen, true = (seen, true) if isinstance(seen, dict) else ({}, {})
        restored = {
            key: _restore(item, seen.get(key), true.get(key), (*path, key), public)
            for key, item in new.items()
        }
        _check_destinations(new, seen, restored, path)
        return restored
    if isinstance(new, list):
        seen, true = (seen, true) if isinstance(seen, list) else ([], [])
        origins = _origins(new, seen, true, path)
        pairs = [(None, None) if n is None else (seen[n], true[n]) for n in origins]
        return [
            _restore(item, was, real, (*path, str(index)), public)
            for index, (item, (was, real)) in enumerate(zip(new, pairs, strict=True))
        ]
    if not isinstance(new, str) or MASK not in new:
        return new
    if new == seen:
        return true
    if not isinstance(seen, str) or MASK not in seen or seen == MASK != true:
        raise _moved(path)
    return new if true == seen else _restore_text(new, seen, true, path, public)


def _restore_text(new: str, seen: str, true: str, path: Path, public: Collection[str]) -> str:
    """Restore text in which only plain words have changed. Each secret's own word stays whole."""
    # Masking hides no white space, so the two have the same words in the same places.
    hidden: dict[str, list[str]] = {}
    for shown, real in zip(seen.split(), true.split(), strict=True):
        if MASK in shown:
            hidden.setdefault(shown, []).append(real)
    words = Counter(new.split())
    for word, count in words.items():
        reals = hidden.get(word, [])
        # Of two that look alike, nobody can say which was removed.
        if MASK in word and (count > len(reals) or (count < len(reals) and len(set(reals)) > 1)):
            raise _moved(path)
    if any(map(_CODE_KEY.search, path)) or _CODE.search(seen) or _CODE.search(new):
        raise _fault(path, "any change to a command could send its masked secret elsewhere.")
    for word in words - Counter(seen.split()):
        if not _PLAIN_WORD.fullmatch(word):
            raise _fault(path, "this adds an address or markup to text that holds a masked secret.")
    text = re.sub(r"\S+", lambda w: hidden[w[0]].pop(0) if MASK in w[0] else w[0], new)
    for kept, masked in zip(new.split(), scrub(text, (), public).split(), strict=True):
        if MASK in kept and masked != kept:
            raise _fault(path, "after this change, its masked secret would be shown.")
    return text


def _origins(new: list[Any], seen: list[Any], true: list[Any], path: Path) -> list[int | None]:
    """Find the item that each one of an edited list came from, so that it keeps its own secrets."""
    if same_json(new, seen):
        return list(range(len(new)))
    masked = [n for n, item in enumerate(new) if _holds_mask(item)]
    origins: list[int | None] = [None] * len(new)
    secret = [n for n, item in enumerate(seen) if _holds_mask(item)]
    in_place = len(new) == len(seen)
    changed = [n for n in secret if in_place and not same_json(new[n], seen[n])]
    for n in masked:
        alike = [old for old in secret if same_json(new[n], seen[old])]
        if len(changed) < 2 and in_place and (n in alike or not alike):
            origins[n] = n
        elif alike and all(true[old] == true[alike[0]] for old in alike):
            origins[n] = next((old for old in alike if old not in origins), None)
        elif alike:
            message = "several items look alike once masked, so it is unclear which one is meant."
            raise _fault(path, message)
    if len({origins[n] for n in masked} - {None}) < len(masked):
        raise _moved(path)
    # The words of a command are the surroundings of a secret that is one of them.
    if any(isinstance(new[n], str) and new[n] != MASK for n in masked):
        added = (item for item in new if not _holds_mask(item) and item not in seen)
        if any(map(_CODE_KEY.search, path)) and next(added, None) is not None:
            raise _fault(path, "any change to a command could send its masked secret elsewhere.")
    return origins


def _check_destinations(
    new: JsonObject, seen: JsonObject, restored: JsonObject, path: Path
) -> None:
    """Refuse an object that keeps a secret and also names a server that it did not before.

    A secret inside text travels with that text, so then its recipients count as well.
    """
    kept = [item for key, item in new.items() if not same_json(item, restored[key])]
    if not kept:
        return
    travels = any(isinstance(item, str) and item != MASK for item in kept)
    # Beside a list of secrets, a position in another list may say whose each one is.
    paired = any(isinstance(item, list) and item.count(MASK) > 1 for item in kept)
    for key, value in new.items():
        # Each object in a list has been checked by itself, so another may be added beside them.
        if _is_list_of_objects(value) and all(item is value for item in kept):
            continue
        now, before = (list(_destinations(key, v, travels)) for v in (value, seen.get(key)))
        shifted = paired and now != before[: len(now)]
        if shifted or not set(now) <= set(before):
            raise _fault((*path, key), "this would send a masked secret to a new destination.")


def _destinations(key: str, value: Any, recipients: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _destinations(inner, item, recipients)
    elif isinstance(value, list):
        for item in value:
            yield from _destinations(key, item, recipients)
    elif isinstance(value, str) and _URL.fullmatch(value.strip()):
        yield _origin(value.strip())
    elif value and (_SERVER_KEY.search(key) or (recipients and _RECIPIENT_KEY.search(key))):
        yield str(value)


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return url
    return f"{parts.scheme}://{parts.netloc}"


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _holds_mask(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_mask, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and MASK in value


def _moved(path: Path) -> Invalid:
    return _fault(path, "a masked value was changed or moved.")


def _fault(path: Path, message: str) -> Invalid:
    return Invalid.of(Fault("masked", ".".join(path), f"{message} {_REPAIR}"))
