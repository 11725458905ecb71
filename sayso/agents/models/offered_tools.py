"""Adapting tools' schemas and names to what model providers accept.

A provider refuses the whole HTTP request over one bad schema or name, so the model may be offered a
looser schema than the tool has. Calls are still validated against the tool's own schema.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from sayso.core.base import JsonObject, member_of
from sayso.core.json.exact import write_json

_UNIONS = ("allOf", "anyOf", "oneOf")
# Anthropic refuses a union at the top of a schema, and OpenAI also `enum`, `const` and `not`.
_NOT_AT_THE_TOP = (*_UNIONS, "enum", "const", "not", "if", "then", "else", "$ref")
_CLAUDE_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "dependentSchemas")
_SCHEMAS = (*_UNIONS, "items", "prefixItems", "additionalProperties", "not", "if", "then", "else")


def offered_schema(schema: JsonObject, *, for_claude: bool) -> tuple[JsonObject, str]:
    """Return a schema that providers accept, and a sentence with the constraints that it drops."""
    whole = _portable(schema)
    offered = {key: value for key, value in whole.items() if key not in _NOT_AT_THE_TOP}
    left_out = {key: whole[key] for key in _NOT_AT_THE_TOP if key in whole}
    properties = dict(member_of(whole, "properties"))
    required = [*dict.fromkeys(_required(whole, whole, set()))]
    if left_out:
        variants: dict[str, list[Any]] = {}
        for branch in _branches(whole, whole, set()):
            for name, each in member_of(branch, "properties").items():
                known = variants.setdefault(name, [])
                known += [] if each in known else [each]
        merged = {name: of[0] if len(of) == 1 else {"anyOf": of} for name, of in variants.items()}
        properties = merged | {name: each for name, each in properties.items() if each}
    if odd := [name for name in properties if for_claude and not _CLAUDE_PROPERTY.fullmatch(name)]:
        left_out["properties"] = {name: properties.pop(name) for name in odd}
        left_out["required"] = [name for name in required if name in odd]
        required = [name for name in required if name not in odd]
        offered["additionalProperties"] = True
    offered |= {"type": "object", "properties": properties}
    if left_out:
        offered["required"] = required
    said = write_json(left_out, ensure_ascii=False, separators=(",", ":"))
    return offered, f"The arguments must also fit this JSON Schema: {said}" if left_out else ""


def distinct_names(offered: Mapping[str, str], *, for_gemini: bool) -> dict[str, str]:
    """Make one server's tool names unique, by adding a hash to the names that clash.

    `offered` maps each tool's own name to its name for the model. Those can clash, because `a.b`
    and `a/b` both become `a_b`.
    """
    # Gemini wants a letter or an underscore first.
    first = re.compile(r"^(?![A-Za-z_])" if for_gemini else "^$")
    names = {own: first.sub("_", name)[:64] for own, name in offered.items()}
    counts = Counter(names.values())
    for own, name in names.items():
        if counts[name] > 1 and not (own and name.endswith(own)):
            names[own] = f"{name[:55]}_{hashlib.sha256(ascii(own).encode()).hexdigest()[:8]}"
    return names


def _portable(root: JsonObject) -> JsonObject:
    """Copy a schema, rewritten as draft 2020-12.

    In the copy every array has `items`, and every `$ref` points into `$defs`.
    """
    moved: dict[str, str] = {}
    waiting: list[tuple[str, JsonObject]] = []

    def copied(schema: Any) -> Any:
        if isinstance(schema, list):
            return list(map(copied, schema))
        if not isinstance(schema, dict):
            return schema
        new = {key: item for key, item in schema.items() if not _is_outdated(key, item)}
        for key in _SCHEMAS_BY_NAME:
            if named := member_of(schema, key):
                new[key] = {name: copied({} if e is True else e) for name, e in named.items()}
        new |= {key: copied(schema[key]) for key in _SCHEMAS if key in schema}
        kinds = schema.get("type")
        if kinds == "array" or (isinstance(kinds, list) and "array" in kinds):
            new.setdefault("items", {})
        if isinstance(new.get("items"), list):  # A tuple, in the syntax of earlier drafts.
            new |= {"prefixItems": new["items"], "items": {}}
        if isinstance(ref := new.pop("$ref", None), str) and (target := _at(root, ref)):
            new["$ref"] = ref if re.fullmatch(r"#/\$defs/[\w.-]+", ref) else hoisted(ref, target)
        return new

    def hoisted(ref: str, target: JsonObject) -> str:
        if ref not in moved:
            moved[ref] = f"{re.sub(r'[^A-Za-z0-9]', '', ref.rpartition('/')[2])}_{len(moved)}"
            waiting.append((moved[ref], {k: item for k, item in target.items() if k != "$defs"}))
        return f"#/$defs/{moved[ref]}"

    whole: JsonObject = copied(root)
    for name, target in waiting:  # `copied` may append to `waiting` during this loop.
        whole["$defs"] = member_of(whole, "$defs") | {name: copied(target)}
    return whole


def _is_outdated(key: str, value: Any) -> bool:
    was_a_flag = key in ("exclusiveMinimum", "exclusiveMaximum", "required")
    return key in ("$schema", "definitions") or (was_a_flag and isinstance(value, bool))


def _at(root: JsonObject, ref: str) -> JsonObject | None:
    """Follow a JSON pointer within a schema. Any other reference gives None."""
    found: Any = root if ref == "#" or ref.startswith("#/") else None
    for step in unquote(ref).split("/")[1:]:
        if isinstance(found, list):
            found = {str(position): item for position, item in enumerate(found)}
        key = step.replace("~1", "/").replace("~0", "~")
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else None


def _below(
    schema: JsonObject, root: JsonObject, keys: tuple[str, ...], seen: set[int]
) -> Iterator[JsonObject]:
    """Yield the target of a schema's `$ref` and its subschemas under `keys`, each only once."""
    parts = [_at(root, schema["$ref"]) if "$ref" in schema else None]
    for key in keys:
        parts += given if isinstance(given := schema.get(key), list) else [given]
    for each in parts:
        if isinstance(each, dict) and id(each) not in seen:
            seen.add(id(each))
            yield each


def _branches(schema: JsonObject, root: JsonObject, seen: set[int]) -> Iterator[JsonObject]:
    """Yield a schema and each subschema that may describe the same object."""
    yield schema
    for each in _below(schema, root, (*_UNIONS, "then", "else"), seen):
        yield from _branches(each, root, seen)


def _required(schema: JsonObject, root: JsonObject, seen: set[int]) -> Iterator[str]:
    """Yield the names that are required whichever branch the arguments take."""
    names = schema.get("required")
    yield from (name for name in names if isinstance(name, str)) if isinstance(names, list) else ()
    for each in _below(schema, root, ("allOf",), seen):
        yield from _required(each, root, seen)
