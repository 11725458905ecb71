"""The signals `approve`, `reject` and `reply`, which both kinds of workflow take."""

import functools
import json
from collections.abc import Callable
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from sayso.core.decisions import Action
from sayso.workflows.gate import Gate


def _raw_signal(action: Action, description: str) -> Callable[..., None]:
    """Define a handler that queues whatever it is sent, so that even a bad signal is answered.

    The SDK drops a signal that it cannot decode, and too many arguments fail the workflow task. So
    this declares one raw argument, and accepts any number.
    """

    # The SDK recognises `self` only while it has no annotation.
    def declared(self, payload: RawValue) -> None: ...  # type: ignore[no-untyped-def]

    @functools.wraps(declared)
    def handler(self: "GatedWorkflow", *payloads: Any) -> None:
        raw = payloads[0].payload.data if len(payloads) == 1 else b""
        try:
            payload = json.loads(raw)
        except (ValueError, RecursionError):
            payload = None
        self.gate.receive(action, payload, raw)

    handler.__name__ = action
    return workflow.signal(name=action, description=description)(handler)


class GatedWorkflow:
    """A workflow that takes decisions. Set `gate` in `@workflow.init`, before signals arrive."""

    gate: Gate

    approve = _raw_signal("approve", "{request_id, by, revision?, comment?, arguments?, grant?}")
    reject = _raw_signal("reject", "{request_id, by, reason?, stop_run?}")
    reply = _raw_signal("reply", "{request_id, by, answer}")
