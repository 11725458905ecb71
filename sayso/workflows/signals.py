"""The three signals, for any workflow that has a gate."""

import functools
import json
from collections.abc import Callable
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from sayso.core.decisions import Action
from sayso.workflows.gate import Gate


def _raw_signal(action: Action, description: str) -> Callable[..., None]:
    """The SDK drops a signal that it cannot decode, and a handler that is given too many
    arguments fails the workflow task. So declare one raw argument, and accept any number."""

    # The SDK recognises `self` only while it has no annotation.
    def declared(self, payload: RawValue) -> None: ...  # type: ignore[no-untyped-def]

    @functools.wraps(declared)
    def handler(self: "GatedWorkflow", *payloads: Any) -> None:
        raw = payloads[0].payload.data if len(payloads) == 1 else b""
        try:
            payload = json.loads(raw)
        except (ValueError, RecursionError):
            payload = None
        self.gate.mailbox.arrive(action, payload, raw)

    handler.__name__ = action
    return workflow.signal(name=action, description=description)(handler)


class GatedWorkflow:
    """Set `gate` in a `@workflow.init` method: signals may be handled before the run method."""

    gate: Gate

    approve = _raw_signal("approve", "{request_id, by, revision?, comment?, arguments?, grant?}")
    reject = _raw_signal("reject", "{request_id, by, reason?, stop_run?}")
    reply = _raw_signal("reply", "{request_id, by, answer}")
