"""docs/reference/cli.md: every command, argument and option, from Typer's objects."""

from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

import typer

from sayso.cli.main import COMMANDS, app
from scripts.reference.markdown import bounds, code, document, link, prose, table

# Typer keeps the classes of its commands and parameters private.
Command = Any
Parameter = Any

_PURPOSE = """\
Every command of `sayso`, in the groups of `sayso --help`. [The command line](../cli.md) explains \
how commands find the server, and what their exit codes mean. Every command also takes `--help`, \
and `sayso --version` prints the version."""


def page() -> str:
    blocks = [table(["Group", "Commands"], _contents())]
    for group, rows in COMMANDS.items():
        blocks.append(f"## {group}")
        for name, _, _ in rows:
            for words, command in _with_subcommands(f"sayso {name}", _load(name)):
                blocks += _section(words, command)
    return document("CLI reference", _PURPOSE, "the help texts in `sayso/cli`", blocks)


def commands() -> Iterator[tuple[str, Command]]:
    """List each command and subcommand, with the words that run it."""
    for rows in COMMANDS.values():
        for name, _, _ in rows:
            yield from _with_subcommands(f"sayso {name}", _load(name))


def _load(name: str) -> Command:
    root: Command = typer.main.get_command(app)
    return root.get_command(root.context_class(root), name)


def _with_subcommands(words: str, command: Command) -> Iterator[tuple[str, Command]]:
    yield words, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _with_subcommands(f"{words} {name}", subcommand)


def _contents() -> Iterator[list[str]]:
    for group, rows in COMMANDS.items():
        yield [group, ", ".join(link(code(name), f"sayso {name}") for name, _, _ in rows)]


def _section(words: str, command: Command) -> Iterator[str]:
    yield f"{'#' * (words.count(' ') + 2)} `{words}`"
    arguments = [each for each in command.params if _is_argument(each)]
    if arguments:
        options = ["[OPTIONS]"] if len(arguments) < len(command.params) else []
        usage = " ".join([words, *options, *map(_in_usage, arguments)])
        yield f"```text\n{usage}\n```"
    yield prose(command.help or "")
    head = ["Argument or option" if arguments else "Option", "Default", "Meaning"]
    yield table(head, ([_name(p), _default(p), _meaning(p)] for p in command.params))


def _is_argument(parameter: Parameter) -> bool:
    return bool(parameter.param_type_name == "argument")


def _in_usage(argument: Parameter) -> str:
    word = _placeholder(argument) + ("..." if argument.nargs == -1 else "")
    return word if argument.required else f"[{word}]"


def _placeholder(parameter: Parameter) -> str:
    """Name the value that a parameter takes, as in `PATH` or `run|agent`."""
    annotation = parameter.type_descriptor.annotation
    if _is_argument(parameter):
        return str(parameter.metavar or parameter.name).upper().strip("[].")
    if parameter.metavar:
        return str(parameter.metavar)
    if get_origin(annotation) is Literal:
        return "|".join(get_args(annotation))
    return {"int": "N", "Path": "PATH"}.get(annotation.__name__, "TEXT")


def _name(parameter: Parameter) -> str:
    if _is_argument(parameter):
        return code(_placeholder(parameter))
    value = [] if parameter.is_flag else [_placeholder(parameter)]
    return code(" ".join([", ".join(parameter.opts), *value]))


def _default(parameter: Parameter) -> str:
    if parameter.required:
        return "required"
    default = parameter.default
    if default is None or default is False:
        return prose(_help(parameter)[1])
    return code(f"{default:g}" if isinstance(default, float) else default)


def _help(parameter: Parameter) -> tuple[str, str]:
    """Split a parameter's help from the default that it ends with, if it does."""
    text, _, default = str(parameter.help or "").partition(" Default: ")
    return text, default.removesuffix(".")


def _meaning(parameter: Parameter) -> str:
    """Give a parameter's help, followed by its range and its environment variable."""
    sentences = [prose(_help(parameter)[0])]
    if parameter.max is not None:
        sentences.append(f"Range: {bounds(parameter.min, parameter.max)}.")
    if parameter.envvar:
        sentences.append(f"Variable: `{parameter.envvar}`.")
    return " ".join(sentences)
