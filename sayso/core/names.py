"""The names that Sayso goes by in Temporal. They are in histories, so none may change."""

from enum import StrEnum

RUN_WORKFLOW = "sayso.run"
REQUEST_WORKFLOW = "sayso.request"
NOTICE_WORKFLOW = "sayso.notice"
LATE_RESULT_SIGNAL = "late_result"
MESSAGE_SIGNAL = "message"
SUB_RUN_ENDED_SIGNAL = "sub_run_ended"
DEFAULT_TASK_QUEUE = "sayso"
# A request's stored `reason` is compared with this, so it is a code and must keep its spelling.
LATE_RESULT_REASON = "the tool reported back"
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

    TAKE_TURN = "take_turn"
    EXECUTE_TOOL = "execute_tool"
    CHECK_EDIT = "check_edit"
    CHECK_FORM = "check_form"
    CONSULT_DECIDER = "consult_decider"
    DELIVER_NOTICE = "deliver_notice"
    IDENTIFY_VOTER = "identify_voter"
    OPEN_REQUEST = "open_request"
    SAVE_REQUEST = "save_request"
    LOAD_REQUEST = "load_request"
    NOTE_SIGNAL = "note_signal"
    SCREEN_SIGNAL = "screen_signal"
    SCREEN_SIGNALS = "screen_signals"
    STORE_MESSAGES = "store_messages"
    CLOSE_CALL = "close_call"
    FINISH_RUN = "finish_run"
    ASSESS_EXTERNAL = "assess_outside"  # Stored histories have this name, so it stays.
    SPEND_APPROVAL = "spend_approval"
    AWAIT_LEDGER = "await_ledger"
    LET_CANCEL_IN = "let_cancel_in"
