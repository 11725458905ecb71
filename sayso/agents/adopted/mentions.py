"""Finding the objects that a function's code refers to, such as an agent that a tool runs.

This lets start-up name what cannot be gated. It can miss an object that is built or looked up as
the code runs, so each framework's hook also refuses the same things when it meets them.
"""

import functools
import inspect
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_SAYSO = str(Path(__file__).parents[2])
_LIBRARIES = ("<frozen", f"{_SAYSO}/", *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
_FRAMEWORKS = ("agents", "langchain", "langchain_core", "langgraph", "pydantic_ai", "sayso")
_MOST_ITEMS = 1000


def mentioned(function: Any) -> list[Any]:
    """List what a function refers to, directly or through the user's other functions."""
    package = _package(inspect.unwrap(getattr(function, "func", function)))
    found: dict[int, Any] = {}

    def is_users(value: Any) -> bool:
        module = inspect.getmodule(value)
        in_library = (getattr(module, "__file__", None) or "<frozen").startswith(_LIBRARIES)
        return not in_library or (_package(value) == package and package not in _FRAMEWORKS)

    waiting = list(_inside(function))
    while waiting:
        if id(value := waiting.pop()) in found:
            continue
        found[id(value)] = value
        is_plain = isinstance(value, dict | list | tuple | functools.partial)
        if is_plain or inspect.ismethod(value) or is_users(value):
            waiting += _inside(value)
    return list(found.values())


def users_frame(error: BaseException) -> traceback.FrameSummary | None:
    """Return the innermost frame of a traceback that is in no library."""
    frames = reversed(traceback.extract_tb(error.__traceback__))
    return next((frame for frame in frames if not frame.filename.startswith(_LIBRARIES)), None)


def _code_of(function: Any) -> Iterator[CodeType]:
    """Yield a function's code, and that of the functions and comprehensions inside it."""
    code = function if isinstance(function, CodeType) else getattr(function, "__code__", None)
    if isinstance(code, CodeType):
        yield code
        for inner in code.co_consts:
            yield from _code_of(inner)


def _package(value: Any) -> str:
    return getattr(inspect.getmodule(value), "__name__", "").partition(".")[0]


def _inside(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        yield from islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS)
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif inspect.ismethod(value):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, FunctionType):
        names = dict.fromkeys(name for code in _code_of(value) for name in code.co_names)
        known = [value.__globals__[name] for name in names if name in value.__globals__]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # The variable has no value yet.
                known.append(cell.cell_contents)
        yield from known
        for module in (each for each in known if isinstance(each, ModuleType)):
            yield from (vars(module)[name] for name in names if name in vars(module))
    elif not isinstance(value, ModuleType | type):
        yield getattr(value, "__dict__", None)
        yield vars(type(value)).get("__call__")
