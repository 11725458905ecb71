"""`sayso worker`, `sayso api` and `sayso migrate`: the production processes."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, closing
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sayso.cli.options import ConfigPath, LedgerDir
from sayso.core.errors import ConfigError
from sayso.core.wire.lanes import DEFAULT_HEARTBEAT_SECONDS, DEFAULT_SLOTS, Lane
from sayso.core.wire.names import WORKFLOW_FORMAT
from sayso.core.wording.durations import parse_duration

if TYPE_CHECKING:
    from sayso.ledger import Ledger
    from sayso.runtime.live.reloading import Reloader
    from sayso.runtime.settings import Settings

log = logging.getLogger(__name__)


def _slots(lane: Lane) -> Any:
    variable = f"SAYSO_{lane.name}_SLOTS"
    return typer.Option(
        min=1, max=100_000, envvar=variable, help=f"How many {lane.work} may run at once."
    )


def _heartbeat(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    if not 1 <= seconds <= 120:
        raise typer.BadParameter("it must be between 1s and 2m")
    return seconds


def worker(
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="The file or module that defines your agents."),
    ] = None,
    config_path: ConfigPath = None,
    data_dir: LedgerDir = None,
    model_slots: Annotated[int, _slots(Lane.MODEL)] = DEFAULT_SLOTS[Lane.MODEL],
    allowed_tool_slots: Annotated[int, _slots(Lane.ALLOWED_TOOL)] = DEFAULT_SLOTS[
        Lane.ALLOWED_TOOL
    ],
    approved_tool_slots: Annotated[int, _slots(Lane.APPROVED_TOOL)] = DEFAULT_SLOTS[
        Lane.APPROVED_TOOL
    ],
    gate_slots: Annotated[int, _slots(Lane.GATE)] = DEFAULT_SLOTS[Lane.GATE],
    heartbeat: Annotated[
        float,
        typer.Option(
            parser=_heartbeat,
            metavar="DURATION",
            envvar="SAYSO_HEARTBEAT",
            help="How often running work reports to Temporal, from 1s to 2m. A lost worker is "
            "noticed after five intervals. Give every worker the same value. Temporal Cloud "
            "bills each heartbeat as an action.",
        ),
    ] = DEFAULT_HEARTBEAT_SECONDS,
    health_port: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=65535,
            envvar="SAYSO_HEALTH_PORT",
            help="Serve the probes /healthz and /readyz on this port, on every interface. They "
            "need no token, and answer with a status alone.",
        ),
    ] = None,
) -> None:
    """Run the workflows, models and tools of the agents in FILE, and send notices.

    With no FILE it serves only the requests of agents that run outside Sayso. It exits with 1 if
    Temporal, its namespace or the ledger is unreachable as it starts.

    On SIGTERM or SIGINT it lets running tools finish, and a second signal stops it at once. SIGHUP
    reloads the config.
    """
    _prepare("sayso.worker")
    from sayso.agents.loading import load_agents
    from sayso.config import load_config
    from sayso.config.reloading.config_file import ConfigFile
    from sayso.config.source import changed_since_start
    from sayso.hosting import worker_service
    from sayso.runtime.http.probes import probes
    from sayso.runtime.settings import Settings
    from sayso.worker import Capacity

    with probes(health_port) as watched:
        config_file = ConfigFile(config_path)
        config = load_config(config_path, agents_file=file)
        settings, agents = Settings.at(data_dir), load_agents(file)
        config.source.check_environment()
        for name, value in Settings.at(data_dir):
            if value != getattr(settings, name):
                raise ConfigError(changed_since_start(f"SAYSO_{name.upper()}"))
        slots = {
            Lane.MODEL: model_slots,
            Lane.ALLOWED_TOOL: allowed_tool_slots,
            Lane.APPROVED_TOOL: approved_tool_slots,
            Lane.GATE: gate_slots,
        }
        capacity = Capacity(slots, heartbeat)
        service = worker_service(agents, config, config_file, settings, capacity, None, _on_hang_up)
        _run(_until_stopped(watched(service), "running tools finish"))


def api(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    config_path: ConfigPath = None,
    data_dir: LedgerDir = None,
) -> None:
    """Serve the HTTP API and the inbox. It loads none of your agents.

    It exits with 1 if the ledger is unreachable as it starts. It starts without Temporal, unless
    open workflows must be migrated.

    On SIGTERM or SIGINT it gives HTTP requests in progress 5 s, and a second signal stops it at
    once. SIGHUP reloads the config.
    """
    _prepare("sayso.server")
    from sayso.hosting import api_service
    from sayso.runtime.settings import Settings

    service = api_service(host, port, config_path, Settings.at(data_dir), None, _on_hang_up)
    _run(_until_stopped(service, "open requests are answered"))


def migrate(data_dir: LedgerDir = None) -> None:
    """Bring the ledger and the open workflows up to this release. Stop the old processes first.

    It can be interrupted and repeated. Workers and APIs also migrate as they start.

    On PostgreSQL, this command also adds the search indexes if they are missing and the extension
    pg_trgm is available.
    """
    from sayso.runtime.runtime import ledger_of
    from sayso.runtime.settings import Settings

    settings = Settings.at(data_dir)
    with closing(ledger_of(settings)) as ledger:
        before, after = asyncio.run(ledger.migrate())
        if before == after:
            typer.echo(f"The ledger is already at schema {after}.")
        elif before is None:
            typer.echo(f"Created the ledger at schema {after}.")
        else:
            typer.echo(f"Migrated the ledger from schema {before} to {after}.")
        _add_search_indexes(ledger)
        if asyncio.run(ledger.upgrades.workflow_format()) < WORKFLOW_FORMAT:
            _move_workflows(ledger, settings)


def _add_search_indexes(ledger: "Ledger") -> None:
    from sayso.ledger.db import search_indexes

    try:
        if search_indexes.add_missing(ledger.db):
            typer.echo("Added the search indexes.")
    except ConfigError as error:  # Search works without them, so the migration goes on.
        typer.echo(error, err=True)


def _move_workflows(ledger: "Ledger", settings: "Settings") -> None:
    from sayso.cli.commands.production.histories import configured_cluster
    from sayso.runtime.migration.moving import Migration

    if (temporal := configured_cluster(settings)) is None:
        typer.echo(
            "TEMPORAL_ADDRESS is not set, so the first worker or API to start will move the open "
            "workflows."
        )
    elif not asyncio.run(Migration(ledger, temporal, settings.task_queue, typer.echo).run()):
        raise typer.Exit(1)


def _prepare(main_module: str) -> None:
    """Set up a server process, and import the module that brings in most of its libraries."""
    # As a container's first process, it would otherwise ignore SIGTERM until it was serving.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if os.name == "posix":  # Ignore SIGHUP during start-up. Later it reloads the config.
        signal.signal(signal.SIGHUP, lambda *_: None)
    from sayso.runtime.live.computing import allow_tuning
    from sayso.runtime.telemetry import logs

    logs.configure()
    gc.set_threshold(20_000)  # At Python's 700, collecting takes 4% of a busy worker's time.
    allow_tuning()
    gc.disable()  # Imports leave no garbage, and looking for it takes a fifth of the start-up.
    import_module(main_module)
    gc.freeze()
    gc.enable()


def _run(main: Coroutine[Any, Any, None]) -> None:
    if sys.platform == "win32":  # uvloop saves about 5% of the CPU, but not on Windows.
        asyncio.run(main)
    else:
        import uvloop

        uvloop.run(main)


def _on_hang_up(reloader: "Reloader") -> None:
    if os.name == "posix":
        loop = asyncio.get_running_loop()
        signal.signal(signal.SIGHUP, lambda *_: loop.call_soon_threadsafe(reloader.ask))


async def _until_stopped(service: AbstractAsyncContextManager[None], grace: str) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def on_stop_signal(handler: Callable[[int, object], None]) -> None:
        # Plain signal handlers, because asyncio's would not run while a tool blocks the loop.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, handler)

    def gently(number: int, frame: object) -> None:
        on_stop_signal(at_once)
        loop.call_soon_threadsafe(stopping.set)

    def at_once(number: int, frame: object) -> None:
        # A tool's thread cannot be interrupted, and would hold up an ordinary exit.
        os._exit(128 + number)

    on_stop_signal(gently)
    async with service:
        gc.freeze()  # Objects from start-up live for ever, so exempt them from garbage collection.
        await stopping.wait()
        log.info("Stopping once %s. A second signal stops it at once.", grace)
    log.info("Stopped.")
