"""The conditions worth trying for one tool, given its earlier decisions."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sayso.core.requests.precedents import Precedent
from sayso.core.wording.layouts import COMMAND_KEYS, SQL_KEYS, looks_like_sql
from sayso.policy import shell
from sayso.policy.bounds import argument
from sayso.policy.shell.lines import parse
from sayso.policy.shell.programs import CHECKS, MILD, READERS, name_of, starts_with
from sayso.policy.suggesting.ranges import ranges_around

_READING = {"get", "list", "find", "search", "read", "show", "describe", "lookup", "look", "count"}
_READING |= {"view", "grep", "glob", "calculate"}
_NOT_ONLY = {"and", "or", "then", "replace", "delete", "remove", "create", "update", "set", "send"}
_SHELLS = {"bash", "sh", "shell", "terminal"}
_RUNNING = _SHELLS | {
    "run",
    "exec",
    "execute",
    "eval",
    "python",
    "code",
    "script",
    "sql",
    "program",
}
_DIALECTS = ("postgres", "mysql", "sqlite", "tsql")
_LEAST_REPEATS = 3


@dataclass(frozen=True)
class Candidate:
    """A condition that might make a good allow rule.

    With `when=None`, the rule allows every call.
    """

    kind: str
    """A word for the rule's name."""
    when: str | None
    reads: bool = False
    """Whether the calls appear only to read, so that fewer approvals are needed as evidence."""
    caution: str = ""
    firm: str | None = None
    """If set, this part of `when` must exclude every refused call without help from the rest."""


def for_tool(earlier: Sequence[Precedent]) -> Iterator[Candidate]:
    """Yield the candidates for one tool, judging by its name and its earlier calls."""
    words = _words(earlier[0].call.tool)
    texts = Counter(k for p in earlier for k, v in p.call.arguments.items() if isinstance(v, str))
    keys = {key for each in earlier for key in each.call.arguments}
    commands = [key for key in texts if key in COMMAND_KEYS]
    if not commands and _SHELLS.intersection(words) and len(texts) == 1:
        commands = list(texts)
    queries = [
        key
        for key in texts
        if key == "sql" or (key in SQL_KEYS and any(map(looks_like_sql, _texts(earlier, key))))
    ]
    runs_code = _RUNNING.intersection([*words, *keys])
    if commands:
        yield from _for_commands(earlier, commands[0])
    elif queries:
        yield from _for_queries(earlier, queries[0])
    elif _reads(words) and runs_code <= {"code"} and all(each.approved for each in earlier):
        yield Candidate(
            "reads", None, True, "Only its name says that it reads. Check that it does."
        )
    elif keys.isdisjoint((*COMMAND_KEYS, "code", "script")):
        approved = [each for each in earlier if each.approved]
        found = ranges_around(approved, [each for each in earlier if not each.approved])
        # Earlier approvals of code say nothing about the next piece of code.
        if found and not (runs_code and found.free):
            caution = f"It allows any value of: {', '.join(found.free)}." if found.free else ""
            yield Candidate("usual", found.when, caution=caution, firm=found.firm)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z\d]+|[A-Z]+", name.split("__")[-1])]


def _reads(words: Sequence[str]) -> bool:
    return bool(words) and words[0] in _READING and _NOT_ONLY.isdisjoint(words)


def _texts(earlier: Sequence[Precedent], key: str, approved: bool | None = None) -> list[str]:
    found = (p.call.arguments.get(key) for p in earlier if approved in (None, p.approved))
    return [text for text in found if isinstance(text, str)]


def _for_commands(earlier: Sequence[Precedent], key: str) -> Iterator[Candidate]:
    command, leaks = argument(key), "It can read any file that the agent can, secrets included."
    approved, refused = _texts(earlier, key, True), _texts(earlier, key, False)
    if not any(map(shell.only_reads, refused)):
        yield Candidate("reads", f"{command}.onlyReads()", True, leaks)
    else:  # People refused some reads, so propose only programs that they never refused.
        used = Counter(name for text in filter(shell.only_reads, approved) for name in _names(text))
        barred = {name for text in filter(shell.only_reads, refused) for name in _names(text)}
        barred |= {" ".join(n) for n, row in READERS.items() if row.leads or row.runs is not None}
        barred.add("find")  # Like the wrappers above, find could start a refused program.
        if names := sorted(n for n in used if n not in barred and used[n] >= _LEAST_REPEATS):
            when = f"{command}.onlyReads() && {command}.onlyRuns({json.dumps(names)})"
            yield Candidate("reads", when, caution=leaks)
    for prefix in map(" ".join, MILD):
        if any(shell.only_runs(text, [prefix]) for text in approved):
            yield Candidate(prefix, f"{command}.onlyRuns({json.dumps([prefix])})")
    unmasked = [p for p in earlier if p.shown.get(key) == p.call.arguments.get(key)]
    counts = Counter(_texts(unmasked, key, True))
    lines = [t for t in counts if counts[t] >= _LEAST_REPEATS and t not in refused and _is_check(t)]
    if lines:
        when = f"{command} in {json.dumps(sorted(lines), ensure_ascii=False)}"
        caution = "These run the project's own code, which an agent that edits files can change."
        yield Candidate("checks", when, caution=caution)


def _names(text: str) -> set[str]:
    line = parse(text)
    return {shlex.join(name_of(words)) for words in line.commands} if line else set()


def _is_check(text: str) -> bool:
    line = parse(text)
    return (
        line is not None
        and text.isprintable()
        and shell.only_reads_or_runs(text, CHECKS)
        and all(word.known for words in line.commands for word in words)
        and any(starts_with(words, check.split()) for words in line.commands for check in CHECKS)
    )


def _for_queries(earlier: Sequence[Precedent], key: str) -> Iterator[Candidate]:
    from sayso.policy.sql import only_selects  # Slow to import.

    approved = _texts(earlier, key, True)[-200:]
    dialect = max(_DIALECTS, key=lambda each: sum(only_selects(text, each) for text in approved))
    caution = f"The dialect, {dialect}, is a guess. It can read any table that the agent can."
    yield Candidate("selects", f'{argument(key)}.onlySelects("{dialect}")', True, caution)
