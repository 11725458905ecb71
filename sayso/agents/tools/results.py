"""Converting what a tool returned into its three forms: for the ledger, the model and people."""

import threading
from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from sayso.agents.tools.binaries import Binaries
from sayso.agents.tools.functions import ToolResult
from sayso.core.calls import outcomes
from sayso.core.calls.outcomes import Result
from sayso.core.calls.subjects import Subject
from sayso.core.ids import digest
from sayso.core.json.converting import Converter, has_own_text
from sayso.core.limits import MAX_OBSERVATION_CHARS, MAX_RESULT_BYTES
from sayso.core.masking.masks import mask
from sayso.core.wording.text import as_text

_TOO_LARGE = f"[The result is larger. Only {MAX_RESULT_BYTES >> 20} MiB, the limit, were stored.]"
_READING_LARGE = threading.Lock()
_LONGEST_WAIT_SECONDS = 60  # The lock's holder may be stuck in a generator that hangs.


@dataclass(frozen=True)
class SavedResult(ToolResult):
    """The result of an adopted agent's tool. `saved` is what its framework restores it from."""

    saved: str = ""


def result_of(returned: Any, subject: Subject) -> Result:
    """Turn what a tool returned into a result. It never raises, since the effect has happened."""
    given = returned if isinstance(returned, ToolResult) else ToolResult(returned)
    binaries = Binaries()
    with ExitStack() as stack:
        converter = Converter(
            MAX_RESULT_BYTES, binaries.take, on_large=lambda: _lock_for_large_result(stack)
        )
        value = converter.convert(given.output)
        if given.observation is None:
            outcome, files = outcomes.succeeded(as_text(value)), tuple(binaries.files)
        else:
            outcome, files = outcomes.succeeded(_whole_text(given.observation)), ()
    if converter.is_cut:
        outcome = outcome.but(observation=f"{outcome.observation}\n{_TOO_LARGE}")
    for_people = _for_people(value if given.display is None else given.display, subject)
    output = {"result": value, "binary": binaries.recorded} if binaries.recorded else value
    saved = given.saved if isinstance(given, SavedResult) else None
    return Result(outcome, output, subject.scrub(for_people[:MAX_OBSERVATION_CHARS]), files, saved)


def _lock_for_large_result(stack: ExitStack) -> None:
    """Convert one large result at a time. Many would starve the event loop and fill memory."""
    if _READING_LARGE.acquire(timeout=_LONGEST_WAIT_SECONDS):
        stack.callback(_READING_LARGE.release)


def previewed(subject: Subject, preview: Any) -> Subject:
    """Return the subject with a preview added, masked and cut for people.

    `preview_digest` hashes the uncut preview, so a change is detected even in the text that was
    cut.
    """
    whole = digest(_whole_text(preview))
    return subject.with_preview(_for_people(preview, subject)).but(preview_digest=whole)


def _whole_text(value: Any) -> str:
    return as_text(Converter(MAX_RESULT_BYTES).convert(_own_text(value)))


def _for_people(value: Any, subject: Subject) -> str:
    """Write a value as text, with its secret keys masked. The caller must still scrub the text."""
    if isinstance(value := _own_text(value), str):
        return str.__str__(value)
    start = Converter(MAX_OBSERVATION_CHARS).convert(value)
    return as_text(mask({"": start}, subject.secret_keys, subject.public_keys)[0][""])


def _own_text(value: Any) -> Any:
    """Use `str(value)` for an object that defines its own text. Return other values unchanged."""
    if has_own_text(value) and not isinstance(value, Collection | BaseModel):
        with suppress(Exception):
            return str(value)
    return value
