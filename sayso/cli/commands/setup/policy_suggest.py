"""`sayso policy suggest`: allow rules for what people always approve."""

import textwrap
from typing import Annotated

import typer

from sayso.cli.config_lookup import config_for
from sayso.cli.on_ledger import on_ledger
from sayso.cli.options import ConfigPath, Json, LedgerDir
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

    An ask rule beats an allow rule, so a comment may give a narrower `when` for an ask rule. If you
    get several for the same rule, join them with `&&`.
    """
    policy = config_for(config_path, data_dir).policy
    past = on_ledger(data_dir, lambda ledger: ledger.precedents.latest())
    found = suggestions.suggest(policy, past, least)
    typer.echo(found.model_dump_json(indent=2) if as_json else "\n".join(_written(found)))


def _written(found: Findings) -> list[str]:
    """Write the findings as YAML with comments, so that the whole output can be pasted."""
    source = counted(found.decisions, "decision")
    if found.suggestions:
        count = counted(len(found.suggestions), "rule")
        lines = _comment(f"{count} from {source}. Read each, then paste it under `rules:`.")
    else:
        lines = _comment(f"No rule to suggest from {source}.")
    for each in found.suggestions:
        item = [*_comment(each.evidence), *_comment(each.caution), *each.as_yaml().split("\n")]
        lines += ["", *(f"  {line}" for line in item)]
    lines += ["", "# Nothing is suggested for:"] if found.passed_over else []
    for tool in found.passed_over[:_PASSED_SHOWN]:
        name = f"{tool.tool}{f' on {tool.server}' if tool.server else ''} by {tool.agent}"
        lines += _comment(f"- {name}, {counted(tool.decisions, 'decision')}: {tool.why}.", "  ")
    if more := len(found.passed_over[_PASSED_SHOWN:]):
        lines += _comment(f"And {more} more; --json lists them all.")
    return lines


def _comment(text: str, hang: str = "") -> list[str]:
    return textwrap.wrap(visible(text), 96, initial_indent="# ", subsequent_indent=f"# {hang}")
