"""`sayso dev` and `sayso demo`."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from sayso.cli.options import ConfigPath
from sayso.core.errors import ConfigError

if TYPE_CHECKING:
    from sayso.dev.launch import Site

Port = Annotated[int, typer.Option(min=1, max=65535, help="The port of the API and inbox.")]
TemporalPort = Annotated[
    int, typer.Option(min=1, max=64535, help="Temporal's port. Its UI's port is 1000 higher.")
]
DataDir = Annotated[
    Path,
    typer.Option(
        envvar="SAYSO_DATA_DIR",
        help="The folder for the ledger and Temporal's database. One process at a time may use it.",
    ),
]
ModeOption = Annotated[
    Literal["default", "auto_approve", "dry_run", "yolo"] | None,
    typer.Option(help="Use this mode of policy in place of the config's."),
]


def dev(
    file: Annotated[
        str | None, typer.Argument(help="The file or module that defines your agents.")
    ] = None,
    port: Port = 8000,
    temporal_port: TemporalPort = 7233,
    data_dir: DataDir = Path(".sayso"),
    config: ConfigPath = None,
    mode: ModeOption = None,
) -> None:
    """Run your agents, with Temporal, the API and the inbox, on this machine.

    It obeys SAYSO_DATABASE_URL and SAYSO_PUBLIC_URL. It logs only warnings and errors, unless
    SAYSO_LOG_LEVEL says otherwise.
    """
    with _launched(data_dir, port, temporal_port) as site:
        from sayso.dev import stack

        stack.run(site, file, config, mode)


def demo(
    model: Annotated[
        str | None, typer.Option(help="A real model, such as openai:gpt-5.6. Default: a script.")
    ] = None,
    port: Port = 8000,
    temporal_port: TemporalPort = 7233,
    data_dir: DataDir = Path(".sayso"),
    config: Annotated[
        Path | None, typer.Option(help="A config file to use in place of the demo's own.")
    ] = None,
    mode: ModeOption = None,
) -> None:
    """Run an example shop whose support agent waits for you. It needs no key."""
    with _launched(data_dir, port, temporal_port) as site:
        from sayso.dev.demo import tour

        tour.run(site, model, config, mode)


def _launched(folder: Path, port: int, temporal_port: int) -> "AbstractContextManager[Site]":
    if os.name != "posix":
        raise ConfigError("`sayso dev` and `sayso demo` need Linux or macOS. On Windows, use WSL.")

    from sayso.dev.launch import launched

    return launched(folder, port, temporal_port)
