"""Replacements for CEL's `==`, `!=` and `in`, which raise if the two sides differ in type.

In plain CEL, `"500" == 500` is just false, so a call could get past a deny rule by sending a number
as text.
"""

from typing import Any

WRONG_TYPE = "sayso-type: "
"""The prefix of the errors raised here, none of which quotes a value.

The CEL library turns an exception into text, so `conditions.py` recognises them by this prefix.
"""

_KINDS = {str: "text", bool: "a boolean", int: "a number", float: "a number", list: "a list"}


def _kind(value: Any) -> str:
    return _KINDS.get(type(value), "an object")


def _mixed(left: Any, right: Any) -> ValueError:
    return ValueError(f"{WRONG_TYPE}it compares {_kind(left)} with {_kind(right)}")


def equals(left: Any, right: Any) -> bool:
    """Test equality, down through lists and objects. `null` is unequal to everything else."""
    if left is None or right is None:
        return left is right
    if _kind(left) != _kind(right):
        raise _mixed(left, right)
    if isinstance(left, list):
        return len(left) == len(right) and all(map(equals, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(equals(left[key], right[key]) for key in left)
    return bool(left == right)


def differs(left: Any, right: Any) -> bool:
    return not equals(left, right)


def among(value: Any, items: Any) -> bool:
    """Test `in`. If the value is not found, raise if any item has another type."""
    if not isinstance(items, list | dict):
        raise ValueError(f"{WRONG_TYPE}it looks for a value in {_kind(items)}")
    failure = None
    for item in items:
        try:
            if equals(item, value):
                return True
        except ValueError as error:
            failure = error
    if failure:
        raise failure
    return False


def one_of(value: Any, options: list[Any]) -> bool:
    """Test `in` for a literal list, which may mix types on purpose, as in `['all', 0]`."""
    alike = [option for option in options if option is None or _kind(option) == _kind(value)]
    if value is None or value in alike:
        return value in alike
    is_expected = any(option is not None for option in alike)
    for option in options:
        is_other = option is not None and _kind(option) != _kind(value)
        if is_other and (not is_expected or _as_text(option) == _as_text(value)):
            raise _mixed(value, option)
    return False


def _as_text(value: Any) -> str:
    try:
        return str(float(str(value)))
    except ValueError:
        return str(value).lower()


def key_of(container: Any, key: Any) -> Any:
    """Check the key of `container[?key]`. CEL would treat a key of the wrong type as absent."""
    if isinstance(container, dict) and not isinstance(key, str):
        raise _mixed(key, "")
    return key
