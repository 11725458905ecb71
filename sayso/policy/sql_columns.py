"""Finding function calls that look like columns. In PostgreSQL, `g.f` can mean `f(g)`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from sayso.policy.sql_dialects import lower

_NAME_BYTES = 63
_MOST_TABLES = 100  # The work grows with the number of tables times that of columns.
# Functions that need no parentheses, even in FROM.
_KEYWORD_FUNCTIONS = {
    *("current_catalog", "current_date", "current_role", "current_schema", "current_time"),
    *("current_timestamp", "current_user", "localtime", "localtimestamp", "session_user"),
    *("system_user", "user"),
}
_OWN_COLUMNS = {
    f"{kind}_{function}{text}": columns
    for kind in ("json", "jsonb")
    for function, columns in (("each", ["key", "value"]), ("array_elements", ["value"]))
    for text in ("", "_text")
}


@dataclass
class _Source:
    """An item of a FROM clause."""

    name: str | None
    """None for a function with no alias. Any qualifier is assumed to refer to it."""
    columns: list[str] | None
    """None if only the database knows them, as for a table."""
    is_function: bool
    select: exp.Expr | None


def may_call_as_a_column(nodes: Sequence[exp.Expr]) -> bool:
    """Tell whether PostgreSQL might read some `a.b` in a query as the function call `b(a)`.

    It does so if `a` has no column `b`. A real table is assumed to have the column. If `a` is a
    function's result, the query must name its columns, as in `SELECT g.f FROM unnest(a) g(f)`.
    """
    if sum(isinstance(node, exp.Table) for node in nodes) > _MOST_TABLES:
        return True
    ctes = {_folded(n.args["alias"].this): n for n in nodes if isinstance(n, exp.CTE)}
    sources = [source for node in nodes if (source := _source(node, ctes))]
    columns = {
        (_folded(node.args["table"]), _folded(node.this), id(node.parent_select)): node
        for node in nodes
        if isinstance(node, exp.Column) and node.table and not node.is_star
    }
    for (qualifier, name, _), column in columns.items():
        meant = _meant_by(qualifier, column, sources)
        if not meant or any(s.columns is not None and name not in s.columns for s in meant):
            return True
    return False


def _meant_by(qualifier: str, column: exp.Column, sources: Sequence[_Source]) -> list[_Source]:
    """Find the FROM items that the `a` of a column `a.b` may refer to.

    These are the items of that name in the nearest enclosing SELECT that has any, and the functions
    of that name in every SELECT. Functions count everywhere, because PostgreSQL can pass a
    function's value to any function of one argument.
    """
    # With some encodings the server also folds letters that are not ASCII.
    named = [s for s in sources if s.name is None or s.name.casefold() == qualifier.casefold()]
    selects = (outer for outer in _ancestors(column) if isinstance(outer, exp.Select))
    levels = ([source for source in named if source.select is outer] for outer in selects)
    return next(filter(None, levels), []) + [source for source in named if source.is_function]


def _source(node: exp.Expr, ctes: dict[str, exp.CTE]) -> _Source | None:
    if isinstance(node.parent, exp.Lateral) and node.arg_key == "this":
        return None  # The alias is on the parent.
    if isinstance(node, exp.Table | exp.Lateral):
        inner = node.this
    elif isinstance(node, exp.Subquery | exp.Values) or (
        isinstance(node, exp.Unnest) and isinstance(node.parent, exp.From | exp.Join | exp.Subquery)
    ):
        inner = node
    else:
        return None
    alias = node.args.get("alias")
    name = _folded(alias.this) if alias and alias.this else None
    given = [_folded(column) for column in alias.columns] if alias else []
    if isinstance(inner, exp.Subquery | exp.Values):
        return _Source(name or "", _renamed(_columns(inner), given), False, node.parent_select)
    if isinstance(node, exp.Table) and _is_table_name(inner, node):
        table = _folded(inner)
        cte, own = None if node.db else ctes.get(table), None
        # Inside its own body, a CTE's name usually means the table that it hides.
        if cte and not any(outer is cte for outer in _ancestors(node)):
            own = _renamed(_columns(cte.this), list(map(_folded, cte.args["alias"].columns)))
        return _Source(name or table, _renamed(own, given), False, node.parent_select)
    if isinstance(inner, exp.Unnest) and isinstance(inner.args.get("offset"), exp.Identifier):
        given.append(_folded(inner.args["offset"]))  # The parser moves the last alias there.
    function = function_name(inner)
    own = [name or ""] if function == "generate_series" else _OWN_COLUMNS.get(function, [])
    return _Source(name, _renamed(own, given), True, node.parent_select)


def _is_table_name(name: exp.Expr | None, table: exp.Table) -> bool:
    return isinstance(name, exp.Identifier) and bool(
        name.quoted or table.db or lower(name.name) not in _KEYWORD_FUNCTIONS
    )


def _columns(query: exp.Expr) -> list[str] | None:
    """Name the columns of a subquery, or return None if they come from a table."""
    while isinstance(query, exp.Subquery | exp.SetOperation):
        query = query.this
    if isinstance(query, exp.Values):
        return [f"column{n + 1}" for n in range(len(query.expressions[0].expressions))]
    if not isinstance(query, exp.Select) or any(each.is_star for each in query.selects):
        return None
    return [_column_name(each) for each in query.selects]


def _column_name(value: exp.Expr) -> str:
    while isinstance(value, exp.Cast | exp.Paren | exp.Window | exp.Filter):
        value = value.this
    if isinstance(value, exp.Alias | exp.Column):
        return _folded(value.args.get("alias") or value.this)
    return function_name(value)


def _renamed(columns: list[str] | None, given: list[str]) -> list[str] | None:
    return None if columns is None else given + columns[len(given) :]


def function_name(node: exp.Expr | None) -> str:
    return lower(node.name).rstrip() if isinstance(node, exp.Anonymous) else ""


def _folded(identifier: exp.Expr) -> str:
    """Return a name as PostgreSQL stores it: lower case unless quoted, and cut at 63 bytes."""
    quoted = identifier.args.get("quoted")
    name = identifier.name if quoted else lower(identifier.name).rstrip()
    return name.encode()[:_NAME_BYTES].decode(errors="ignore")


def _ancestors(node: exp.Expr) -> Iterator[exp.Expr]:
    while node.parent:
        node = node.parent
        yield node
