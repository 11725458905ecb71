"""Rebuilding a function's Python arguments from JSON, as they were approved or edited.

The values always come from validating what the caller sent. Validating the canonical JSON instead
would mark every default as set, and could pick another member of a union.
"""

import dataclasses
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError

from sayso.core.arguments.canonical import (
    KeyPath,
    dotted,
    key_of,
    omitted,
    outermost,
    parts_of,
    plain,
    unwrapped,
)
from sayso.core.arguments.changes import changes
from sayso.core.arguments.new_defaults import new_defaults, without
from sayso.core.errors import Fault, Invalid, TooLarge
from sayso.core.ids import digest, same_json
from sayso.core.json.aligning import origins

ABSENT: Any = object()
# Comparing each added item with every old item would take quadratic time.
_MOST_COMPARED = 20


@dataclass(frozen=True)
class Reading:
    """The result of validating arguments.

    `sent` is the JSON that went in, `value` is the Python value that came out, and `canonical` is
    that value as canonical JSON.
    """

    sent: Any
    value: Any
    canonical: Any

    def is_exactly(self, canonical: Any) -> bool:
        """Compare with stored JSON. `5` is not `5.0`, unless the value is a `Decimal`."""
        if digest(self.canonical) == digest(canonical):
            return True
        values, theirs = dict(parts_of(self.value)), dict(parts_of(canonical))
        return same_json(self.canonical, canonical) and all(
            type(part) is type(theirs[path]) or isinstance(unwrapped(values.get(path)), Decimal)
            for path, part in parts_of(self.canonical)
        )


Read = Callable[[Any], Reading]
"""Validates JSON, or raises `Invalid`."""


def rebuild(read: Read, sent: Any, wanted: Any) -> Reading:
    """Validate the JSON that was `sent` again, so that the tool gets the values that were approved.

    `wanted` is the canonical JSON of those values. Arguments are validated again just before the
    tool runs, and a value can come out differently by then: its default may be the current time, or
    a deploy may have changed the default. The value from `wanted` is then put back, and a default
    that is put back still counts as unset. Unknown keys are forbidden, unless one of the tool's
    models allows them.

    The caller must still compare the canonical JSON with `wanted`, since a validator can change a
    value that was put back.
    """
    fresh = read(sent)
    if same_json(fresh.canonical, wanted):
        return fresh
    kept = read(_with_wanted(sent, fresh.canonical, wanted))
    meant = dict(parts_of(fresh.value))
    for path, part in parts_of(kept.value):
        first = meant.get(path, part)
        if type(first) is not type(part) and type(plain(first)) is type(plain(part)):
            raise _other_type(path, first, part)
        if isinstance(first, BaseModel) and isinstance(part, BaseModel):
            part.model_fields_set.intersection_update(first.model_fields_set)
    return dataclasses.replace(kept, sent=sent)


def exactly(read: Read, sent: Any, approved: Any) -> Reading | None:
    """Do `rebuild`. Return None if the tool would get anything but the `approved` values."""
    with suppress(Invalid, TooLarge):
        if (reading := rebuild(read, sent, approved)).is_exactly(approved):
            return reading
    return None


def reread(read: Read, sent: Any, approved: Any) -> Reading:
    """Validate a stored call with a tool that a deploy may have changed.

    The reading has every `approved` value as it is, and the default of any parameter that the tool
    has gained. Raises `Invalid` if the tool would get anything else.
    """
    reading = rebuild(read, sent, approved)
    left_out = outermost(omitted(reading.value, reading.sent))
    kept = without(reading.canonical, new_defaults(approved, reading.canonical, left_out))
    if dataclasses.replace(reading, canonical=kept).is_exactly(approved):
        return reading
    differing = [(each.label, "value") for each in changes(approved, kept)]
    before = dict(parts_of(approved))
    retyped = (at for at, part in parts_of(kept) if type(part) is not type(before.get(at)))
    differing = differing or [(dotted(at), "type") for at in retyped] or [("", "value")]
    faults = (
        Fault("changed", at, f"the tool would get another {what}")
        for at, what in differing[:_MOST_COMPARED]
    )
    raise Invalid.of(*faults)


def apply_edit(read: Read, before: Reading, edited: Any) -> Reading:
    """Validate an edit of the canonical JSON, as if the original caller had sent the changes.

    An untouched field stays set or unset as it was, so an edit cannot set an unset field to its own
    default. A field that the edit removes becomes unset.

    Raises `Invalid` if the tool would not get what the editor saw and wrote, since the editor's
    vote approves those values.
    """
    edit = _Edit(set(omitted(before.value, before.sent)) - set(_tags(before.value)))
    after = rebuild(read, edit.sent(before.sent, before.canonical, edited, (), ()), edited)
    old = dict(parts_of(before.value))
    for path, part in parts_of(after.value):
        was = old.get(edit.origins[path], part) if path in edit.origins else part
        if type(was) is not type(part) and _would_hold(was, part):
            raise _other_type(path, was, part)
    if not same_json(after.canonical, edited):
        for path in _unstable(edited, after.canonical, read(after.canonical).canonical):
            cause = "the tool changes this value each time that it validates it"
            message = f"{cause}, so an edit would not run as written."
            raise Invalid.of(Fault("unstable", dotted(path), message))
    return after


