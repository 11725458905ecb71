"""What the commands that list things share."""

from typing import Any, get_args

import typer

from sayso.cli.terminal.printing import Printer, print_json
from sayso.core.runs.run import Page
from sayso.core.wording.text import listed


def status_option(statuses: Any) -> Any:
    return typer.Option(metavar="STATUS", help=f"The status to list: {listed(get_args(statuses))}.")


def print_page(page: Page[Any], lines: list[str], as_json: bool) -> None:
    if as_json:
        print_json(page)
        return
    Printer().write(lines)
    if page.next_cursor:
        Printer(err=True).say(f"There are more than these {len(page)}. Raise --limit.", "dim")
