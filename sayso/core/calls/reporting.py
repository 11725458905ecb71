"""A caller's side of a report: fitting a Python value into it, and getting that value back."""

from typing import Any

from pydantic import TypeAdapter

from sayso.core.base import validated
from sayso.core.calls.external import Report
from sayso.core.ids import same_json
from sayso.core.json.converting import Converter
from sayso.core.json.exact import write_json
from sayso.core.limits import MAX_BYTES, MAX_OBSERVATION_CHARS
from sayso.core.wording.text import well_formed

_REST_OF_BODY = 2000


def report_of(
    result: Any = None, error: str | None = None, *, unknown: bool = False, skipped: bool = False
) -> Report:
    """Make the report of a result or an error, cut to fit a body. Raises `Invalid` for both."""
    if error is None and not (unknown or skipped):
        return of_result(result, type(result))
    given = {"result": result, "error": None if error is None else _cut(str(error))}
    given |= {"unknown": unknown or None, "skipped": skipped or None}
    return validated(Report, {name: value for name, value in given.items() if value is not None})


def of_result(result: Any, kind: Any) -> Report:
    """Report a result. It counts as partial unless the type `kind` can rebuild it from its JSON.

    That covers every way in which JSON can lose something: a cut, a `SecretStr`, a field that a
    model excludes, or an object with no JSON form. An iterator is left unread for the caller.
    """
    room = MAX_BYTES - _REST_OF_BODY
    while True:
        value = (converter := Converter(room, reads_iterators=False)).convert(result)
        if len(write_json(value, ensure_ascii=False).encode()) <= MAX_BYTES - _REST_OF_BODY // 2:
            break
        room //= 2  # JSON escapes made the text longer than the converter counted.
    try:
        if not converter.is_cut and (same_json(value, result) or rebuilt(value, kind) == result):
            return Report(result=value)
    except Exception:  # The user's validators and `__eq__` may raise anything.
        pass
    return Report(result=value, partial=True)


def rebuilt(recorded: Any, kind: Any) -> Any:
    """Turn a recorded result into the type `kind`. Raises an exception if that would change it."""
    value = TypeAdapter(kind).validate_json(write_json(recorded))
    if not same_json(Converter(MAX_BYTES, reads_iterators=False).convert(value), recorded):
        raise ValueError("The type would change the recorded result.")
    return value


def _cut(text: str) -> str:
    notice = f"\n[Cut off: it has {len(text):,} characters.]"
    whole = len(text) <= MAX_OBSERVATION_CHARS
    return well_formed(text if whole else text[: MAX_OBSERVATION_CHARS - len(notice)] + notice)
