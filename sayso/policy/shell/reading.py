"""The shell tests for allow rules: `onlyReads`, `onlyRuns` and `onlyReadsOrRuns`.

Each is true only if the whole line is understood.
"""

import shlex
from collections.abc import Sequence
from functools import lru_cache

from sayso.policy.shell.environment import may_show_environment
from sayso.policy.shell.lines import parse
from sayso.policy.shell.programs import (
    MILD,
    PATTERNS,
    READERS,
    RUNNING,
    Reader,
    Sorted,
    matches,
    name_of,
    reader_of,
    sort,
    starts_with,
)
from sayso.policy.shell.scripts import ONLY_PRINTS
from sayso.policy.shell.words import ANYTHING, Word

Command = Sequence[Word]
_MOST_WRAPPERS = 8


def only_reads(text: str, folder: str = ".") -> bool:
    """Tell whether every command in the line is a reader.

    `folder` is where the line starts, relative to the agent's starting folder. Git is trusted only
    in that starting folder.
    """
    return _every_command(text, (), folder, or_reads=True)


def only_runs(text: str, prefixes: Sequence[str], folder: str = ".") -> bool:
    """Tell whether every command in the line starts with one of the `prefixes`.

    A prefix is whole words with no `*`. Any arguments may follow it, except flags that are known to
    do more, such as starting an editor or moving git to another repository.
    """
    return _every_command(text, prefixes, folder, or_reads=False)


def only_reads_or_runs(text: str, prefixes: Sequence[str], folder: str = ".") -> bool:
    """Tell whether every command in the line is a reader, or starts with one of the `prefixes`."""
    return _every_command(text, prefixes, folder, or_reads=True)


@lru_cache(4096)
def words_of(prefix: str) -> tuple[str, ...]:
    """Split one entry of a rule's list. Raises `ValueError` if it is not the start of a command."""
    line = parse(prefix)
    if line and len(line.commands) == 1 and not (line.redirects_out or line.assigned):
        words = line.commands[0]
        if words == [Word(text) for text in shlex.split(prefix)]:
            return tuple(word.text for word in words)
    raise ValueError(
        "each entry must be the first words of one command, like 'git status', "
        "with no `*`, variable, redirection or `&&`"
    )


def _every_command(text: str, prefixes: Sequence[str], folder: str, or_reads: bool) -> bool:
    listed = [words_of(prefix) for prefix in prefixes]
    line = parse(text)
    if line is None or line.redirects_out or line.assigned or not line.commands:
        return False
    running: list[Command] = []
    for index, words in enumerate(line.commands):
        readers = _readers_in(words)
        if not (or_reads and readers) and not any(_is_listed(words, each) for each in listed):
            return False
        if readers is None and _wraps_git(words, listed):
            return False
        # Another folder may hold a checked-in repository, whose config makes git run programs.
        programs = [reader[0] for reader in readers] if readers else words
        if (folder != "." or index in line.moved) and any(map(_is_git, programs)):
            return False
        running += readers or [words]
    # Check for a leak of the environment only if the line has a program from `programs.toml`. Any
    # other program is here because the rule lists it, and could read the environment anyway.
    is_known = any(name_of(words) or _mild_name(words) for words in running)
    return not (is_known and may_show_environment(line, running, folder))


def _is_listed(words: Command, prefix: Sequence[str]) -> bool:
    """Tell whether a command starts with a prefix, and adds no flag that is known to do more."""
    if not starts_with(words, prefix):
        return False
    while prefix[0] == "git" and len(prefix) > 2 and prefix[1] in ("-C", "-c"):
        # The rule's own entry has this flag, so it is trusted.
        words, prefix = [words[0], *words[3:]], [prefix[0], *prefix[3:]]
    if prefix[0] == "git" and all(text.startswith("-") for text in prefix[1:]):
        # The prefix names no subcommand, so the command could add git's own flags, such as `-C` or
        # `--git-dir`. Allow only those that `programs.toml` lists.
        given = sort(READERS["git",], words[1:])
        if given is None or not all(word.known for word in given.operands[:1]):
            return len(words) == len(prefix)
        words, prefix = [words[0], *given.operands], prefix[:1]
    name = _mild_name(words)
    return not name or sort(MILD[name], words[max(len(name), len(prefix)) :]) is not None


def _mild_name(words: Command) -> tuple[str, ...]:
    return next((name for name in MILD if starts_with(words, name)), ())


