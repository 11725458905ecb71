"""The `ask_human` tool, which the gateway can add to a server's tools and answers itself.

A question that is declined or expires always gets an `isError` result, whatever `--refusal` says.
"""

from mcp.types import METHOD_NOT_FOUND

from sayso.core.base import JsonObject, member_of
from sayso.core.calls.mcp_tools import ListedTool
from sayso.core.limits import MAX_CHOICE_CHARS, MAX_CHOICES
from sayso.gateway.messages import Message, is_modern

_LISTED: JsonObject = {
    "name": "ask_human",
    "description": (
        "Ask a person a question and wait for the answer. Use it when you need a fact or a "
        "choice that only a person can give."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "question": {"type": "string", "minLength": 1, "description": "What to ask."},
            "choices": {
                "anyOf": [
                    {
                        "type": "array",
                        "items": {"type": "string", "minLength": 1, "maxLength": MAX_CHOICE_CHARS},
                        "maxItems": MAX_CHOICES,
                    },
                    {"type": "null"},
                ],
                "description": "The possible answers, if there are only a few.",
            },
        },
        "required": ["question"],
        "additionalProperties": False,
    },
    "annotations": {"readOnlyHint": True},
}
TOOL = ListedTool(_LISTED)


def offered(request: Message, answer: Message) -> Message:
    """Add `ask_human` to the server's answer to `tools/list`, and `tools` to its capabilities.

    The answer to any other `request` is returned unchanged.
    """
    method, result = request["method"], member_of(answer, "result")
    if method in ("initialize", "server/discover") and result:
        capabilities = {"tools": {}, **member_of(result, "capabilities")}
        return {"result": {**result, "capabilities": capabilities}}
    if method != "tools/list":
        return answer
    if member_of(answer, "error").get("code") == METHOD_NOT_FOUND:
        required = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        result = {"tools": [], **(required if is_modern(member_of(request, "params")) else {})}
    if not isinstance(result.get("tools"), list):
        return answer
    tools = [t for t in result["tools"] if not (isinstance(t, dict) and t.get("name") == TOOL.name)]
    # Add the tool to the first page, since clients and servers disagree about which is the last.
    is_first = member_of(request, "params").get("cursor") is None
    return {"result": {**result, "tools": [*tools, _LISTED] if is_first else tools}}
