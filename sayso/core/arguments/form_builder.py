"""Building a form from a JSON Schema. Edits and questions share it, in the inbox and a terminal."""

from collections.abc import Iterable, Mapping
from datetime import tzinfo
from itertools import islice
from typing import Any, Literal, cast

from sayso.core.arguments import spellings
from sayso.core.arguments.canonical import dotted, parts_of
from sayso.core.arguments.fields import ABSENT, Field, Group, Kind, Part, Row, Rows, Ticks, Variants
from sayso.core.arguments.shapes import Shape
from sayso.core.base import JsonObject, member_of
from sayso.core.errors import Fault
from sayso.core.ids import digest
from sayso.core.json.exact import Number
from sayso.core.masking.masks import MASK
from sayso.core.masking.secret_patterns import is_credential
from sayso.core.masking.secret_schemas import is_secret
from sayso.core.wording.text import listed, visible, visible_json

_MOST_FIELDS = 6000
"""About how many fields a form has at most. A value that would need more is edited as JSON."""
_MOST_IN_A_NEW_ROW = 200
_MOST_NEW_ROWS = 1000
_MOST_BLANK_ROWS = 10
_DEEPEST = 8


class Form:
    """The parts for a value, or for a new one if it is `ABSENT`. Times are typed in `zone`.

    An answer must have every required member, and is otherwise no different from an edit.
    """

    def __init__(
        self,
        schema: JsonObject | None,
        value: Any,
        zone: tzinfo | None = None,
        *,
        is_answer: bool = False,
    ) -> None:
        self._zone, self._is_answer = zone, is_answer
        shape = Shape.of(schema)
        # Arguments are an object with these members, whatever their schema fails to say.
        shape = Shape(shape.schema | {"type": "object"}, False, shape.root)
        if not shape.properties and isinstance(value, dict):
            shape.schema["properties"] = {key: {} for key in value}
        self.root = self._part("f", "", "", shape, value, True, _MOST_FIELDS)

    def type_in(self, posted: Mapping[str, str]) -> None:
        """Take the texts, ticks and numbers of rows that a page posted, by the controls' names."""
        room = _MOST_NEW_ROWS
        for part in self.root.walk():  # This reaches the rows that it adds, too.
            if isinstance(part, Field):
                part.text = posted.get(part.name, part.text)
            elif isinstance(part, Ticks) and f"{part.name}-rows" in posted:
                numbered = enumerate(part.options)
                part.ticked = {text for n, text in numbered if f"{part.name}-{n}-keep" in posted}
            elif (
                isinstance(part, Rows)
                and (count := posted.get(f"{part.name}-rows", "")).isdecimal()
            ):
                while room and part.added < int(count[:9]) and not part.is_full:
                    room -= bool(part.add())
                for row in part.rows:
                    row.is_kept = f"{row.part.name}-keep" in posted

    def add_row(self, name: str) -> Row | None:
        lists = (part for part in self.root.walk() if isinstance(part, Rows) and not part.is_full)
        return next((part.add() for part in lists if part.name == name), None)

    @property
    def faulty(self) -> list[Part]:
        return [part for part in self.root.walk() if part.fault]

    def read(self) -> Any:
        """Return the value as typed. It is complete only if no part is `faulty` afterwards."""
        for part in self.root.walk():
            part.fault, part.place = "", None
        return self.root.read(())

    def mark(self, faults: Iterable[Fault]) -> list[Fault]:
        """Give each fault in the value that was read to its part. Return those that have none."""
        parts = {dotted(part.place): part for part in self.root.walk() if part.place}
        unplaced = []
        for fault in faults:
            place = fault.field
            while place and place not in parts:
                place = place.rpartition(".")[0]
            if not place:
                unplaced.append(fault)
            elif not parts[place].fault:
                rest = fault.field.removeprefix(place).removeprefix(".")
                parts[place].fault = str(Fault(fault.kind, rest, fault.message))
        return unplaced

    def _part(
        self, name: str, key: str, title: str, shape: Shape, value: Any, required: bool, room: int
    ) -> Part:
        """Build the part for one value, with at most about `room` fields in it."""
        shape = shape.narrowed(value)
        common = {"name": name, "key": key, "title": title, "shape": shape, "value": value}
        part: dict[str, Any] = common | {"required": required}
        is_unset = value is ABSENT or (value is None and shape.nullable)
        has_room = name.count("-") < _DEEPEST and not shape.choices
        if has_room and shape.type == "array" and (is_unset or isinstance(value, list)):
            if (ticks := _as_ticks(part)) is not None:
                return ticks
            if _size(value, room) <= room:
                least = min(member_of(shape.schema, "minItems", int), _MOST_BLANK_ROWS)
                blanks = [ABSENT] * least * (required and not shape.nullable)
                return self._rows(
                    part, "list", dict(enumerate(blanks if is_unset else value)), room
                )
        branches = shape.branches if has_room and is_unset and not shape.type else []
        if branches and all(each.properties for each in branches):
            return self._variants(part, room)
        if has_room and shape.type == "object" and (is_unset or isinstance(value, dict)):
            members = {} if is_unset else value
            if not shape.properties:
                if _size(value, room) <= room:
                    return self._rows(part, "map", members, room)
            elif is_unset and (shape.nullable or not required):
                return self._rows(part, "object", {}, room)
            elif shape.nullable or not (required or "default" in shape.schema or shape.is_guess):
                return self._rows(part, "object", {key: value}, room)
            elif len(shape.properties | members) <= room:
                return Group(**part, members=self._members(name, shape, value, room))
        # Pages never keep or repeat what is typed into a field with this ending.
        has_mask = isinstance(value, str) and MASK in value
        if has_mask or is_secret(shape.schema) or is_credential(key):
            part["name"] += "-secret"
        return Field(**part, kind=self._kind(shape, value, is_unset), zone=self._zone)

    def _members(self, name: str, shape: Shape, value: Any, room: int) -> list[Part]:
        is_new = not isinstance(value, dict)
        if is_new:  # A member with only one possible value, such as a union's tag, starts with it.
            members = {key: shape.member(key).schema for key in shape.properties}
            value = {k: each["const"] for k, each in members.items() if "const" in each}
            value |= shape.defaults(nulls=False)
        values = dict.fromkeys(shape.properties, ABSENT) | value
        return [
            self._part(
                f"{name}-{digest(key)[:12]}",
                key,
                member_of(member_of(shape.properties, key), "title", str),
                shape.member(key),
                item,
                # An edit need not supply a required member that the call itself left out.
                shape.requires(key) and (is_new or self._is_answer or item is not ABSENT),
                share,
            )
            for (key, item), share in zip(values.items(), _shares(values, room), strict=True)
        ]

    def _variants(self, part: dict[str, Any], room: int) -> Variants:
        name, shape = part["name"], part["shape"]
        branches, share = shape.branches, room // len(shape.branches)
        variants = [
            self._part(f"{name}-v{n}", "", "", branch, ABSENT, True, share)
            for n, branch in enumerate(branches)
        ]
        titles = (
            member_of(each.schema, "title", str) or listed(each.properties, "and")
            for each in branches
        )
        choices = Shape.of({"oneOf": [{"const": n, "title": t} for n, t in enumerate(titles)]})
        is_needed = part["required"] and not shape.nullable
        chooser = self._part(f"{name}-v", "type", "", choices, ABSENT, is_needed, 1)
        return Variants(**part, chooser=cast(Field, chooser), variants=variants)

    def _rows(
        self,
        part: dict[str, Any],
        holds: Literal["list", "map", "object"],
        items: dict[Any, Any],
        room: int,
    ) -> Rows:
        name, shape = part["name"], part["shape"]

        def shape_of(key: Any) -> Shape:
            own = Shape(shape.schema, False, shape.root)
            return own.item(key) if holds == "list" else own.member(key) if holds == "map" else own

        def make_row(ending: str) -> Row:
            model = shape_of(len(items) if holds == "list" else "")
            if items and not (model.type or model.choices or model.branches):
                model = Shape.like(next(iter(items.values())))
            new = self._part(f"{name}-{ending}", "", "", model, ABSENT, True, _MOST_IN_A_NEW_ROW)
            if holds != "map":
                return Row(new, True)
            text = Shape.of({"type": "string"})
            key = self._part(f"{new.name}_key", "name", "", text, ABSENT, True, 1)
            new.key = "value"
            return Row(new, True, cast(Field, key))

        rows = [
            self._part(f"{name}-{digest(key)[:12]}", str(key), "", shape_of(key), item, True, share)
            for (key, item), share in zip(items.items(), _shares(items, room), strict=True)
        ]
        return Rows(**part, holds=holds, rows=[Row(row, False) for row in rows], make_row=make_row)

    def _kind(self, shape: Shape, value: Any, is_unset: bool) -> Kind:
        if shape.choices:
            return "choice"
        if shape.type == "boolean" and (is_unset or isinstance(value, bool)):
            return "boolean"
        if shape.type == "number" and (
            is_unset or value == MASK or type(value) in (int, float, Number)
        ):
            return "number"
        is_text = shape.type == "string" or (is_unset and not (shape.type or shape.branches))
        format = shape.schema.get("format")
        is_time = is_text and format in ("date", "time", "date-time")
        if is_time and (is_unset or spellings.for_control(str(format), value, self._zone)):
            return cast(Kind, format)
        return "text" if is_text and (is_unset or _survives_a_browser(value)) else "json"


