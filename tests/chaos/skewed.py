"""Run `sayso` on a wrong clock: `python -m tests.chaos.skewed SECONDS ARGUMENT...`."""

import sys
import time

import time_machine

from sayso.cli.main import main

if __name__ == "__main__":
    with time_machine.travel(time.time() + float(sys.argv[1])):
        main(sys.argv[2:])
