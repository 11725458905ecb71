"""Turning any Python value into JSON, up to a size limit.

The value is read lazily, so whatever lies past the limit is never copied. Tables and arrays are
recognised by their methods, so Sayso needs neither pandas nor NumPy. An object with no JSON form
becomes a short note. Its `repr` is never used, because that may be abridged and cannot be masked by
key.
"""

import codecs
import copy
import dataclasses
from collections import UserString
from collections.abc import Callable, Hashable, ItemsView, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import partial
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from sayso.core.base import JsonObject
from sayso.core.json.exact import Number, number_of
from sayso.core.json.tables import Row, unpacked
from sayso.core.limits import MAX_DEPTH
from sayso.core.masking.secret_patterns import is_credential
from sayso.core.wording.text import as_text, describe

CUT = "[Cut off here.]"
FILE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
"""The files that every model provider takes."""

_ANY: TypeAdapter[Any] = TypeAdapter(Any)
_BYTES = bytes | bytearray | memoryview
_MISSING_VALUES = ("NAType", "NaTType")  # pandas' `NA` and `NaT`.
_TO_PYTHON = ("_asdict", "to_dict", "as_py", "as_string")
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_HOLDS_ITSELF = "it holds itself"
_MANY_ITEMS = 50_000
_LONGEST_INTEGER_BITS = 14_000  # Python refuses to print more than 4,300 digits.


def note_for(data: bytes, media_type: str | None) -> str:
    return f"[{len(data):,} bytes of {media_type or 'binary data'}, not shown.]"


