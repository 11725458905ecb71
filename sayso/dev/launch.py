"""The start and end of `sayso dev`. It imports little, so Temporal boots while the rest loads."""

import gc
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sayso.core.errors import ConfigError
from sayso.dev import data_folder, ports
from sayso.dev.temporal_server import DevServer


@dataclass(frozen=True)
class Site:
    """What `sayso dev` holds on this machine."""

    folder: Path
    port: int
    temporal: DevServer

    @property
    def url(self) -> str:
        return f"http://{ports.LOOPBACK}:{self.port}"


@contextmanager
def launched(folder: Path, port: int, temporal_port: int) -> Iterator[Site]:
    """Take the folder and ports and launch Temporal. A stop signal ends the block quietly."""
    ui_port = temporal_port + 1000
    if port in (temporal_port, ui_port):
        raise ConfigError(
            f"Port {port} cannot serve both Sayso and Temporal, which takes {temporal_port} and, "
            f"for its UI, {ui_port}. Change --port or --temporal-port."
        )
    for stop in stop_signals():
        signal.signal(stop, signal.default_int_handler)
    folder = folder.expanduser()
    with suppress(KeyboardInterrupt), data_folder.hold(folder):
        ports.listen(port, "the API and inbox", "--port").close()
        temporal = DevServer(folder / "temporal", port=temporal_port, ui_port=ui_port)
        try:
            temporal.launch()
            gc.disable()  # Until it is ready: collecting during imports only wastes time.
            _configure_logs()
            yield Site(folder, port, temporal)
        finally:
            temporal.stop()


def stop_signals() -> list[signal.Signals]:
    """A closed terminal stops it too, unless `nohup` said otherwise."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hang_up]


def _configure_logs() -> None:
    from sayso.runtime import logs

    os.environ.setdefault("SAYSO_LOG_FORMAT", "text")
    os.environ.setdefault("SAYSO_LOG_LEVEL", "warning")
    logs.configure()
