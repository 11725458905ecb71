"""Saving a tool's result with its classes, for the agent's own hooks that look at the result."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from pydantic import TypeAdapter

from sayso.agents.tools import form_classes

_adapter: Callable[[Any], TypeAdapter[Any]] = lru_cache(1000)(TypeAdapter)


def with_types(value: Any, function: Callable[..., Any] | None) -> Any:
    """Return JSON from which `restored` gives an equal value, or None if there is no such JSON.

    `function` is the tool's, beside which its classes are looked for.
    """
    with suppress(Exception):
        saved = _written(value)
        if _read(saved, function) == value:
            return saved
    return None


def restored(saved: Any, function: Callable[..., Any] | None, otherwise: Any) -> Any:
    """Undo `with_types`. Return `otherwise` if that gave None, or if a class has changed since."""
    with suppress(Exception):
        return _read(saved, function)
    return otherwise


def _written(value: Any) -> list[Any]:
    if (kind := type(value)) in (str, int, float, bool, type(None)):
        return ["plain", value]
    if kind is list:
        return ["list", list(map(_written, value))]
    if kind is dict:
        return ["dict", [[_written(key), _written(item)] for key, item in value.items()]]
    text = _adapter(kind).dump_json(value, by_alias=True, round_trip=True).decode()
    return [f"{kind.__module__}:{kind.__qualname__}", text]


def _read(saved: list[Any], function: Callable[..., Any] | None) -> Any:
    classes: dict[str, type | None] = {}

    def read(kind: str, inner: Any) -> Any:
        if kind == "plain":
            return inner
        if kind == "list":
            return [read(*item) for item in inner]
        if kind == "dict":
            return {read(*key): read(*item) for key, item in inner}
        if kind not in classes:
            classes[kind] = form_classes.find(kind, SimpleNamespace(function=function or read))
        return _adapter(classes[kind]).validate_json(inner)

    return read(*saved)
