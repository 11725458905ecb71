"""Finding what an old workflow's history holds and the ledger may lack: a cancel, and signals."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import AwareDatetime
from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHistory

from sayso.core.base import JsonObject, Record
from sayso.core.ids import derive
from sayso.core.json.exact import read_json
from sayso.core.people.principals import Absent, Principal
from sayso.core.requests.decisions import BODIES, Action, Body
from sayso.core.wire.names import FORMAT_MARK, MESSAGE_SIGNAL, WORKFLOW_FORMAT
from sayso.core.wire.signals import Serials, cancel_reason

REFERENCE = b"json/sayso-ledger"
"""The encoding of a payload that release 0.2.0 kept in the ledger, for its size."""
MOVED = f"sayso migrate: moved to workflow format {WORKFLOW_FORMAT}"
"""The reason that the migration gives Temporal."""


class Stamp(Record):
    """What the API of releases 0.1.0 and 0.2.0 added to a decision's signal."""

    request_id: str
    by: str
    role: Literal["person", "channel"] = "person"
    groups: tuple[str, ...]
    aliases: tuple[str, ...] = ()
    stands_for: tuple[Absent, ...] = ()
    at: AwareDatetime
    via: str
    arguments_ref: str | None = None

    @property
    def voter(self) -> Principal:
        known = {name: getattr(self, name) for name in ("role", "groups", "aliases", "stands_for")}
        return Principal(name=self.by, **known)


@dataclass
class Leftovers:
    decisions: list[tuple[Stamp, Body]] = field(default_factory=list)
    """The decisions that the API sent, in order."""
    by_hand: list[tuple[str, JsonObject]] = field(default_factory=list)
    """The signals that were sent by hand, and that Temporal will not deliver again.

    Each has the id that the old workflow would have given it, so that it counts only once.
    """
    cancel_reason: str | None = None

    def add(self, name: Any, payload: Any, arrived: datetime, serial: str | None) -> None:
        """Add a signal from the history, as a decision from the API or as a signal sent by hand.

        Pass no `serial` if Temporal will deliver the signal again after the reset. A signal that
        was sent by hand is then left out.
        """
        try:
            self.decisions.append(_stamped(name, payload, arrived))
        except (ValueError, LookupError, TypeError):
            if serial is None or not isinstance(payload, dict):
                return
            if name == MESSAGE_SIGNAL:
                self.by_hand.append((name, {"id": serial, **payload}))
            elif name in BODIES:
                self.by_hand.append((name, {"decision_id": derive("signal", serial), **payload}))


def first_task(history: WorkflowHistory) -> HistoryEvent | None:
    tasks = (e for e in history.events if e.HasField("workflow_task_completed_event_attributes"))
    return next(tasks, None)


def is_old(history: WorkflowHistory) -> bool:
    """Tell whether a worker of an earlier workflow format completed the history's first task."""
    task = first_task(history)
    return task is not None and not _identity(task).endswith(FORMAT_MARK)


def is_current(history: WorkflowHistory) -> bool:
    return first_task(history) is not None and not is_old(history)


def was_moved(history: WorkflowHistory) -> bool:
    """Tell whether the migration's own reset started this execution."""
    failures = (event.workflow_task_failed_event_attributes.failure for event in history.events)
    return any(failure.message == MOVED for failure in failures)


def start_of(history: WorkflowHistory) -> Payload:
    payloads = history.events[0].workflow_execution_started_event_attributes.input.payloads
    return payloads[0] if payloads else Payload()


def fields_of_start(history: WorkflowHistory) -> JsonObject:
    start = _json(start_of(history))
    return start if isinstance(start, dict) else {}


def leftovers(history: WorkflowHistory, *, will_be_reset: bool = True) -> Leftovers:
    """Collect the cancel and the signals from a history, whose payloads must be decoded already."""
    found, first = Leftovers(), history.events[0]
    previous = first.workflow_execution_started_event_attributes.continued_execution_run_id
    for carried in fields_of_start(history).get("signals", ()) if previous else ():
        found.add(carried["action"], carried["payload"], _time(first), carried["serial"])
    serials = Serials(previous or None)
    for event in history.events:
        if event.HasField("workflow_execution_signaled_event_attributes"):
            signal = event.workflow_execution_signaled_event_attributes
            payload = signal.input.payloads[0] if len(signal.input.payloads) == 1 else Payload()
            name = signal.signal_name
            serial = None if will_be_reset else serials.identify(name, payload.data).serial
            found.add(name, _json(payload), _time(event), serial)
        elif event.HasField("workflow_execution_cancel_requested_event_attributes"):
            cause = event.workflow_execution_cancel_requested_event_attributes.cause
            found.cancel_reason = cancel_reason(cause)
    return found


def _stamped(action: Action, payload: JsonObject, arrived: datetime) -> tuple[Stamp, Body]:
    stamp = Stamp.model_validate(payload)
    fields = {name: value for name, value in payload.items() if name not in Stamp.model_fields}
    body = BODIES[action].model_validate({**fields, "decision_id": payload["decision_id"]})
    return stamp.but(at=min(stamp.at, arrived)), body


def _identity(task: HistoryEvent) -> str:
    return task.workflow_task_completed_event_attributes.identity


def _time(event: HistoryEvent) -> datetime:
    return event.event_time.ToDatetime(UTC)


def _json(payload: Payload) -> Any:
    try:
        return read_json(payload.data)
    except (ValueError, RecursionError):
        return None
