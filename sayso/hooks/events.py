"""Reading a client's pre-tool event."""

import json
import os
from dataclasses import dataclass
from typing import BinaryIO

from sayso.core.errors import Invalid, TooLarge
from sayso.core.json.exact import read_json
from sayso.hooks.coding_agents import CodingAgent, Json

# Arguments may have 1 MiB, and JSON's escapes can make them six times as long.
MAX_EVENT_BYTES = 8 * 1024 * 1024


@dataclass(frozen=True)
class Event:
    """The tool call that a coding agent is about to make."""

    tool: str
    arguments: Json
    session: str | None
    folder: str | None
    """Where a shell command would run."""
    subagent: str | None
    """The type of the client's sub-agent that makes the call."""
    transcript: str | None

    def context(self, starting_folder: str) -> Json:
        """Return the request's `context`, for rules to read.

        `subagent` is set if a sub-agent makes the call. `folder` is set for a shell command that
        would run somewhere other than `starting_folder`, and is relative to that folder.
        """
        context = {"subagent": self.subagent} if self.subagent else {}
        if "command" in self.arguments and self.folder:
            way = os.path.relpath(os.path.realpath(self.folder), os.path.realpath(starting_folder))
            context |= {"folder": way} if way != os.curdir else {}
        return context


def read_event(client: CodingAgent, source: BinaryIO) -> Event:
    text = source.read(MAX_EVENT_BYTES + 1)
    if len(text) > MAX_EVENT_BYTES:
        raise TooLarge(f"The event is over the limit of {MAX_EVENT_BYTES // 1024**2} MiB.")
    try:
        event = read_json(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"Standard input is not a JSON event: {error}.") from None
    name = event.get("hook_event_name") if isinstance(event, dict) else None
    if name != client.event:
        raise Invalid(
            f"`sayso hook {client.word}` answers {client.event} events, "
            f"and this event's `hook_event_name` is {json.dumps(name)[:100]}."
        )
    tool, arguments = event.get("tool_name"), event.get("tool_input")
    if not (isinstance(tool, str) and isinstance(arguments, dict)):
        raise Invalid("The event needs a `tool_name`, and an object as its `tool_input`.")
    said = {key: value for key, value in event.items() if value and isinstance(value, str)}
    folder = said.get("cwd")
    if folder and "command" in arguments and isinstance(below := arguments.get("dir_path"), str):
        # Gemini CLI's shell tool takes a folder, and resolves `..` in it as text.
        folder = os.path.normpath(os.path.join(folder, below))
    # Claude Code also sends `agent_type` for a main agent that was started with --agent.
    subagent = said.get("agent_type", "unknown") if "agent_id" in said else None
    return Event(
        tool, arguments, said.get("session_id"), folder, subagent, said.get("transcript_path")
    )
