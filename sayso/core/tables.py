"""Reading the tables and arrays of pandas, Polars, Arrow and NumPy, without importing them.

Rows are given one at a time, so that a reader can stop early.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

_ARROW_BATCH = 1000


@dataclass(frozen=True)
class Row:
    """Names with their values. Unlike in a dict, two may have the same name."""

    pairs: Iterable[tuple[Any, Any]]


def unpacked(value: Any) -> Any:
    """Return a table as an iterator of rows, and an array as one of items.

    A lone NumPy number becomes Python's own. Any other value is returned as it is.
    """
    kind = type(value)
    if hasattr(kind, "itertuples"):  # A pandas DataFrame.
        return _frame_rows(value)
    if hasattr(kind, "iter_rows") and hasattr(kind, "columns"):  # A Polars DataFrame.
        return value.iter_rows(named=True)
    if hasattr(kind, "to_pylist"):  # An Arrow table or array.
        starts = range(0, len(value), _ARROW_BATCH)
        return chain.from_iterable(value.slice(at, _ARROW_BATCH).to_pylist() for at in starts)
    if hasattr(kind, "iloc"):  # A pandas Series.
        return Row(value.items()) if _is_meaningful(value.index) else iter(value)
    if hasattr(kind, "ndim") and hasattr(kind, "tolist"):
        return _items(value) if value.ndim else _number(value)
    return value


def _frame_rows(frame: Any) -> Iterator[Any]:
    index, labels = frame.index, []
    if _is_meaningful(index):
        labels = [name or "index" for name in index.names]
    names = [*labels, *frame.columns]
    for label, *cells in frame.itertuples(name=None):
        lead = label if len(labels) > 1 else [label] * len(labels)
        pairs = zip(names, [*lead, *cells], strict=True)
        yield Row(_nested(pairs) if frame.columns.nlevels > 1 else pairs)


def _nested(pairs: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """Nest columns such as `("price", "max")` under their first name, by which they are masked."""
    paths = ((name if isinstance(name, tuple) else (name,), cell) for name, cell in pairs)
    for first, group in groupby(paths, lambda pair: pair[0][0]):
        inner = [(path[1:], cell) for path, cell in group]
        if all(rest and rest[0] != "" for rest, _ in inner):
            yield first, Row(_nested(inner))
        else:
            yield from ((first, cell) for _, cell in inner)


def _is_meaningful(index: Any) -> bool:
    """Tell whether an index is data, and does not just number the rows."""
    return any(index.names) or index.dtype.kind != "i"


def _items(array: Any) -> Iterator[Any]:
    # A row of a `numpy.matrix` is a matrix again, so its rows would nest for ever.
    yield from array.A if type(array).__name__ == "matrix" else array


def _number(value: Any) -> Any:
    dtype, plain = value.dtype, value.tolist()
    if names := getattr(dtype, "names", None):
        return Row([(name, value[name]) for name in names])
    kind = getattr(dtype, "kind", None)
    if plain is None or kind not in ("M", "m", "f"):
        return plain
    # `tolist` gives a time as a count of nanoseconds, and a 32-bit 0.1 as 0.10000000149.
    return float(str(value)) if kind == "f" else str(value)
