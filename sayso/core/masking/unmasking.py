"""Putting real secrets back into an edit, without letting the editor send one somewhere new.

An editor cannot read a secret. So they must not be able to point it at a server of their own, or
to change its surroundings so that it is shown.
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
from sayso.core.masking.destinations import destinations, is_command, ways_out, words_of
from sayso.core.masking.masks import MASK, scrub

KeyPath = tuple[str, ...]

_COMMAND = "any change to a command could send its masked secret elsewhere."
_REPAIR = "Undo that, or write the secret out in full."


def unmask(
    edited: JsonObject, shown: JsonObject, real: JsonObject, public: Collection[str] = ()
) -> JsonObject:
    """Put the real value back wherever an edit kept a masked one. Raises `Invalid`."""
    restored: JsonObject = _restore(edited, shown, real, (), public)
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
    if is_command(path, f"{seen}\n{new}"):
        raise _fault(path, _COMMAND)
    if ways_out(new) - ways_out(seen):
        raise _fault(path, "this adds an address or markup to text that holds a masked secret.")
    text = re.sub(r"\S+", lambda w: hidden[w[0]].pop(0) if MASK in w[0] else w[0], new)
    for kept, masked in zip(new.split(), scrub(text, (), public).split(), strict=True):
        if MASK in kept and masked != kept:
            raise _fault(path, "after this change, its masked secret would be shown.")
    return text


def _origins(new: list[Any], seen: list[Any], true: list[Any], path: KeyPath) -> list[int | None]:
    """Find the item that each one of an edited list came from, so that it keeps its own secrets."""
    if same_json(new, seen):
        return list(range(len(new)))
    masked = [n for n, item in enumerate(new) if _holds_mask(item)]
    secret = [n for n, item in enumerate(seen) if _holds_mask(item)]
    # If at most one secret's item differs, positions still say whose each is.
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
    # A list may be the words of a command, which are then the surroundings of a secret.
    added = [item for item in new if item not in seen]
    if added and is_command(path) and any(isinstance(new[n], str) for n in masked):
        raise _fault(path, _COMMAND)
    return origins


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
    """Refuse an object that keeps a secret and also names a server that it did not before.

    A secret inside text travels with that text, so then recipients count as well. One in an
    environment can be read by any command.
    """
    kept = {key: item for key, item in new.items() if not same_json(item, restored[key])}
    if not kept:
        return
    travels = any(MASK in text and text != MASK for text in _texts(kept))
    exposed = any(words_of(key) & {"env", "environment"} for key in kept)
    find = partial(destinations, recipients=travels, commands=exposed)
    # Beside a list of secrets, a position in another list may say whose each one is.
    paired = any(isinstance(item, list) and item.count(MASK) > 1 for item in kept.values())
    for key, value in new.items():
        # Each object in a list has been checked by itself, so another may be added beside them.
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
