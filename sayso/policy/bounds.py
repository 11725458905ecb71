"""A grant's condition: checking that it could ever apply, and writing one from simple bounds."""

from collections.abc import Iterator
from typing import Any

from sayso.core.base import JsonObject
from sayso.core.calls.verdicts import Call
from sayso.core.errors import Invalid
from sayso.core.json.exact import write_json
from sayso.core.masking.masks import MASK
from sayso.core.wording.text import did_you_mean
from sayso.policy.conditions import Condition, ConditionError

_MISSING = object()


def check(source: str, masked: Call) -> None:
    """Raise `Invalid` if a grant's condition could never apply to calls like this masked call.

    The condition need not hold for this call. It is never evaluated on real secrets, since its
    answer would reveal something about them.
    """
    when = Condition(source)
    read = [_read(masked.arguments, path, when) for path in when.arguments]
    if MASK in read or None in read:  # A mask or a null does not show the argument's real type.
        return
    try:
        when.check_every_part(masked)
    except ConditionError as cause:
        raise Invalid(f"The condition fails on this call: {cause}.{_hint(cause)}") from None
    if when.variables.isdisjoint({"args", "started_by", "facts"}) and not when.holds(masked):
        raise Invalid("The condition is false for every call of this tool.")


def _hint(cause: ConditionError) -> str:
    if cause.wrong_types is None:
        return ""
    return cause.arithmetic_hint or " Numbers take no quotes, and text does."


def _read(value: Any, path: tuple[str, ...], when: Condition) -> Any:
    for depth, key in enumerate(path, 1):
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif any(path[: len(guard)] == guard for guard in when.optional if len(guard) >= depth):
            return _MISSING
        else:
            keys = list(value) if isinstance(value, dict) else []
            hint = did_you_mean(key, keys) or f" It has: {', '.join(keys) or 'none'}."
            raise Invalid(f"This call has no argument {'.'.join(path[:depth])!r}.{hint}")
    return value


def boundable(arguments: JsonObject) -> Iterator[tuple[str, str | float | bool]]:
    """Yield the arguments that a simple bound suits: numbers, truth values and short texts."""
    for name, value in arguments.items():
        is_short = isinstance(value, str) and len(value) <= 60 and value.isprintable()
        if name.isprintable() and (
            isinstance(value, int | float) or (is_short and MASK not in value)
        ):
            yield name, value


def at_most(name: str, limit: float) -> str:
    """Write a condition that an argument is at most `limit`.

    Unless `limit` is negative, the argument must also be at least 0. Otherwise a grant for refunds
    up to 100 would cover a refund of -5,000.
    """
    upper = f"{argument(name)} <= {limit!r}"
    return f"{argument(name)} >= 0 && {upper}" if limit >= 0 else upper


def exactly(name: str, value: str | float | bool) -> str:
    return f"{argument(name)} == {write_json(value, ensure_ascii=False)}"


def argument(name: str) -> str:
    """Write the CEL expression that reads an argument, as `args.name` or `args["name"]`."""
    # CEL has reserved words, such as `in` and `package`, which cannot follow a dot.
    try:
        if Condition(f"args.{name} == 1").arguments == ((name,),):
            return f"args.{name}"
    except Invalid:
        pass
    return f"args[{write_json(name, ensure_ascii=False)}]"
