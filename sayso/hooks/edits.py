"""Finding an edited call's approval again, when the model repeats the call as it was edited.

A hook can change a call's arguments only by printing JSON, and the client runs the original call if
anything else is printed too, such as a shell's greeting. So the hook blocks the original call,
tells the model the edited arguments, and saves the request's id in a note. The note grants nothing:
Sayso checks the arguments at the claim.
"""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path

from sayso.client.own_files import state_folder, write_whole
from sayso.hooks.events import Event

_KEEP_SECONDS = 86400


def remember(caller: str, edited: Event, request_id: str) -> None:
    """Save an edited call's request id. If that fails, the repeated call just asks again."""
    with suppress(OSError):
        write_whole(note := _note(caller, edited), request_id.encode())
        for old in note.parent.iterdir():
            if old.stat().st_mtime < time.time() - _KEEP_SECONDS:
                old.unlink()


def take(caller: str, event: Event) -> str | None:
    """Return the id of the request in which a reviewer approved exactly this call as an edit.

    The note that holds the id is deleted. Returns None if there is no such note.
    """
    with suppress(OSError):
        request_id = (note := _note(caller, event)).read_text()
        note.unlink()
        return request_id
    return None


def _note(caller: str, event: Event) -> Path:
    # Read every number as a float, since a client may print 2.0 as 2.
    call = json.loads(json.dumps(astuple(replace(event, transcript=None))), parse_int=float)
    name = hashlib.sha256(json.dumps([caller, call], sort_keys=True).encode()).hexdigest()
    return state_folder() / "edits" / name
