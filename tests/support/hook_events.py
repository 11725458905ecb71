"""Pre-tool events in the shape that each coding agent sends."""

import os


def event_of(client, arguments, tool=None, **more):
    event = {
        "session_id": "0b6f1c52-7d0e-4c53-9a4e-2f6d1f0c8a11",
        "transcript_path": None,
        "cwd": os.getcwd(),
        "hook_event_name": "BeforeTool" if client == "gemini" else "PreToolUse",
        "tool_name": tool or ("run_shell_command" if client == "gemini" else "Bash"),
        "tool_input": arguments,
    }
    if client == "gemini":
        return event | {"timestamp": "2026-12-01T09:00:00.000Z"} | more
    return event | {"permission_mode": "default", "tool_use_id": "call_1"} | more
