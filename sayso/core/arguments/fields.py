"""Input fields built from a JSON Schema, and turning what people type in them back into JSON.

Edits and forms use the same fields, in the inbox and on a terminal.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, cast

from sayso.core.base import JsonObject, member_of
from sayso.core.errors import Fault, Invalid
from sayso.core.ids import digest
from sayso.core.json.exact import Number
from sayso.core.json.strict import parse_json
from sayso.core.limits import check_shape
from sayso.core.masking.masks import MASK
from sayso.core.wording.text import visible, visible_json

ABSENT: Any = object()
MOST_FIELDS = 100
_DEEPEST = 3
_NUMBERS = (int, float, Number)
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "maxLength": "at most {} characters",
    "format": "{}",
}
_EXAMPLES = {"date": "2027-01-31", "date-time": "2027-01-31T09:00:00Z", "time": "09:00:00"}
_DECIMAL = (["number", "string"], ["number", "string", "null"])

Kind = Literal["text", "number", "choice", "json"]


@dataclass(frozen=True)
class Field:
    """One input that a person fills in, for the value at `path`."""

    path: tuple[str, ...]
    kind: Kind
    value: Any
    """The current value, masked as in the request, or `ABSENT`."""
    required: bool
    nullable: bool
    hint: str
    choices: tuple[Any, ...]
    title: str = ""

    @property
    def name(self) -> str:
        return f"f{digest([self.path, self.kind])[:12]}"

    @property
    def label(self) -> str:
        return ".".join(self.path)

    @property
    def heading(self) -> str:
        """The field's title on a form, after the names of the objects that contain it."""
        names = [key.replace("_", " ").capitalize() for key in self.path]
        return ": ".join([*names[:-1], self.title or names[-1]])

    @property
    def options(self) -> list[tuple[str, str]]:
        """The value and the label of each option in the form."""
        plain = all(isinstance(choice, str) for choice in self.choices)
        options = {self.write(c): c if plain else visible_json(c) for c in self.choices}
        if self.nullable or not self.required:
            options.setdefault("", "(none)")
        options.setdefault(now := self.write(self.value), now or "(none)")
        return list(options.items())

    def write(self, value: Any) -> str:
        """Return the text that the input shows for a value."""
        if value is ABSENT or (value is None and self.nullable and self.kind != "json"):
            return ""
        if isinstance(value, str) and (self.kind == "text" or value == MASK):
            return value
        return visible_json(value, 2 if self.kind == "json" else None)

    def read(self, text: str) -> Any:
        """Parse what was typed. An untouched field gives its value back unparsed."""
        if text == self.write(self.value):
            return self.value
        if self.kind == "text":
            return None if not text and self.nullable else text
        if not text.strip():
            if self.required and not self.nullable:
                raise Invalid("It needs a value.")
            return None if self.nullable else ABSENT
        return number(text) if self.kind == "number" else parse(text)


def number(text: str) -> float:
    with suppress(Invalid):
        if type(value := parse(text)) in _NUMBERS:
            return cast(float, value)
    raise Invalid("Write a number, such as 120 or 99.5.")


def parse(text: str) -> Any:
    """Parse one JSON value, under the same rules as the body of an HTTP request to the API."""
    check_shape(value := parse_json(text, "This text"), "This text")
    return value


def fields_for(arguments: JsonObject, schema: JsonObject | None) -> list[Field]:
    """Choose a field for each argument, by the schema or else by the value's own type."""
    root = schema or {}

    def walk(values: JsonObject, about: JsonObject, path: tuple[str, ...]) -> Iterator[Field]:
        properties, required = member_of(about, "properties"), member_of(about, "required", list)
        for key in {**properties, **values}:
            value = values.get(key, ABSENT)
            inner, nullable = resolve(properties.get(key), root)
            if isinstance(value, dict) and "properties" in inner and len(path) < _DEEPEST:
                yield from walk(value, inner, (*path, key))
                continue
            choices = (True, False) if _type(inner, value) == "boolean" else ()
            choices = tuple(member_of(inner, "enum", list)) or choices
            kind = "choice" if choices else _kind(inner, value, nullable)
            needs = key in required, nullable
            title = member_of(properties[key], "title", str) if inner else ""
            yield Field((*path, key), kind, value, *needs, _hint(inner), choices, title)

    return list(walk(arguments, resolve(root, root)[0], ()))


def blank(form: JsonObject) -> JsonObject:
    """Return a form's initial value: its defaults, and its required nested objects."""

    def of(about: JsonObject, depth: int) -> JsonObject:
        found = {}
        for key, schema in member_of(about, "properties").items():
            inner = resolve(schema, form)[0]
            if "default" in inner:
                found[key] = inner["default"]
            elif "properties" in inner and key in member_of(about, "required", list) and depth:
                found[key] = of(inner, depth - 1)
        return found

    return of(form, _DEEPEST)


