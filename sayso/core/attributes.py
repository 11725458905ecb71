"""The names of Sayso's search attributes in Temporal."""

AGENT = "SaysoAgent"
STATUS = "SaysoStatus"
PENDING_TOOL = "SaysoPendingTool"
APPROVERS = "SaysoApprovers"
DEADLINE = "SaysoDeadline"

TYPES = {
    AGENT: "Keyword",
    STATUS: "Keyword",
    PENDING_TOOL: "KeywordList",
    APPROVERS: "KeywordList",
    DEADLINE: "Datetime",
}
