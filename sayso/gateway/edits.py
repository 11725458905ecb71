"""Telling the model that a reviewer edited its call, so that it knows which arguments ran.

Some clients show a model only a result's `content`, and others only its `structuredContent`, so the
note goes in both. Clients validate `structuredContent` against the tool's `outputSchema`, so the
gateway widens each listed schema that would refuse the note.
"""

from typing import Any

from sayso.core.base import JsonObject, member_of
from sayso.core.calls import outcomes
from sayso.core.json.exact import write_json
from sayso.core.masking.masks import MaskedJson
from sayso.gateway.messages import Message

KEY = "sayso_note"

_DECLARED = {KEY: {"type": "string", "description": "Present if a reviewer edited the call."}}
_CLOSING = ("additionalProperties", "unevaluatedProperties")
# Any of these keywords may forbid a member even though `properties` declares it.
_OVERRULING = frozenset(
    {"$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf", "not", "if", "enum"}
    | {"const", "patternProperties", "propertyNames", "maxProperties"}
    | {"dependentSchemas", "dependencies"}
)


def note(masked: MaskedJson | None) -> str:
    return outcomes.as_edited(outcomes.succeeded(""), masked).observation.strip()


def in_answer(answer: Message, note: str | None) -> Message:
    """Add the note, if there is one, to the `result` or `error` of a call."""
    if note is None:
        return answer
    if error := member_of(answer, "error"):
        return {**answer, "error": {**error, "message": after(error.get("message"), note)}}
    if isinstance(answer.get("result"), dict):
        return {**answer, "result": _in_result(answer["result"], note)}
    return answer


def after(text: Any, note: str) -> str:
    return f"{text}\n{note}" if text else note


def _in_result(result: JsonObject, note: str) -> JsonObject:
    content = result["content"] if isinstance(result.get("content"), list) else []
    structured = result.get("structuredContent")
    if structured is None:
        return {**result, "content": [*content, _text(note)]}
    # Some clients show the structured value only if `content` is empty, so copy it there.
    content = content or [_text(write_json(structured, ensure_ascii=False))]
    members = dict(structured) if isinstance(structured, dict) else {"result": structured}
    # The note goes first, since clients truncate long results. Keep any note from a nested gateway.
    structured = {KEY: after(members.pop(KEY, None), note), **members}
    return {**result, "content": [*content, _text(note)], "structuredContent": structured}


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def in_listing(answer: Message) -> Message:
    """Widen each `outputSchema` in an answer to `tools/list`, so that it allows the note."""
    result = member_of(answer, "result")
    if not isinstance(result.get("tools"), list):
        return answer
    tools = [
        {**tool, "outputSchema": _with_room(tool["outputSchema"])}
        if isinstance(tool, dict) and member_of(tool, "outputSchema")
        else tool
        for tool in result["tools"]
    ]
    return {"result": {**result, "tools": tools}}


def _with_room(schema: JsonObject) -> JsonObject:
    is_object = schema.get("type") == "object"
    if is_object and _OVERRULING.isdisjoint(schema):
        if all(schema.get(keyword, True) in (True, {}) for keyword in _CLOSING):
            return schema
        return {**schema, "properties": member_of(schema, "properties") | _DECLARED}
    # Older MCP versions require `"type": "object"` at the top.
    kept = ("$schema", "type") if is_object else ("$schema",)
    top = {key: schema[key] for key in kept if key in schema}
    original = _moved({key: value for key, value in schema.items() if key != "$schema"})
    edited = {"type": "object", "properties": _DECLARED, "required": [KEY]}
    return {**top, "anyOf": [original, edited]}


def _moved(schema: Any) -> Any:
    """Rewrite a schema's internal `$ref`s for its new place as the first option of an `anyOf`."""
    if isinstance(schema, list):
        return [_moved(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if isinstance(id := schema.get("$id"), str) and not id.startswith("#"):
        return schema  # Its references are relative to itself, wherever it is.
    moved = {key: _moved(value) for key, value in schema.items()}
    if isinstance(ref := schema.get("$ref"), str) and ref.partition("/")[0] == "#":
        moved["$ref"] = f"#/anyOf/0{ref[1:]}"
    return moved
