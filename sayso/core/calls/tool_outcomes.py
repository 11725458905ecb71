"""What the ledger stores of an execution. Never rename a field."""

from typing import Literal

from sayso.core.base import Record
from sayso.core.calls.outcomes import CallStatus
from sayso.core.runs.turns import RequestSpec


class CallEnded(Record):
    """The execution ended its call."""

    status: CallStatus


class ToolAsked(Record):
    """The tool returned a question. It runs again once that is answered."""

    status: Literal["asked"] = "asked"
    asking: RequestSpec
