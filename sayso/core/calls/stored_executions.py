"""How an execution ended, as the ledger stores it. Never rename a field."""

from typing import Literal

from sayso.core.base import Record
from sayso.core.calls.outcomes import CallStatus
from sayso.core.runs.turns import RequestSpec


class CallEnded(Record):
    """The execution ended its call."""

    status: CallStatus
    is_whole: bool = False
    """Whether the execution's `output` is all that an outside caller's tool returned."""


class ToolAsked(Record):
    """The tool returned a question, and is executed again once the question is answered."""

    status: Literal["asked"] = "asked"
    asking: RequestSpec
