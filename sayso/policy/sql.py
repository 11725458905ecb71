"""Whether SQL is only queries. The parser is lenient, so nothing passes that is not listed."""

import logging
import re
import tomllib
from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

MAX_CHARS = 20_000
_MOST_NODES = 15_000
_TABLE = tomllib.loads(files(__package__).joinpath("sql.toml").read_text("utf-8"))
_SYNTAX = frozenset(_TABLE["syntax"].split())
_FUNCTIONS = {
    dialect: frozenset(f"{_TABLE['functions']} {names}".split())
    for dialect, names in _TABLE["dialects"].items()
}
_NEVER = {
    dialect: frozenset(f"{_TABLE['never']} {_TABLE['statement_words'].get(dialect, '')}".split())
    for dialect in _FUNCTIONS
}
DIALECTS = tuple(_FUNCTIONS)

# Only comments that every database ends at the same place. MySQL runs /*! … */, and takes --x for
# two minus signs. Some databases nest comments, and some end one at a carriage return.
_SPACE = r"[ \t\r\n]|/\*(?![!+]|M!)(?:(?!/\*|\*/).)*\*/"
_GAP = re.compile(rf"(?:{_SPACE}|--[^\r\n]*(?:\r?\n|\Z))*", re.DOTALL)
_MYSQL_GAP = re.compile(rf"(?:{_SPACE}|--(?:[ \t][^\r\n]*)?(?:\r?\n|\Z))*", re.DOTALL)
# Databases differ on where a variable or an odd number ends, so `$1DELETE` may be two words.
_PLAIN_TOKEN = re.compile(
    r"[^\W\d]\w*(?:\s+[a-z]+)*|\d+\.?\d*(?:e[+-]?\d+)?|[-+*/%<>=!~^&|?:.,;()[\]]+"
    r"""|[ne]?'.*'|".*"|`.*`|\[.*\]""",
    re.DOTALL,
)
_ONLY_IN = {"postgres": ("#>", "#>>", "@>", "<@")}
_NUMBERED = re.compile(r"\$\d")
_NOT_IN = {"sqlite": "::", "snowflake": "->>"}  # Part of a variable's name, and a second statement.
_QUERY_STARTS = ("select", "with", "(", "values", "from")
# Whether a backslash escapes a quote depends on the server's settings.
_DOUBTFUL = re.compile(r"""\\['"`]|[\0-\x08\x0b\x0c\x0e-\x1f\x85\u2028\u2029]""")
_PLAIN_WORD = re.compile(r"[^\W\d][\w$]*")
_NOT_CALLS = frozenset(_TABLE["not_calls"].split())
_BEFORE_A_TYPE = (TokenType.ALIAS, TokenType.DCOLON)

# It logs the text of statements that it cannot parse, and that may hold secrets.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


@lru_cache(16)  # Several rules usually test the same call.
def only_selects(text: str, dialect: str) -> bool:
    """Tell whether the text is queries alone. Raises `ValueError` for an unknown dialect."""
    if dialect not in DIALECTS:
        raise ValueError(f"its dialect must be one of {', '.join(DIALECTS)}")
    if len(text) > MAX_CHARS or _DOUBTFUL.search(text):
        return False
    reader = Dialect.get_or_raise(dialect)
    try:
        tokens = reader.tokenize(text)
        if not _is_plain(text, tokens, dialect):
            return False
        # It backtracks, and without a limit a short text could keep it busy for hours.
        parsed = reader.parser(max_nodes=min(10 * len(tokens) + 100, _MOST_NODES)).parse(
            tokens, text
        )
    except (SqlglotError, RecursionError, ValueError, LookupError, AttributeError, TypeError):
        return False  # On odd input the parser also fails in ways of its own.
    statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    nodes = [node for statement in statements for node in statement.walk()]
    return (
        bool(statements)
        and all(isinstance(statement, exp.Query | exp.Values) for statement in statements)
        and all(_is_harmless(node, text, dialect) for node in nodes)
        and _calls_are_known(text, tokens, nodes, dialect)
        and not (dialect == "postgres" and _may_call_as_a_column(nodes))
    )


