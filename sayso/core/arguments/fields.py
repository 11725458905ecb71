"""The parts of a form: single fields, groups and variants of them, rows, and sets of tick boxes.

Each part holds a value and what has been typed over it. Reading an untouched part gives its value
back unparsed, so an edit changes only what was typed. `form_builder.py` chooses the parts.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import Any, ClassVar, Literal

from sayso.core.arguments import spellings
from sayso.core.arguments.canonical import KeyPath
from sayso.core.arguments.shapes import Shape
from sayso.core.base import member_of
from sayso.core.errors import Invalid
from sayso.core.ids import same_json
from sayso.core.json.exact import Number
from sayso.core.masking.masks import MASK
from sayso.core.wording.text import visible_json
from sayso.core.wording.values import title_of

ABSENT: Any = object()
NEEDED = "It needs a value."
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "maxLength": "at most {} characters",
    "minItems": "at least {}",
    "maxItems": "at most {}",
}
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_FORMATS = {"duration": "a duration, such as PT90M", "uuid": "a UUID", "uri": "a URL"}

Kind = Literal["text", "number", "choice", "boolean", "date", "time", "date-time", "json"]


@dataclass(eq=False, kw_only=True)
class Part(ABC):
    layout: ClassVar[str]
    name: str
    """The name of its control, or the start of its controls' names."""
    key: str
    title: str
    shape: Shape
    value: Any
    """The value before anything was typed, masked as in the request, or `ABSENT`."""
    required: bool
    fault: str = ""
    place: KeyPath | None = None
    """Where the last reading put its value, or None if that left it out."""

    @property
    def heading(self) -> str:
        return title_of(self.key, {self.key: self.title})

    @property
    def hint(self) -> str:
        schema = self.shape.schema
        bounds = [
            words.format(f"{schema[key]:,}".removesuffix(".0"))
            for key, words in _BOUNDS.items()
            if type(schema.get(key)) in (int, float, Number)
        ]
        limits = ", ".join(filter(None, [_FORMATS.get(member_of(schema, "format", str)), *bounds]))
        parts = member_of(schema, "description", str).rstrip("."), limits[:1].upper() + limits[1:]
        return " ".join(f"{part}." for part in parts if part)

    @property
    def inner(self) -> list["Part"]:
        return []

    @property
    def is_touched(self) -> bool:
        return any(part.is_touched for part in self.inner)

    @property
    def is_fixed(self) -> bool:
        """Whether it holds the only value that it may, so that nobody need be asked for it."""
        return "const" in self.shape.schema and same_json(self.value, self.shape.schema["const"])

    @property
    def is_faulty(self) -> bool:
        return any(part.fault for part in self.walk())

    def walk(self) -> Iterator["Part"]:
        yield self
        for part in self.inner:
            yield from part.walk()

    def read(self, place: KeyPath) -> Any:
        """Return the value as typed, or `ABSENT`. What cannot be read gets a `fault` instead."""
        self.place = place
        try:
            return self._read(place)
        except Invalid as error:
            self.fault = str(error)
            return ABSENT

    @abstractmethod
    def _read(self, place: KeyPath) -> Any:
        """Return the value as typed, or raise `Invalid`."""

    def _without_value(self) -> Any:
        """Say what an empty part stands for. A default is written out, so that people see it."""
        if self.value is ABSENT and not self.required:
            return ABSENT
        if self.shape.nullable:
            return None
        if self.required:
            raise Invalid(NEEDED)
        return self.shape.schema.get("default", ABSENT)


@dataclass(eq=False, kw_only=True)
class Field(Part):
    """One control, for one value."""

    layout = "field"
    kind: Kind
    zone: tzinfo | None
    served: str = field(init=False)
    """The text that stands for `value`."""
    text: str = field(init=False)

    def __post_init__(self) -> None:
        self.text = self.served = self._written(self.value)

    @property
    def is_touched(self) -> bool:
        return self.text != self.served

    @property
    def options(self) -> dict[str, str]:
        """The label of each text that a choice, or a yes or no, can have."""
        choices = [(True, "Yes"), (False, "No")] if self.kind == "boolean" else self.shape.choices
        options = _options(choices)
        options.setdefault(self.served, self.served or "Not given")
        if self.shape.nullable or not (self.required or "default" in self.shape.schema):
            options.setdefault("", "Not given")
        return options

    @property
    def may_be_negative(self) -> bool:
        bounds = (self.shape.schema.get(key) for key in ("minimum", "exclusiveMinimum"))
        return not any(isinstance(bound, int | float) and bound >= 0 for bound in bounds)

    @property
    def is_zoned(self) -> bool:
        """Whether a date and time is shown in the viewer's zone. One with no offset is not."""
        return not (self.served and datetime.fromisoformat(self.value).tzinfo is None)

    def _written(self, value: Any) -> str:
        if value is ABSENT or (value is None and self.shape.nullable and self.kind != "json"):
            return ""
        if self.kind in ("date", "time", "date-time"):
            return spellings.for_control(self.kind, value, self.zone) or ""
        if isinstance(value, str) and (self.kind == "text" or value == MASK):
            return value.replace("\r\n", "\n")
        return visible_json(value, 2 if self.kind == "json" else None)

    def _read(self, place: KeyPath) -> Any:
        text, schema = self.text, self.shape.schema
        if self.value is not ABSENT and not self.is_touched:
            return self.value
        is_free_text = self.kind == "text" and not schema.keys() & {"format", "pattern"}
        if not text.strip():
            may_be_blank = is_free_text and not (self.required or self.shape.nullable)
            return "" if may_be_blank and self.value is not ABSENT else self._without_value()
        match self.kind:
            case "text":  # A phone adds a space after each word that it completes.
                has_crlf = isinstance(self.value, str) and "\r\n" in self.value
                text = text.replace("\n", "\r\n") if has_crlf else text
                return text if is_free_text else text.strip()
            case "number" if self.shape.takes_text and not _PLAIN_NUMBER.fullmatch(text.strip()):
                return text
            case "number":
                return spellings.number(text, whole=schema.get("type") == "integer")
            case "date":
                return spellings.day(text)
            case "time":
                return spellings.time_of_day(text)
            case "date-time":
                return spellings.moment(text, self.zone, self.value)
        return spellings.json_value(text)


