"""The signals `approve`, `reject`, `reply` and `reassign`, which both kinds of workflow take."""

import functools
from collections.abc import Callable
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from sayso.core.decisions import Action
from sayso.core.exact_json import read_json
from sayso.workflows import legacy
from sayso.workflows.gate import Gate


def raw_signal(
    name: str, description: str, take: Callable[[Any, bytes], None]
) -> Callable[..., None]:
    """Define a handler that passes on whatever it is sent, so that even a bad signal is answered.

    The SDK drops a signal that it cannot decode, and too many arguments fail the workflow task. So
    this declares one raw argument, and accepts any number.
    """

    # The SDK recognises `self` only while it has no annotation.
    def declared(self, payload: RawValue) -> None: ...  # type: ignore[no-untyped-def]

    @functools.wraps(declared)
    def handler(self: "GatedWorkflow", *payloads: Any) -> None:
        take(self, payloads[0].payload.data if len(payloads) == 1 else b"")

    handler.__name__ = name
    return workflow.signal(name=name, description=description)(handler)


def _decision(action: Action, description: str) -> Callable[..., None]:
    def take(self: "GatedWorkflow", data: bytes) -> None:
        try:
            payload = read_json(data)
        except (ValueError, RecursionError):
            payload = None
        if action != "reassign" or not legacy.lacks_delegation():
            self.gate.receive(action, payload, data)

    return raw_signal(action, description, take)


class GatedWorkflow:
    """A workflow that takes decisions. Set `gate` in `@workflow.init`, before signals arrive."""

    gate: Gate

    approve = _decision("approve", "{request_id, by, revision?, comment?, arguments?, grant?}")
    reject = _decision("reject", "{request_id, by, reason?, stop_run?}")
    reply = _decision("reply", "{request_id, by, answer or value}")
    reassign = _decision("reassign", "{request_id, by, to, from?, reason?}")
