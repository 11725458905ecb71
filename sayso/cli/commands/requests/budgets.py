"""`sayso budgets`."""

from typing import Annotated

import typer

from sayso.cli.api_session import Session
from sayso.cli.lists import print_page
from sayso.cli.options import As, DevDir, Json
from sayso.cli.terminal.printing import Printer, moment
from sayso.core.calls.budgets import Budget, figure
from sayso.core.wording.durations import format_duration

_HEAD = ["RULE", "USED", "LEFT", "MAX", "PER", "CALLS", "SOME BACK AT", "FOR"]
_NONE = "No budgets. Only admins, and those who are asked when one runs out, see them."


def budgets(
    rule: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only the budgets of this rule.")
    ] = None,
    limit: Annotated[
        int, typer.Option(min=1, max=500, metavar="N", help="The most to list for each rule.")
    ] = 50,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Show what is left of each budget, with each rule's fullest budgets first.

    Only admins, and those who are asked when a budget runs out, see that budget.
    """
    page = Session(name, data_dir).run(lambda client: client.list_budgets(rule=rule, limit=limit))
    rows = list(map(_row, page.items))
    print_page(page, Printer().table(_HEAD, rows) if rows else [_NONE], as_json)


def _row(budget: Budget) -> list[str]:
    return [
        budget.rule,
        *map(figure, (budget.used, budget.left, budget.max)),
        format_duration(budget.per) if budget.per else "run",
        str(budget.calls),
        moment(budget.frees_at) if budget.frees_at else "-",
        " in ".join(filter(None, [budget.by, budget.run_id or budget.session])) or "-",
    ]
