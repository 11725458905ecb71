"""What each SQL dialect accepts in a query, as `sql.toml` lists it."""

import re
import string
import tomllib
from dataclasses import dataclass
from importlib.resources import files

_TABLE = tomllib.loads(files(__package__).joinpath("sql.toml").read_text("utf-8"))
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)

SYNTAX = frozenset(_TABLE["syntax"].split())


@dataclass(frozen=True)
class Rules:
    """One dialect's lists, with those that all dialects share. `sql.toml` describes each."""

    name: str
    functions: frozenset[str]
    table_functions: frozenset[str]
    own_grammar: frozenset[str]
    not_calls: frozenset[str]
    infix_words: frozenset[str]
    never: frozenset[str]
    types: frozenset[str]
    operators: frozenset[str]
    file_suffixes: frozenset[str]
    barred_names: re.Pattern[str]


def _rules(name: str) -> Rules:
    def words(key: str) -> frozenset[str]:
        shared, own = _TABLE["all"].get(key, ""), _TABLE["dialects"][name].get(key, "")
        return frozenset(f"{shared} {own}".split())

    lists = {key: words(key) for key in Rules.__annotations__.keys() - {"name", "barred_names"}}
    return Rules(name, barred_names=re.compile("|".join(words("barred_names")), re.DOTALL), **lists)


RULES = {name: _rules(name) for name in _TABLE["dialects"]}


def lower(word: str) -> str:
    """Fold a word as databases do. Python's own `lower` would turn the Kelvin sign into a k."""
    return word.translate(_ASCII_LOWER)
