"""What a tool returned, as the record, the model and people each get it."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from sayso.agents.binaries import Binaries
from sayso.agents.tools import ToolResult
from sayso.core import endings
from sayso.core.converting import Converter, has_own_text
from sayso.core.endings import Result
from sayso.core.limits import MAX_OBSERVATION_CHARS, MAX_RESULT_BYTES
from sayso.core.masking import mask
from sayso.core.subjects import Subject
from sayso.core.text import as_text

_TOO_LARGE = f"[The result is larger. Only {MAX_RESULT_BYTES >> 20} MiB, the limit, were stored.]"


def result_of(returned: Any, subject: Subject) -> Result:
    """Turn what a tool returned into a result. It never raises, since the effect has happened."""
    given = returned if isinstance(returned, ToolResult) else ToolResult(returned)
    binaries = Binaries()
    converter = Converter(MAX_RESULT_BYTES, binaries.take)
    value = converter.convert(given.output)
    told, files = value, tuple(binaries.files)
    if given.observation is not None:
        told, files = Converter(MAX_RESULT_BYTES).convert(_words(given.observation)), ()
    ending = endings.succeeded(as_text(told))
    if converter.is_cut:
        ending = ending.but(observation=f"{ending.observation}\n{_TOO_LARGE}")
    shown = for_people(value if given.display is None else given.display, subject)
    output = {"result": value, "binary": binaries.recorded} if binaries.recorded else value
    return Result(ending, output, subject.scrub(shown[:MAX_OBSERVATION_CHARS]), files)


def for_people(value: Any, subject: Subject) -> str:
    """Write a value as text, with its secret keys masked. The caller must still scrub the text."""
    if isinstance(value := _words(value), str):
        return str.__str__(value)
    start = Converter(MAX_OBSERVATION_CHARS).convert(value)
    return as_text(mask({"": start}, subject.secret_keys, subject.public_keys)[0][""])


def _words(value: Any) -> Any:
    """Where a tool should give text, take that of an object which says how to print itself."""
    if has_own_text(value) and not isinstance(value, Collection | BaseModel):
        with suppress(Exception):
            return str(value)
    return value
