"""Reading JSON that others wrote. Text that two parsers could read differently is refused."""

from collections import Counter
from typing import Any

from sayso.core.base import JsonObject
from sayso.core.errors import Invalid
from sayso.core.json.exact import read_json
from sayso.core.limits import MAX_DEPTH, check_shape


class RepeatedKey(Invalid):
    """A JSON object has the same key twice."""

    value: Any
    """What a lenient parser would read, so that a caller can still find the id to reply to."""


def parse_json(text: str | bytes, what: str) -> Any:
    """Parse one JSON value, or raise `Invalid` with a message that starts with `what`."""
    repeated: list[str] = []

    def build(pairs: list[tuple[str, Any]]) -> JsonObject:
        if len(members := dict(pairs)) < len(pairs):
            repeated.append(Counter(key for key, _ in pairs).most_common(1)[0][0])
        return members

    try:
        value = read_json(text, object_pairs_hook=build)
    except RecursionError:
        raise Invalid(f"{what}: nesting is deeper than the limit of {MAX_DEPTH}.") from None
    except ValueError as error:
        raise Invalid(f"{what} is not valid JSON: {error}.") from None
    if repeated:
        refusal = RepeatedKey(f"{what} has the key {repeated[0][:100]!a} twice.")
        refusal.value = value
        raise refusal
    return value


def parse_object(text: str | bytes, what: str, max_depth: int = MAX_DEPTH) -> JsonObject:
    """Parse one JSON object, and check it with `check_shape`."""
    if not isinstance(value := parse_json(text, what), dict):
        raise Invalid(f"{what} must be a JSON object.")
    check_shape(value, what, max_depth)
    return value
