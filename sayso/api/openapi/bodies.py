"""The rules of request bodies that live in validators, restated as JSON Schema.

Pydantic cannot see into a validator, so its schemas alone allow bodies that the API refuses. A test
checks these rules against the validators.
"""

from sayso.core.base import JsonObject
from sayso.core.limits import MAX_TIMEOUT_SECONDS
from sayso.core.wording.durations import DURATION_PATTERN

# With `type: null`, openapi-fetch would not take a body of its own generated type.
_NULL = {"const": None}
_TEXT = {"type": "string"}
_TRUE, _FALSE = ({"type": "boolean", "const": value} for value in (True, False))
_EMPTY = {"type": "array", "maxItems": 0}
_OBJECT = {"type": "object", "additionalProperties": True}
_TEXTS = {"type": "array", "items": _TEXT, "minItems": 1}
# Python counts a few more characters as white space than ECMAScript's `\s` does.
_NOT_BLANK = {"pattern": r"[^\s\x1c-\x1f\x85]"}
_ANSWER = {"anyOf": [_OBJECT, _TEXTS, _TEXT | _NOT_BLANK]}
_DURATION = {
    "exclusiveMinimum": 0,
    "maximum": MAX_TIMEOUT_SECONDS,
    "pattern": DURATION_PATTERN,
    "maxLength": 100,
}
_DAY, _TIME = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}", r"T[0-9]{2}:[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?"

_FIELDS: dict[str, dict[str, JsonObject]] = {
    "Callback": {"answer": _NOT_BLANK},
    "ConversationMessage": {"text": _NOT_BLANK},
    "GrantTerms": {"for": _DURATION},
    "NewAway": {
        "to": _NOT_BLANK,
        "until": {
            "format": "day-or-time",
            "pattern": rf"{_DAY}({_TIME}(Z|[+-][0-9]{{2}}:[0-9]{{2}})|({_TIME})?\[.+\])?$",
        },
    },
    "NewMessage": {"text": _NOT_BLANK},
    "NewRequest": {
        "id": {"not": {"pattern": "^req_[0-9a-f]{20}$"}},
        "question": _NOT_BLANK,
        "timeout": _DURATION,
        "form": {
            "properties": {"properties": _OBJECT | {"minProperties": 1}},
            "required": ["properties"],
        },
    },
    "Reassignment": {"to": _NOT_BLANK},
    "Reply": {"answer": _NOT_BLANK},
}
"""More keywords for single fields, by the body's name and the field's."""

_IN_WORDS = "It is seconds, or text such as `1h30m`, above zero and up to 365 days."
_NOTES = {
    ("GrantTerms", "for"): _IN_WORDS,
    ("NewRequest", "timeout"): _IN_WORDS,
    ("NewRequest", "public"): "No name may be in `secret` too.",
    ("NewRequest", "form"): "It may have up to 64 KiB, and no field that is marked as a secret.",
}
"""The rules about values that JSON Schema cannot state."""


def _shape(title: str, given: JsonObject, **unset: JsonObject) -> JsonObject:
    """Describe a body that has the `given` fields, and leaves the others out or at these values."""
    return {"title": title, "type": "object", "properties": given | unset, "required": [*given]}


def _question(title: str, given: JsonObject, **unset: JsonObject) -> JsonObject:
    unset |= dict.fromkeys(("tool", "arguments", "parameters", "preview", "facts"), _NULL)
    unset |= dict.fromkeys(("secret", "public", "omitted"), _EMPTY)
    return _shape(title, {"question": _TEXT} | given, **unset, read_only=_FALSE, claim=_FALSE)


def _report(title: str, given: JsonObject) -> JsonObject:
    unset: JsonObject = {"result": _NULL, "error": _NULL}
    unset |= dict.fromkeys(("unknown", "skipped", "handed_over"), _FALSE)
    return _shape(title, given, **{name: unset[name] for name in unset if name not in given})


_SHAPES: dict[str, list[list[JsonObject]]] = {
    "Callback": [
        [
            _shape("A verdict", {"approved": {"type": "boolean"}}, answer=_NULL, value=_NULL),
            _shape("Text", {"answer": _TEXT}, approved=_NULL, reason=_NULL, value=_NULL),
            _shape("A value", {"value": _ANSWER}, approved=_NULL, reason=_NULL, answer=_NULL),
        ]
    ],
    "NewRequest": [
        [
            _shape(
                "A call",
                {"tool": _TEXT},
                question=_NULL,
                choices=_NULL,
                form=_NULL,
                multiple=_FALSE,
            ),
            _question("An open question", {}, choices=_NULL, form=_NULL, multiple=_FALSE),
            _question("A question with choices", {"choices": _TEXTS}, form=_NULL),
            _question("A form", {"form": _OBJECT}, choices=_NULL, multiple=_FALSE),
        ],
        [_shape("Joining", {"join": _TRUE}, id=_NULL), _shape("Not joining", {}, join=_FALSE)],
    ],
    "NewRun": [
        [
            _shape("A new conversation", {"agent": _TEXT}, continues=_NULL),
            _shape("A follow-up", {"continues": _TEXT}),
        ]
    ],
    "Reply": [
        [
            _shape("Text", {"answer": _TEXT}, value=_NULL),
            _shape("A value", {"value": _ANSWER}, answer=_NULL),
        ]
    ],
    "Report": [
        [
            _report("A result", {"result": {}}),
            _report("An error", {"error": _TEXT}),
            _report("No answer", {"error": _TEXT, "unknown": _TRUE}),
            _report("Not made", {"error": _TEXT, "skipped": _TRUE}),
            _report("Handed over", {"handed_over": _TRUE}),
        ]
    ],
}
"""Which fields go together. A body must have exactly one shape from each of its lists."""


def add_rules(schemas: dict[str, JsonObject]) -> None:
    for name, fields in _FIELDS.items():
        for key, keywords in fields.items():
            field = schemas[name]["properties"][key]
            field.get("anyOf", [field])[0].update(keywords)  # The other option is null.
    for (name, key), note in _NOTES.items():
        schemas[name]["properties"][key]["description"] += f"\n\n{note}"
    for name, lists in _SHAPES.items():
        schemas[name]["allOf"] = [{"oneOf": shapes} for shapes in lists]
