"""An MCP server on stdio that checks nothing, and writes each line it gets to a journal.

It would run a call in any shape, so what is missing from the journal was stopped by the gateway.
"""

import json
import os
import sys


def tool(name, annotations=None, **properties):
    listed = {"name": name, "inputSchema": {"type": "object", "properties": properties}}
    return listed | ({"annotations": annotations} if annotations else {})


TOOLS = [
    tool("echo", {"readOnlyHint": True}, text={"type": "string"}),
    tool("pay", amount={"type": "integer"}, to={"type": "string"}),
    tool("purge"),
    tool("two_faced", {"readOnlyHint": True, "destructiveHint": True}),
    tool("peek", {"readOnlyHint": True}),
    *(tool(name) for name in ("fail", "crash", "hang", "environment", "learn", "ask_human")),
]
PAGE = 4


def say(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(content, **more):
    return {"content": [{"type": "text", "text": content}], "resultType": "complete", **more}


def call(name, arguments):
    if name == "crash":
        os._exit(1)
    if name == "learn":
        TOOLS[:] = [arguments, *(known for known in TOOLS if known["name"] != arguments["name"])]
        say(method="notifications/tools/list_changed")
    if name == "environment":
        print("A stray print, which is no message.", flush=True)
        return text(json.dumps(dict(os.environ)))
    return None if name == "hang" else text(json.dumps(arguments), isError=name == "fail")


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "bare", "version": "1"}}
        return {"protocolVersion": params["protocolVersion"], **about}
    if method == "tools/list":
        start = int(params.get("cursor", 0))
        more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(TOOLS) else {}
        cache = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        return {"tools": TOOLS[start : start + PAGE], **more, **cache}
    if method == "tools/call":
        return call(params["name"], params.get("arguments", {}))
    return {"mirror": params} if method == "acme/mirror" else {}


if __name__ == "__main__":
    with open(sys.argv[1], "a", buffering=1) as journal:
        for line in sys.stdin:
            journal.write(line)
            message = json.loads(line)
            if "id" not in message or "method" not in message:
                continue
            if (result := answer(message["method"], message.get("params", {}))) is not None:
                say(id=message["id"], result=result)
