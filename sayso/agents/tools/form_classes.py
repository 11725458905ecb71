"""Naming a form's class, so that another worker can find it when the answer comes days later."""

import inspect
from contextlib import suppress
from pkgutil import resolve_name

from sayso.agents.tools.base import BaseTool
from sayso.core.errors import Invalid


def name_of(form: type, tool: BaseTool) -> str:
    """Name a class so that `find` gets it back, or raise `Invalid` if no other worker could."""
    name = f"{form.__module__}:{form.__qualname__}"
    if find(name, tool) is not form:
        raise Invalid(
            f"The form {form.__name__} would not be found again after a restart. Define it at the "
            "top level of a module. For a form that is made as the tool runs, give a JSON Schema."
        )
    return name


def find(name: str, tool: object) -> type | None:
    """Find the class that `name_of` named, or return None.

    The tool function's globals and closure are searched too, because another worker may have
    imported the same file under a different module name.
    """
    module, _, qualified = name.partition(":")
    function = inspect.unwrap(getattr(tool, "function", find))
    near = list(getattr(function, "__globals__", {}).values())
    with suppress(TypeError, ValueError):
        near[:0] = inspect.getclosurevars(function).nonlocals.values()
    with suppress(ImportError, AttributeError, ValueError):
        near.append(resolve_name(name))
    alike = [each for each in near if isinstance(each, type) and each.__qualname__ == qualified]
    return min(alike, key=lambda each: each.__module__ != module, default=None)
