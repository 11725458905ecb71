"""The `sayso` command, with shorter waits where no setting offers them. See `processes.HURRIED`."""

import gc
import sys
from datetime import timedelta
from functools import partial

from sayso.cli.main import main


def hurry(command):
    gc.disable()  # Collecting during these imports would take a fifth of the start-up.
    from sayso.runtime.live import reloading

    reloading._SETTLE_SECONDS = 0.3
    if command != "api":  # An API must start without a worker's modules.
        from sayso import worker
        from sayso.activities import base
        from sayso.runtime.jobs import reconciler

        base._ACCEPT_SECONDS = 1
        reconciler._PASS_SECONDS = 2
        # A dead worker's cached workflows move to another worker after this long.
        sticky = {"sticky_queue_schedule_to_start_timeout": timedelta(seconds=1)}
        worker.running_worker = partial(worker.running_worker, **sticky)
    gc.freeze()
    gc.enable()


if __name__ == "__main__":
    hurry(sys.argv[1])
    main()
