"""Reading the docstrings under a model's fields, which Python does not keep.

Pydantic's `use_attribute_docstrings` would read them too, but at every start of Sayso.
"""

import ast
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any, get_args

from pydantic import BaseModel


def of_field(model: type, name: str) -> str:
    """Return a field's docstring in the model or a base, else its `description`, else ""."""
    written = (_in_module(base.__module__).get((base.__name__, name)) for base in model.__mro__)
    declared = model.model_fields[name].description if issubclass(model, BaseModel) else None
    return next(filter(None, written), declared or "")


def of_class(model: type) -> str:
    """Return a class's own docstring, never that of a base."""
    return inspect.cleandoc(model.__doc__ or "")


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """Find the models that a type mentions, such as `Step` in `tuple[Step, ...] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


@cache
def _in_module(module: str) -> dict[tuple[str, str], str]:
    """Map each (class, field) of one of Sayso's modules to the docstring under the field."""
    if not module.startswith("sayso."):
        return {}
    try:
        source = inspect.getsource(sys.modules[module])
    except OSError:  # Sayso was installed as bytecode alone.
        return {}
    found = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.ClassDef):
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(text))):
                        found[node.name, field] = inspect.cleandoc(text)
    return found
