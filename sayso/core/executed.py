"""What `execute_tool` returns. Histories and the ledger hold these, so never rename a field."""

from typing import Literal

from sayso.core.base import Record
from sayso.core.endings import CallStatus
from sayso.core.masking import Masked
from sayso.core.messages import RequestSpec, RunInput


class _Executed(Record):
    doubt: RequestSpec | None = None
    """The question "Did it take effect?", if it was asked before this came. It is now needless."""


class CallEnded(_Executed):
    """The call is over, and the ledger has its ending."""

    status: CallStatus
    result: Masked = Masked("")
    """The start of the result, for whoever reads the history."""
    asking: None = None
    stop_reason: str | None = None
    """Set if a request of the sub-agent stopped its run, which stops this run too."""


class Delegated(_Executed):
    """The call is to a sub-agent. The ledger has its run, and ends the call when that run ends."""

    status: Literal["delegated"] = "delegated"
    run_id: str
    start: RunInput


class ToolAsked(_Executed):
    """The tool returned a question. It runs again once that is answered."""

    status: Literal["asked"] = "asked"
    asking: RequestSpec


class OutcomeUnknown(_Executed):
    """The tool started and did not report back, so people are asked whether it took effect."""

    status: Literal["unknown"] = "unknown"
    asking: RequestSpec


class AskAgain(_Executed):
    """Nothing ran, because the preview, the facts or a budget changed. People are asked."""

    status: Literal["changed"] = "changed"
    asking: RequestSpec


class ApprovalOutdated(_Executed):
    """Nothing ran, because the ledger's request is ahead of the workflow's, as after a reset."""

    status: Literal["changed"] = "changed"
    asking: None = None


Executed = CallEnded | Delegated | ToolAsked | OutcomeUnknown | AskAgain | ApprovalOutdated
"""The tag is `status` together with whether `asking` is set."""
