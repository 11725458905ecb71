"""An MCP server on stdio that checks nothing, and writes each line it gets to a journal.

It would run a call in any shape, so what is missing from the journal was stopped by the gateway.
A call's `_meta` may script it: `bare/answer` is the answer to give, `bare/task` makes a task, and
`bare/crash` ends the process.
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
TASKS = {}


class Refusal(Exception):
    pass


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


def page(cursor, paging):
    """List a page. `paging` names the server's way with cursors."""
    if cursor == "" and paging == "ends empty and refuses it":
        raise Refusal("Invalid cursor")
    start = PAGE if cursor == "" and paging == "second is empty" else int(cursor or 0)
    following = str(start + PAGE)
    if start == 0 and paging == "second is empty":
        following = ""
    if start + PAGE >= len(TOOLS) and paging != "never ends":
        following = {"ends empty": "", "ends empty and refuses it": "", "circles": "0"}.get(paging)
    more = {} if following is None else {"nextCursor": following}
    cache = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    return {"tools": TOOLS[start : start + PAGE], **more, **cache}


def start_task(params):
    id = f"task-{len(TASKS) + 1}"
    modern = "io.modelcontextprotocol/protocolVersion" in params["_meta"]
    TASKS[id] = {"id": id, "modern": modern, "status": "working", "answer": {}}
    return {**state(TASKS[id]), "resultType": "task"} if modern else {"task": state(TASKS[id])}


def state(task):
    times = dict.fromkeys(("createdAt", "lastUpdatedAt"), "2026-01-01T00:00:00Z")
    shared = {"taskId": task["id"], "status": task["status"], **times}
    if task["modern"]:
        return {**shared, "ttlMs": None, "resultType": "complete", **task["answer"]}
    return {**shared, "ttl": None}


def about_task(method, params):
    """Answer as the specification says. `bare/finish` is the test's way to end a task."""
    if (task := TASKS.get(params["taskId"])) is None:
        raise Refusal("Task not found")
    if method == "bare/finish":
        task.update(status=params["status"], answer=params["answer"])
        if params.get("announce"):
            say(method="notifications/tasks/status", params=state(task))
        return {"result": {}}
    if method == "tasks/cancel":
        task["status"] = "cancelled"
        return {"result": {} if task["modern"] else state(task)}
    if method == "tasks/result":
        assert task["status"] != "working", "A real server would block."
        return task["answer"] or {"error": {"code": -32603, "message": "No result was stored"}}
    return {"result": state(task)}


def respond(method, params):
    meta = params.get("_meta", {})
    if "taskId" in params:
        return about_task(method, params)
    if "bare/crash" in meta:
        os._exit(1)
    if "bare/answer" in meta:
        return meta["bare/answer"]
    result = start_task(params) if "bare/task" in meta else answer(method, params)
    return None if result is None else {"result": result}


def answer(method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "bare", "version": "1"}}
        return {"protocolVersion": params["protocolVersion"], **about}
    if method == "tools/list":
        return page(params.get("cursor"), sys.argv[2])
    if method == "tasks/list":
        return {"tasks": [state(task) for task in TASKS.values()]}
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
            try:
                response = respond(message["method"], message.get("params", {}))
            except Refusal as refusal:
                response = {"error": {"code": -32602, "message": str(refusal)}}
            if response is not None:
                say(id=message["id"], **response)
