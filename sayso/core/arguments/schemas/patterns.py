"""A schema's regular expressions, which may have been written for JavaScript, Go or Python."""

import functools
import re

from pydantic_core import SchemaError, SchemaValidator, core_schema

_ESCAPE = re.compile(r"\\.", re.DOTALL)
_CLASS = re.compile(r"\[\^?([^\]]*)\]")
# JavaScript and Go read these escapes as ASCII. Python and Rust read them as Unicode.
_AS_ASCII = {
    r"\d": "[0-9]",
    r"\D": "[^0-9]",
    r"\w": "[0-9A-Za-z_]",
    r"\W": "[^0-9A-Za-z_]",
    r"\b": r"(?-u:\b)",
    r"\<": "<",
    r"\>": ">",
}


class Pattern:
    """A regular expression that matches in linear time, using Pydantic's Rust engine.

    Python's `re` backtracks, so a bad pattern could block a process for hours on a short text.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        as_ascii = _ESCAPE.sub(lambda escape: _AS_ASCII.get(escape[0], escape[0]), source)
        self._readings = [
            SchemaValidator(core_schema.str_schema(pattern=each)) for each in {source, as_ascii}
        ]

    def matches(self, text: str) -> bool:
        return any(reading.isinstance_python(text) for reading in self._readings)

    def __repr__(self) -> str:
        return repr(self._source)


@functools.lru_cache(256)
def compiled(source: str) -> Pattern | None:
    """Compile a pattern. Give None if it needs backtracking, or engines disagree about it."""
    if re.fullmatch(r"/.*/[a-z]*", source):
        return None  # The slashes could be delimiters, as in JavaScript, or literal.
    for members in _CLASS.findall(_ESCAPE.sub("x", source)):
        if not members or any(sign in members for sign in ("[", "&&", "--", "~~")):
            return None  # Some engines read these as set operations, and others as literal.
    try:
        return Pattern(source)
    except SchemaError:
        return None
