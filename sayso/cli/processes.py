"""`sayso worker`, `sayso api` and `sayso migrate`: the production processes."""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sayso.cli.options import ConfigPath, LedgerDir
from sayso.core.durations import parse_duration
from sayso.core.errors import ConfigError, Unavailable
from sayso.core.lanes import DEFAULT_HEARTBEAT_SECONDS, DEFAULT_SLOTS, Lane

if TYPE_CHECKING:
    from sayso.config import Config
    from sayso.config.watching import ConfigFile
    from sayso.core.runs import AgentInfo
    from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

_NAMESPACE_SECONDS = 15
_EVERY_INTERFACE = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def _slots(lane: Lane) -> Any:
    variable = f"SAYSO_{lane.name}_SLOTS"
    return typer.Option(min=1, max=100_000, envvar=variable, help=f"The most {lane.work} at once.")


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
        str | None, typer.Argument(metavar="[FILE]", help="The agents' file or module.")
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
            help="How often running work reports to Temporal. A lost worker is noticed after five.",
        ),
    ] = DEFAULT_HEARTBEAT_SECONDS,
) -> None:
    """Run the models and tools of the agents in FILE, and settle requests.

    With no FILE it serves only the requests of agents that run elsewhere.
    """
    _prepare()
    from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest

    from sayso.agents.agent import described
    from sayso.agents.loading import load_agents
    from sayso.config import load_config
    from sayso.config.watching import ConfigFile
    from sayso.runtime.runtime import open_runtime
    from sayso.runtime.settings import Settings
    from sayso.runtime.temporal import Temporal
    from sayso.worker import Capacity, running_worker

    config_file = ConfigFile(config_path)
    config = load_config(config_path, agents_file=file)
    agents, settings = load_agents(file), Settings.at(data_dir)
    _warn_of(config, described(agents))
    slots = {
        Lane.MODEL: model_slots,
        Lane.ALLOWED_TOOL: allowed_tool_slots,
        Lane.APPROVED_TOOL: approved_tool_slots,
        Lane.GATE: gate_slots,
    }
    capacity = Capacity(slots, heartbeat)

    @asynccontextmanager
    async def service() -> AsyncIterator[None]:
        temporal = Temporal()
        # The SDK checks its namespace only after starting, and fails with a traceback.
        async with temporal.calling(_NAMESPACE_SECONDS) as client:
            asking = DescribeNamespaceRequest(namespace=temporal.namespace)
            await client.workflow_service.describe_namespace(asking, retry=True)
        async with (
            open_runtime(settings, config, temporal) as runtime,
            # Outside the worker, so that it goes on while running tools finish.
            _reloading(runtime, config_file, described(agents)),
            running_worker(runtime, agents, capacity),
        ):
            log.info(
                "The worker is ready. Agents: %s. Temporal: %s, task queue %s. Ledger: %s. "
                "Policy: %s.",
                ", ".join(agent.name for agent in agents) or "none",
                *(runtime.temporal.address, settings.task_queue, runtime.ledger.db.place),
                _policy_of(config),
            )
            yield

    asyncio.run(_until_stopped(service(), "running tools finish"))


def api(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    config_path: ConfigPath = None,
    data_dir: LedgerDir = None,
) -> None:
    """Serve the HTTP API and the inbox. It loads none of your code."""
    _prepare()
    from sayso.config import load_config
    from sayso.config.watching import ConfigFile
    from sayso.runtime.runtime import open_runtime
    from sayso.runtime.settings import Settings
    from sayso.server import serving

    config_file = ConfigFile(config_path, import_code=False)
    config, settings = load_config(config_path, import_code=False), Settings.at(data_dir)
    _warn_of(config, [])
    if "public_url" not in settings.model_fields_set:
        settings = settings.model_copy(update={"public_url": _url(host, port)})
        if host in _EVERY_INTERFACE:
            log.warning("SAYSO_PUBLIC_URL is not set, so links lead to %s.", settings.public_url)

    @asynccontextmanager
    async def service() -> AsyncIterator[None]:
        async with (
            open_runtime(settings, config) as runtime,
            _reloading(runtime, config_file, []),
            serving(runtime, host, port),
        ):
            about = _url(host, port), runtime.ledger.db.place, _policy_of(config)
            log.info("The API is ready at %s. Ledger: %s. Policy: %s.", *about)
            try:
                await runtime.temporal.client()
            except Unavailable as error:
                log.warning("%s. Until it is back, new runs and decisions get a 503.", error)
            yield

    asyncio.run(_until_stopped(service(), "open requests are answered"))


def migrate(data_dir: LedgerDir = None) -> None:
    """Bring the ledger up to this release's schema. Workers and APIs also do so as they start."""
    from sayso.ledger import Ledger
    from sayso.runtime.settings import Settings

    with closing(Ledger(Settings.at(data_dir).ledger_url)) as ledger:
        before, after = asyncio.run(ledger.migrate())
    if before == after:
        typer.echo(f"The ledger is already at schema {after}.")
    elif before is None:
        typer.echo(f"Created the ledger at schema {after}.")
    else:
        typer.echo(f"Migrated the ledger from schema {before} to {after}.")


def _prepare() -> None:
    # As a container's first process, it would otherwise ignore SIGTERM until it was serving.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if os.name == "posix":  # Until it can reload, as it soon will on this signal.
        signal.signal(signal.SIGHUP, lambda *_: None)
    from sayso.runtime import logs

    logs.configure()


def _url(host: str, port: int) -> str:
    host = _EVERY_INTERFACE.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _policy_of(config: "Config") -> str:
    return f"{config.policy.version}, from {config.path or 'the defaults'}"


def _warn_of(config: "Config", agents: "Sequence[AgentInfo]") -> None:
    for problem in (*config.problems(agents), *config.warnings(agents)):
        log.warning("%s", problem)
    if config.policy.mode == "yolo":
        log.critical("THE MODE IS YOLO: every call runs unasked, and deny rules are skipped.")
    elif config.policy.mode != "default":
        log.warning("The mode is %s, so the rules do not apply as written.", config.policy.mode)


@asynccontextmanager
async def _reloading(
    runtime: "Runtime", file: "ConfigFile", agents: "Sequence[AgentInfo]"
) -> AsyncIterator[None]:
    from sayso.runtime.reloading import reloading

    def tell(outcome: str | ConfigError) -> None:
        if isinstance(outcome, ConfigError):
            log.error("The config was not reloaded, and the last good one stays. %s", outcome)
        else:
            log.info("Reloaded the config (%s). Policy: %s.", outcome, _policy_of(runtime.config))
            _warn_of(runtime.config, agents)

    async with reloading(runtime, file, tell) as reloader:
        if os.name == "posix":
            loop = asyncio.get_running_loop()
            signal.signal(signal.SIGHUP, lambda *_: loop.call_soon_threadsafe(reloader.ask))
        yield


async def _until_stopped(service: AbstractAsyncContextManager[None], grace: str) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def on_stop_signal(handler: Callable[[int, object], None]) -> None:
        # Not the loop's own handlers, which a tool that blocks the loop would hold up.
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
        gc.freeze()  # What start-up made stays, so no collection need look at it again.
        await stopping.wait()
        log.info("Stopping once %s. A second signal stops it at once.", grace)
    log.info("Stopped.")
