"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigPath = Annotated[
    Path | None,
    typer.Option("--config", help="The config file. Default: SAYSO_CONFIG or sayso.yaml."),
]
LedgerDir = Annotated[
    Path | None,
    typer.Option(
        "--data-dir",
        help="The folder of the SQLite ledger, unless SAYSO_DATABASE_URL is set. "
        "Default: SAYSO_DATA_DIR or .sayso.",
    ),
]
DevDir = Annotated[
    Path | None,
    typer.Option(
        "--data-dir", help="The data folder of `sayso dev`. Default: SAYSO_DATA_DIR or .sayso."
    ),
]
As = Annotated[
    str | None, typer.Option("--as", metavar="NAME", help="With `sayso dev`: act as this person.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option(min=1, metavar="N", help="The most to list.")]
Search = Annotated[
    str | None,
    typer.Option(
        metavar="WORDS", help='Only those with all of these words. "Quotes" match exactly.'
    ),
]
AgentFilter = Annotated[str | None, typer.Option(metavar="NAME", help="Only those of this agent.")]
Context = Annotated[
    str | None,
    typer.Option(
        metavar="JSON",
        help="An object that tools and rules can read. Only an admin or a service may give it.",
    ),
]
Files = Annotated[
    list[Path] | None,
    typer.Option(
        "--file", metavar="PATH", help="An image, a PDF or text to attach. May be repeated."
    ),
]
