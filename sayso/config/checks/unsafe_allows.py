"""Finding allow rules that test a shell command or a query as plain text."""

import re

from sayso.config.checks.problems import Problems
from sayso.core.wording.layouts import COMMAND_KEYS, SQL_KEYS
from sayso.policy.conditions import condition
from sayso.policy.rules import Rule

_STRICT = ("onlyReads", "onlyRuns", "onlyReadsOrRuns", "onlySelects")


def find(rule: Rule) -> Problems:
    """Warn of `startsWith` and the like on a command or SQL: a second statement would pass too."""
    if rule.effect != "allow" or not rule.when:
        return
    tree = condition(rule.when).tree
    parsed = {path for _, path, _ in tree.text_tests(*_STRICT, required=True)}
    for function, path, text in tree.text_tests("startsWith", "endsWith", "contains", "matches"):
        kind = path[-1].lower()
        if path in parsed or not (kind in COMMAND_KEYS or _is_sql(kind, text)):
            continue
        if function == "matches" and not _is_loose(text or ""):
            continue
        name = ".".join(("args", *path))
        how = "a pattern that lets any text through" if function == "matches" else function
        if kind in COMMAND_KEYS:
            risk = "one with `&& rm -rf x` in it can pass too"
            better = f"{name}.onlyReads() or {name}.onlyRuns([...])"
        else:
            risk, better = "`SELECT 1; DELETE ...` can pass too", f"{name}.onlySelects(DIALECT)"
        yield ("when",), f"matches {name} by {how}, so {risk}. Write {better}."
        return


def _is_sql(key: str, text: str | None) -> bool:
    # An argument named `query` is often search text. Take it for SQL only if the rule tests it for
    # "select".
    return key in SQL_KEYS and (key != "query" or "select" in (text or "").lower())


def _is_loose(pattern: str) -> bool:
    """Tell whether a regular expression could match text with an extra command or statement in it.

    It could if it has a wildcard such as `.*`, or if any alternative lacks its `^` or `$`.
    """
    # Strip leading flags, except `m`. With `m`, `$` matches at any line's end, so is no anchor.
    body = re.sub(r"^\(\?[isU]+\)", "", pattern)
    if re.search(r"(?<!\\)(\.|\\S)[*+]", body):
        return True
    bare, count = re.sub(r"\\[^Az]|\[(?:\\.|[^]])*\]", "x", body), 1
    while count:
        bare, count = re.subn(r"\([^()]*\)", "x", bare)
    return not all(re.fullmatch(r"(\^|\\A).*(\$|\\z)", each, re.DOTALL) for each in bare.split("|"))
