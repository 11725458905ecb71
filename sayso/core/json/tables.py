"""Reading database rows and pandas, Polars, Arrow and NumPy values, without those imports.

Rows are yielded one at a time, so that a reader can stop early.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

_ARROW_BATCH = 1000


@dataclass(frozen=True)
class Row:
    """A row's names and values. Unlike in a dict, a name may occur twice."""

    pairs: Iterable[tuple[Any, Any]]


def unpacked(value: Any) -> Any:
    """Return a table as an iterator of rows, and an array as an iterator of items.

    A NumPy scalar becomes a Python value. Any other value is returned as it is.
    """
    kind = type(value)
    if hasattr(kind, "itertuples"):  # A pandas DataFrame.
        return _frame_rows(value)
    if hasattr(kind, "iter_rows") and hasattr(kind, "columns"):  # A Polars DataFrame.
        return value.iter_rows(named=True)
    if hasattr(kind, "to_pylist"):  # An Arrow table or array.
        starts = range(0, len(value), _ARROW_BATCH)
        return chain.from_iterable(_arrow_items(value.slice(at, _ARROW_BATCH)) for at in starts)
    if hasattr(kind, "to_frame"):  # A series of pandas or Polars, or an index.
        items: Any = map(_cell, value)
        if hasattr(kind, "iloc") and _is_meaningful(value.index):
            items = Row(zip(value.index, items, strict=True))
        # Keep the column's name, since masking goes by name.
        return Row([(value.name, items)]) if isinstance(value.name, str) and value.name else items
    if isinstance(value, Sequence) and (names := _column_names(value)):
        return Row(zip(names, value, strict=True))
    if hasattr(kind, "ndim") and hasattr(kind, "tolist"):
        return _items(value) if value.ndim else _number(value)
    return value


def _column_names(row: Any) -> Any:
    """Return the column names of a named tuple or a database row. A join may repeat a name."""
    return row.keys() if hasattr(type(row), "keys") else getattr(row, "_fields", None)


def _arrow_items(batch: Any) -> Iterable[Any]:
    if not hasattr(batch, "column_names"):
        return list(batch.to_pylist())
    rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
    return (Row(zip(batch.column_names, row, strict=True)) for row in rows)


def _cell(value: Any) -> Any:
    """pandas marks a missing cell with NaN, even among text."""
    return None if isinstance(value, float) and math.isnan(value) else value


def _frame_rows(frame: Any) -> Iterator[Any]:
    index, labels = frame.index, []
    if _is_meaningful(index):
        labels = [name or "index" for name in index.names]
    names = [*labels, *frame.columns]
    for label, *cells in frame.itertuples(name=None):
        lead = label if len(labels) > 1 else [label] * len(labels)
        pairs = zip(names, [*lead, *map(_cell, cells)], strict=True)
        yield Row(_nested(pairs) if frame.columns.nlevels > 1 else pairs)


def _nested(pairs: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """Nest columns such as `("price", "max")` under their first name, so that masking sees it."""
    paths = ((name if isinstance(name, tuple) else (name,), cell) for name, cell in pairs)
    for first, group in groupby(paths, lambda pair: pair[0][0]):
        inner = [(path[1:], cell) for path, cell in group]
        if all(rest and rest[0] != "" for rest, _ in inner):
            yield first, Row(_nested(inner))
        else:
            yield from ((first, cell) for _, cell in inner)


def _is_meaningful(index: Any) -> bool:
    """Tell whether an index is data, and does not just number the rows."""
    return any(index.names) or (getattr(index, "start", 1), getattr(index, "step", 0)) != (0, 1)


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
