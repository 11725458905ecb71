"""Reading a workflow's signals: Sayso's own, which report a commit, and those sent by hand."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence

from sayso.core.ids import derive
from sayso.core.limits import MAX_SIGNAL_BYTES
from sayso.core.wire.activity_payloads import HandSignal
from sayso.core.wire.names import RECORDED, WAKE_SIGNAL
from sayso.core.wording.text import shorten

_AT_ONCE = 100
_LONGEST_OWN_SIGNAL = 2000
_PLAIN = (b"", b"json/plain", b"json/protobuf", b"binary/null", b"binary/plain", b"binary/protobuf")


def require_decoded(encoding: bytes) -> None:
    """Fail the workflow task if a payload is still encoded, so that another worker is tried.

    Treating the payload as a malformed signal would write a history that workers with the codec
    cannot replay.
    """
    if encoding not in _PLAIN:
        raise ValueError(
            f"A signal has the encoding {encoding[:100]!r}, which this worker cannot read. Give it "
            "the API's payload codec with SAYSO_TEMPORAL_CLIENT."
        )


def commit_in(name: str, data: bytes) -> tuple[str, str] | None:
    """Read a signal that Sayso sent after a commit. Return None for a signal sent by hand.

    A decision's signal gives the request's id and status. A wake gives the id that it is about, or
    "" if it names none, with an empty status.
    """
    try:
        body = json.loads(data) if len(data) < _LONGEST_OWN_SIGNAL else None
    except (ValueError, RecursionError):
        body = None
    if name == WAKE_SIGNAL:
        return body if isinstance(body, str) else "", ""
    if isinstance(body, dict) and RECORDED in body:
        return str(body.get("request_id")), str(body[RECORDED])
    return None


class Serials:
    """Gives ids to the signals of one workflow execution. After a reset they get the same ids."""

    def __init__(self, previous_execution: str | None) -> None:
        self._previous = previous_execution
        self._copies: Counter[str] = Counter()

    def identify(self, name: str, data: bytes) -> HandSignal:
        content = hashlib.sha256(name.encode() + data).hexdigest()
        self._copies[content] += 1
        serial = derive("in", self._previous, content, self._copies[content])
        body = data.decode(errors="replace") if len(data) <= MAX_SIGNAL_BYTES else None
        return HandSignal(name=name, serial=serial, body=body)


def first_batch(signals: Sequence[HandSignal]) -> tuple[HandSignal, ...]:
    """Return as many signals, from the first, as fit in one activity's input."""
    size = 0
    for count, signal in enumerate(signals):
        size += len((signal.body or "").encode())
        if count and (count == _AT_ONCE or size > MAX_SIGNAL_BYTES):
            return tuple(signals[:count])
    return tuple(signals)


def cancel_reason(cause: str | None) -> str:
    """Return a cancellation's reason, without the prefix that Temporal adds to a parent's."""
    reason = cause or "cancelled in Temporal"
    if reason.startswith("Cancel requested by workflow"):
        reason = reason.partition(" with reason: ")[2] or reason
    return shorten(reason, 300)
