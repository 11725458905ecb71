"""An MCP server whose one tool replies as its arguments say, over stdio or HTTP.

`result` is the result to give, as JSON text. `fault` names a reply that is no answer.
"""

import json
import sys

TOO_MUCH = 17 * 1024 * 1024
SCHEMA = {"type": "object"}
PAGES = {
    None: {"tools": [{"name": "first", "inputSchema": SCHEMA}], "nextCursor": ""},
    "": {
        "tools": [
            {"name": "echo", "inputSchema": SCHEMA},
            {"name": "slow", "inputSchema": SCHEMA, "execution": {"taskSupport": "required"}},
        ]
    },
}
JSON, EVENTS = "application/json", "text/event-stream"
STDIO_FAULTS = {"cut off": "cut off", "huge": "16 MiB", "huge, id last": "16 MiB"}
HTTP_FAULTS = {
    "500": "HTTP 500",
    "524": "HTTP 524",
    "crash handler": "HTTP 500",
    "404": "HTTP 404",
    "202": "HTTP 202",
    "302": "HTTP 302",
    "page": "not JSON-RPC",
    "cut off": "not JSON-RPC",
    "another id": "not JSON-RPC",
    "huge": "16 MiB",
    "cut off event": "not JSON-RPC",
    "huge event": "16 MiB",
    "no event": "",
}
"""Each fault, and the words that name it to the user."""


def reply_to(line):
    """Return the status, media type and body."""
    message = json.loads(line)
    if "id" not in message:
        return 202, JSON, ""
    id, method, params = json.dumps(message["id"]), message["method"], message.get("params", {})
    arguments = params.get("arguments", {})

    def answer(result):
        return f'{{"jsonrpc": "2.0", "id": {id}, "result": {result}}}'

    def error(id, code):
        return f'{{"jsonrpc": "2.0", "id": {id}, "error": {{"code": {code}, "message": "No"}}}}'

    def text(content):
        return json.dumps({"content": [{"type": "text", "text": content}]})

    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "broken", "version": "1"}}
        return 200, JSON, answer(json.dumps({"protocolVersion": "2025-11-25", **about}))
    if method == "tools/list":
        return 200, JSON, answer(json.dumps(PAGES[params.get("cursor")]))
    if method != "tools/call":
        return 400, "text/plain", error(id, -32601)
    fault = arguments.get("fault", "")
    result = text("x" * TOO_MUCH) if "huge" in fault else arguments.get("result") or text(line)
    whole = answer(result)
    return {
        "500": (500, "text/html", "<h1>Oops</h1>"),
        "524": (524, JSON, '{"error": "timeout"}'),
        "crash handler": (500, JSON, error("null", -32603)),
        "404": (404, "text/html", ""),
        "202": (202, JSON, ""),
        "302": (302, "text/html", ""),
        "page": (200, "text/html", "<h1>Sign in</h1>"),
        "cut off": (200, JSON, whole[:50]),
        "another id": (200, JSON, whole.replace(id, '"other"', 1)),
        "huge, id last": (200, JSON, f'{{"result": {result}, "jsonrpc": "2.0", "id": {id}}}'),
        "cut off event": (200, EVENTS, f"data: {whole[:50]}\n\n"),
        "huge event": (200, EVENTS, f"data: {whole}\n\n"),
        "no event": (200, EVENTS, ": hello\n\n"),
        "event": (200, EVENTS, f"id: 1\ndata:\n\ndata: {whole}\n\n"),
        "own error": (500, JSON, error(id, -32603)),
    }.get(fault, (200, JSON, whole))


if __name__ == "__main__":
    for line in sys.stdin:
        print(reply_to(line)[2], flush=True)
