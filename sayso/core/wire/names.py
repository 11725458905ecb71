"""The names that Sayso goes by in Temporal. They are in histories, so none may change."""

from enum import StrEnum

RUN_WORKFLOW = "sayso.run"
REQUEST_WORKFLOW = "sayso.request"
NOTICE_WORKFLOW = "sayso.notice"
WORKFLOW_TYPES = (RUN_WORKFLOW, REQUEST_WORKFLOW, NOTICE_WORKFLOW)
MESSAGE_SIGNAL = "message"
WAKE_SIGNAL = "wake"
RECORDED = "recorded"
"""The key that marks a decision's signal as one that the ledger has already committed."""
WORKFLOW_FORMAT = 2
"""Rises when old histories no longer replay. `sayso migrate` then moves the open workflows."""
FORMAT_MARK = f" (sayso format {WORKFLOW_FORMAT})"
"""Ends a worker's identity, and so shows in each history which format it has."""
DEFAULT_TASK_QUEUE = "sayso"
# The types of an activity's failure that code acts on.
OUTAGE = "Unavailable"
CANNOT_GO_ON = "CannotGoOn"
# A user's workflow may lack Sayso's codec, so it is answered in the way that it asked. The codec
# marks what it has decrypted with the first. It leaves alone a payload or failure with the second.
WAS_ENCRYPTED = "saysoWasEncrypted"
IN_CLEAR = "saysoInClear"

# The search attributes.
AGENT = "SaysoAgent"
STATUS = "SaysoStatus"
PENDING_TOOL = "SaysoPendingTool"
APPROVERS = "SaysoApprovers"
DEADLINE = "SaysoDeadline"

ATTRIBUTE_TYPES = {
    AGENT: "Keyword",
    STATUS: "Keyword",
    PENDING_TOOL: "KeywordList",
    APPROVERS: "KeywordList",
    DEADLINE: "Datetime",
}


class Activity(StrEnum):
    """The names of the activities."""

    TAKE_TURNS = "take_turns"
    EXECUTE_TOOL = "execute_tool"
    CHECK_CALL = "check_call"
    FINISH_RUN = "finish_run"
    CHECK_EXTERNAL = "check_external"
    REVIEW_REQUEST = "review_request"
    JUDGE_SIGNALS = "judge_signals"
    DELIVER_NOTICE = "deliver_notice"
