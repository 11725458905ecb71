"""Keeping what tools change in an adopted agent's dependencies, or context, across waits."""

import dataclasses
import functools
import logging
import operator
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, get_type_hints

from pydantic import BaseModel, TypeAdapter

from sayso.core.arguments.canonical import parts_of
from sayso.core.base import JsonObject
from sayso.core.json.deltas import applied, delta

log = logging.getLogger(__name__)


class Deps:
    """The value that the user's `deps` function made for one session, and its changes.

    Only a field that holds the run's own data is kept. `twin` is a second value from the same
    function. A field that shares a list, a dict or a record with the twin, such as a cache, is
    shared between runs too. Restoring that would replace the shared object with a copy.
    """

    def __init__(self, value: Any, twin: Any) -> None:
        self.value = value
        theirs = _fields(twin)
        self._shared = {
            name for name, field in _fields(value).items() if _overlap(field, theirs.get(name))
        }
        self._is_kept = value is not twin
        self._last = self._json()
        self.has_own_data = bool(self._last)
        # A default such as a new id counts as a change, so that the run keeps the first one.
        made = {n for n in _made_by_factory(value) if _fields(value).get(n) != theirs.get(n)}
        self._fresh = {name: field for name, field in self._last.items() if name not in made}

    def restore(self, change: JsonObject) -> None:
        """Apply a change that an earlier session made."""
        new = applied(self._last, change)
        for name in change.get("drop", ()):
            _fields(self.value).pop(name, None)
        for name in change.get("keys", {}).keys() - self._shared:
            field = self._adapter(name).validate_python(new[name], strict=False)
            setter = operator.setitem if isinstance(self.value, dict) else object.__setattr__
            setter(self.value, name, field)
        self._last = self._json()

    def latest_change(self) -> JsonObject:
        """Return what has changed since this was last called, or since `restore`."""
        before, self._last = self._last, self._json()
        return self._restorable(delta(before, self._last))

    def whole_change(self) -> JsonObject:
        self._last = self._json()
        return self._restorable(delta(self._fresh, self._last))

    def _restorable(self, change: JsonObject) -> JsonObject:
        """Leave out each field that JSON would bring back as another value, or another type."""
        fields = _fields(self.value)
        for name in list(change.get("keys", ())):
            with suppress(Exception):
                restored = self._adapter(name).validate_python(self._last[name], strict=False)
                if restored == fields[name]:
                    continue
            del change["keys"][name]
            log.warning(
                "The change to %r in the agent's `deps` is lost when the run waits. Keep it in a "
                "field of a dataclass or a Pydantic model, with a type that JSON can hold.",
                name,
            )
        return change | {"drop": [name for name in change.get("drop", ()) if name not in fields]}

    def _json(self) -> JsonObject:
        found = {}
        for name, field in _fields(self.value).items() if self._is_kept else ():
            if isinstance(name, str) and name not in self._shared:
                with suppress(Exception):  # It is not data, but a client or the like.
                    adapter = self._adapter(name)
                    if not isinstance(field, Iterator):
                        found[name] = adapter.dump_python(field, mode="json", warnings=False)
        return found

    def _adapter(self, name: str) -> TypeAdapter[Any]:
        return _adapter(self.value.__class__, name)


@functools.lru_cache(1000)
def _adapter(kind: type, name: str) -> TypeAdapter[Any]:
    with suppress(Exception):
        return TypeAdapter(get_type_hints(kind)[name])
    return TypeAdapter(Any)


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
    return getattr(value, "__dict__", slots)


def _made_by_factory(value: Any) -> list[str]:
    fields = getattr(value, "__pydantic_fields__", None) or getattr(
        value, "__dataclass_fields__", {}
    )
    return [name for name, field in fields.items() if callable(field.default_factory)]


def _overlap(one: Any, other: Any) -> bool:
    """Tell whether two values hold the very same list, dict or record, at any depth."""
    if one is other:
        return any(map(_is_mutable, _parts(one)))
    ids = {id(part) for part in _parts(one) if _is_mutable(part)}
    return any(id(part) in ids for part in _parts(other))


def _parts(value: Any) -> Iterator[Any]:
    with suppress(RecursionError):
        yield from (part for _, part in parts_of(value))


def _is_mutable(value: Any) -> bool:
    is_record = isinstance(value, BaseModel) or dataclasses.is_dataclass(value)
    return is_record or isinstance(value, dict | list | set | deque)
