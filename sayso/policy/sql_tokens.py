"""Checks on a query's tokens, which do not depend on how the parser interprets them."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import groupby

from sqlglot.tokenizer_core import Token, TokenType

from sayso.policy.sql_dialects import Rules, lower

# Accept only comments that every database ends at the same place. MySQL runs /*! … */, and reads
# --x as two minus signs. Some databases nest comments, and some end a comment at a carriage return.
_SPACE = r"[ \t\r\n]|/\*(?![!+]|M!)(?:(?!/\*|\*/).)*\*/"
_GAP = re.compile(rf"(?:{_SPACE}|--[^\r\n]*(?:\r?\n|\Z))*", re.DOTALL)
_MYSQL_GAP = re.compile(rf"(?:{_SPACE}|--(?:[ \t][^\r\n]*)?(?:\r?\n|\Z))*", re.DOTALL)
# Databases differ on where a variable or an odd number ends, so `$1DELETE` may be two words.
_PLAIN_TOKEN = re.compile(
    r"[^\W\d]\w*(?:[ \t\r\n]+[a-z]+)*|[0-9]+\.?[0-9]*(?:e[+-]?[0-9]+)?|[-+*/%<>=!~^&|?:.,;()[\]]+"
    r"""|[ne]?'.*'|".*"|`.*`|\[.*\]""",
    re.DOTALL,
)
_NUMBERED = re.compile(r"\$[0-9]")
_QUERY_STARTS = ("select", "with", "(", "values", "from")
_OPERATOR = re.compile(r"[-+*/<>=~!@#%^&|?]+")
_CASTS = ("cast", "try_cast")
_BEFORE_TEXT = {
    *("between", "both", "by", "escape", "for", "glob", "ilike", "leading", "like", "placing"),
    *("to", "trailing", "zone"),
}
_KEYWORD_PAIRS = {
    *(("not", word) for word in ("between", "ilike", "like", "materialized")),
    ("as", "materialized"),
}
_BEFORE_A_TYPE = (TokenType.ALIAS, TokenType.DCOLON)


def written(text: str, token: Token) -> str:
    """Return a token as the query spells it, with its quotes and in lower case."""
    return lower(text[token.start : token.end + 1])


def is_before_parenthesis(tokens: Sequence[Token], at: int) -> bool:
    return at + 1 < len(tokens) and tokens[at + 1].token_type == TokenType.L_PAREN


def tokens_are_plain(text: str, tokens: Sequence[Token], rules: Rules) -> bool:
    """Check that the database would cut the text into the same tokens, and that none is barred."""
    gap, at, before = _MYSQL_GAP if rules.name == "mysql" else _GAP, 0, ";"
    for token in tokens:
        word = written(text, token)
        known = _PLAIN_TOKEN.fullmatch(word) or word in rules.operators
        known = known or (rules.name == "postgres" and bool(_NUMBERED.match(text, token.start)))
        runs_on = word[:1].isdigit() and text[token.end + 1 : token.end + 2].isidentifier()
        if not (known and gap.fullmatch(text, at, token.start)) or runs_on:
            return False
        if _loosely(word) in rules.never or (before == "(" and f"({word}" in rules.never):
            return False
        if rules.barred_names.fullmatch(_loosely(token.text)) and word not in rules.table_functions:
            return False
        # The parser drops whatever follows some words, such as ELSE.
        if before == ";" and word not in (";", *_QUERY_STARTS):
            return False
        at, before = token.end + 1, word
    return (
        bool(gap.fullmatch(text, at))
        and (not rules.operators or _operators_are_known(text, tokens, rules))
        and (not rules.types or _types_are_known(text, tokens, rules))
    )


def _loosely(word: str) -> str:
    """Fold a word further than any database does, to compare it with what is barred."""
    return unicodedata.normalize("NFKC", word).casefold()


def _operators_are_known(text: str, tokens: Sequence[Token], rules: Rules) -> bool:
    """Check each run of operator characters. PostgreSQL reads `*~` as a user-defined operator."""
    signs = {
        position
        for token in tokens
        if _OPERATOR.fullmatch(written(text, token))
        for position in range(token.start, token.end + 1)
    }
    for is_operator, positions in groupby(range(len(text)), signs.__contains__):
        run = "".join(text[position] for position in positions)
        # In an operator made only of these characters, PostgreSQL reads a final + or - as the sign
        # of the next operand, as in `a=-1`.
        if re.fullmatch(r"[-+*/<>=]+", run):
            run = run.rstrip("+-") or "+"
        if is_operator and run not in rules.operators:
            return False
    return True


def _types_are_known(text: str, tokens: Sequence[Token], rules: Rules) -> bool:
    """Check the type in each `a::T`, `CAST(a AS T)` and `T 'a'`. A user-defined type runs code."""
    words = [written(text, token) for token in tokens]
    openers = [""]  # The word before each parenthesis that is still open.
    for at, word in enumerate(words):
        before, after = words[at - 1] if at else "", words[at + 1] if at + 1 < len(words) else ""
        last = word.split()[-1]
        is_name = re.search(r'[\w"]$', word) and last not in rules.not_calls | _BEFORE_TEXT
        is_type = before == "::" or (before == "as" and openers[-1] in _CASTS)
        if (is_type or (is_name and after.endswith("'"))) and last not in rules.types:
            return False
        if word == "(":
            openers.append(before)
        elif word == ")" and len(openers) > 1:
            openers.pop()
    return True


def calls_are_known(
    text: str, tokens: Sequence[Token], rules: Rules, aliases: Collection[int], types: set[str]
) -> bool:
    """Check that each name before a `(` is a listed function, a keyword or a type.

    `aliases` has the offsets in `text` of table aliases, such as `t` in `AS t(a)`, which are
    skipped.
    """
    for at, token in enumerate(tokens):
        word, before = written(text, token), tokens[at - 1].token_type if at else None
        is_name = re.search(r"""[\w"'`\]]""", word)
        if not (is_name and is_before_parenthesis(tokens, at)) or token.start in aliases:
            continue
        # A function with a schema may be user-defined, and SQLite reads `:a(…)` as one name.
        if before in (TokenType.DOT, TokenType.COLON):
            return False
        is_type = token.token_type.name in types and before in _BEFORE_A_TYPE
        if is_type or _is_keyword(word, written(text, tokens[at - 1]) if at else ";", rules):
            continue
        # With a space before its parenthesis, MySQL takes `sum` for a stored function's name.
        if rules.name == "mysql" and tokens[at + 1].start != token.end + 1:
            return False
        if word not in rules.functions and word not in rules.table_functions:
            return False
    return True


def _is_keyword(word: str, before: str, rules: Rules) -> bool:
    """Tell whether a word before a `(` is a keyword there, rather than a function's name.

    Some words can be either. `JOIN` is a keyword in `a JOIN (…)`, but a database may read `SELECT
    join(…)` as a call, though the parser does not.
    """
    keywords = rules.not_calls | rules.infix_words
    if word not in rules.infix_words:
        return word.split()[-1] in keywords
    follows_a_value = re.search(r"""[\w"'`\])]$""", before) and before.split()[-1] not in keywords
    return bool(follows_a_value) or (before, word) in _KEYWORD_PAIRS
