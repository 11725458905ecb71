"""Starting and stopping `sayso dev`. Imports little, so that Temporal boots while Sayso loads."""

import gc
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sayso.core.errors import ConfigError
from sayso.dev import data_folder, ports
from sayso.dev.temporal_server import DevServer


@dataclass(frozen=True)
class Site:
    """The data folder, port and Temporal server of one `sayso dev`."""

    folder: Path
    port: int
    temporal: DevServer

    @property
    def url(self) -> str:
        return f"http://{ports.LOOPBACK}:{self.port}"


@contextmanager
def launched(folder: Path, port: int, temporal_port: int) -> Iterator[Site]:
    """Take the folder and ports, and launch Temporal for the length of the block."""
    ui_port = temporal_port + 1000
    if port in (temporal_port, ui_port):
        raise ConfigError(
            f"Port {port} cannot serve both Sayso and Temporal, which takes {temporal_port} and, "
            f"for its UI, {ui_port}. Change --port or --temporal-port."
        )
    on_stop_signal(lambda number: os._exit(0))
    folder = folder.expanduser()
    with data_folder.hold(folder):
        ports.require_free(port, "the API and inbox", "--port")
        temporal = DevServer(folder / "temporal", port=temporal_port, ui_port=ui_port)
        try:
            _launch(temporal)
            gc.disable()  # `stack.serve` enables it again. Collecting during imports wastes time.
            _configure_logs()
            yield Site(folder, port, temporal)
        finally:
            temporal.stop()


def on_stop_signal(handler: Callable[[int], None]) -> None:
    """Call `handler` on SIGINT, SIGTERM and SIGHUP. Under `nohup`, SIGHUP stays ignored."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    for stop in (signal.SIGINT, signal.SIGTERM, *hang_up):
        signal.signal(stop, lambda number, frame: handler(number))


def _launch(temporal: DevServer) -> None:
    # Exit in the handler: an import can swallow a KeyboardInterrupt, or turn it into another error.
    def abandon(number: int) -> None:
        temporal.kill()
        os._exit(0)

    # Defer signals during the launch, when there is no child to kill yet.
    deferred: list[int] = []
    on_stop_signal(deferred.append)
    temporal.launch()
    on_stop_signal(abandon)
    if deferred:
        abandon(deferred[0])


def _configure_logs() -> None:
    from sayso.runtime.telemetry import logs

    os.environ.setdefault("SAYSO_LOG_FORMAT", "text")
    os.environ.setdefault("SAYSO_LOG_LEVEL", "warning")
    logs.configure()
