"""`sayso policy suggest`: allow rules for what people always approve."""

import textwrap
from typing import Annotated

import typer

from sayso.cli.config_lookup import config_for
from sayso.cli.on_ledger import on_ledger
from sayso.cli.options import ConfigPath, Json, LedgerDir
from sayso.config import Config, pasting
from sayso.core.wording.text import counted, visible
from sayso.policy.suggesting import suggestions
from sayso.policy.suggesting.suggestions import LEAST_APPROVALS, Findings

_PASSED_SHOWN = 20


def suggest(
    least: Annotated[
        int,
        typer.Option(
            "--min-approvals",
            min=2,
            metavar="N",
            help="How many approvals a rule must rest on. A rule for calls that only read needs "
            "fewer.",
        ),
    ] = LEAST_APPROVALS,
    config_path: ConfigPath = None,
    data_dir: LedgerDir = None,
    as_json: Json = False,
) -> None:
    """Print allow rules for calls that people always approve. It changes nothing.

    The output is written to fit your config file. Its first comment says where to paste it.
    """
    config = config_for(config_path, data_dir)
    past = on_ledger(data_dir, lambda ledger: ledger.precedents.latest())
    found = pasting.fitted(config, suggestions.suggest(config.policy, past, least))
    if as_json:
        typer.echo(found.model_dump_json(indent=2))
    else:
        typer.echo("\n".join([*_rules(config, found), *_passed_over(found)]))


def _rules(config: Config, found: Findings) -> list[str]:
    """Write the rules as YAML with comments, so that the whole output can be pasted."""
    source = counted(found.decisions, "decision")
    if not found.suggestions:
        return _comment(f"No rule to suggest from {source}.")
    opening = config.source.opening
    rules = [
        opening.written(each.rule, [*_comment(each.evidence), *_comment(each.caution)])
        for each in found.suggestions
    ]
    return [
        f"# {counted(len(rules), 'rule')} from {source}. Read each, then paste this",
        f"# {visible(pasting.directions(config))}.",
        opening.around(rules).rstrip(),
    ]


def _passed_over(found: Findings) -> list[str]:
    lines = ["", "# Nothing is suggested for:"] if found.passed_over else []
    for tool in found.passed_over[:_PASSED_SHOWN]:
        name = f"{tool.tool}{f' on {tool.server}' if tool.server else ''} by {tool.agent}"
        lines += _comment(f"- {name}, {counted(tool.decisions, 'decision')}: {tool.why}.", "  ")
    if more := len(found.passed_over[_PASSED_SHOWN:]):
        lines += _comment(f"And {more} more; --json lists them all.")
    return lines


def _comment(text: str, hang: str = "") -> list[str]:
    return textwrap.wrap(visible(text), 96, initial_indent="# ", subsequent_indent=f"# {hang}")
