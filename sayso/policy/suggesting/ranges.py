"""A condition that keeps a tool's arguments to the ranges and values that people have approved."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import combinations
from pathlib import PurePosixPath
from typing import Any, Literal

from sayso.core.json.exact import number_of
from sayso.core.requests.precedents import Precedent
from sayso.core.wording.text import visible_json
from sayso.policy.bounds import argument, boundable
from sayso.policy.conditions import ConditionError, condition, is_exact
from sayso.policy.suggesting import spans
from sayso.policy.suggesting.spans import LEAST_VALUES, Span

_MOST_VALUES, _MOST_ARGUMENTS = 10, 20
_SHARE_IN_A_FOLDER = 0.75
_IS_AN_ID = re.compile(r"(^|_)ids?$|Ids?$")
_IS_A_PATH = re.compile(r"path$|^file(name)?$", re.IGNORECASE)
# Such as "49.99", "$1,200" or "15 EUR". An order number such as "A17" is not one.
_IS_A_QUANTITY = re.compile(r"([A-Z]{3} )?[^\w#]{0,3}\d[\d,._' ]*(e[+-]?\d+)?\D{0,8}", re.I)

_Kind = Literal["absent", "null", "number", "flag", "path", "label", "list", "unbounded"]
_NOT_GIVEN: tuple[_Kind, ...] = ("absent", "null")


@dataclass(frozen=True)
class Ranges:
    when: str
    firm: str
    """The part of `when` that tests numbers, truth values and folders, and no other text.

    A model can write whatever reason gets its call through. So this part alone must exclude every
    call that people refused.
    """
    free: list[str]
    """The arguments that may hold any text."""


def ranges_around(approved: Sequence[Precedent], refused: Sequence[Precedent]) -> Ranges | None:
    """Write a condition that fits the usual approved calls, and that no refused call meets."""
    if not (found := _fit(approved)):
        return None
    if not (inside := [each for each in refused if may_meet(found.firm, each)]):
        return found
    # Narrow one argument's range until it excludes the refusals.
    choices = [_apart_from(approved, inside, key) for key in _keys(approved)]
    for found in filter(None, map(_fit, sorted(choices, key=len, reverse=True))):
        if not any(may_meet(found.firm, each) for each in refused):
            return found
    return None


def may_meet(when: str | None, precedent: Precedent) -> bool:
    try:
        return when is None or condition(when).holds(precedent.call)
    except ConditionError:
        return False  # An allow rule whose condition fails does not match.


def _keys(calls: Sequence[Precedent]) -> list[str]:
    return sorted({key for each in calls for key in each.call.arguments})


def _of_kind(calls: Sequence[Precedent], key: str, kind: _Kind) -> list[Any]:
    return [each.call.arguments[key] for each in calls if _kind(key, each) == kind]


def _apart_from(
    approved: Sequence[Precedent], refused: Sequence[Precedent], key: str
) -> list[Precedent]:
    """Keep the approvals with a smaller number than any refusal, or with the other truth value."""
    numbers, flags = _of_kind(refused, key, "number"), set(_of_kind(refused, key, "flag"))
    least = min(map(abs, numbers), default=0)
    return [
        each
        for each in approved
        if (_kind(key, each) == "number" and abs(each.call.arguments[key]) < least)
        or (_kind(key, each) == "flag" and flags == {not each.call.arguments[key]})
    ]


def _kind(key: str, precedent: Precedent) -> _Kind:
    """Tell how an argument's value could be bounded."""
    if key not in precedent.call.arguments:
        return "absent"
    if (value := precedent.call.arguments[key]) is None:
        return "null"
    if precedent.shown.get(key) != value:  # A secret must not be printed, even as a bound.
        return "label" if _is_label(key, value) else "unbounded"
    if isinstance(value, bool):
        return "flag"
    if isinstance(value, str) and _IS_A_PATH.search(key):
        return "path"
    if _is_label(key, value):
        return "label"
    if value == {} or (isinstance(value, list) and all(_is_label(key, item) for item in value)):
        return "list"
    return "number" if is_exact(value) else "unbounded"


def _is_label(key: str, value: Any) -> bool:
    """Tell whether a value names or describes something, and is no quantity."""
    if _IS_AN_ID.search(key):
        return isinstance(value, str | int)
    return isinstance(value, str) and not _IS_A_QUANTITY.fullmatch(value.strip()[:100])


