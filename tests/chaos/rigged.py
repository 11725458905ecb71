"""Run `sayso` on a wrong clock: `python -m tests.chaos.rigged SECONDS ARGUMENT...`.

An API that is run so also dies between a commit and its signal, once for each run that asks for it.
"""

import os
import sys
import time
from contextlib import nullcontext

import time_machine
from temporalio.client import WorkflowHandle

from sayso.cli.main import main
from tests.chaos import logbook
from tests.support.hurried import hurry


def die_before_signalling():
    real = WorkflowHandle.signal

    async def signal(handle, name, *arguments, **options):
        if name == "approve" and handle.id.startswith(logbook.UNSIGNALLED):
            logbook.die_once(logbook.BEFORE_SIGNAL, handle.id)
        await real(handle, name, *arguments, **options)

    WorkflowHandle.signal = signal


if __name__ == "__main__":
    seconds, arguments = float(sys.argv[1]), sys.argv[2:]
    if arguments[0] == "api":
        die_before_signalling()
    if logbook.HURRIED in os.environ:
        hurry(arguments[0])
    with time_machine.travel(time.time() + seconds) if seconds else nullcontext():
        main(arguments)
