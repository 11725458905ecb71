"""Reading the parameters of a user's function."""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature with which a function can really be called.

    For a `partial` decorated with `wraps`, `inspect.signature` would give the wrapped function's
    signature, including the arguments that are already bound.
    """
    inner = _partial_in(function)
    if inner is None:
        return inspect.signature(function)

    def stand_in() -> None: ...

    vars(stand_in)["__signature__"] = signature_of(inner.func)
    return inspect.signature(partial(stand_in, *inner.args, **inner.keywords))


def takes(function: Any, count: int) -> bool:
    """Tell whether this is a function that can be called with `count` positional arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # A built-in function, whose signature is not known.
        pass
    return True


def fixed_keywords(function: Callable[..., Any]) -> set[str]:
    """Return the names of the keyword arguments that a `functools.partial` has bound.

    They stay in the function's signature, so Python would let a caller override them.
    """
    inner = _partial_in(function)
    return {*inner.keywords, *fixed_keywords(inner.func)} if inner else set()


def annotation_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Resolve one parameter's annotation.

    Resolving them all at once would fail if any names a type imported under `TYPE_CHECKING`.
    """
    if parameter.annotation is parameter.empty:
        return Any
    while inner := _partial_in(function):
        function = inner.func
    holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    return get_type_hints(holder, scope, include_extras=True)["it"]


def _partial_in(function: Callable[..., Any]) -> partial[Any] | None:
    inner = inspect.unwrap(function, stop=lambda each: isinstance(each, partial))
    return inner if isinstance(inner, partial) else None
