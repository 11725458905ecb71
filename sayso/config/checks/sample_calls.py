"""Made-up calls for testing rules, with values on each side of every literal in the conditions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, product
from typing import Any

from sayso.config.checks.tool_schemas import KeyPath
from sayso.core.base import JsonObject
from sayso.core.calls.verdicts import Call
from sayso.policy.conditions import condition
from sayso.policy.rules import Rule

_NAMES = ("started_by", "end_user")
_ROOTS = ("args", "context", "facts", *_NAMES)


def values_to_try(rules: Sequence[Rule]) -> dict[KeyPath, list[Any]]:
    """Give values for each path that the conditions read, such as `("args", "amount")`."""
    literals: dict[KeyPath, list[Any]] = defaultdict(list)
    for when in filter(None, (rule.when for rule in rules)):
        for path, mentioned in condition(when).tree.compared(_ROOTS):
            literals[path] += mentioned
    parents = {path[:size] for path in literals for size in range(len(path))}
    paths = [p for p in literals if p not in parents and (len(p) == 1) == (p[0] in _NAMES)]
    return {path: _around(literals[path]) for path in paths}


def combinations(values: Mapping[KeyPath, Sequence[Any]]) -> Iterator[dict[KeyPath, Any]]:
    for each in product(*values.values()):
        yield {path: value for path, value in zip(values, each, strict=True) if value is not None}


def _around(literals: Sequence[Any]) -> list[Any]:
    """List the values to try for a path, given the literals that conditions compare it with.

    Numbers give themselves, and a value above, below and between them. Strings give themselves,
    after a string that no condition mentions. None means that the path is left out of the call.
    """
    numbers = sorted({each for each in literals if isinstance(each, int | float)})
    texts = sorted({each for each in literals if isinstance(each, str)})
    values: list[Any] = ["something else", *texts] if texts else [False, True]
    if numbers:
        between = [(low + high) / 2 for low, high in pairwise(numbers)]
        values = sorted([numbers[0] - 1, *numbers, *between, numbers[-1] + 1], reverse=True)
    return values + [None] * (None in literals)


def with_values(call: Call, chosen: dict[KeyPath, Any]) -> Call:
    data: JsonObject = {"args": {}, "context": {}, "facts": {}, "started_by": None}
    data["end_user"] = "someone"  # Without one, a rule that asks the end user would deny.
    for (*parents, key), value in chosen.items():
        holder = data
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[key] = value
    call = call.but(arguments=data["args"], context=data["context"], facts=data["facts"])
    return call.model_copy(update={name: data[name] and str(data[name]) for name in _NAMES})
