"""`onlySelects`: whether SQL only reads. The parser is lenient, so only listed syntax passes."""

import logging
import re
from collections.abc import Sequence
from functools import lru_cache

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token

from sayso.policy.sql_columns import function_name, may_call_as_a_column
from sayso.policy.sql_dialects import RULES, SYNTAX, Rules, lower
from sayso.policy.sql_tokens import (
    calls_are_known,
    is_before_parenthesis,
    tokens_are_plain,
    written,
)

MAX_CHARS = 20_000
_MOST_NODES = 15_000
DIALECTS = tuple(RULES)

# Text that the parser and the database might read differently, and that is therefore refused.
# Whether a backslash escapes a quote depends on the server's settings. PostgreSQL's U&"…" spells a
# name in escapes, and the parser takes it for an operator.
_AMBIGUOUS = re.compile(
    r"""\\['"`]|\b[uU]&['"]|[\0-\x08\x0b\x0c\x0e-\x1f\x85\u2028\u2029\ud800-\udfff]"""
)

# sqlglot logs the text of statements that it cannot parse, which may hold secrets.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


@lru_cache(16)  # Several rules usually test the same call.
def only_selects(text: str, dialect: str) -> bool:
    """Tell whether the text holds only queries. Raises `ValueError` for an unknown dialect."""
    if dialect not in DIALECTS:
        raise ValueError(f"its dialect must be one of {', '.join(DIALECTS)}")
    if len(text) > MAX_CHARS or _AMBIGUOUS.search(text):
        return False
    try:
        return _only_selects(text, RULES[dialect])
    except (SqlglotError, RecursionError, ValueError, LookupError, AttributeError, TypeError):
        return False  # On odd input the parser also raises built-in exceptions.


def _only_selects(text: str, rules: Rules) -> bool:
    reader = Dialect.get_or_raise(rules.name)
    tokens = reader.tokenize(text)
    if not tokens_are_plain(text, tokens, rules):
        return False
    _hide_function_names(text, tokens, rules)
    # The parser backtracks, so without a limit a short text could keep it busy for hours.
    parser = reader.parser(max_nodes=min(10 * len(tokens) + 100, _MOST_NODES))
    parsed = parser.parse(tokens, text)
    statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    nodes = [node for statement in statements for node in statement.walk()]
    # In `WITH t(a) AS …` and `… AS t(a)`, the name before the parenthesis is not a function.
    aliases = {n.this.meta.get("start") for n in nodes if isinstance(n, exp.TableAlias) and n.this}
    types = {node.this.name for node in nodes if type(node) is exp.DataType}
    return (
        bool(statements)
        and all(isinstance(statement, exp.Query | exp.Values) for statement in statements)
        and all(_is_harmless(node, text, rules) for node in nodes)
        and not _takes_a_call_for_a_column(tokens, nodes)
        and calls_are_known(text, tokens, rules, aliases, types)
        and not (rules.name == "postgres" and may_call_as_a_column(nodes))
    )


def _hide_function_names(text: str, tokens: Sequence[Token], rules: Rules) -> None:
    """Add a space to each listed function's name, so that the parser keeps the call as written.

    The parser rewrites calls to functions that it knows, and drops some of their arguments, even
    subqueries.
    """
    listed = (rules.functions | rules.table_functions) - rules.own_grammar
    for at, token in enumerate(tokens):
        if is_before_parenthesis(tokens, at) and written(text, token) in listed:
            token.text += " "


def _takes_a_call_for_a_column(tokens: Sequence[Token], nodes: Sequence[exp.Expr]) -> bool:
    """Detect a misparse: in `BETWEEN cube(1) AND 2`, the parser takes `cube` for a column."""
    calls = {token.start for at, token in enumerate(tokens) if is_before_parenthesis(tokens, at)}
    return any(isinstance(n, exp.Column) and n.this.meta.get("start") in calls for n in nodes)


def _is_harmless(node: exp.Expr, text: str, rules: Rules) -> bool:
    # In MySQL, `any` can name a stored function.
    if isinstance(node, exp.Any) and rules.name == "mysql":
        return isinstance(node.parent, exp.Predicate) and isinstance(node.this, exp.Query)
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier | exp.Literal):
        # The database may read `FROM a f(x)` as a keyword and a call, or in T-SQL as a locking
        # hint.
        return not (node.alias_column_names or _may_be_a_file(node, rules))
    if isinstance(node, exp.DataType) and node.this == exp.DType.USERDEFINED:
        return False  # A cast to a user-defined type runs user-defined code.
    start, end = node.meta.get("start"), node.meta.get("end")
    is_call = start is not None and isinstance(node, exp.Binary)  # Such as `like(a, b)`.
    if type(node).__name__ in SYNTAX and not is_call:
        return True
    if not (is_call or isinstance(node, exp.Func)):
        return False
    if isinstance(node, exp.Anonymous):
        name = function_name(node)
    elif start is not None and end is not None:
        name = lower(text[start : end + 1])
    else:  # An operator or a keyword that the parser models as a function.
        return not isinstance(node, exp.NextValueFor)
    # Except in PostgreSQL, the functions in FROM are a different set from those in SELECT.
    is_table = isinstance(node.parent, exp.Table | exp.Lateral) or node.arg_key == "field"
    if is_table and rules.name != "postgres":
        return name in rules.table_functions
    return name in rules.functions


def _may_be_a_file(table: exp.Table, rules: Rules) -> bool:
    """Tell whether a table's name could be a path or a URL. DuckDB reads `FROM a.csv` as a file."""
    parts = [part.name for part in table.parts]
    odd = r"[/:\\.?*]" if rules.file_suffixes else r"[/:\\]"
    if rules.file_suffixes:  # DuckDB also joins a string to another on the next line.
        parts.append(table.alias if re.search(odd, table.alias) else "")
    return any(re.search(odd, part) for part in parts) or any(
        part.casefold() in rules.file_suffixes for part in parts[1:]
    )
