"""Values that were sent as JSON text, such as `"[1, 2]"` for a list or `"500"` for a number.

Servers made with MCP's Python SDK take such text. Policy must judge the value that they will use.
"""

import json
from typing import Any

from sayso.core.arguments.schemas.nodes import (
    UNKNOWN,
    Node,
    in_place,
    of_item,
    of_property,
    type_of,
    types_taken,
)
from sayso.core.base import JsonObject
from sayso.core.errors import Invalid
from sayso.core.json.strict import parse_json
from sayso.core.limits import MAX_DEPTH, check_json, check_shape

_CONTAINERS = frozenset({"array", "object"})
_WHAT = "An argument that was sent as JSON text"


def parsed(root: Node, arguments: JsonObject) -> JsonObject:
    parser = _Parser()
    result: JsonObject = parser.walk(arguments, [root], depth=0)
    if parser.changed:
        check_json(result)
    return result


class _Parser:
    def __init__(self) -> None:
        self.changed = False
        self._known: dict[int, frozenset[str]] = {}

    def walk(self, value: Any, nodes: list[Node], depth: int) -> Any:
        """Parse the text in a value that `nodes` may describe."""
        if isinstance(value, str) and nodes:
            value = self._text(value, nodes, depth)
        if not isinstance(value, dict | list) or not nodes or depth > MAX_DEPTH:
            return value
        branches = in_place(*nodes)
        if isinstance(value, list):
            return [
                self.walk(item, [n for each in branches for n in of_item(each, index)], depth + 1)
                for index, item in enumerate(value)
            ]
        return {
            key: self.walk(item, _members(branches, key), depth + 1) for key, item in value.items()
        }

    def _text(self, text: str, nodes: list[Node], depth: int) -> Any:
        types = {type for node in nodes for type in types_taken(node, self._known)}
        if "string" in types:
            # The schema accepts a string here. Even so, MCP's SDK parses a top-level argument as a
            # list, an object or null, if the schema accepts that too.
            if depth > 1 or not (types & _CONTAINERS or _is_formatted(nodes)):
                return text
            types &= {*_CONTAINERS, "null"}
        try:
            fits = type_of(json.loads(text)) in types - {"string"}
        except RecursionError:
            raise Invalid(f"{_WHAT}: nesting is deeper than the limit of {MAX_DEPTH}.") from None
        except ValueError:
            return text
        if not fits:
            return text
        # Raise for a repeated key or a NaN. If such text were passed on unparsed, the server would
        # parse it into a value that policy never saw.
        value = parse_json(text, _WHAT)
        check_shape(value, _WHAT)
        self.changed = True
        return value


def _members(branches: list[Node], key: str) -> list[Node]:
    """Return the schemas for an object's member `key`.

    Those under `properties` are preferred to `patternProperties` and `additionalProperties`.
    """
    declared = [each["properties"][key] for each in branches if key in each.get("properties", ())]
    if declared:
        return declared
    if any(each is UNKNOWN for each in branches):
        return [UNKNOWN]  # The part that cannot be read may declare it.
    return [node for each in branches for node in of_property(each, key) if node]


def _is_formatted(nodes: list[Node]) -> bool:
    """Tell whether every string that is allowed here must have a `format`, or be in an `enum`.

    If so, the text `"null"` is not a valid string here, and can only mean JSON's null. An `enum`
    that lists `"null"` does not count.
    """
    return all(
        "null" not in node["enum"] if "enum" in node else "format" in node
        for node in in_place(*nodes)
        if "string" in node.get("type", ()) or "enum" in node
    )
