"""Withdrawing a hook's request when the hook is killed before it can do so itself."""

import os
import subprocess
import sys
from contextlib import suppress

from sayso.client.connection import find_connection
from sayso.core.errors import NotFound, SaysoError, Unavailable
from sayso.hooks.api import Api

_PATIENCE_SECONDS = 60
# The subshell is orphaned on purpose, so a client that kills the hook's process tree misses it.
_WAIT_THEN_RUN = 'exec 3<&0; (read done <&3 || exec "$@") &'


class Watchdog:
    """A detached shell that withdraws the request if this process ends without `dismiss`.

    The shell waits on a pipe, which the operating system closes however this process ends.
    """

    def __init__(self, api: Api, request_id: str) -> None:
        found = {"SAYSO_URL": api.connection.url, "SAYSO_TOKEN": api.connection.token}
        theirs, self._pipe = os.pipe()
        # With -P, a `sayso` folder in the agent's project is not imported.
        withdraw = [sys.executable, "-P", "-m", __name__, request_id]
        subprocess.run(
            ["/bin/sh", "-c", _WAIT_THEN_RUN, "sh", *withdraw],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | found,
            start_new_session=True,
            check=True,
        )
        os.close(theirs)

    def dismiss(self) -> None:
        with suppress(BrokenPipeError):
            os.write(self._pipe, b"\n")


if __name__ == "__main__":
    with suppress(SaysoError):
        Api(find_connection()).call(
            f"requests/{sys.argv[1]}/withdraw",
            {},
            patience=_PATIENCE_SECONDS,
            again_on=(Unavailable, NotFound),  # The request may still be opening.
        )
