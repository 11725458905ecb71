"""Whether SQL is only queries. The parser is lenient, so nothing passes that is not listed."""

import logging
import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib.resources import files

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

MAX_CHARS = 100_000
_TABLE = tomllib.loads(files(__package__).joinpath("sql.toml").read_text("utf-8"))
_SYNTAX = frozenset(_TABLE["syntax"].split())
_FUNCTIONS = {
    dialect: frozenset(f"{_TABLE['functions']} {names}".split())
    for dialect, names in _TABLE["dialects"].items()
}
_STATEMENT_WORDS = {dialect: set(w.split()) for dialect, w in _TABLE["statement_words"].items()}
DIALECTS = tuple(_FUNCTIONS)

# Only comments that every database ends at the same place. MySQL runs /*! … */, and takes --x for
# two minus signs. Some databases nest comments, and some end one at a carriage return.
_GAP = re.compile(
    r"(?:[ \t\r\n]|--(?:[ \t][^\r\n]*)?(?:\r?\n|\Z)|/\*(?![!+]|M!)(?:(?!/\*|\*/).)*\*/)*", re.S
)
# Whether a backslash escapes a quote depends on the server's settings.
_DOUBTFUL = re.compile(r"""\\['"`]|[\0-\x08\x0b\x0c\x0e-\x1f\x85\u2028\u2029]""")
_PLAIN_WORD = re.compile(r"[^\W\d][\w$]*")
_NOT_CALLS = frozenset(_TABLE["not_calls"].split())
_BEFORE_A_TYPE = (TokenType.ALIAS, TokenType.DCOLON)

# It logs the text of statements that it cannot parse, and that may hold secrets.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


def check_dialect(dialect: str) -> None:
    if dialect not in DIALECTS:
        raise ValueError(f"its dialect must be one of {', '.join(DIALECTS)}")


@lru_cache(16)  # Several rules usually test the same call.
def only_selects(text: str, dialect: str) -> bool:
    """Tell whether the text is queries alone. Raises `ValueError` for an unknown dialect."""
    check_dialect(dialect)
    if len(text) > MAX_CHARS or _DOUBTFUL.search(text):
        return False
    reader = Dialect.get_or_raise(dialect)
    try:
        tokens = reader.tokenize(text)
        if not all(_GAP.fullmatch(gap) for gap in _gaps(text, tokens)):
            return False
        parsed = reader.parser().parse(tokens, text)
    except (SqlglotError, RecursionError, ValueError, LookupError, AttributeError, TypeError):
        return False  # On odd input the parser also fails in ways of its own.
    statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    nodes = [node for statement in statements for node in statement.walk()]
    return (
        bool(statements)
        and all(isinstance(statement, exp.Query | exp.Values) for statement in statements)
        and all(_is_harmless(node, text, dialect) for node in nodes)
        and _words_are_known(text, tokens, nodes, dialect)
    )


def _gaps(text: str, tokens: Sequence[Token]) -> Iterator[str]:
    at = 0
    for token in tokens:
        yield text[at : token.start]
        at = token.end + 1
    yield text[at:]


def _is_harmless(node: exp.Expr, text: str, dialect: str) -> bool:
    if isinstance(node, exp.Column) and node.table and node.name.lower() == "nextval":
        return False  # This is how Oracle and Snowflake advance a sequence.
    if isinstance(node, exp.Parameter) and dialect == "tsql" and node.arg_key == "this":
        return False  # `SELECT @a = 1` assigns.
    if isinstance(node, exp.Table) and dialect == "duckdb":
        # It takes a name such as 'https://host/x.csv' as a file to fetch.
        return not any(re.search(r"[/:.\\]", part.name) for part in node.parts)
    if isinstance(node, exp.Table) and dialect == "oracle" and "@" in node.name:
        return False  # A link to another database.
    if isinstance(node, exp.DataType) and node.this == exp.DType.USERDEFINED:
        return False  # A cast to it calls its owner's code.
    if type(node).__name__ in _SYNTAX:
        return True
    if not isinstance(node, exp.Func) or isinstance(node, exp.NextValueFor):
        return False
    # The parser maps many names to one class, so a function is judged by how it was written. It
    # notes that for most, and `_words_are_known` finds the rest.
    start, end = node.meta.get("start"), node.meta.get("end")
    if start is None or end is None:
        return not isinstance(node, exp.Anonymous) or node.name.lower() in _FUNCTIONS[dialect]
    return text[start : end + 1].lower() in _FUNCTIONS[dialect]


def _words_are_known(
    text: str, tokens: Sequence[Token], nodes: Sequence[exp.Expr], dialect: str
) -> bool:
    """Check each name that stands before a parenthesis, and that no word starts a statement."""
    # In `WITH t(a) AS …` and `… AS t(a)`, the name is a table's.
    aliases = {n.this.meta.get("start") for n in nodes if isinstance(n, exp.TableAlias) and n.this}
    types = {node.this.name for node in nodes if isinstance(node, exp.DataType)}
    for at, token in enumerate(tokens):
        written = text[token.start : token.end + 1].lower()
        if written in _STATEMENT_WORDS.get(dialect, ()):
            return False
        before = tokens[at - 1].token_type if at else None
        is_call = at + 1 < len(tokens) and tokens[at + 1].token_type == TokenType.L_PAREN
        if not is_call or token.start in aliases or not re.search(r"""[\w"'`\]]""", written):
            continue
        if before == TokenType.DOT:  # A function of some schema is somebody's own.
            return False
        is_type = token.token_type.name in types and before in _BEFORE_A_TYPE
        last = written.split()[-1]
        is_known = last in _NOT_CALLS or written in _FUNCTIONS[dialect] or is_type
        if not (is_known and _PLAIN_WORD.fullmatch(last)):
            return False
    return True