def _as_ticks(part: dict[str, Any]) -> Ticks | None:
    """Make tick boxes for a list of choices, unless its value repeats one or has any other."""
    choices = {visible_json(value) for value, _ in part["shape"].item(0).choices}
    if not choices or "prefixItems" in part["shape"].schema:
        return None
    ticks = Ticks(**part)
    return ticks if len(ticks.ticked & choices) == len(ticks.served) else None


def _survives_a_browser(value: Any) -> bool:
    """Tell whether text has one kind of line ending, and no character that must be spelt out."""
    if not isinstance(value, str):
        return False
    lines = value.split("\r\n")
    is_mixed = len(lines) > 1 and any("\n" in line for line in lines)
    return not is_mixed and all(visible(line) == line for line in lines)


def _size(value: Any, most: int) -> int:
    return sum(1 for _ in islice(parts_of(value), most + 1))


def _shares(values: dict[Any, Any], room: int) -> list[int]:
    """Share out the room for fields. Small values get what they need, for as long as it lasts."""
    sizes = [_size(value, room) for value in values.values()]
    even, spare, needs = room // max(len(sizes), 1), room, [0] * len(sizes)
    for at in sorted(range(len(sizes)), key=sizes.__getitem__):
        if (spare := spare - sizes[at]) >= 0:
            needs[at] = sizes[at]
    return [need + even for need in needs]
