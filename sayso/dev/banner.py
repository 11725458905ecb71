"""What `sayso dev` prints."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import typer

from sayso.agents.agent import Agent, described
from sayso.config import Config
from sayso.core.errors import ConfigError
from sayso.core.runs.run import AgentInfo
from sayso.core.wording.text import visible
from sayso.dev import project
from sayso.dev.launch import Site
from sayso.runtime.runtime import Runtime

_MODES = {
    "auto_approve": "Calls that would wait for a person run at once. Deny rules still hold.",
    "dry_run": "Only allowed read-only calls run. All others are rejected.",
    "yolo": "POLICY IS OFF. EVERY CALL RUNS AT ONCE, EVEN THOSE THAT A RULE DENIES.",
}


def say(text: str) -> None:
    # A closed terminal or pipe must not prevent an orderly shutdown.
    with suppress(OSError):
        typer.echo(text)


def bold(text: str) -> str:
    return typer.style(text, bold=True)


def ready(site: Site, runtime: Runtime, agents: Sequence[Agent], links: dict[str, str]) -> None:
    config, infos = runtime.config, described(agents)
    facts = {
        "Inbox": runtime.settings.link("/"),
        "API docs": runtime.settings.link("/docs"),
        "Temporal UI": site.temporal.ui_url,
        "Agents": ", ".join(f"{info.name} (model: {info.model})" for info in infos) or "none",
        "Policy": short(config.path) if config.path else "the defaults (there is no sayso.yaml)",
        "Data": short(site.folder),
    }
    if runtime.settings.database_url:
        facts["Ledger"] = runtime.ledger.db.url.set(query={}).render_as_string(hide_password=True)
    if runtime.ledger.db.keys:
        facts["Encrypted"] = (
            f"Give the Temporal UI the codec server {runtime.settings.link('/codec')}, "
            "with cross-origin credentials"
        )
    lines = ["", bold("Sayso is ready."), ""]
    lines += [f"  {label:<13}{fact}" for label, fact in facts.items()]
    lines += ["", bold("Sign in to the inbox") + " (each link works once):", ""]
    labels = {}
    for name, person in config.people.items():
        roles = ", ".join([*person.groups, *(["admin"] if person.admin else [])])
        labels[name] = f"{name} ({roles})" if roles else name
    width = max(map(len, labels.values()))
    lines += [f"  {labels[name]:<{width}}  {link}" for name, link in _printable(site, links)]
    again = command(site, "sign-in", next(iter(links)))
    lines += ["", f"  For a fresh link, in another terminal in this folder: {again}"]
    say("\n".join([*lines, *_warnings(config, infos), ""]))


def reloaded(
    site: Site, runtime: Runtime, agents: Sequence[Agent], what: str, links: dict[str, str]
) -> None:
    config = runtime.config
    lines = [f"{bold(f'Reloaded {short(config.path or Path())}')} ({visible(what)})."]
    lines += [f"  {name} can sign in at {link}" for name, link in _printable(site, links)]
    say("\n".join([*lines, *_warnings(config, described(agents)), ""]))


def _printable(site: Site, links: dict[str, str]) -> list[tuple[str, str]]:
    """Pair each name with its sign-in link, for printing.

    If output goes to a file in the project, an agent could read the links. Each name is then paired
    with the command that prints a link.
    """
    if not project.may_hold_output(site.folder):
        return list(links.items())
    return [(name, f"the link that `{command(site, 'sign-in', name)}` prints") for name in links]


def not_reloaded(error: ConfigError) -> None:
    lead = typer.style("Not reloaded, so the last good config stays in force.", fg="red", bold=True)
    say(f"{lead}\n{error}\n")


def _warnings(config: Config, infos: Sequence[AgentInfo]) -> list[str]:
    lines = []
    for problem in (*config.problems(infos), *config.warnings(infos)):
        lines += ["", typer.style("Warning: ", fg="yellow") + problem]
    if words := _MODES.get(mode := config.policy.mode):
        rule = ["!" * 78] if mode == "yolo" else []
        warning = [*rule, f"Mode {mode}: {words}", *rule]
        lines += ["", *(typer.style(line, fg="red", bold=True) for line in warning)]
    return lines


def command(site: Site, *arguments: str) -> str:
    """Write a `sayso` command that can be pasted into another terminal in this folder."""
    program = Path(sys.executable).with_name("sayso")
    if Path(sys.argv[0]).name == "sayso":
        program = Path(sys.argv[0])
    line = shlex.join([program_name(program), *arguments])
    if site.folder.resolve() == Path(".sayso").resolve():
        return line
    return f"SAYSO_DATA_DIR={shlex.quote(short(site.folder))} {line}"


def program_name(program: Path) -> str:
    """Return a program's bare name if PATH finds it, and otherwise a path to it."""
    # Do not resolve symlinks: every virtual environment's `python` leads to the same file.
    on_path = shutil.which(program.name)
    if on_path and os.path.abspath(on_path) == os.path.abspath(program):
        return program.name
    return path if "/" in (path := short(program)) else f"./{path}"


def short(path: Path) -> str:
    """Write a path relative to the working folder if it is inside, and otherwise in full."""
    whole = Path(os.path.abspath(path))
    return str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole)
