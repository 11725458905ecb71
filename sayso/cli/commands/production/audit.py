"""`sayso audit`: exporting and verifying the audit record, from the ledger directly."""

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
    from sayso.ledger.db.crypto_keys import PublicKey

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
        help="Trust signatures by this key, from `sayso keys public`. May be repeated.",
    ),
]


@app.command()
def export(
    format: Annotated[
        Literal["jsonl", "csv"],
        typer.Option(
            help="JSON Lines or CSV. CSV is UTF-8 with a byte-order mark. In it, control "
            "characters are spelt out, and a cell that a spreadsheet would read as a formula "
            "or number gets a leading apostrophe."
        ),
    ] = "jsonl",
    since: Annotated[
        str | None,
        typer.Option(
            help="From this date or time, as in 2030-01-31 or 2030-01-31T09:00Z. With no zone it "
            "is in UTC."
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(help="Up to the end of this date, or up to this time.")
    ] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's calls.")] = None,
    person: Annotated[
        str | None,
        typer.Option(
            help="Only the calls that this person started, decided on, had a deputy vote on, or "
            "took part in reassigning."
        ),
    ] = None,
    public_keys: PublicKeys = None,
    data_dir: LedgerDir = None,
) -> None:
    """Write each call with its rules, decisions and outcome to standard output, oldest first.

    With SAYSO_SIGNING_KEY, JSON Lines are signed. The exit status is 1 if any record has been
    tampered with. An unsigned export checks only the records that it prints. To find records that
    were removed, use a signed export or `sayso audit verify`.
    """
    from sayso.ledger.audit.export import Audit, AuditRecord
    from sayso.ledger.audit.signed_exports import SignedExport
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
            # The signature vouches that no record is missing, so verify the whole chain first.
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
        typer.Option(
            "--checkpoint",
            metavar="FILE",
            help="Also check the ledger against the lines from `sayso audit checkpoint` in this "
            "file. May be repeated.",
        ),
    ] = None,
    public_keys: PublicKeys = None,
    data_dir: LedgerDir = None,
) -> None:
    """Check that no audit record was changed, removed or moved.

    It names each record that was, and then exits with 1.
    """
    from sayso.ledger.audit.checkpoints import check, read_checkpoints
    from sayso.ledger.audit.signed_exports import ExportCheck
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
        faults.add(
            filter(None, (check(ledger.db, str(ledger.id), point, trusted) for point in points))
        )
        faults.conclude("The record is not what Sayso wrote")
        return verification.summary(max(points, key=lambda point: point.links, default=None))

    return typer.echo("\n".join(on_ledger(data_dir, work)))


@app.command()
def checkpoint(data_dir: LedgerDir = None) -> None:
    """Print the present end of the audit chain, as one line.

    Keep that line where nobody who can write to the ledger can change it. `sayso audit verify` can
    then show that the chain was not rewritten up to that point.
    """
    from sayso.ledger.audit.checkpoints import take

    async def work(ledger: "Ledger") -> str:
        await ledger.require_signing_key()
        return take(ledger.db, str(ledger.id)).model_dump_json()

    typer.echo(on_ledger(data_dir, work))


@app.command()
def accept(
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    public_keys: PublicKeys = None,
    data_dir: LedgerDir = None,
) -> None:
    """Link changed and added records into the audit chain as they stand.

    Use it only once you know why they differ. The chain then vouches for the records only from this
    moment, and earlier checkpoints fail.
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
    from sayso.ledger.audit.export import Audit

    faults = _Faults()

    async def stream(ledger: "Ledger") -> None:
        for event, its_faults in Audit(ledger.db).changes():
            faults.add(its_faults)
            if event:
                print(write_json(event.model_dump(mode="json", exclude={"run_id", "request_id"})))

    on_ledger(data_dir, stream)
    faults.conclude("These are not what Sayso wrote")


class _Faults:
    """Prints each fault as it is found. A fault that two checks both find is counted once."""

    def __init__(self) -> None:
        self.count = 0
        self._recent: LRUCache[str, bool] = LRUCache(10_000)

    def add(self, found: Iterable[str]) -> None:
        for fault in found:
            if fault not in self._recent:
                self._recent[fault], self.count = True, self.count + 1
                typer.echo(visible(fault), err=True)

    def conclude(self, verdict: str) -> None:
        if self.count:
            raise SaysoError(f"{verdict}: {counted(self.count, 'fault')}.")


def _trusted(given: list[str] | None) -> "list[PublicKey]":
    from sayso.ledger.db.crypto_keys import PublicKey

    own = Settings().signer()
    named = [PublicKey(text) for each in given or () for text in each.split(",") if text]
    return [*named, own.public] if own else named


def _cell(value: Any) -> str:
    """Write a value for CSV, so that a spreadsheet keeps it as text and runs no formula."""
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