@dataclasses.dataclass
class Converter:
    """Converts one value to JSON.

    It never raises, since the value may be the only evidence of what a tool did.

    By default a `Decimal` becomes text with its digits. A table, an array or an iterator becomes a
    list of all its rows. A named series goes under its name, and an index is kept unless it only
    numbers the rows.
    """

    room: int
    """Roughly how many more bytes of JSON may be made. `CUT` marks where they ran out."""
    binary: Callable[[bytes, str | None], str] = note_for
    """Returns the text that replaces binary data, given the data and its media type, if any."""
    reads_iterators: bool = True
    """Set to False if the caller still needs the value, since reading an iterator uses it up."""
    keeps_numbers: bool = False
    """Whether a `Decimal`, NaN and infinity stay numbers. Otherwise they become text."""
    on_large: Callable[[], None] | None = None
    """Called once, as soon as the value turns out to have very many items."""
    is_cut: bool = False
    notices: list[str] = dataclasses.field(default_factory=list)
    """A note for each nested value that could not be converted."""
    _open: set[int] = dataclasses.field(default_factory=set)
    _items: int = 0

    def convert(self, value: Any) -> Any:
        self._items += 1
        if self._items == _MANY_ITEMS and self.on_large:
            self.on_large()
        kind = type(value)
        if kind is str:
            return self._text(value)
        if value is None or kind is bool:
            self.room -= 7
            return value
        if (kind is int and value.bit_length() < _LONGEST_INTEGER_BITS) or kind in (float, Number):
            self.room -= len(text := repr(value)) + 2
            return value if self.keeps_numbers else _NOT_FINITE.get(text, value)
        if id(value) in self._open:
            return self._notice(value, _HOLDS_ITSELF)
        if len(self._open) >= MAX_DEPTH:
            return self._notice(value, "it is nested too deeply")
        self._open.add(id(value))
        try:
            if kind is dict and "kind" not in value:
                return self._object(value.items())
            return self._list(value) if kind is list else self._other(value)
        except Exception as error:
            return self._notice(value, f"reading it failed with {type(error).__name__}")
        finally:
            self._open.discard(id(value))

    def _text(self, text: str) -> str:
        if len(text) < self.room and text.isascii():
            self.room -= len(text) + 4
            return text
        room = max(self.room, 0)
        data = text[: room + 1].encode(errors="replace")
        self.room -= len(data) + 4
        if len(data) <= room:
            return data.decode()
        self.is_cut = True
        return data[:room].decode(errors="ignore") + CUT

    def _bytes(self, data: bytes | bytearray | memoryview, media_type: str | None) -> str:
        start = bytes(data[: max(self.room, 0) + 4])
        if media_type not in FILE_TYPES and b"\0" not in start:
            with suppress(UnicodeDecodeError):
                return self._text(codecs.utf_8_decode(start, None, len(start) == len(data))[0])
        return self._text(self.binary(bytes(data), media_type))

    def _list(self, items: Iterable[Any]) -> list[Any]:
        converted: list[Any] = []
        self.room -= 4
        try:
            for item in items:
                if self.room <= 0:
                    self.is_cut = True
                    return [*converted, CUT]
                converted.append(self.convert(item))
        except Exception as error:  # What was read before the failure is kept.
            converted.append(self._notice(items, f"reading on failed with {type(error).__name__}"))
        return converted

    def _object(self, pairs: Iterable[tuple[Any, Any]]) -> JsonObject:
        converted: JsonObject = {}
        self.room -= 4
        for key, item in pairs:
            name = self._text(key if type(key) is str else self._name(key))
            # Drop the value too: under a truncated key, a secret would not be masked.
            if self.room <= 0:
                self.is_cut = True
                return {**converted, CUT: None}
            while name in converted:  # For example 1 and "1", or two columns of the same name.
                name = f"{name}_{len(converted) + 1}"
            converted[name] = self.convert(item)
        return converted

    def _name(self, key: Any) -> str:
        room, name = self.room, self.convert(key)
        self.room = room
        return ",".join(map(as_text, name)) if isinstance(name, list) else as_text(name)

    def _other(self, value: Any) -> Any:
        if isinstance(value, type) or type(value) is int:
            return self._notice(value)
        if isinstance(value, _BYTES):
            return self._bytes(value, None)
        if isinstance(value, Enum):
            return self.convert(value.value)
        if isinstance(value, str):
            return self._text(str.__str__(value))
        if isinstance(value, UserString):
            return self._text(value.data)
        if isinstance(value, Decimal):
            return self.convert(number_of(value) if self.keeps_numbers else str(value))
        if type(value).__name__ in _MISSING_VALUES:
            return self.convert(None)
        if isinstance(value, Row):
            return self._object(value.pairs)
        if isinstance(value, ItemsView):
            return self._object(value)
        if (fields := _fields(value)) is not None:
            # Pydantic AI's `BinaryContent`. Match its fields, since a dumped model has no class.
            if _is_file(fields):
                return self._bytes(fields["data"], str(fields.get("media_type")))
            if hasattr(type(value), "__pydantic_serializer__"):
                return self.convert(self._dumped(value))
            return self._object(fields.items())
        if (inner := unpacked(value)) is not value:
            return self._list(inner) if isinstance(inner, Iterator) else self.convert(inner)
        if isinstance(value, Iterator) and not self.reads_iterators:
            return self._notice(value, "reading it would use it up")
        for method in _TO_PYTHON:
            if callable(getattr(type(value), method, None)):
                return self.convert(getattr(value, method)())
        has_items = hasattr(type(value), "__iter__") and hasattr(type(value), "__len__")
        if has_items and hasattr(value, "keys") and hasattr(value, "items"):
            return self._object(value.items())
        if has_items or isinstance(value, Iterator):
            return self._list(value)
        return self._single(value)

    def _single(self, value: Any) -> Any:
        """Convert a value that is not a container, such as a date, a UUID or a path."""
        if getattr(value, "nanosecond", 0):  # A pandas Timestamp, which Pydantic would round.
            return self._text(value.isoformat())
        with suppress(ValueError, TypeError):
            return self.convert(to_jsonable_python(value))
        if isinstance(value, BaseException):
            return self._text(describe(value))
        is_a_value = isinstance(value, Hashable) and type(value).__hash__ is not object.__hash__
        return self._text(str(value)) if is_a_value and has_own_text(value) else self._notice(value)

    def _dumped(self, model: Any) -> Any:
        """Dump as much of a Pydantic model as fits in `room`.

        The model's own serializers are used, since its author may rely on them to leave secrets
        out.
        """
        trimmer = _Trimmer(max(self.room, 0))
        dump = partial(_ANY.dump_python, trimmer.of(model), by_alias=True, warnings=False)
        self.is_cut |= trimmer.is_cut
        if trimmer.suits_json_mode and not self.keeps_numbers:
            with suppress(ValueError, TypeError):
                return dump(mode="json", fallback=dataclasses.replace(self, on_large=None).convert)
        return dump()

    def _notice(self, value: Any, why: str = "it has no JSON") -> str:
        self.notices.append(notice := _notice(value, why))
        self.room -= len(notice) + 4
        return notice