def texts_for(fields: Sequence[Field], arguments: JsonObject) -> dict[str, str]:
    """Return the text that each field shows for these arguments, by field name."""

    def at(path: tuple[str, ...]) -> Any:
        value: Any = arguments
        for key in path:
            value = value.get(key, ABSENT) if isinstance(value, dict) else ABSENT
        return value

    return {field.name: field.write(at(field.path)) for field in fields}


def apply(
    fields: Sequence[Field], arguments: JsonObject, texts: Mapping[str, str]
) -> tuple[JsonObject, dict[str, str]]:
    """Return the edited arguments, and an error by field name for each text that was unreadable."""
    edited, faults = copy.deepcopy(arguments), {}
    for field in fields:
        *parents, key = field.path
        holder = edited
        for parent in parents:
            holder = holder[parent]
        try:
            value = field.read(texts[field.name])
        except Invalid as error:
            faults[field.name] = str(error)
            continue
        if value is ABSENT:
            holder.pop(key, None)
        else:
            holder[key] = value
    return edited, faults


def filled(
    fields: Sequence[Field], form: JsonObject, texts: Mapping[str, str]
) -> tuple[JsonObject, dict[str, str]]:
    """Build a form's answer from the typed `texts`, with its fields in the form's own order.

    Like `apply`, this also returns an error by field name for each text that was unreadable.
    """
    value, unread = apply(fields, blank(form), texts)
    return {key: value[key] for key in form["properties"] if key in value}, unread


def marked(faults: Sequence[Fault], fields: Sequence[Field]) -> dict[str, str]:
    """Match each fault to the field that holds its value. Return the messages by field name."""
    found = {
        field.name: "; ".join(
            fault.message if fault.field == field.label else str(fault)
            for fault in faults
            if f"{fault.field}.".startswith(f"{field.label}.")
        )
        for field in fields
    }
    return {name: message for name, message in found.items() if message}


def resolve(schema: Any, root: JsonObject) -> tuple[JsonObject, bool]:
    """Follow a schema's `$ref` and strip its "or null". Return it, and whether it was nullable.

    Only references within `root` are followed, so nothing is fetched.
    """
    found, nullable = dict(schema) if isinstance(schema, dict) else {}, False
    for _ in range(8):
        types = member_of(found, "type", list)
        branches = member_of(found, "anyOf", list) or [{"type": name} for name in types]
        others = [b for b in branches if not (isinstance(b, dict) and b.get("type") == "null")]
        nullable = nullable or len(others) < len(branches)
        inner: Any
        if reference := member_of(found, "$ref", str):
            inner = root
            for key in reference.split("/")[1:] if reference.startswith("#") else [None]:
                inner = inner.get(key) if isinstance(inner, dict) else None
        elif len(others) == 1:
            inner = others[0]
        else:
            break
        outer = {key: v for key, v in found.items() if key not in ("$ref", "anyOf", "type")}
        found = {**inner, **outer} if isinstance(inner, dict) else outer
    return found, nullable


def _type(schema: JsonObject, value: Any) -> Any:
    names = {str: "string", int: "integer", float: "number", Number: "number", bool: "boolean"}
    own = names.get(type(value))
    return schema.get("type", None if schema.keys() & {"anyOf", "oneOf"} else own)


def _kind(schema: JsonObject, value: Any, nullable: bool) -> Kind:
    unset = value is ABSENT or (value is None and nullable)
    wanted = _type(schema, value)
    # Browsers rewrite carriage returns and NULs, so such text is edited with JSON's escapes.
    if wanted == "string" and (unset or (isinstance(value, str) and visible(value) == value)):
        return "text"
    if wanted in ("integer", "number") and (unset or value == MASK or type(value) in _NUMBERS):
        return "number"
    # A `Decimal` takes a number or text.
    either = [
        each.get("type") for each in member_of(schema, "anyOf", list) if isinstance(each, dict)
    ]
    return "number" if (unset or type(value) in _NUMBERS) and either in _DECIMAL else "json"


def _hint(schema: JsonObject) -> str:
    def plain(bound: Any) -> Any:
        return f"{bound:,}".removesuffix(".0") if type(bound) in _NUMBERS else bound

    phrases = (words.format(plain(schema[k])) for k, words in _BOUNDS.items() if k in schema)
    example = _EXAMPLES.get(member_of(schema, "format", str))
    bounds = ", ".join(phrases) + (f", such as {example}" if example else "")
    parts = (member_of(schema, "description", str).rstrip("."), bounds[:1].upper() + bounds[1:])
    return " ".join(f"{part}." for part in parts if part)