def _fit(approved: Sequence[Precedent]) -> Ranges | None:
    """Bound every argument, or return None if one that could hold a quantity cannot be bounded."""
    calls = _ordinary(approved)
    keys = _keys(calls)
    if not calls or len(keys) > _MOST_ARGUMENTS or not all(map(str.isprintable, keys)):
        return None
    kinds = {key: {_kind(key, each) for each in calls} for key in keys}
    chosen = {key: choices for key in keys if (choices := _by_choice(calls, key))}
    parts = [part for choices in chosen.values() for part in choices.values()]
    for key in (key for key in keys if len(kinds[key]) > 1):
        parts += [[each for each in calls if _kind(key, each) == kind] for kind in kinds[key]]
    tests, firm, free, numbers = [], [], [], dict[str, Span]()
    for key in keys:
        name, (kind, *_) = argument(key), [*kinds[key].difference(_NOT_GIVEN), "null"]
        if kind in ("label", "list") and (kind == "list" or key not in chosen):
            free.append(key)
        if kind in ("number", "list"):
            span = spans.usual(_sizes(calls, key), [_sizes(part, key) for part in parts])
            test = _within(name if kind == "number" else f"size({name})", span)
            numbers |= {key: span} if kinds[key] == {"number"} else {}
        elif kind == "path" and (folder := _folder(_of_kind(calls, key, "path"))):
            test = f"{name}.under({visible_json(folder)})"
        elif kind == "label" and key not in chosen:
            continue
        elif few := sorted(chosen.get(key, ())):
            test = f"{name} in [{', '.join(few)}]" if few[1:] else f"{name} == {few[0]}"
        elif kind == "null":
            test = ""
        else:
            return None
        options = [f"!({visible_json(key)} in args)"] * ("absent" in kinds[key])
        options += [f"{name} == null"] * ("null" in kinds[key]) + [test] * bool(test)
        tests.append(f"({' || '.join(options)})" if options[1:] else options[0])
        firm += tests[-1:] if kind not in ("label", "null") else []
    products = list(_products(calls, numbers))
    # A call with an argument that nobody has reviewed, such as `force`, must still ask.
    known = f"args.all(name, name in {visible_json(keys)})" if keys else "size(args) == 0"
    when = " && ".join([*tests, *products, known])
    return Ranges(when, " && ".join([*firm, *products]) or "true", free)


def _ordinary(approved: Sequence[Precedent]) -> Sequence[Precedent]:
    """Leave out the calls that have a rare argument, a rare type or a rare choice.

    Otherwise one approval with `force: true`, or with its amount as text, would loosen the rule.
    """
    keys = Counter(key for each in approved for key in each.call.arguments)
    common = {key for key, count in keys.most_common(_MOST_ARGUMENTS + 1) if count >= LEAST_VALUES}
    calls = [each for each in approved if common.issuperset(each.call.arguments)]
    while True:
        before = len(calls)
        for key in sorted(common):
            counts = Counter(_kind(key, each) for each in calls)
            given = [kind for kind, _ in counts.most_common() if kind not in _NOT_GIVEN]
            kept = {kind for kind in (*_NOT_GIVEN, *given[:1]) if counts[kind] >= LEAST_VALUES}
            calls = [each for each in calls if _kind(key, each) in kept]
            if choices := _by_choice(calls, key):
                calls = [each for each in calls if _choice(key, each) in ("", *choices)]
        if len(calls) == before:
            return calls


def _choice(key: str, precedent: Precedent) -> str | None:
    """Write a truth value or a short label as CEL. Give None for a long or masked label."""
    if _kind(key, precedent) not in ("flag", "label"):
        return ""
    value = precedent.call.arguments[key]
    can_be_shown = precedent.shown.get(key) == value and dict(boundable({key: value}))
    return visible_json(value) if can_be_shown else None


def _by_choice(calls: Sequence[Precedent], key: str) -> dict[str, list[Precedent]]:
    """Group calls by an argument's common values, if most of the calls that give it have one."""
    groups = defaultdict(list)
    for each in calls:
        groups[_choice(key, each)].append(each)
    given = len(calls) - len(groups[""])
    common = [(text, some) for text, some in groups.items() if text and len(some) >= LEAST_VALUES]
    common = sorted(common, key=lambda group: -len(group[1]))[:_MOST_VALUES]
    return dict(common) if 2 * sum(len(some) for _, some in common) >= given else {}


def _sizes(calls: Sequence[Precedent], key: str) -> list[float]:
    return [*_of_kind(calls, key, "number"), *map(len, _of_kind(calls, key, "list"))]


def _within(name: str, span: Span) -> str:
    low, high = map(_written, span)
    return f"{name} == {low}" if low == high else f"{name} >= {low} && {name} <= {high}"


def _written(number: Decimal) -> str:
    return repr(number_of(number))


def _products(calls: Sequence[Precedent], numbers: dict[str, Span]) -> Iterator[str]:
    """Bound the product of two numbers, if their own spans would allow twice the usual product.

    Approvals of many cheap items, and of one dear item, do not allow many dear items.
    """
    for pair in combinations(numbers, 2):
        left, right = ([float(size) for size in _sizes(calls, key)] for key in pair)
        most = spans.usual([round(abs(a * b), 6) for a, b in zip(left, right, strict=True)]).high
        if numbers[pair[0]].reach * numbers[pair[1]].reach > 2 * most:
            product = " * ".join(f"double({argument(key)})" for key in pair)
            limit = repr(float(most))
            is_signed = any(numbers[key].low < 0 for key in pair)
            yield f"{product} <= {limit}" + f" && {product} >= -{limit}" * is_signed


def _folder(paths: Sequence[str]) -> str | None:
    """Find the deepest folder that holds most of the paths, unless it is the root or outside."""
    normal = (PurePosixPath(posixpath.normpath(path)) for path in paths if len(path) <= 4096)
    counts = Counter(str(folder) for path in normal for folder in path.parents)
    shared = [name for name, count in counts.items() if count >= _SHARE_IN_A_FOLDER * len(paths)]
    folder = max(shared, key=lambda name: (name != ".", len(name)), default="/")
    return folder if folder == "." or folder.strip("/.") else None
