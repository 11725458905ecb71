"""`sayso audit`: the record of each call and of each change, from the ledger."""

import csv
import io
import re
import sys
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import typer
from cachetools import LRUCache

from sayso.cli.on_ledger import on_ledger
from sayso.cli.options import LedgerDir
from sayso.core.errors import Invalid, SaysoError
from sayso.core.json.exact import write_json
from sayso.core.wording.text import as_text, counted, visible
from sayso.runtime.settings import Settings

if TYPE_CHECKING:
    from sayso.ledger import Ledger
    from sayso.ledger.db.keys import PublicKey

app = typer.Typer(help="Export and verify the record of who decided what.", no_args_is_help=True)

# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(
    r"\s*([=+\-@\uff1d\uff0b\uff0d\uff20]|[\d.,:/%$eE+\-\s]*\d[\d.,:/%$eE+\-\s]*$|(?i:true|false)$)"
)

PublicKeys = Annotated[
    list[str] | None,
    typer.Option(
        "--public-key",
        metavar="KEY",
        envvar="SAYSO_PUBLIC_KEYS",
        help="A key whose signatures count, from `sayso keys public`. May be repeated.",
    ),
]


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
    public_keys: PublicKeys = None,
    data_dir: LedgerDir = None,
) -> None:
    """Write each call with its rules, decisions and outcome to standard output, oldest first.

    With SAYSO_SIGNING_KEY, JSON Lines are signed. The exit status is 1 if any record has been
    tampered with.
    """
    from sayso.ledger.audit.audit import Audit, AuditRecord
    from sayso.ledger.audit.exports import SignedExport
    from sayso.ledger.audit.verifying import Verification

    start, end = _moment("--since", since, 0), _moment("--until", until, 1)
    if start and end and start >= end:
        raise Invalid("--since is not before --until, so no call could match.")
    faults = _Faults()

    async def stream(ledger: "Ledger") -> None:
        rows, signed = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL), None
        if format == "csv":
            cast(io.TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", newline="")
            sys.stdout.write("\ufeff")  # Without this mark, Excel reads it in a legacy encoding.
            rows.writerow(AuditRecord.model_fields)
        elif key := ledger.db.signing_key:
            # A signature says that nothing is left out, which only a check of the whole can tell.
            faults.add(Verification(ledger.db, _trusted(public_keys)).faults())
            signed = SignedExport(key)
        found = False
        records = Audit(ledger.db).records(since=start, until=end, agent=agent, person=person)
        async for record in records:
            found = True
            faults.add([record] if isinstance(record, str) else record.faults)
            if isinstance(record, str):
                continue
            fields = record.model_dump(mode="json")
            if format == "csv":
                rows.writerow(map(_cell, fields.values()))
            else:
                print(write_json(signed.line(fields) if signed else fields))
        if signed:
            chosen = {"since": since, "until": until, "agent": agent, "person": person}
            print(write_json(signed.last_line(str(ledger.id), chosen, faults.count)))
        if not found:
            typer.echo(f"No call in {ledger.db.place} matches.", err=True)

    on_ledger(data_dir, stream)
    faults.conclude("The export is not what Sayso wrote")


@app.command()
def verify(
    export: Annotated[
        Path | None, typer.Argument(help="A signed export to check, in place of the ledger.")
    ] = None,
    checkpoints: Annotated[
        list[Path] | None,
        typer.Option("--checkpoint", metavar="FILE", help="From `sayso audit checkpoint`."),
    ] = None,
    public_keys: PublicKeys = None,
    data_dir: LedgerDir = None,
) -> None:
    """Check that nothing in the record was changed, removed or moved, and name whatever was.

    The exit status is 1 if anything was.
    """
    from sayso.ledger.audit.checkpoints import check, read_checkpoints
    from sayso.ledger.audit.exports import ExportCheck
    from sayso.ledger.audit.verifying import Verification

    trusted, faults = _trusted(public_keys), _Faults()
    if export:
        if checkpoints:
            raise Invalid("A checkpoint is of the ledger. Give --checkpoint without an export.")
        checking = ExportCheck(export, trusted)
        faults.add(checking.faults())
        faults.conclude(f"{export} is not what Sayso wrote")
        typer.echo(visible(checking.summary()))
        if checking.ledger_faults:
            raise SaysoError(
                f"The ledger had {counted(checking.ledger_faults, 'fault')} at that time."
            )
        return None
    points = [point for file in checkpoints or () for point in read_checkpoints(file)]

    async def work(ledger: "Ledger") -> list[str]:
        verification = Verification(ledger.db, trusted)
        faults.add(verification.faults())
        faults.add(filter(None, (check(ledger.db, point, trusted) for point in points)))
        faults.conclude("The record is not what Sayso wrote")
        return verification.summary(max(points, key=lambda point: point.links, default=None))

    return typer.echo("\n".join(on_ledger(data_dir, work)))


@app.command()
def checkpoint(data_dir: LedgerDir = None) -> None:
    """Print the chain's present end, as a line to keep where the ledger's writers cannot reach."""
    from sayso.ledger.audit.checkpoints import take

    async def work(ledger: "Ledger") -> str:
        await ledger.require_signing_key()
        return take(ledger.db).model_dump_json()

    typer.echo(on_ledger(data_dir, work))


@app.command()
def accept(
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    public_keys: PublicKeys = None,
    data_dir: LedgerDir = None,
) -> None:
    """Take changed and added records into the chain as they stand, once you know their cause.

    The chain then vouches only from now, and earlier checkpoints fail.
    """
    from sayso.ledger.audit.backfill import link_records
    from sayso.ledger.audit.verifying import Verification

    async def work(ledger: "Ledger") -> None:
        await ledger.require_signing_key()
        faults = _Faults()
        faults.add(Verification(ledger.db, _trusted(public_keys)).faults())
        if not faults.count:
            return typer.echo("The record has no fault, so there is nothing to accept.")
        if not yes:
            typer.confirm("Vouch for the record as it stands, and only from now?", abort=True)
        link_records(ledger.db, again=True)
        return typer.echo("The chain vouches from now. What was removed is still reported.")

    on_ledger(data_dir, work)


@app.command()
def changes(data_dir: LedgerDir = None) -> None:
    """Write each change to the config, to memberships and to absences as JSON, oldest first."""
    from sayso.ledger.audit.audit import Audit

    faults = _Faults()

    async def stream(ledger: "Ledger") -> None:
        for event, its_faults in Audit(ledger.db).changes():
            faults.add(its_faults)
            if event:
                print(write_json(event.model_dump(mode="json", exclude={"run_id", "request_id"})))

    on_ledger(data_dir, stream)
    faults.conclude("These are not what Sayso wrote")


class _Faults:
    """Prints each fault as it is found. Two checks may find the same, and it counts once."""

    def __init__(self) -> None:
        self.count = 0
        self._lately: LRUCache[str, bool] = LRUCache(10_000)

    def add(self, found: Iterable[str]) -> None:
        for fault in found:
            if fault not in self._lately:
                self._lately[fault], self.count = True, self.count + 1
                typer.echo(visible(fault), err=True)

    def conclude(self, verdict: str) -> None:
        if self.count:
            raise SaysoError(f"{verdict}: {counted(self.count, 'fault')}.")


def _trusted(given: list[str] | None) -> "list[PublicKey]":
    from sayso.ledger.db.keys import PublicKey

    own = Settings().signer()
    named = [PublicKey(text) for each in given or () for text in each.split(",") if text]
    return [*named, own.public] if own else named


def _cell(value: Any) -> str:
    if value is None:
        return ""
    text = visible(as_text(value))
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
