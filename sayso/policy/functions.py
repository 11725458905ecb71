"""The CEL environment, and the functions that Sayso adds to it."""

import math
from collections.abc import Callable
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]
from cel_expr_python.ext import ext_optional, ext_strings  # type: ignore[import-untyped]

from sayso.policy import comparing, paths, shell

TEXT_VARIABLES = ("tool", "agent", "server", "started_by", "end_user")
OURS = "sayso: "
"""The prefix of the errors raised here, none of which quotes a value.

The CEL library turns an exception into text, so `conditions.py` recognises them by this prefix.
"""

EQUALS, DIFFERS, ONE_OF, FINITE = "sayso_equals", "sayso_differs", "sayso_one_of", "sayso_finite"
AMONG, KEY = "sayso_among", "sayso_key"


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise ValueError(f"{OURS}double() gave a number that is not finite")
    return number


def _under(path: str, folder: str) -> bool:
    """Implement `path.under(folder)`, which may also be written `under(path, folder)`."""
    answer = paths.under(path, folder)
    if answer is None:
        raise ValueError(
            f"{OURS}under() cannot tell where the path leads: it starts from another root, "
            "climbs out with '..', has a variable, wildcard or escape that a tool may expand, "
            "or depends on letter case or backslashes"
        )
    return answer


def _only_selects(text: str, dialect: str) -> bool:
    from sayso.policy import sql  # Its parser takes a tenth of a second to import.

    return sql.only_selects(text, dialect)


def _with_texts(name: str, test: Callable[..., bool]) -> Callable[..., bool]:
    """Wrap a function such as `onlyRuns`, so that a bad list or dialect gives a readable error.

    The function's `ValueError` gets the prefix `OURS`. Without that, `conditions.py` would replace
    its message with a general one.
    """

    def tested(text: str, given: Any, *more: Any) -> bool:
        try:
            if isinstance(given, list) and not all(isinstance(each, str) for each in given):
                raise ValueError("each entry must be text")
            return test(text, given, *more)
        except ValueError as error:
            raise ValueError(f"{OURS}in {name}(), {error}") from None

    return tested


def _declare(
    name: str,
    function: Callable[..., Any],
    parameters: list[cel.Type],
    result: cel.Type = cel.Type.BOOL,
    as_method: bool = False,
) -> cel.FunctionDecl:
    overloads = [
        cel.Overload(f"{name}_{member}", result, parameters, is_member=member, impl=function)
        for member in {False, as_method}
    ]
    return cel.FunctionDecl(name, overloads)


_TEXT, _ANY = cel.Type.STRING, cel.Type.DYN
_TEXTS = cel.Type.List(_TEXT)
SHELL_LISTS: dict[str, Callable[..., bool]] = {
    "onlyRuns": shell.only_runs,
    "onlyReadsOrRuns": shell.only_reads_or_runs,
    "mayRun": shell.may_run,
}
PARSING = ("onlyReads", *SHELL_LISTS, "onlySelects")
WITH_FOLDER = {name: f"sayso_{name}" for name in ("onlyReads", "onlyRuns", "onlyReadsOrRuns")}
"""Maps each shell function to its internal variant, which also takes the starting folder."""
_FUNCTIONS = [
    _declare(WITH_FOLDER["onlyReads"], shell.only_reads, [_TEXT, _TEXT], as_method=True),
    *(
        _declare(
            WITH_FOLDER[name],
            _with_texts(name, SHELL_LISTS[name]),
            [_TEXT, _TEXTS, _TEXT],
            as_method=True,
        )
        for name in ("onlyRuns", "onlyReadsOrRuns")
    ),
    _declare("onlyReads", shell.only_reads, [_TEXT], as_method=True),
    *(
        _declare(name, _with_texts(name, test), [_TEXT, _TEXTS], as_method=True)
        for name, test in SHELL_LISTS.items()
    ),
    _declare("onlySelects", _with_texts("onlySelects", _only_selects), [_TEXT] * 2, as_method=True),
    _declare("under", _under, [_TEXT, _TEXT], as_method=True),
    _declare(EQUALS, comparing.equals, [_ANY, _ANY]),
    _declare(DIFFERS, comparing.differs, [_ANY, _ANY]),
    _declare(ONE_OF, comparing.one_of, [_ANY, cel.Type.List(_ANY)]),
    _declare(AMONG, comparing.among, [_ANY, _ANY]),
    _declare(KEY, comparing.key_of, [_ANY, _ANY], _ANY),
    _declare(FINITE, _finite, [cel.Type.DOUBLE], cel.Type.DOUBLE),
]

ENVIRONMENT = cel.NewEnv(
    variables={
        **dict.fromkeys(("args", "context", "facts"), cel.Type.Map(_TEXT, _ANY)),
        **dict.fromkeys(TEXT_VARIABLES, _TEXT),
    },
    extensions=[
        ext_strings.ExtStrings(),
        ext_optional.ExtOptional(),
        cel.CelExtension("sayso", functions=_FUNCTIONS),
    ],
)
