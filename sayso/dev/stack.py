"""The worker and the API in one process, on the development server."""

import asyncio
import gc
import logging
import os
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sayso.agents.agent import Agent
from sayso.agents.loading import load_agents
from sayso.config import Config, load_config
from sayso.core.calls.verdicts import Mode
from sayso.core.errors import ConfigError
from sayso.dev import access, banner, ports
from sayso.dev.launch import Site, on_stop_signal
from sayso.dev.own_service import DevConfigFile, with_own_service
from sayso.runtime.live.reloading import reloading
from sayso.runtime.runtime import Runtime, open_runtime
from sayso.runtime.settings import Settings
from sayso.runtime.telemetry import tracing
from sayso.runtime.temporal.connection import Temporal
from sayso.server import serving
from sayso.worker import running_worker

log = logging.getLogger(__name__)

Companion = Callable[[Runtime], Coroutine[Any, Any, None]]


def settings_for(site: Site, **fixed: Any) -> Settings:
    """Return the settings from the environment, overridden by the site's folder and URLs."""
    public_url = os.environ.get("SAYSO_PUBLIC_URL") or site.url
    return Settings(
        data_dir=site.folder, public_url=public_url, temporal_ui_url=site.temporal.ui_url, **fixed
    )


def run(site: Site, file: str | None, config_path: Path | None, mode: Mode | None) -> None:
    """Serve the user's own agents and config."""
    config_file = DevConfigFile(config_path, mode=mode)
    config = load_config(config_path, mode=mode, agents_file=file)
    source = Path(file).expanduser() if file else None
    loaded = _saved_at(source)
    agents = load_agents(file)

    async def hint(runtime: Runtime) -> None:
        if (site.folder / "shop.db").exists():
            banner.say(
                f"The demo's runs share {banner.short(site.folder)}, and go on only under "
                "`sayso demo`. To keep them out of your lists, use another --data-dir.\n"
            )
        if agents:
            start = banner.command(site, "run", agents[0].name, "Your task")
            banner.say(f"Start a run from another terminal in this folder:\n\n  {start}\n")
        else:
            banner.say("To serve agents of your own, name their file: sayso dev agents.py\n")
        if loaded is None:
            return
        while _saved_at(source) == loaded:  # noqa: ASYNC110  (a file has no event to wait on)
            await asyncio.sleep(1)
        banner.say(f"{file} has changed. Restart to use it: runs that wait will go on.\n")

    asyncio.run(serve(site, settings_for(site), config, config_file, agents, hint))


def _saved_at(path: Path | None) -> float | None:
    """Return a file's modification time, or None if `path` is not a file, such as a module name."""
    return path.stat().st_mtime if path and path.is_file() else None


async def serve(
    site: Site,
    settings: Settings,
    config: Config,
    config_file: DevConfigFile,
    agents: Sequence[Agent],
    companion: Companion,
) -> None:
    """Serve until a stop signal. `companion` runs alongside, once everything is ready."""
    stopping = _stop_event(site)
    loop = asyncio.get_running_loop()

    def tell(outcome: str | ConfigError) -> None:
        if isinstance(outcome, ConfigError):
            return banner.not_reloaded(outcome)
        granting = access.grant(site, runtime, reloaded=True)
        links = asyncio.run_coroutine_threadsafe(granting, loop).result()
        return banner.reloaded(site, runtime, agents, outcome, links)

    tracing.configure()
    temporal = Temporal(site.temporal.address, settings=settings)
    await site.temporal.ready()
    async with (
        open_runtime(settings, with_own_service(config), temporal, for_development=True) as runtime,
        reloading(runtime, config_file, tell),
        running_worker(runtime, agents),
        serving(runtime, ports.LOOPBACK, site.port) as app,
    ):
        app.state.dev_command = banner.command(site)
        gc.freeze()
        gc.enable()
        links = await access.grant(site, runtime)
        banner.ready(site, runtime, agents, links)
        task = asyncio.create_task(companion(runtime))
        task.add_done_callback(_report_failure)
        try:
            while site.temporal.running and not stopping.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), 1)
        finally:
            task.cancel()
        if not stopping.is_set():
            raise site.temporal.failure("stopped. Start again to carry on: nothing is lost")
    banner.say("Stopped. Whatever was waiting still waits at the next start.")


def _stop_event(site: Site) -> asyncio.Event:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def gently(number: int) -> None:
        on_stop_signal(at_once)
        with suppress(OSError):  # Unbuffered, since a signal may arrive in the middle of a print.
            os.write(2, b"\nStopping once running tools finish. Ctrl-C again stops at once.\n")
        with suppress(RuntimeError):  # The loop has closed already.
            loop.call_soon_threadsafe(stopping.set)

    def at_once(number: int) -> None:
        site.temporal.kill()
        os._exit(128 + number)

    # Plain signal handlers, since asyncio's would wait for a blocked event loop.
    on_stop_signal(gently)
    return stopping


def _report_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error("%s", error)
