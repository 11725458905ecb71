"""Buffered writes, which a transaction sends just before its next statement or its commit.

Only a write whose result nobody reads can be buffered. Most of a statement's cost is library
overhead and the round trip. So PostgreSQL gets all the buffered writes as one statement, with each
table's new rows as one JSON parameter.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from pydantic_core import to_json

Row = Mapping[str, Any]
How = Literal["insert", "insert_missing", "replace", "add", "update", "delete"]
"""The kinds of write.

`replace` and `add` insert a row. If the key is taken, `replace` overwrites that row and `add` adds
to its numbers. `update` and `delete` find their rows by the first column given.
"""


class _Shape(NamedTuple):
    table: sa.Table
    how: How
    columns: tuple[str, ...]


class WriteBuffer:
    """The buffered writes of one transaction."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._buffered: dict[sa.Table, tuple[_Shape, list[Row]]] = {}

    def add(self, table: sa.Table, how: How, row: Row) -> None:
        """Buffer a write, first sending the buffer if the write cannot join it.

        The sub-statements of a `WITH` cannot see each other's changes, so the buffer has at most
        one sub-statement for each table.
        """
        shape, buffered = _Shape(table, how, tuple(row)), self._buffered.get(table)
        convert = _converters(shape, self._connection.dialect)
        row = {**row, **{name: each(row[name]) for name, each in convert.items()}}
        if buffered and buffered[0] == shape and _can_join(shape, buffered[1], row):
            buffered[1].append(row)
            return
        if buffered:
            self.send()
        self._buffered[table] = shape, [row]

    def send(self) -> None:
        if not self._buffered:
            return
        buffered, self._buffered = dict(self._buffered.values()), {}
        run = self._connection.exec_driver_sql
        if self._connection.dialect.name == "sqlite":
            for shape, rows in buffered.items():
                run(_sql(shape, "?"), [_in_order(shape, row) for row in rows])
            return
        parameters: list[Any] = []
        for shape, rows in buffered.items():
            is_one = shape.how in ("update", "delete")
            parameters += _in_order(shape, rows[0]) if is_one else [to_json(rows).decode()]
        run(_joined(tuple(buffered)), tuple(parameters))


def _can_join(shape: _Shape, rows: Sequence[Row], row: Row) -> bool:
    """Tell whether `row` can share a statement with `rows`. No statement may change a row twice."""
    if shape.how in ("replace", "add"):
        keys = _keys(shape.table)
        return all(any(row[key] != other[key] for key in keys) for other in rows)
    return shape.how in ("insert", "insert_missing")


@functools.lru_cache(256)
def _converters(shape: _Shape, dialect: sa.Dialect) -> dict[str, Callable[[Any], Any]]:
    """Find what each column's type does to a value, such as encrypting it."""
    types = {name: shape.table.c[name].type.dialect_impl(dialect) for name in shape.columns}
    return {name: each for name, kind in types.items() if (each := kind.bind_processor(dialect))}


def _in_order(shape: _Shape, row: Row) -> tuple[Any, ...]:
    first, *rest = row.values()
    return (*rest, first) if shape.how == "update" else (first, *rest)


@functools.cache
def _keys(table: sa.Table) -> list[str]:
    return [column.name for column in table.primary_key]


@functools.lru_cache(1024)
def _joined(shapes: tuple[_Shape, ...]) -> str:
    *others, last = (_sql(shape, "%s") for shape in shapes)
    named = ", ".join(f"write_{n} AS ({sql})" for n, sql in enumerate(others))
    return f"WITH {named} {last}" if others else last


@functools.cache
def _sql(shape: _Shape, mark: Literal["?", "%s"]) -> str:
    """Write a statement for SQLite, whose `mark` for a parameter is "?", or for PostgreSQL."""
    table, names = f'"{shape.table.name}"', [f'"{name}"' for name in shape.columns]
    first, *rest = (f"{name} = {mark}" for name in names)
    if shape.how == "update":
        return f"UPDATE {table} SET {', '.join(rest)} WHERE {first}"
    if shape.how == "delete":
        return f"DELETE FROM {table} WHERE {first}"
    columns = ", ".join(names)
    if mark == "?":
        rows = f"VALUES ({', '.join(mark * len(names))})"
    else:
        rows = f"SELECT {columns} FROM json_populate_recordset(NULL::{table}, %s)"
    insert = f"INSERT INTO {table} ({columns}) {rows}"
    if shape.how == "insert":
        return insert
    if shape.how == "insert_missing":
        return f"{insert} ON CONFLICT DO NOTHING"
    keys = [f'"{name}"' for name in _keys(shape.table)]
    new = "{1}.{0} + excluded.{0}" if shape.how == "add" else "excluded.{0}"
    changes = (f"{name} = {new.format(name, table)}" for name in names if name not in keys)
    return f"{insert} ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {', '.join(changes)}"
