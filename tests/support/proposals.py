"""A request such as deciders are given, and the verdict that a judge model gives."""

import json
from datetime import UTC, datetime

from sayso.core.requests.state import Request


def proposal(**changes):
    now = datetime.now(UTC)
    fields = {
        "id": "req_1",
        "run_id": "run-1",
        "call_id": "call_1",
        "kind": "approval",
        "subject": "entry_1",
        "agent": "support",
        "tool": "refund",
        "arguments": {"order_id": "A1", "amount": 30},
        "task": "My kettle arrived broken.",
    }
    return Request(created_at=now, opened_at=now, expires_at=now, **fields | changes)


def verdict(verdict="approve", confidence=0.9, reasoning="It arrived broken."):
    return json.dumps({"reasoning": reasoning, "verdict": verdict, "confidence": confidence})