def _wraps_git(words: Command, listed: Sequence[Sequence[str]]) -> bool:
    """Tell whether a command that the rule lists is a wrapper, and runs git.

    Git is trusted only in the starting folder, and `env -C` or `find -execdir` can run it
    elsewhere.
    """
    named = max(len(each) for each in listed if starts_with(words, each))
    is_wrapper = words[0].text in (*RUNNING["wrappers"], "find")
    return is_wrapper and any(map(_is_git, words[named:]))


def _is_git(word: Word) -> bool:
    return word.text.rpartition("/")[2] == "git"


def _readers_in(words: Command, depth: int = 0) -> list[Command] | None:
    """List a command and all that it starts, or return None unless each of them is a reader."""
    started = started_by(words)
    if started is None or depth > _MOST_WRAPPERS:
        return None
    found = [words]
    for command in started:
        if (inner := _readers_in(command, depth + 1)) is None:
            return None
        found += inner
    return found


def started_by(words: Command) -> list[Command] | None:
    """List the commands that a reader starts, without checking them. None if it is no reader."""
    if not (found := reader_of(words)):
        return None
    reader, rest = found
    started: list[Command] = []
    if words[0].text == "find":
        rest, started = split_find(rest)
    if (given := sort(reader, rest)) is None:
        return None
    if reader.leads:
        command = [words[0], *given.operands]
        inner = reader_of(command)
        return started_by(command) if inner and not inner[0].leads else None
    if reader.runs is not None:
        return _wrapped(reader, given)
    return started if _operands_fit(reader, given) else None


def _wrapped(reader: Reader, given: Sorted) -> list[Command] | None:
    own, command = given.operands[: reader.runs], given.operands[reader.runs :]
    marks = [value for flag, value in given.values if flag == "-I"]
    if marks[1:] or not all(word.known for word in (*own, *marks)):
        return None
    for mark in marks:
        command = [_replaced(word, mark.text, "") for word in command]
    return [[*command, ANYTHING] if reader.appends else command] if command else []


def _replaced(word: Word, mark: str, start: str) -> Word:
    """Return a word once `mark` in it is replaced by a value that begins with `start`."""
    if not word.known:
        return ANYTHING
    before, found, _ = word.text.partition(mark) if mark else ("", "?", "")
    return Word(before + start, known=False, single=False) if found else word


def split_find(words: Command) -> tuple[Command, list[Command]]:
    """Split `find`'s arguments into its own, and the command of each `-exec … ;`.

    If the end of an `-exec` is unclear, it and all later words stay among find's own.
    """
    own: list[Word] = []
    started: list[Command] = []
    at = 0
    while at < len(words):
        # After `-name`, say, `-exec` is a value, and the words that follow are find's own.
        is_value = bool(own) and READERS["find",].takes.get(own[-1].text)
        if is_value or words[at] != Word("-exec"):
            own.append(words[at])
            at += 1
        elif (end := _end_of_exec(words, at + 1)) is None:
            return [*own, *words[at:]], started
        else:
            # Each path that find substitutes begins with its starting point, so it is never a flag.
            started.append([_replaced(word, "{}", "./") for word in words[at + 1 : end]])
            at = end + 1
    return own, started


def _end_of_exec(words: Command, start: int) -> int | None:
    for at in range(start, len(words)):
        if not words[at].known:  # It could be the `;`.
            return None
        if words[at].text == ";" or (words[at].text == "+" and words[at - 1].text == "{}"):
            return at if at > start else None
        if words[at].text.startswith((";", "+")):  # BSD's find ends the command here too.
            return None
    return None


def _operands_fit(reader: Reader, given: Sorted) -> bool:
    operands = given.operands
    if reader.operands is not None and (
        len(operands) > reader.operands or not all(word.single for word in operands)
    ):
        return False
    if reader.each and not all(matches(word, PATTERNS[reader.each]) for word in operands):
        return False
    if not reader.script:
        return True
    scripts = [value for flag, value in given.values if flag in ("-e", "--expression")]
    # BSD's sed takes the first operand as the script, and an `-e` after it as a file.
    scripts = scripts if scripts and given.flags_first else [*scripts, *operands[:1]]
    if reader.script == "awk" and any(word.may_start("/inet") for word in operands[1:]):
        return False
    return bool(scripts) and all(w.known and ONLY_PRINTS[reader.script](w.text) for w in scripts)
