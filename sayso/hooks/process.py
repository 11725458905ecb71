"""The hook's main function, which blocks the call on any failure.

A client runs the call if its hook times out, crashes or prints nonsense. So the work is done on a
thread, and the main thread answers in time whatever happens to that thread.
"""

import os
import select
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn, TextIO

from sayso.core.errors import SaysoError
from sayso.hooks.asking import Asking, Refusal

# Every client blocks the call on this exit status, if standard error has some text. A denial in
# JSON is not reliable: any line that the user's shell prints as it starts makes the output invalid
# JSON.
_BLOCK = 2
_FINISH_SECONDS = 2
_CHECK_SECONDS = 0.2


def answer(asking: Asking) -> NoReturn:
    """Answer the event on standard input, and exit."""
    replies: list[str | Refusal] = []
    faults: list[str] = []
    parent = os.getppid()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: faults.append("The hook was stopped."))

    def work() -> None:
        try:
            with open(sys.stdin.fileno(), "rb", closefd=False) as events:
                replies.append(asking.ask(events))
        except SaysoError as error:
            faults.append(str(error))
        except Exception as error:
            faults.append(f"The hook failed: {type(error).__name__}: {error}")

    replied = False
    reply: str | Refusal = Refusal(
        f"Nobody decided within {asking.seconds:g} s, so the call was not run."
    )
    try:
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        while not (replies or faults) and (left := asking.deadline - time.monotonic()) > 0:
            thread.join(min(left, _CHECK_SECONDS))
            faults += ["Its agent has gone."] if _nobody_listens() or os.getppid() != parent else []
        if replies and not faults:
            if isinstance(reply := replies[0], str):
                _send(reply, sys.stdout)
            replied = True
    except Exception as error:
        faults.append(f"The hook failed: {type(error).__name__}: {error}")
    if faults and not replied:
        reply = Refusal(f"Sayso blocked this call. {faults[0]}")
    if isinstance(reply, Refusal):
        with suppress(Exception):
            _send(reply.reason, sys.stderr)
            for_stdout = asking.client.fail if faults else asking.client.refuse
            _send(for_stdout(reply.reason), sys.stdout)
    with suppress(Exception):
        finisher = threading.Thread(target=lambda: asking.finish(replied=replied), daemon=True)
        finisher.start()
        finisher.join(_FINISH_SECONDS)
    # An ordinary exit could hang on a thread that is still reading.
    os._exit(_BLOCK if isinstance(reply, Refusal) else 0)


def _send(line: str, stream: TextIO) -> None:
    """Write a line in UTF-8, which clients read whatever the locale."""
    if line:
        stream.buffer.write(f"{line}\n".encode(errors="backslashreplace"))
        stream.buffer.flush()


def _nobody_listens() -> bool:
    poll = select.poll()
    poll.register(sys.stdout, 0)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))
