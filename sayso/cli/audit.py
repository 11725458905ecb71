"""`sayso audit`: the record of each call and of each change, from the ledger."""

import asyncio
import csv
import json
import re
import sys
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal

import typer

from sayso.cli.options import LedgerDir
from sayso.core.errors import Invalid
from sayso.core.text import visible
from sayso.runtime.settings import Settings

app = typer.Typer(help="Export the record of who decided what.", no_args_is_help=True)

# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(
    r"\s*([=+\-@\uff1d\uff0b\uff0d\uff20]|[\d.,:/%$eE+\-\s]*\d[\d.,:/%$eE+\-\s]*$|(?i:true|false)$)"
)


@app.command()
def export(
    format: Annotated[Literal["jsonl", "csv"], typer.Option(help="JSON Lines or CSV.")] = "jsonl",
    since: Annotated[
        str | None, typer.Option(help="From this date or time. UTC by default.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(help="Through this date, or before this time.")
    ] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's calls.")] = None,
    person: Annotated[str | None, typer.Option(help="Only what they started or decided.")] = None,
    data_dir: LedgerDir = None,
) -> None:
    """Write each call with its rules, decisions and outcome to standard output, oldest first."""
    from sayso.ledger.audit import Audit, AuditRecord
    from sayso.runtime.runtime import open_ledger

    start, end = _moment("--since", since, 0), _moment("--until", until, 1)
    if start and end and start >= end:
        raise Invalid("--since is not before --until, so no call could match.")
    settings = Settings.at(data_dir)

    async def stream() -> None:
        async with open_ledger(settings, create=False) as ledger:
            rows = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL)
            if format == "csv":
                rows.writerow(AuditRecord.model_fields)
            records = Audit(ledger.db).records(since=start, until=end, agent=agent, person=person)
            found = False
            async for record in records:
                found = True
                fields = record.model_dump(mode="json")
                if format == "csv":
                    rows.writerow(map(_cell, fields.values()))
                else:
                    print(json.dumps(fields))
            if not found:
                typer.echo(f"No call in {ledger.db.place} matches.", err=True)

    asyncio.run(stream())


@app.command()
def changes(data_dir: LedgerDir = None) -> None:
    """Write each change to the config, to memberships and to absences as JSON, oldest first."""
    from sayso.runtime.runtime import open_ledger

    async def stream() -> None:
        async with open_ledger(Settings.at(data_dir), create=False) as ledger:
            after = 0
            while events := await ledger.set_up.after(after, 100):
                for event in events:
                    print(
                        json.dumps(event.model_dump(mode="json", exclude={"run_id", "request_id"}))
                    )
                after = events[-1].id

    asyncio.run(stream())


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = visible(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return f"'{text}" if _NOT_TEXT.match(text) else text


def _moment(flag: str, text: str | None, days_on: int) -> datetime | None:
    """Parse a date or a time. A bare date is the start of that day, plus `days_on`."""
    if text is None:
        return None
    try:
        if len(text) <= len("2030-01-31"):
            return datetime.combine(date.fromisoformat(text) + timedelta(days_on), time(), UTC)
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise Invalid(f"{flag}: {text!r} is not like 2030-01-31 or 2030-01-31T09:00Z.") from None
