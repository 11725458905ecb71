"""Running Sayso's worker and API inside a process of your own.

`run_worker` and `run_api` do what `sayso worker` and `sayso api` do, and read the same `SAYSO_*`
settings. They install no signal handlers and do not configure logging.
"""

import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.converter import PayloadCodec

from sayso.agents.agent import Agent, described
from sayso.config import Config, load_config
from sayso.config.reloading.config_file import ConfigFile
from sayso.core.errors import ConfigError, Unavailable
from sayso.core.runs.run import AgentInfo
from sayso.core.wire.lanes import DEFAULT_HEARTBEAT_SECONDS, Lane
from sayso.runtime.http.probes import probes
from sayso.runtime.live.reloading import Reloader, reloading
from sayso.runtime.runtime import Runtime, open_runtime
from sayso.runtime.settings import Settings
from sayso.runtime.telemetry import tracing
from sayso.runtime.temporal.codecs import EncryptionCodec
from sayso.runtime.temporal.connection import Temporal

if TYPE_CHECKING:
    from sayso.worker import Capacity

__all__ = ["encryption_codec", "run_api", "run_worker"]

log = logging.getLogger(__name__)

_NAMESPACE_SECONDS = 15
_EVERY_INTERFACE = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


@asynccontextmanager
async def run_worker(
    agents: Sequence[Agent] = (),
    *,
    client: Client | None = None,
    config: str | Path | None = None,
    data_dir: str | Path | None = None,
    slots: Mapping[str, int] | None = None,
    heartbeat: float = DEFAULT_HEARTBEAT_SECONDS,
    health_port: int | None = None,
) -> AsyncIterator[None]:
    """Serve these agents for the length of the block, and then let running tools finish.

    `client` is your own Temporal client, which is left as it is. `config` is the path of the config
    file. `slots` is by lane, as in `{"model": 50}`. `health_port` serves `/healthz` and `/readyz`.
    With no `agents`, the worker serves only external requests. Raises `ConfigError` or
    `Unavailable`.
    """
    from sayso.worker import Capacity

    lanes = {str(lane): lane for lane in Lane}
    for name, count in (slots or {}).items():
        if name not in lanes or count < 1:
            raise ConfigError(f"slots: give a number above zero for any of {', '.join(lanes)}.")
    if not 1 <= heartbeat <= 120:
        raise ConfigError("heartbeat: it must be between 1 and 120 seconds.")
    if health_port is not None and health_port not in range(1, 65536):
        raise ConfigError("health_port: it must be a number between 1 and 65535.")
    if not (isinstance(agents, Sequence) and all(isinstance(each, Agent) for each in agents)):
        raise ConfigError("agents: give a list of Agent objects, as in run_worker([support]).")
    capacity = Capacity({lanes[name]: count for name, count in (slots or {}).items()}, heartbeat)
    file, settings = ConfigFile(_path(config)), Settings.at(_path(data_dir))
    loaded = load_config(_path(config))
    with probes(health_port) as watched:
        async with watched(worker_service(agents, loaded, file, settings, capacity, client)):
            yield


@asynccontextmanager
async def run_api(
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    client: Client | None = None,
    config: str | Path | None = None,
    data_dir: str | Path | None = None,
) -> AsyncIterator[None]:
    """Serve the HTTP API and the inbox on this port, for the length of the block.

    The other arguments, and the errors, are as for `run_worker`.
    """
    async with api_service(host, port, _path(config), Settings.at(_path(data_dir)), client):
        yield


def encryption_codec() -> PayloadCodec:
    """Return the codec that Sayso uses under `SAYSO_ENCRYPTION_KEYS`, for a client of your own."""
    if not (keys := Settings().cipher_keys()):
        raise ConfigError("SAYSO_ENCRYPTION_KEYS is not set, so this codec would encrypt nothing.")
    return EncryptionCodec(keys)


