"""Sayso's workflow, activity, signal and attribute names. Histories hold them: rename none."""

from enum import StrEnum

RUN_WORKFLOW = "sayso.run"
REQUEST_WORKFLOW = "sayso.request"
NOTICE_WORKFLOW = "sayso.notice"
REPORT_WORKFLOW = "sayso.report"
WORKFLOW_TYPES = (RUN_WORKFLOW, REQUEST_WORKFLOW, NOTICE_WORKFLOW, REPORT_WORKFLOW)
MESSAGE_SIGNAL = "message"
WAKE_SIGNAL = "wake"
NEW_MESSAGE = "a new message"
"""What a wake is about if a message wants an answer. No id has a space, so none equals this."""
RECORDED = "recorded"
"""The key that marks a decision's signal as already committed to the ledger."""
WORKFLOW_FORMAT = 2
"""Increase this when a change to the workflows means that old histories cannot replay.

`sayso migrate` then moves the open workflows to the new format.
"""
FORMAT_MARK = f" (sayso format {WORKFLOW_FORMAT})"
"""The suffix of a worker's identity, which records the format in each history."""
DEFAULT_TASK_QUEUE = "sayso"
# The `ApplicationError` types that code branches on.
OUTAGE = "Unavailable"
CANNOT_GO_ON = "CannotGoOn"
# A user's workflow may lack Sayso's codec, so its reply is encrypted only if its input was. The
# codec marks each payload that it decrypts with `WAS_ENCRYPTED`, and does not encrypt a payload or
# failure that is marked `IN_CLEAR`.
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
    RECORD_REPORT = "record_report"
    REVIEW_REQUEST = "review_request"
    JUDGE_SIGNALS = "judge_signals"
    DELIVER_NOTICE = "deliver_notice"
