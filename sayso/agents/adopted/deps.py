"""Keeping what tools change in an adopted agent's dependencies, or context, across waits."""

import dataclasses
import functools
import logging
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
            name
            for name, field in _fields(value).items()
            if field is theirs.get(name) or _ids(field) & _ids(theirs.get(name))
            if _is_mutable(field)
        }
        self._is_kept = value is not twin
        self._fresh = self._last = self._json()

    def restore(self, change: JsonObject) -> None:
        """Apply a change that an earlier session made."""
        new = applied(self._last, change)
        for name in change.get("drop", ()):
            _fields(self.value).pop(name, None)
        for name in change.get("keys", {}).keys() - self._shared:
            _fields(self.value)[name] = self._adapter(name).validate_python(new[name], strict=False)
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
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})


def _is_mutable(value: Any) -> bool:
    return isinstance(value, dict | list | set | BaseModel) or dataclasses.is_dataclass(value)


def _ids(value: Any) -> set[int]:
    with suppress(RecursionError):
        return {id(part) for _, part in parts_of(value) if _is_mutable(part)}
    return {id(value)}