@dataclass(eq=False, kw_only=True)
class Ticks(Part):
    """A list of distinct choices, with a tick box for each."""

    layout = "ticks"
    served: list[str] = field(init=False)
    ticked: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self.served = [*map(visible_json, self.value)] if isinstance(self.value, list) else []
        self.ticked = set(self.served)

    @property
    def options(self) -> dict[str, str]:
        return _options(self.shape.item(0).choices)

    @property
    def is_touched(self) -> bool:
        return self.ticked != set(self.served)

    def _read(self, place: KeyPath) -> Any:
        if not self.is_touched and not (self.value is ABSENT and self.required):
            return self.value
        in_order = dict.fromkeys([*self.served, *self.options])
        return [spellings.json_value(text) for text in in_order if text in self.ticked]


@dataclass(eq=False, kw_only=True)
class Group(Part):
    """An object, with a part for each member."""

    layout = "group"
    members: list[Part]

    @property
    def inner(self) -> list[Part]:
        return self.members

    def _read(self, place: KeyPath) -> Any:
        found = {part.key: part.read((*place, part.key)) for part in self.members}
        in_order = {**(self.value if isinstance(self.value, dict) else {}), **found}
        return {key: value for key, value in in_order.items() if value is not ABSENT}


@dataclass(eq=False, kw_only=True)
class Variants(Part):
    """A new value of a union of objects: a choice of which one, and the fields of each."""

    layout = "variants"
    chooser: Field
    """Its value is the index of a variant."""
    variants: list[Part]

    @property
    def inner(self) -> list[Part]:
        return [self.chooser, *self.variants]

    @property
    def chosen(self) -> Part | None:
        return next((v for n, v in enumerate(self.variants) if str(n) == self.chooser.text), None)

    def _read(self, place: KeyPath) -> Any:
        return self.chosen.read(place) if self.chosen else self._without_value()


@dataclass(eq=False)
class Row:
    part: Part
    is_new: bool
    key: Field | None = None
    """Where the name of a new entry of a map is typed."""
    is_kept: bool = True

    @property
    def parts(self) -> list[Part]:
        return [self.key, self.part] if self.key else [self.part]

    @property
    def is_touched(self) -> bool:
        return any(part.is_touched for part in self.parts)


@dataclass(eq=False, kw_only=True)
class Rows(Part):
    """Rows to untick and to add: a list's items, a map's entries, or one optional object."""

    layout = "rows"
    holds: Literal["list", "map", "object"]
    rows: list[Row]
    make_row: Callable[[str], Row]
    """Builds an empty row, given what ends its name."""

    @property
    def inner(self) -> list[Part]:
        return [part for row in self.rows for part in row.parts]

    @property
    def is_touched(self) -> bool:
        return any(row.is_new == row.is_kept or row.is_touched for row in self.rows)

    @property
    def added(self) -> int:
        return sum(row.is_new for row in self.rows)

    @property
    def is_full(self) -> bool:
        return self.holds == "object" and bool(self.rows)

    def add(self) -> Row:
        self.rows.append(row := self.make_row(f"n{self.added}"))
        return row

    def _read(self, place: KeyPath) -> Any:
        found: dict[str | int, Any] = {}
        for row in (row for row in self.rows if row.is_kept):
            key = (
                len(found)
                if self.holds != "map"
                else row.key.read(place)
                if row.key
                else row.part.key
            )
            value = row.part.read(place if self.holds == "object" else (*place, key))
            parts = [each for part in row.parts for each in part.walk()]
            if row.is_new and not row.is_touched and any(each.fault for each in parts):
                for each in parts:  # A row that was added and left empty is no mistake.
                    each.fault, each.place = "", None
            elif row.key and key in found:
                row.key.fault = "Another entry has this name."
            elif key is not ABSENT:  # An unreadable item keeps its place, for the others' faults.
                found[key] = None if value is ABSENT else value
        if not found and not isinstance(self.value, dict | list):
            if not (self.value is ABSENT and self.required):
                return self.value
            if self.shape.nullable:
                return None
        if self.holds == "object":
            return found[0] if found else self._without_value()
        return found if self.holds == "map" else list(found.values())


def _options(choices: list[tuple[Any, str]]) -> dict[str, str]:
    """Map each choice's JSON to its label. Text is quoted only among choices of other types."""
    are_texts = all(isinstance(value, str) and value for value, _ in choices)
    return {
        visible_json(value): title or (value if are_texts else visible_json(value))
        for value, title in choices
    }