def still_omitted(paths: Sequence[str], before: Any, edited: Any) -> tuple[str, ...]:
    """Work out which arguments are still unset after an edit, as dotted paths.

    `paths` are those that were unset before the edit. Use this in place of `apply_edit` for a call
    that has only JSON, and no Python types to validate it with.
    """
    names = set(paths)
    left_out = {path for path, _ in parts_of(before) if dotted(path) in names} if names else set()
    return outermost(omitted(edited, _Edit(left_out).sent(ABSENT, before, edited, (), ())))


class _Edit:
    def __init__(self, left_out: set[KeyPath]) -> None:
        self._omitted = left_out
        self.origins: dict[KeyPath, KeyPath] = {}
        """Maps each path in the edit to its path before the edit. List items may have moved."""

    def sent(self, sent: Any, old: Any, new: Any, old_path: KeyPath, path: KeyPath) -> Any:
        """Return the JSON that the caller would have sent to get the edited value `new`.

        That is the original `sent` wherever `new` equals `old`, and the edit everywhere else.
        """
        self.origins[path] = old_path
        if sent is not ABSENT and same_json(old, new):
            return sent
        if isinstance(old, dict) and isinstance(new, dict):
            given, was = sent if isinstance(sent, dict) else {}, old_keys(old, new)
            return {
                key: self.sent(
                    given.get(was[key], ABSENT),
                    old.get(was[key]),
                    item,
                    (*old_path, was[key]),
                    (*path, key),
                )
                for key, item in new.items()
                if not ((*old_path, key) in self._omitted and same_json(old.get(key), item))
            }
        if isinstance(old, list) and isinstance(new, list) and old:
            # Between two equally similar items, prefer the item with more unset fields.
            def unset(at: int) -> int:
                keys = old[at] if isinstance(old[at], dict) else ()
                return sum((*old_path, at, key) in self._omitted for key in keys)

            # Ignore `sent` here: a set or a validator may have reordered its items.
            return [
                self.sent(ABSENT, old[origin], new[at], (*old_path, origin), (*path, at))
                for at, origin in enumerate(origins_of(old, new, unset))
            ]
        return old if same_json(old, new) else new  # An editor's client may send 19.90 as 19.9.


def origins_of(old: list[Any], new: list[Any], rank: Callable[[int], int]) -> list[int]:
    """For each item of an edited list, return the index of the old item that it came from.

    An added item counts as a copy of the most similar. `rank` of the index breaks a tie.
    """
    found = origins(old, new, rank)
    among = (sorted(set(range(len(old))).difference(found)) or range(len(old)))[:_MOST_COMPARED]
    return [
        max(among, key=lambda was: (_shared(old[was], item), rank(was))) if at is None else at
        for at, item in zip(found, new, strict=True)
    ]


def old_keys(old: dict[str, Any], new: dict[str, Any]) -> dict[str, str]:
    """Map each key of an edited object to itself, or to the key it was renamed or copied from."""
    gone_first = sorted(old, key=lambda key: key in new)
    objects = [key for key in gone_first if isinstance(old[key], dict)][:_MOST_COMPARED]

    def origin(key: str, item: Any) -> str:
        if key in old or not isinstance(item, dict):
            return key
        alike = (each for each in objects if old[each].keys() == item.keys())
        return max(alike, key=lambda each: _shared(old[each], item), default=key)

    return {key: origin(key, item) for key, item in new.items()}


def _tags(value: Any) -> Iterator[KeyPath]:
    """Yield the fields that can have only one value. A tagged union needs them to be sent."""
    for path, part in parts_of(value):
        for name, field in type(part).model_fields.items() if isinstance(part, BaseModel) else ():
            if get_origin(field.annotation) is Literal and len(get_args(field.annotation)) == 1:
                yield (*path, key_of(name, field))


def _shared(one: Any, other: Any) -> int:
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return 0
    return sum(same_json(one[key], other.get(key, ABSENT)) for key in one)


def _with_wanted(sent: Any, got: Any, wanted: Any) -> Any:
    """Return `sent`, with the `wanted` value put in wherever validation gave another value."""
    if same_json(got, wanted):
        return sent
    if all(isinstance(each, dict) for each in (sent, got, wanted)):
        pins = {
            k: _with_wanted(sent.get(k, ABSENT), got.get(k, ABSENT), v) for k, v in wanted.items()
        }
        return {key: item for key, item in (sent | pins).items() if item is not ABSENT}
    if all(isinstance(each, list) and len(each) == len(wanted) for each in (wanted, sent, got)):
        return list(map(_with_wanted, sent, got, wanted))
    return wanted


def _would_hold(old: Any, new: Any) -> bool:
    """Tell whether the type of `old` could also hold `new`.

    If so, an edit that changes the type would look no different in JSON, so its editor could not
    see the change.
    """
    if not (isinstance(old, BaseModel) or dataclasses.is_dataclass(old)):
        return type(old) is not dict and digest(plain(old)) == digest(plain(new))
    try:
        TypeAdapter(type(old)).validate_json(json.dumps(plain(new)), extra="forbid")
    except ValidationError:
        return False
    return True


def _unstable(written: Any, first: Any, second: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    """Yield the paths where validation changed what was written, and would change it again."""
    if same_json(written, first) or same_json(first, second):
        return
    if all(isinstance(each, dict) for each in (written, first, second)):
        for key, item in first.items():
            yield from _unstable(written.get(key, item), item, second.get(key), (*path, key))
    else:
        yield path


def _other_type(path: KeyPath, old: Any, new: Any) -> Invalid:
    types = f"{type(new).__name__}, and not {type(old).__name__}"
    return Invalid.of(Fault("ambiguous", dotted(path), f"this would be read as {types}."))
