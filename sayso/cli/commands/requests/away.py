"""`sayso away`: naming a deputy."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from sayso.cli.api_session import Session
from sayso.cli.options import As, DevDir, Json
from sayso.cli.terminal.printing import Printer, print_json
from sayso.core.errors import Invalid
from sayso.core.people.absences import in_words, read_until
from sayso.core.wording.durations import parse_duration


def away(
    to: Annotated[str | None, typer.Option(metavar="PERSON", help="Your deputy.")] = None,
    until: Annotated[
        str | None,
        typer.Option(
            metavar="DATE",
            help="Your last day away, as in 2030-01-31; or a time; or a length such as 2w. Days "
            "and times are in this machine's zone. At most 365 days from now.",
        ),
    ] = None,
    end: Annotated[bool, typer.Option("--end", help="End your absence now.")] = False,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Name a deputy, who may vote for you. With no option, show who stands in for whom."""
    if (to is None) != (until is None) or (end and to is not None):
        raise typer.BadParameter("give both --to and --until, or --end, or none of them.")
    session, printer = Session(name, data_dir), Printer()
    if to is not None and until is not None:
        deputy, last = to, _end_of(until)
        me = session.run(lambda client: client.go_away(deputy, last))
    else:
        me = session.run(lambda client: client.come_back() if end else client.me())
    if as_json:
        print_json(me)
        return
    if me.away:
        printer.say(f"{me.away.to} stands in for {me.name} until {in_words(me.away.until, None)}.")
    elif not me.away_warning:
        printer.say(f"{me.name} is not away.")
    if me.away_warning:
        printer.say(me.away_warning, "yellow")
    for absent in me.stands_for:
        ends = in_words(absent.until, None)
        rest = f" That does not pass on to {me.away.to}." if me.away else ""
        printer.say(f"{me.name} stands in for {absent.name} until {ends}.{rest}")


def _end_of(text: str) -> datetime:
    """Parse `--until`: a day or a time in this machine's zone, or a duration from now.

    A day means the end of that day.
    """
    with suppress(ValueError):
        return read_until(text, None)
    with suppress(ValueError):
        if not text.strip().isdigit():  # A bare number is more likely a day than some seconds.
            return datetime.now(UTC) + timedelta(seconds=parse_duration(text))
    raise Invalid(
        f"--until: {text!r} is not like 2030-01-31, 2030-01-31T17:00 or 2w (at most 365d)."
    )
