"""Reading a JSON Schema to learn what shape a value has, as opposed to checking the value."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from sayso.core.base import JsonObject, member_of
from sayso.core.ids import same_json
from sayso.core.json.exact import Number

_MOST_STEPS = 8
_TYPES = {
    str: "string",
    int: "number",
    float: "number",
    Number: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
}


@dataclass(frozen=True)
class Shape:
    """A part of a schema, with its `$ref` followed and its "or null" taken off.

    Only references within `root` are followed, so nothing is fetched. A schema that makes no sense
    gives a shape that says nothing, since tools' schemas are often sloppy.
    """

    schema: JsonObject
    nullable: bool
    root: JsonObject
    is_guess: bool = False
    """Whether the schema says nothing here, so that the type was taken from a value."""
    takes_text: bool = False
    """Whether this was narrowed from a union that also takes any text, as `int | str` does."""

    @classmethod
    def of(cls, schema: Any, root: JsonObject | None = None) -> Self:
        found, nullable = dict(schema) if isinstance(schema, dict) else {}, False
        root = found if root is None else root
        for _ in range(_MOST_STEPS):
            branches = _branches(found)
            others = [each for each in branches if each.get("type") != "null"]
            nullable = nullable or len(others) < len(branches)
            inner: Any
            if reference := member_of(found, "$ref", str):
                inner = root
                for key in reference.split("/")[1:] if reference.startswith("#") else [None]:
                    inner = inner.get(key) if isinstance(inner, dict) else None
            elif len(others) == 1:
                inner = others[0]
            elif len(parts := member_of(found, "allOf", list)) == 1:
                inner = parts[0]
            else:
                break
            found = (inner if isinstance(inner, dict) else {}) | _without_branches(found)
        return cls(found, nullable, root)

    @classmethod
    def like(cls, example: Any) -> Self:
        """Return the shape of values that are like this one, for a tool that gave no schema."""

        def schema_of(value: Any) -> JsonObject:
            found: JsonObject = {"type": _TYPES.get(type(value), "")}
            if isinstance(value, dict):
                found["properties"] = {key: schema_of(item) for key, item in value.items()}
            return found | ({"items": schema_of(value[0])} if value and type(value) is list else {})

        return cls.of(schema_of(example))

    @property
    def type(self) -> str:
        """The schema's type, where an integer is a "number". Empty if it has none, or several."""
        implied = "object" if self.properties else "array" if "items" in self.schema else ""
        named = member_of(self.schema, "type", str) or implied
        return "number" if named == "integer" else named

    @property
    def properties(self) -> JsonObject:
        return member_of(self.schema, "properties")

    @property
    def branches(self) -> list[Self]:
        """The members of a union, other than null."""
        found = (self.of(each, self.root) for each in _branches(self.schema))
        return [each for each in found if each.type != "null"]

    @property
    def choices(self) -> list[tuple[Any, str]]:
        """The only values that are allowed, each with its title if it has one."""
        if "const" in self.schema:
            return [(self.schema["const"], "")]
        branches = [each.schema for each in self.branches]
        if branches and all("const" in each for each in branches):
            return [(each["const"], member_of(each, "title", str)) for each in branches]
        return [(value, "") for value in member_of(self.schema, "enum", list)]

    def defaults(self, *, nulls: bool) -> JsonObject:
        """Return an object's defaults; null ones if `nulls`."""
        members = {key: self.member(key).schema for key in self.properties}
        found = {key: each["default"] for key, each in members.items() if "default" in each}
        return {key: default for key, default in found.items() if nulls or default is not None}

    def filled(self, value: Any, *, nulls: bool) -> Any:
        """Add the defaults of what `value` leaves out, at every depth; null ones if `nulls`."""
        shape = self.narrowed(value)
        if isinstance(value, list):
            return [shape.item(at).filled(item, nulls=nulls) for at, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        whole = {key: shape.member(key).filled(item, nulls=nulls) for key, item in value.items()}
        for key, default in shape.defaults(nulls=nulls).items():
            whole.setdefault(key, default)
        return whole

    def requires(self, key: str) -> bool:
        return key in member_of(self.schema, "required", list)

    def member(self, key: str) -> Self:
        return self.of(self.properties.get(key, self.schema.get("additionalProperties")), self.root)

    def item(self, index: int) -> Self:
        first = member_of(self.schema, "prefixItems", list)
        return self.of(first[index] if index < len(first) else self.schema.get("items"), self.root)

    def at(self, path: Iterable[str]) -> Self:
        for step in path:
            is_index = self.type == "array" and step.isdecimal()
            self = self.item(int(step)) if is_index else self.member(step)
        return self

    def narrowed(self, value: Any) -> Self:
        """Choose the member of a union that a value belongs to, or infer a shape from the value."""
        if self.type or self.choices:
            return self
        own, branches = _TYPES.get(type(value)), self.branches
        if own is None:  # With no value to go by, a `Decimal`, which is either, takes a number.
            types = {each.type for each in branches}
            own = "number" if types == {"number", "string"} else "string" * ("string" in types)
        if not branches:
            members: JsonObject = {key: {} for key in value} if isinstance(value, dict) else {}
            guess = self.schema | {"type": own, "properties": members}
            return replace(
                self, schema=guess, is_guess=True, nullable=self.nullable or value is None
            )
        fitting = [each for each in branches if each.type == own and each._has_tags_of(value)]
        best = max(fitting, key=lambda each: each._keys_shared_with(value), default=None)
        if best is None:
            return self
        # A `Decimal` is a number or a string too, but its string must be a number.
        has_text = any(each.type == "string" for each in branches)
        takes_text = has_text and best.schema.get("type") == "integer"
        schema = best.schema | _without_branches(self.schema)
        return replace(self, schema=schema, takes_text=takes_text)

    def _has_tags_of(self, value: Any) -> bool:
        members = value.items() if isinstance(value, dict) else ()
        tags = ((item, self.member(key).schema.get("const", item)) for key, item in members)
        return all(same_json(item, tag) for item, tag in tags)

    def _keys_shared_with(self, value: Any) -> int:
        return len(value.keys() & self.properties.keys()) if isinstance(value, dict) else 0


def _branches(schema: JsonObject) -> list[JsonObject]:
    given = member_of(schema, "anyOf", list) or member_of(schema, "oneOf", list)
    found = given or [{"type": name} for name in member_of(schema, "type", list)]
    return [each for each in found if isinstance(each, dict)]


def _without_branches(schema: JsonObject) -> JsonObject:
    dropped = {"$ref", "anyOf", "oneOf", "allOf"} if "$ref" not in schema else {"$ref"}
    is_union = isinstance(schema.get("type"), list)
    return {k: v for k, v in schema.items() if k not in dropped and not (is_union and k == "type")}
