"""A stdio MCP server whose tools can crash it: `python -S mcp_vault.py FOLDER`.

It notes each call in FOLDER/calls, and will not start while FOLDER/down exists.
"""

import json
import os
import sys
from pathlib import Path

FOLDER = Path(sys.argv[1])
PAY = {
    "type": "object",
    "properties": {"amount": {"type": "integer", "maximum": 900}, "then": {"type": "string"}},
    "required": ["amount"],
}
TOOLS = [
    {"name": "pay.out", "description": "Pay.", "inputSchema": PAY},
    {"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
]


def call(name, arguments):
    with (FOLDER / "calls").open("a") as calls:
        calls.write(json.dumps([name, arguments]) + "\n")
    if arguments.get("then") == "crash":
        os._exit(1)
    if arguments.get("then") == "refuse":
        return {"content": [{"type": "text", "text": "The vault is shut."}], "isError": True}
    seen = {name: os.environ.get(name) for name in ("VAULT", "WORKERS_OWN")}
    return {
        "content": [{"type": "text", "text": json.dumps(seen if name == "look" else arguments)}]
    }


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "vault", "version": "1"}}
        return {"result": {"protocolVersion": params["protocolVersion"], **about}}
    if method == "tools/list":
        more = {} if params.get("cursor") else {"nextCursor": "2"}
        return {"result": {"tools": TOOLS[:1] if more else TOOLS[1:], **more}}
    if method == "tools/call":
        return {"result": call(params["name"], params.get("arguments", {}))}
    return {"error": {"code": -32601, "message": "Method not found"}}


if (FOLDER / "down").exists():
    sys.exit(1)
(FOLDER / "pid").write_text(str(os.getpid()))
for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        reply = answer(message["method"], message.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
