"""Whether a script for sed, awk, jq or printf only prints its input.

Each language can also write, run a command or print the environment.
"""

import re
from collections.abc import Callable

# No possessive quantifiers here: early releases of Python 3.11 match them wrongly.


def _regex(end: str) -> str:
    """Return a pattern for a regular expression in a sed script, up to the delimiter `end`.

    A delimiter inside `[…]` is not accepted, because versions of sed disagree about its meaning.
    """
    inside = rf"(?:\[:[a-z]+:\]|\[(?![:.=])|\\(?!{end})[^]\n[]|(?!{end})[^]\\\n[])"
    brackets = rf"\[(?:\^|(?!\^))(?:\]|(?!\])){inside}*\]"
    return rf"(?:\\[^\n]|{brackets}|(?!{end})[^\\\n[])*"


_ADDRESS = rf"(?:\d+(?:~\d+)?|\$|/{_regex('/')}/I?)"
_WHERE = rf"(?:{_ADDRESS}(?: *, *(?:{_ADDRESS}|[+~]\d+))? *)?(?:! *)?"
_SUBSTITUTION = (
    rf"s(?P<end>[/|#,:@!%_]){_regex('(?P=end)')}(?P=end)"
    r"(?:\\.|(?!(?P=end))[^\\\n])*(?P=end)[gpiI\d]*"
)
_PRINTING = rf"\{{|(?:[}}=dDgGhHlnNpPx]|[qQ]\d*|{_SUBSTITUTION}) *(?:[;\n]|(?=\}})|\Z)"
_ADDING = r"[aic](?! *\\\\)(?:\\.|[^\\\n])*(?:\n|\Z)|[rw] [^\n]*"
_SED_PRINTS, _SED_EDITS = (
    re.compile(rf"[ \t\n;]+|{_WHERE}(?:{commands})", re.DOTALL | re.ASCII)
    for commands in (_PRINTING, f"{_PRINTING}|{_ADDING}")
)
# ARGV and SYMTAB can name a new file to read, and gawk takes /inet/… as a connection.
_AWK_ACTS = re.compile(r"system|getline|extension|ARGV|SYMTAB|ENVIRON|@|\\\r?\n")
# `>` and `|` redirect only in a print statement, so the text before the first `print` is safe.
_AWK_REDIRECTS = re.compile(r">(?!=)|(?<!\|)\|(?!\|)")
# After a dot or a quote, `env` is only a key. A module could hold code that the line does not show.
_JQ_ACTS = re.compile(r'(?<![\w."])(?:env|ENV|import|include|modulemeta)\b', re.ASCII)
# Bash's %n assigns to a variable, and zsh evaluates the values for numeric formats as arithmetic.
_FORMAT = re.compile(r"(?:[^%]|%[-\d.]*[sbq%])*", re.DOTALL)


def _is_made_of(commands: re.Pattern[str], script: str) -> bool:
    at = 0
    while at < len(script):
        if not (command := commands.match(script, at)):
            return False
        at = command.end()
    return True


def sed_starts_nothing(script: str) -> bool:
    """Tell whether a sed script surely runs no command, as GNU's `e` does. It may still write."""
    return _is_made_of(_SED_EDITS, script)


def _awk_only_prints(script: str) -> bool:
    return not (_AWK_ACTS.search(script) or _AWK_REDIRECTS.search(script.partition("print")[2]))


ONLY_PRINTS: dict[str, Callable[[str], bool]] = {
    "sed": lambda script: _is_made_of(_SED_PRINTS, script),
    "awk": _awk_only_prints,
    "jq": lambda script: not _JQ_ACTS.search(script),
    "printf": lambda script: bool(_FORMAT.fullmatch(script)),
}