@asynccontextmanager
async def worker_service(
    agents: Sequence[Agent],
    config: Config,
    file: ConfigFile,
    settings: Settings,
    capacity: "Capacity",
    client: Client | None = None,
    can_reload: Callable[[Reloader], None] = lambda reloader: None,
) -> AsyncIterator[None]:
    from sayso.worker import running_worker  # Imported late, so that an API starts faster.

    _warn_of(config, described(agents))
    tracing.configure()
    temporal = Temporal(client=client, settings=settings)
    # The SDK checks its namespace only after starting, and fails with a traceback.
    async with temporal.calling(_NAMESPACE_SECONDS) as connected:
        asking = DescribeNamespaceRequest(namespace=temporal.namespace)
        await connected.workflow_service.describe_namespace(asking, retry=True)
    async with (
        open_runtime(settings, config, temporal) as runtime,
        # Entered before the worker, so that reloads go on while running tools finish.
        _reloading(runtime, file, described(agents), can_reload),
        running_worker(runtime, agents, capacity),
    ):
        log.info(
            "The worker is ready. Agents: %s. Temporal: %s, task queue %s. %s",
            ", ".join(agent.name for agent in agents) or "none",
            *(temporal.address, runtime.queues.own, _summary(runtime)),
        )
        yield


@asynccontextmanager
async def api_service(
    host: str,
    port: int,
    config_path: Path | None,
    settings: Settings,
    client: Client | None = None,
    can_reload: Callable[[Reloader], None] = lambda reloader: None,
) -> AsyncIterator[None]:
    from sayso.server import serving  # Imported late, so that a worker starts faster.

    file = ConfigFile(config_path, import_code=False)
    config = load_config(config_path, import_code=False)
    _warn_of(config, [])
    if "public_url" not in settings.model_fields_set:
        settings = settings.model_copy(update={"public_url": _url(host, port)})
        if host in _EVERY_INTERFACE:
            log.warning("SAYSO_PUBLIC_URL is not set, so links lead to %s.", settings.public_url)
    tracing.configure()
    temporal = Temporal(client=client, settings=settings)
    async with (
        open_runtime(settings, config, temporal) as runtime,
        _reloading(runtime, file, [], can_reload),
        serving(runtime, host, port),
    ):
        log.info("The API is ready at %s. %s", _url(host, port), _summary(runtime))
        try:
            await temporal.client()
        except Unavailable as error:
            log.warning("%s. Until it is back, new runs get a 503, and decided calls wait.", error)
        yield


def _path(given: str | Path | None) -> Path | None:
    return Path(given) if given else None


def _url(host: str, port: int) -> str:
    host = _EVERY_INTERFACE.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _summary(runtime: Runtime) -> str:
    db = runtime.ledger.db
    encrypted = f", encrypted with the key {db.keys.ids[0]}" if db.keys else ""
    signed = f", signed with the key {db.signing_key.public.id}" if db.signing_key else ""
    return f"Ledger: {db.place}{encrypted}{signed}. Policy: {_policy_of(runtime.config)}."


def _policy_of(config: Config) -> str:
    return f"{config.policy.version}, from {config.path or 'the defaults'}"


def _warn_of(config: Config, agents: Sequence[AgentInfo]) -> None:
    for problem in (*config.problems(agents), *config.warnings(agents)):
        log.warning("%s", problem)
    if config.policy.mode == "yolo":
        log.critical("THE MODE IS YOLO: every call runs unasked, and deny rules are skipped.")
    elif config.policy.mode != "default":
        log.warning("The mode is %s, so the rules do not apply as written.", config.policy.mode)


@asynccontextmanager
async def _reloading(
    runtime: Runtime,
    file: ConfigFile,
    agents: Sequence[AgentInfo],
    can_reload: Callable[[Reloader], None],
) -> AsyncIterator[None]:
    def tell(outcome: str | ConfigError) -> None:
        if isinstance(outcome, ConfigError):
            log.error("The config was not reloaded, and the last good one stays. %s", outcome)
        else:
            log.info("Reloaded the config (%s). Policy: %s.", outcome, _policy_of(runtime.config))
            _warn_of(runtime.config, agents)

    async with reloading(runtime, file, tell) as reloader:
        can_reload(reloader)
        yield