def _is_plain(text: str, tokens: Sequence[Token], dialect: str) -> bool:
    """Check that the database would cut the text into the same tokens, and that none is barred."""
    gap, at, before = _MYSQL_GAP if dialect == "mysql" else _GAP, 0, ";"
    for token in tokens:
        written = text[token.start : token.end + 1].lower()
        known = _PLAIN_TOKEN.fullmatch(written) or written in _ONLY_IN.get(dialect, ())
        known = known or (dialect == "postgres" and bool(_NUMBERED.match(text, token.start)))
        runs_on = written[:1].isdigit() and text[token.end + 1 : token.end + 2].isidentifier()
        if not (known and gap.fullmatch(text, at, token.start)) or runs_on:
            return False
        if written in _NEVER[dialect] or written == _NOT_IN.get(dialect):
            return False
        # The parser drops whatever follows some words, such as ELSE.
        if before == ";" and written not in (";", *_QUERY_STARTS):
            return False
        at, before = token.end + 1, written
    return bool(gap.fullmatch(text, at))


def _may_call_as_a_column(nodes: Sequence[exp.Expr]) -> bool:
    """Look for a call written as a column: in PostgreSQL, `g.f FROM abs(9) g` calls `f(g)`."""
    qualified = [n for n in nodes if isinstance(n, exp.Column) and n.table and not n.is_star]
    for node in nodes:
        is_table = isinstance(node, exp.Table | exp.Lateral)
        if isinstance(node, exp.Unnest) or (
            is_table and not isinstance(node.this, exp.Identifier | exp.Subquery | exp.Unnest)
        ):
            named = node.parent if isinstance(node.parent, exp.Lateral) else node
            alias = (node.alias or named.alias).lower()
            # The functions over JSON return the first two.
            columns = ["key", "value", *node.alias_column_names, *named.alias_column_names]
            if any(alias in ("", c.table.lower()) for c in qualified if c.name not in columns):
                return True
    return False


def _is_harmless(node: exp.Expr, text: str, dialect: str) -> bool:
    if isinstance(node, exp.Column) and node.name.lower() == "nextval":
        return False  # In quotes too, this is how Snowflake advances a sequence.
    # Some take a name such as 'https://host/a.csv' for a file, and SQLite runs pragma_optimize.
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier | exp.Literal):
        odd = r"[/:\\]|^pragma_" + r"|\." * (dialect == "duckdb")
        return not any(re.search(odd, part.name, re.IGNORECASE) for part in node.parts)
    if isinstance(node, exp.DataType) and node.this == exp.DType.USERDEFINED:
        return False  # A cast to it calls its owner's code.
    if type(node).__name__ in _SYNTAX:
        return True
    if not isinstance(node, exp.Func) or isinstance(node, exp.NextValueFor):
        return False
    # The parser maps many names to one class, so a function is judged by how it was written. It
    # notes that for most, and `_calls_are_known` finds the rest.
    start, end = node.meta.get("start"), node.meta.get("end")
    if start is None or end is None:
        return not isinstance(node, exp.Anonymous) or node.name.lower() in _FUNCTIONS[dialect]
    return text[start : end + 1].lower() in _FUNCTIONS[dialect]


def _calls_are_known(
    text: str, tokens: Sequence[Token], nodes: Sequence[exp.Expr], dialect: str
) -> bool:
    """Check each name that stands before a parenthesis."""
    # In `WITH t(a) AS …` and `… AS t(a)`, the name is a table's.
    aliases = {n.this.meta.get("start") for n in nodes if isinstance(n, exp.TableAlias) and n.this}
    types = {node.this.name for node in nodes if isinstance(node, exp.DataType)}
    for at, token in enumerate(tokens):
        written = text[token.start : token.end + 1].lower()
        before = tokens[at - 1].token_type if at else None
        is_call = at + 1 < len(tokens) and tokens[at + 1].token_type == TokenType.L_PAREN
        if not is_call or token.start in aliases or not re.search(r"""[\w"'`\]]""", written):
            continue
        # A function of some schema is somebody's own, and to SQLite `:a(…)` is one name.
        if before in (TokenType.DOT, TokenType.COLON):
            return False
        is_type = token.token_type.name in types and before in _BEFORE_A_TYPE
        last = written.split()[-1]
        is_known = last in _NOT_CALLS or written in _FUNCTIONS[dialect] or is_type
        if not (is_known and _PLAIN_WORD.fullmatch(last)):
            return False
    return True
