"""`sayso policy`, and its check of a config."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

import typer

from sayso.agents.agent import Agent, described, with_sub_agents
from sayso.agents.loading import load_agents
from sayso.agents.serving import list_mcp_tools
from sayso.agents.tools.parameters import keys_of
from sayso.cli.commands.setup.policy_explain import explain
from sayso.cli.commands.setup.policy_simulate import simulate
from sayso.cli.commands.setup.policy_suggest import suggest
from sayso.cli.config_lookup import config_to_try
from sayso.cli.options import ConfigPath
from sayso.cli.terminal.printing import say
from sayso.config import Config
from sayso.core.errors import ConfigError
from sayso.core.masking.masks import mask
from sayso.core.wording.text import counted


def check(
    file: Annotated[
        str | None, typer.Argument(help="The file or module that defines your agents.")
    ] = None,
    config_path: ConfigPath = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning too.")] = False,
) -> None:
    """Find mistakes in the config, and rules that cannot do what they say.

    With FILE it also checks the names of agents, tools and arguments, and lists the arguments that
    are masked from reviewers. To list the tools of the agents' MCP servers it starts those servers,
    but it calls no tool.

    A problem makes it exit with 1. A warning does so only with --strict, and a note never does.
    Workers and APIs also log the problems and warnings when they start or reload.
    """
    if file and file.endswith((".yaml", ".yml")):
        raise ConfigError(f"FILE is the agents' file. To check a config: --config {file}")
    config = config_to_try(config_path, import_code=True, agents_file=file)
    agents = load_agents(file)
    config.source.check_environment()
    say(*_masked(with_sub_agents(agents), config))
    infos = described(agents)
    names_tools = any(rule.tool for rule in config.policy.rules.values())
    aliases = asyncio.run(list_mcp_tools(agents)) if names_tools else {}
    problems = config.problems(infos)
    warnings = config.warnings(infos) + config.mcp_warnings(infos, aliases)
    if strict:
        problems, warnings = problems + warnings, []
    remarks = [f"Warning: {warning}" for warning in warnings]
    remarks += [f"Note: {note}" for note in config.notes(infos)]
    say(*remarks, *[""] * bool(remarks))
    if problems:
        heading = f"{config.path} has {counted(len(problems), 'problem')}:"
        raise ConfigError("\n".join([heading, *problems]))
    if config.path is None:
        say("There is no sayso.yaml here, so the defaults apply: no rules, and one admin, dev.")
        return
    found = counted(len(warnings), "warning") if warnings else "no problems found"
    say(f"{config.path}: {counted(len(config.policy.rules), 'rule')}, {found}.")
    if not agents:
        say("Tool, agent and argument names were not checked. For that: sayso policy check FILE")
    elif elsewhere := _unchecked(config, {server for server, _ in aliases}):
        say(f"The tools of MCP servers were not checked, in rules: {', '.join(elsewhere)}.")
    if config.policy.mode != "default":
        say(f"The mode is {config.policy.mode}, so the rules do not apply as written.")


def _unchecked(config: Config, answered: set[str]) -> list[str]:
    """List the rules that name an MCP server whose tools could not be listed.

    Such a server did not answer, or is reached only through a gateway.
    """
    rules = config.policy.rules.items()
    return [name for name, rule in rules if not answered.issuperset(rule.server or ())]


def _masked(agents: Sequence[Agent], config: Config) -> list[str]:
    """List the arguments that are masked from reviewers.

    Those that only look like credentials are marked "guessed", so that the user can spot a mistake.
    """
    lines = []
    for agent in agents:
        for tool in agent.tools.values():
            public = [*tool.public, *config.public_names(tool.name)]
            names = [
                key if key in tool.secret else f"{key} (guessed)"
                for key in keys_of(tool.schema)
                if mask({key: "x"}, tool.secret, public)[1]
            ]
            lines += [f"  {agent.name}: {tool.name}: {', '.join(names)}"] if names else []
    advice = "To show a guessed one, list it under `public`, on the tool or in the config."
    return ["Masked from reviewers:", *lines, advice, ""] if lines else []


app = typer.Typer(help="Check, explain and try out the rules.", no_args_is_help=True)
for command in (check, explain, simulate, suggest):
    app.command()(command)
