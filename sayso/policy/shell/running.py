"""`mayRun`, the shell test for ask and deny rules. When in doubt, it is true."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import translate
from functools import lru_cache
from itertools import pairwise

from sayso.policy.shell.lines import parse
from sayso.policy.shell.programs import OPERANDS_WITH_A_COMMAND, READERS, RUNNING, sort, starts_with
from sayso.policy.shell.reading import Command, split_find, started_by, words_of
from sayso.policy.shell.scripts import sed_starts_nothing
from sayso.policy.shell.words import ANYTHING, Unclear, Word

_KINDS = {kind: re.compile("|".join(map(translate, names))) for kind, names in RUNNING.items()}
_PLAIN = [name.split() for name in RUNNING["plain"]]
_INLINE_CODE = re.compile(r"-[a-zA-Z\d]*[ceEpr].*|--(?:eval|print).*|-|eval|/dev/.*", re.DOTALL)
_NO_VALUE = re.compile(r"-[BOqsSuvw]+|--[\w-]+=.*")
# Git's config can make any word a command, and a program may take its script from a pipe.
_HIDES_A_COMMAND = re.compile(
    r"alias\.|autocorrect|--config-env|/dev/stdin|/(dev|self)/fd/\d", re.I
)
_IN_PLACE = re.compile(r"-[nEr]*i.*|--in-place.*|")  # BSD's -i is followed by an empty word.
_MAY_BE_A_LINE = re.compile(r"""[\s$`'"\\;&|]""")
_STARTS_A_COMMAND = ("-exec", "-execdir", "-ok", "-okdir")
_TAKE_NO_VALUE = ("--no-pager", "--no-optional-locks")
_DEEPEST, _MOST_WORDS = 8, 500


def may_run(text: str, names: Sequence[str]) -> bool:
    """Tell whether the line may run any of these commands. False only if it surely runs none."""
    wanted = [words_of(name) for name in names]
    commands = _commands(text)
    return commands is None or any(_may_be(c, each) for c in commands for each in wanted)


@lru_cache(16)
def _commands(text: str) -> list[Command] | None:
    """List every command that the line may start, or return None if it may start any."""
    try:
        return list(_in_line(text, 0))
    except Unclear:
        return None


def _in_line(text: str, depth: int) -> Iterator[Command]:
    line = parse(text)
    if line is None:
        raise Unclear
    for command in line.commands:
        yield from _from(command, depth)
    for value in line.assigned:  # As in `PAGER='rm x' git log`.
        yield from _in_text(value)


def _from(words: Command, depth: int) -> Iterator[Command]:
    """Yield a command, and every command that it may start."""
    # After the keyword `time`, the parser takes an assignment or a `!` for the program.
    if not words[0].known or re.match(r"!|\{|\w+\+?=", words[0].text) or depth > _DEEPEST:
        raise Unclear
    yield words
    words = [Word(_program(words[0].text)), *words[1:]]
    started = started_by(words)
    if started is None and words[0].text == "find":
        own, started = split_find(words[1:])
        if any(w.may_start(flag) for w in own for flag in _STARTS_A_COMMAND):
            raise Unclear
    if started is not None:
        for command in started:
            yield from _from(command, depth + 1)
    elif not any(starts_with(words, plain) for plain in _PLAIN):
        yield from _in_script(words, depth)
        if not _is("shells", words[0].text):
            yield from _in_arguments(words, depth)


def _in_script(words: Command, depth: int) -> Iterator[Command]:
    """Yield the commands in a shell's `-c` script.

    Raises `Unclear` if a program may run anything.
    """
    name, rest = _program(words[0].text), words[1:]
    if _is("shells", name):
        flag, script = [*rest, ANYTHING, ANYTHING][:2]
        if not (flag.known and re.fullmatch(r"-[leux]*c[leux]*", flag.text) and script.known):
            raise Unclear
        if script.text.startswith(("-", "+")):
            raise Unclear
        yield from _in_line(script.text, depth + 1)
    elif (_is("opaque", name) or _runs_code(name, rest)) and started_by(words) is None:
        raise Unclear


def _runs_code(name: str, rest: Command) -> bool:
    if name == "env":  # Its -S splits a line by rules of its own.
        return any(re.match(r"-[a-z]*S|--s", word.text) for word in rest)
    if name in ("sed", "gsed"):
        return not _only_edits(rest)
    if not _is("interpreters", name):
        return False
    for at, word in enumerate(rest):
        if not word.known or _INLINE_CODE.fullmatch(word.text):
            return True
        # A word after a flag may be that flag's value, and not the file to run.
        is_value = at and rest[at - 1].may_start("-") and not _NO_VALUE.fullmatch(rest[at - 1].text)
        is_file = not (word.may_start("-") or is_value)
        if is_file or word.text in ("-m", "--version"):
            return False
    return True  # It reads its program from standard input.


def _only_edits(words: Command) -> bool:
    others = [word for word in words if not (word.known and _IN_PLACE.fullmatch(word.text))]
    if not (given := sort(READERS["sed",], others)):
        return False
    scripts = [value for _, value in given.values] or given.operands[:1]
    return all(word.known and sed_starts_nothing(word.text) for word in scripts)


def _in_arguments(words: Command, depth: int) -> Iterator[Command]:
    """Treat any program as a wrapper: each argument may start a command, or be a shell line."""
    if len(words) > _MOST_WORDS:
        raise Unclear
    wrapped = False
    for at, word in enumerate(words):
        name, rest = _program(word.text), words[at:]
        if (wrapped and not word.known) or (name == "xargs" and not at) or _starts_a_shell(rest):
            raise Unclear
        if at and word.known and word.text:
            if name in ("find", "xargs") or _is("shells", name):
                yield from _from(rest, depth + 1)
            yield rest
            # Among arguments, `.` and `test` are usually folders.
            is_folder = name in (".", "test") and words[0].text not in ("command", "builtin")
            if (wrapped and not is_folder) or _runs_code(name, rest[1:]):
                yield from _in_script(rest, depth)
        # ssh and watch run an argument as a shell line.
        if wrapped and _MAY_BE_A_LINE.search(word.text):
            yield from _in_line(word.text, depth + 1)
        if at:
            yield from _in_text(word)
        wrapped = wrapped or _is("wrappers", name)


def _starts_a_shell(words: Command) -> bool:
    """Tell whether a wrapper has no command, and so runs its input, as `sudo -s` does."""
    if not (needed := OPERANDS_WITH_A_COMMAND.get(_program(words[0].text))):
        return False
    return needed > sum(not (a.may_start("-") or b.may_start("-")) for a, b in pairwise(words))


def _in_text(word: Word) -> Iterator[Command]:
    """Yield every command that an argument mentions, in case it is run as a shell line."""
    text = word.text if word.known else word.written
    if _HIDES_A_COMMAND.search(text):
        raise Unclear
    found = re.findall(r"[^\s;&|=!()`<>{},]+", re.sub(r"""\$?['"]|\\""", "", text))
    if len(found) > _MOST_WORDS:
        raise Unclear
    words = [ANYTHING if each.startswith("$") else Word(each) for each in found]
    yield from (words[at:] for at in range(len(words)) if words[at].known)
    if found and re.match(r"-[a-zA-Z]{2}", found[0]):  # As in `git rebase -x'rm a'`.
        yield [Word(found[0][2:]), *words[1:]]


def _is(kind: str, name: str) -> bool:
    return bool(_KINDS[kind].fullmatch(name))


def _program(path: str) -> str:
    # Some file systems ignore case.
    return path.rpartition("/")[2].lower()


def _may_be(words: Command, wanted: Sequence[str]) -> bool:
    name = _program(words[0].text)
    if len(wanted) > 1 and name == f"{wanted[0]}-{wanted[1]}":  # As in git-push.
        return _may_be([Word(wanted[0]), Word(wanted[1]), *words[1:]], wanted)
    if name != _program(wanted[0]):
        return False
    flags = [text for text in wanted[1:] if text.startswith("-")]
    operands = [text for text in wanted[1:] if not text.startswith("-")]
    return all(_may_have(words[1:], flag) for flag in flags) and _may_lead(words[1:], operands)


def _may_have(words: Command, flag: str) -> bool:
    """Tell whether a flag may be present: anywhere, abbreviated, or with its letters rearranged."""
    given = [word for word in words if word.may_start("-")]
    if not all(word.known for word in given):
        return True
    if flag.startswith("--"):
        names = (word.text.partition("=")[0] for word in given)
        return any(len(name) > 2 and flag.startswith(name) for name in names)
    short = [word.text for word in given if not word.text.startswith("--")]
    return set(flag) <= set("".join(short))


def _may_lead(words: Command, operands: Sequence[str]) -> bool:
    """Tell whether a command's first operands may be `operands`, as `push` is in `git -C a push`.

    A word after a flag could be either that flag's value or an operand, so both readings are tried.
    """
    matched, after_flag = {0}, False
    for word in words:
        if len(operands) in matched or not matched:
            break
        if not word.known and any(word.may_start(operands[count]) for count in matched):
            return True
        is_flag = word.may_start("-")
        further = {count + 1 for count in matched if word.text == operands[count]}
        matched = further | (matched if is_flag or after_flag else set())
        after_flag = is_flag and word.text not in _TAKE_NO_VALUE
    return len(operands) in matched
