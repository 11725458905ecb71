"""The table of commands. A command's module is imported only when that command is run."""

import atexit
import codecs
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from sayso.core.errors import SaysoError

# Each row: the name, where its function or Typer app is under `commands`, and one line of help.
COMMANDS = {
    "Start here": [
        ("demo", "start.dev:demo", "Run an example shop whose agent waits for you. Needs no key."),
        (
            "init",
            "start.init:init",
            "Write an agent, a config and tests to start from. Needs no key.",
        ),
        ("dev", "start.dev:dev", "Run your agents, Temporal and the inbox on this machine."),
    ],
    "Runs": [
        ("run", "runs.run:run", "Start a run and follow it."),
        ("chat", "runs.chat:chat", "Hold a conversation with an agent."),
        ("runs", "runs.listing:runs", "List runs."),
        ("show", "runs.show:show", "Show a run with its timeline, or a request."),
        ("tell", "runs.messages:tell", "Send a message to a run."),
        ("transcript", "runs.messages:transcript", "Print a run's conversation."),
        ("cancel", "runs.cancel:cancel", "Cancel a run."),
    ],
    "Requests": [
        ("review", "requests.review:command", "Prompt through pending requests as they arrive."),
        ("requests", "requests.listing:requests", "List the requests that are waiting."),
        ("approve", "requests.decide:approve", "Approve a request."),
        ("reject", "requests.decide:reject", "Reject a request."),
        ("reply", "requests.decide:reply", "Answer a question."),
        ("reassign", "requests.decide:reassign", "Hand your seat on a request to someone else."),
        ("reveal", "requests.reveal:reveal", "Print the values that were masked by a guess."),
        ("away", "requests.away:away", "Name a deputy for while you are away."),
        ("grants", "requests.grants:app", 'List and revoke what is "always allowed".'),
        ("budgets", "requests.budgets:budgets", "Show what is left of each budget."),
    ],
    "Set up": [
        ("policy", "setup.policy:app", "Check, explain and try out the rules."),
        ("channels", "setup.channels:app", "Try out Slack, webhook and e-mail channels."),
        ("people", "setup.people:app", "List who can decide, from the config and the provider."),
        ("token", "setup.tokens:app", "Create, list and revoke tokens."),
        ("sign-in", "setup.tokens:sign_in", "Print a link that signs a person in to the inbox."),
        ("gateway", "setup.gateway:gateway", "Put an MCP server's tools behind the policy."),
        ("hook", "setup.hook:app", "Put a coding agent's tools behind the policy."),
    ],
    "Production": [
        ("worker", "production.processes:worker", "Run agents' models and tools."),
        ("api", "production.processes:api", "Serve the HTTP API and the inbox."),
        (
            "migrate",
            "production.processes:migrate",
            "Bring the ledger and open workflows up to this release.",
        ),
        (
            "accept",
            "production.accept:accept",
            "Let runs go on after the ledger has lost some of their steps.",
        ),
        ("audit", "production.audit:app", "Export and verify the record of who decided what."),
        ("keys", "production.keys:app", "Create and rotate the keys that encrypt and sign."),
        (
            "erase",
            "production.erase:erase",
            "Erase the content of runs or requests that have ended.",
        ),
        (
            "preflight",
            "production.preflight:preflight",
            "Check that waiting runs would survive a deploy.",
        ),
        ("history", "production.replay:history", "Print a run's Temporal history."),
        ("replay", "production.replay:replay", "Check that runs replay under this release."),
    ],
}
_HOMES = {name: home for rows in COMMANDS.values() for name, home, _ in rows}
_OWN_SYMBOLS = str.maketrans({"│": "|", "┆": ":", "…": "...", "•": "*", "→": "->"})
# Rich's help would double the time that `--help` takes, and reads brackets as markup.
_PLAIN: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None}


class _Lazy(TyperGroup):
    """The group of all commands, which imports a command's module only when it is asked for."""

    def __init__(self, **options: Any) -> None:
        # These empty commands let Typer suggest a name for a misspelt command.
        options["commands"] = [TyperCommand(name) for name in _HOMES]
        super().__init__(**options)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _HOMES:
            return None
        module, _, attribute = _HOMES[cmd_name].partition(":")
        target = getattr(import_module(f"sayso.cli.commands.{module}"), attribute)
        holder = typer.Typer(**_PLAIN)
        if isinstance(target, typer.Typer):
            holder.add_typer(target, name=cmd_name)
        else:
            # The options that follow the gateway's COMMAND are that command's own.
            settings = {"allow_interspersed_args": cmd_name != "gateway"}
            holder.command(cmd_name, context_settings=settings)(target)
        return typer.main.get_group(holder).commands[cmd_name]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _HOMES))
        for title, rows in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), line) for name, _, line in rows])


_HELP = {"help_option_names": ["--help", "-h"]}
app = typer.Typer(cls=_Lazy, no_args_is_help=True, context_settings=_HELP, **_PLAIN)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"sayso {version('sayso')}")
        raise typer.Exit


@app.callback()
def _sayso(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """AI agents whose risky tool calls wait for a person."""


def _spelt_out(error: UnicodeError) -> tuple[str, int]:
    """Replace characters that the locale's encoding lacks, so that printing cannot fail."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_OWN_SYMBOLS)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def main(args: Sequence[str] | None = None) -> None:
    """Run the command line, and raise `SystemExit`. Typer makes Ctrl-C a quiet exit with 130."""
    # Skip Python's garbage collection at exit, which would add up to half a second to a command.
    atexit.register(gc.freeze)
    codecs.register_error("sayso", _spelt_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="sayso")
    try:
        try:
            typer.main.get_command(app).main(args, prog_name="sayso")
        finally:
            sys.stdout.flush()
    except SaysoError as error:
        from sayso.core.wording.text import visible

        typer.echo(f"Error: {visible(str(error))}", err=True)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # Python flushes once more as it exits, and would report the same pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
