"""Arguments that a tool has gained since a call was made, and that are left at their defaults."""

from collections.abc import Collection, Iterator
from typing import Any

from sayso.core.arguments.canonical import KeyPath, dotted


def additions(old: Any, new: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield the path and the value of each member that `new` has and `old` lacks, at any depth."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, item in new.items():
            if key in old:
                yield from additions(old[key], item, (*path, key))
            else:
                yield (*path, key), item
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from additions(*pair, (*path, index))


def new_defaults(old: Any, new: Any, omitted: Collection[str]) -> set[KeyPath]:
    """Return the additions that nobody sent. `omitted` has the dotted paths that `new` left out."""
    left_out = set(omitted)
    return {
        path
        for path, _ in additions(old, new)
        if any(dotted(path[:size]) in left_out for size in range(1, len(path) + 1))
    }


def without(value: Any, paths: Collection[KeyPath], path: KeyPath = ()) -> Any:
    """Copy JSON, leaving out the members at these paths."""
    if paths and isinstance(value, dict):
        kept = (key for key in value if (*path, key) not in paths)
        return {key: without(value[key], paths, (*path, key)) for key in kept}
    if paths and isinstance(value, list):
        return [without(item, paths, (*path, index)) for index, item in enumerate(value)]
    return value
