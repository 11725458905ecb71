"""What a tool returned, as the record, the model and people each get it."""

from typing import Any

from pydantic_core import to_jsonable_python

from sayso.agents.binaries import Binaries
from sayso.agents.tools import ToolResult
from sayso.core import endings
from sayso.core.endings import Result
from sayso.core.limits import MAX_OBSERVATION_CHARS, MAX_RESULT_BYTES
from sayso.core.masking import mask
from sayso.core.subjects import Subject
from sayso.core.text import as_text, well_formed


def result_of(returned: Any, subject: Subject) -> Result:
    """Turn what a tool returned into a result. It never raises, since the effect has happened."""
    given = returned if isinstance(returned, ToolResult) else ToolResult(returned)
    binaries = Binaries()
    try:
        readable = binaries.replaced(given.output)
        output = _plain(given.output if binaries.found else readable)
        readable = _plain(readable) if binaries.found else output
        keys = subject.secret_keys, subject.public_keys
        masked = readable if isinstance(readable, str) else mask({"": readable}, *keys)[0][""]
        text, shown = _text(readable), _text(masked)
    except Exception:
        # Its secrets cannot be told from the rest, so people get none of it.
        shown = f"A {type(given.output).__name__} that cannot be shown."
        output = text = _repr(given.output) or shown
    observation = text if given.observation is None else _text(str(given.observation))
    ending = endings.succeeded(observation)
    if len(encoded := (_text(output) if binaries.found else text).encode()) > MAX_RESULT_BYTES:
        output = encoded[:MAX_RESULT_BYTES].decode(errors="ignore")
        notice = f"[The result has {len(encoded):,} bytes. Only 16 MiB, the limit, were stored.]"
        ending = ending.but(observation=f"{ending.observation}\n{notice}")
    shown = shown if given.display is None else _text(str(given.display))
    files = tuple(binaries.files) if given.observation is None else ()
    return Result(ending, output, subject.scrub(shown[:MAX_OBSERVATION_CHARS]), files)


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return value
    try:
        return to_jsonable_python(value, fallback=str, inf_nan_mode="strings")
    except UnicodeDecodeError:
        return to_jsonable_python(value, fallback=str, inf_nan_mode="strings", bytes_mode="base64")


def _text(value: Any) -> str:
    return well_formed(as_text(value))


def _repr(value: Any) -> str | None:
    try:
        return well_formed(repr(value))
    except Exception:
        return None
