"""Putting real secrets back into an edit, without letting the editor send them somewhere new.

An editor sees only masks. So an edit must not point a secret at the editor's own server, or change
the text around a secret so that it stops being masked.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from sayso.core.base import JsonObject
from sayso.core.errors import Fault, Invalid
from sayso.core.ids import same_json
from sayso.core.json import aligning
from sayso.core.masking.destinations import destinations, is_command, ways_out, words_of
from sayso.core.masking.masks import MASK, scrub

KeyPath = tuple[str, ...]

_COMMAND = "any change to a command could send its masked secret elsewhere."
_REPAIR = "Undo that, or write the secret out in full."


def unmask(
    edited: JsonObject, masked: JsonObject, real: JsonObject, public: Collection[str] = ()
) -> JsonObject:
    """Put the real value back wherever an edit kept a masked one. Raises `Invalid`."""
    restored: JsonObject = _restore(edited, masked, real, (), public)
    return restored


def _restore(new: Any, seen: Any, true: Any, path: KeyPath, public: Collection[str]) -> Any:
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
    if same_json(new, seen):  # For a number too, since an editor's client may send 19.90 as 19.9.
        return true
    if not isinstance(new, str) or MASK not in new:
        return new
    if not isinstance(seen, str) or MASK not in seen or seen == MASK != true:
        raise _moved(path)
    return new if true == seen else _restore_text(new, seen, true, path, public)


def _restore_text(new: str, seen: str, true: str, path: KeyPath, public: Collection[str]) -> str:
    """Restore the secrets in edited text. Each word that contains a mask must be unchanged."""
    # Masking keeps white space, so the masked and real texts have their words in the same places.
    real_words: dict[str, list[str]] = {}
    for masked_word, real in zip(seen.split(), true.split(), strict=True):
        if MASK in masked_word:
            real_words.setdefault(masked_word, []).append(real)
    words = Counter(new.split())
    for word, count in words.items():
        reals = real_words.get(word, [])
        # If two secrets look the same once masked, nobody can say which was removed.
        if MASK in word and (count > len(reals) or (count < len(reals) and len(set(reals)) > 1)):
            raise _moved(path)
    if is_command(path, f"{seen}\n{new}"):
        raise _fault(path, _COMMAND)
    if ways_out(new) - ways_out(seen):
        raise _fault(path, "this adds an address or markup to text that holds a masked secret.")
    text = re.sub(r"\S+", lambda w: real_words[w[0]].pop(0) if MASK in w[0] else w[0], new)
    for kept, masked in zip(new.split(), scrub(text, (), public).split(), strict=True):
        if MASK in kept and masked != kept:
            raise _fault(path, "after this change, its masked secret would be shown.")
    return text


def _origins(new: list[Any], seen: list[Any], true: list[Any], path: KeyPath) -> list[int | None]:
    """Find the old index of each item in an edited list, so that a masked one keeps its secrets."""
    if same_json(new, seen):
        return list(range(len(new)))
    masked = [n for n, item in enumerate(new) if _holds_mask(item)]
    secret = [n for n, item in enumerate(seen) if _holds_mask(item)]
    # If at most one masked item changed, positions still show which item is which.
    in_place = len(new) == len(seen) and sum(not same_json(new[n], seen[n]) for n in secret) < 2
    origins: list[int | None] = [None] * len(new)
    for n in masked:
        if in_place and same_json(new[n], seen[n]):
            origins[n] = n
            continue
        likeness = {old: _likeness(new[n], seen[old]) for old in secret}
        best = max(likeness.values(), default=0)
        alike = [old for old in secret if likeness[old] == best > 0]
        if in_place and best < math.inf:
            origins[n] = n
        elif any(true[old] != true[alike[0]] for old in alike):
            message = "several items look alike once masked, so it is unclear which one is meant."
            raise _fault(path, message)
        else:
            origins[n] = next((old for old in alike if old not in origins), None)
    if len({origins[n] for n in masked} - {None}) < len(masked):
        raise _moved(path)
    # The list may be a command's arguments, where any added item could send the secret elsewhere.
    is_exposed = is_command(path) and any(isinstance(new[n], str) for n in masked)
    if is_exposed and any(item not in seen for item in new):
        raise _fault(path, _COMMAND)
    # An item with no mask needs its origin too, so that its untouched numbers keep their digits.
    aligned = aligning.origins(seen, new)
    return [other if own is None else own for own, other in zip(origins, aligned, strict=True)]


def _likeness(new: Any, old: Any) -> float:
    """Count the fields, other than masks, that two items share."""
    if same_json(new, old):
        return math.inf
    if not (isinstance(new, dict) and isinstance(old, dict)):
        return 0
    return sum(item != MASK and same_json(item, old.get(key)) for key, item in new.items())


def _check_destinations(
    new: JsonObject, seen: JsonObject, restored: JsonObject, path: KeyPath
) -> None:
    """Refuse an edited object that keeps a secret and also names a new server.

    If the secret is inside text, new recipients are refused too, since they would get the text. If
    the secret is in an environment, so are new commands, since any command can read it.
    """
    kept = {key: item for key, item in new.items() if not same_json(item, restored[key])}
    if not kept:
        return
    travels = any(MASK in text and text != MASK for text in _texts(kept))
    exposed = any(words_of(key) & {"env", "environment"} for key in kept)
    find = partial(destinations, recipients=travels, commands=exposed)
    # A list of secrets may be matched by position with a list of hosts, so the order must stay.
    paired = any(isinstance(item, list) and item.count(MASK) > 1 for item in kept.values())
    for key, value in new.items():
        # Each object in the list has been checked already, so adding another object is safe.
        if _is_list_of_objects(value) and list(kept) == [key]:
            continue
        now, before = list(find(key, value)), list(find(key, seen.get(key)))
        if (paired and now != before[: len(now)]) or not set(now) <= set(before):
            raise _fault((*path, key), "this would send a masked secret to a new destination.")


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _holds_mask(value: Any) -> bool:
    return any(MASK in text for text in _texts(value))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def _moved(path: KeyPath) -> Invalid:
    return _fault(path, "a masked value was changed or moved.")


def _fault(path: KeyPath, message: str) -> Invalid:
    return Invalid.of(Fault("masked", ".".join(path), f"{message} {_REPAIR}"))
