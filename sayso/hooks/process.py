"""The hook as a process. A client runs the call if its hook times out, crashes or prints nonsense.

So the work is done on a thread, and whatever becomes of it, this one answers in time.
"""

import json
import os
import select
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from sayso.core.errors import SaysoError
from sayso.hooks.asking import Asking
from sayso.hooks.clients import Json

# Every client blocks the call on this status, provided that there is text on standard error.
_BLOCK = 2
_FINISH_SECONDS = 2
_CHECK_SECONDS = 0.2


def answer(asking: Asking) -> NoReturn:
    """Answer the event on standard input, and exit."""
    replies: list[Json | None] = []
    faults: list[str] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: faults.append("The hook was stopped."))

    def work() -> None:
        try:
            with open(sys.stdin.fileno(), "rb", closefd=False) as events:
                replies.append(asking.ask(events.read()))
        except SaysoError as error:
            faults.append(str(error))
        except Exception as error:
            faults.append(f"The hook failed: {type(error).__name__}: {error}")

    replied = False
    try:
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        while not (replies or faults) and (left := asking.deadline - time.monotonic()) > 0:
            thread.join(min(left, _CHECK_SECONDS))
            faults += ["Its agent has gone."] if _nobody_listens() else []
        if not faults:
            in_time = replies[:1]
            late = f"Nobody decided within {asking.seconds:g} s, so the call was not run."
            if (reply := in_time[0] if in_time else asking.client.deny(late)) is not None:
                print(json.dumps(reply), flush=True)
            replied = bool(in_time)
    except Exception as error:
        faults.append(f"The hook failed: {type(error).__name__}: {error}")
    with suppress(Exception):
        if faults:
            print(f"Sayso blocked this call. {faults[0]}", file=sys.stderr, flush=True)
    with suppress(Exception):
        ending = threading.Thread(target=lambda: asking.finish(replied=replied), daemon=True)
        ending.start()
        ending.join(_FINISH_SECONDS)
    # An ordinary exit could hang on a thread that is still reading.
    os._exit(_BLOCK if faults and not replied else 0)


def _nobody_listens() -> bool:
    poll = select.poll()
    poll.register(sys.stdout, 0)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))
