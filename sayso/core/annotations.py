"""Reading the type of a parameter of a user's function."""

import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, get_type_hints


def annotation_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Resolve one annotation by itself, since another may name what only type checkers import."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    return get_type_hints(holder, scope, include_extras=True)["it"]
