"""`sayso policy`, and its check of a config."""

from typing import Annotated

import typer

from sayso.agents.loading import load_agents
from sayso.cli.options import ConfigPath
from sayso.cli.policy_explain import explain
from sayso.cli.policy_simulate import simulate
from sayso.cli.screen import counted, say
from sayso.config import load_config
from sayso.core.errors import ConfigError


def check(
    file: Annotated[str | None, typer.Argument(help="The agents' file or module.")] = None,
    config_path: ConfigPath = None,
) -> None:
    """Find mistakes in the config, and rules that cannot do what they say."""
    if file and file.endswith((".yaml", ".yml")):
        raise ConfigError(f"FILE is the agents' file. To check a config: --config {file}")
    config = load_config(config_path, agents_file=file)
    agents = [agent.info() for agent in load_agents(file)]
    if problems := config.problems(agents):
        heading = f"{config.path} has {counted(len(problems), 'problem')}:"
        raise ConfigError("\n".join([heading, *problems]))
    if config.path is None:
        say("There is no sayso.yaml here, so the defaults apply: no rules, and one admin, dev.")
        return
    say(f"{config.path}: {counted(len(config.policy.rules), 'rule')}, no problems found.")
    if not agents:
        say("Tool, agent and argument names were not checked. For that: sayso policy check FILE")
    elif elsewhere := [name for name, rule in config.policy.rules.items() if rule.server]:
        say(f"The tools of MCP servers were not checked, in rules: {', '.join(elsewhere)}.")
    if config.policy.mode != "default":
        say(f"The mode is {config.policy.mode}, so the rules do not apply as written.")


app = typer.Typer(help="Check, explain and try out the rules.", no_args_is_help=True)
for command in (check, explain, simulate):
    app.command()(command)