def _notice(value: Any, why: str) -> str:
    return f"[{type(value).__name__} not shown: {why}.]"


def has_own_text(value: Any) -> bool:
    """Tell whether the value's class defines a `__str__` that is not just its `__repr__`."""
    return type(value).__str__ not in (object.__str__, type(value).__repr__)


def _fields(value: Any) -> Mapping[Any, Any] | None:
    """Return what a mapping or a record holds, by name."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel | SimpleNamespace):
        return vars(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if mapper := getattr(type(value), "__mapper__", None):  # An object of SQLAlchemy's ORM.
        return {column.key: getattr(value, column.key) for column in mapper.column_attrs}
    if declared := getattr(type(value), "__attrs_attrs__", None):
        return {field.name: getattr(value, field.name) for field in declared if field.repr}
    return None


def _is_file(fields: Mapping[Any, Any]) -> bool:
    is_binary = type(fields) is dict and isinstance(fields.get("data"), bytes)
    return is_binary and fields.get("kind") == "binary"


@dataclasses.dataclass
class _Trimmer:
    """Copies as much of a model as fits, since Pydantic would dump all of it.

    The copy has no cycles, which Pydantic may follow for ever. A named tuple with a credential
    becomes a dict, because Pydantic would drop the names that masking goes by.
    """

    room: int
    is_cut: bool = False
    suits_json_mode: bool = True
    """False if the model holds bytes or an iterator, which JSON mode would decode or use up."""

    _open: set[int] = dataclasses.field(default_factory=set)
    _changes: int = 0

    def of(self, value: Any) -> Any:
        self.room -= len(value) if type(value) is str else 1
        if isinstance(value, _BYTES | Iterator):
            self.suits_json_mode = False
        if isinstance(value, str | int | float | None) or len(self._open) > MAX_DEPTH:
            return value
        if id(value) in self._open:
            return self._changed(_notice(value, _HOLDS_ITSELF))
        self._open.add(id(value))
        try:
            return self._contents(value)
        finally:
            self._open.discard(id(value))

    def _contents(self, value: Any) -> Any:
        before = self._changes
        if isinstance(value, tuple) and any(map(is_credential, getattr(value, "_fields", ()))):
            value = self._changed(value._asdict())  # type: ignore[attr-defined]
        if type(value) in (list, tuple, set):
            kept = [self.of(item) for item in self._while_room(value)]
            return type(value)(kept) if self._changes > before else value
        if type(value) is dict:
            pairs = {key: self.of(value[key]) for key in self._while_room(value)}
            return pairs if self._changes > before else value
        if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
            if self.room < 0:
                self.is_cut = True
                return self._changed(CUT)
            fields = {name: self.of(item) for name, item in (_fields(value) or {}).items()}
            if self._changes > before:
                value = copy.copy(value)
                for name, item in fields.items():
                    object.__setattr__(value, name, item)
        return value

    def _changed(self, replacement: Any) -> Any:
        self._changes += 1
        return replacement

    def _while_room(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            if self.room <= 0:
                self.is_cut = self._changed(True)
                return
            self.room -= 4
            yield item
