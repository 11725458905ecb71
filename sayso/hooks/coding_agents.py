"""What differs between coding agents: their settings, their event, and the replies they obey."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class CodingAgent:
    """How one coding agent configures and calls its hook. The defaults suit Codex.

    `allow`, `refuse` and `fail` return text for standard output. To block a call, the hook must
    also exit with status 2.
    """

    word: str
    """Its name on the command line, as in `sayso hook claude`."""
    name: str
    event: str
    settings: str
    """The name of its settings file, in `.WORD` under the home folder or a project."""
    home_variable: str
    """The environment variable that moves the user's settings."""
    seconds: int
    """The client's default timeout for a hook, after which it runs the call anyway."""
    left_open: tuple[str, ...]
    """Warnings about ways round the hook, for whoever installs it."""

    no_objection = ""
    """The reply that leaves the call to the client's own permission check."""

    def user_settings(self) -> Path:
        moved = os.environ.get(self.home_variable)
        return Path(moved or Path.home() / f".{self.word}") / self.settings

    def entry(self, command: str, seconds: int) -> Json:
        """Return the hook's entry for the client's settings file."""
        return {"type": "command", "command": command, "timeout": seconds, "onFailure": "block"}

    def starting_folder(self) -> str:
        return os.getcwd()

    def allow(self, reason: str) -> str:
        """Return the reply that skips the client's own prompt, where a hook can do that."""
        return self.no_objection

    def refuse(self, reason: str) -> str:
        return ""

    def fail(self, cause: str) -> str:
        """Return the output for a hook that has failed, as opposed to a call that was refused.

        A client that may miss the exit status needs a denial here. The others need nothing.
        """
        return ""


class _Claude(CodingAgent):
    def entry(self, command: str, seconds: int) -> Json:
        return super().entry(command, seconds) | {"statusMessage": "Asking Sayso"}

    def starting_folder(self) -> str:
        """Return the project's folder. Claude Code starts hooks wherever the agent has moved to."""
        return os.environ.get("CLAUDE_PROJECT_DIR") or os.getcwd()

    def allow(self, reason: str) -> str:
        decision = {"permissionDecision": "allow", "permissionDecisionReason": reason}
        return json.dumps({"hookSpecificOutput": {"hookEventName": self.event} | decision})


class _Gemini(CodingAgent):
    """Gemini CLI, which reads a hook's reply differently from the other clients.

    It takes the reply from standard output, or from standard error if standard output is empty. If
    that text parses as JSON, it obeys the JSON and ignores the hook's exit status.
    """

    no_objection = "{}"

    def user_settings(self) -> Path:
        return Path(os.environ.get(self.home_variable) or Path.home(), ".gemini", self.settings)

    def entry(self, command: str, seconds: int) -> Json:
        return {"type": "command", "name": "sayso", "command": command, "timeout": seconds * 1000}

    def allow(self, reason: str) -> str:
        return json.dumps({"decision": "allow"})

    def refuse(self, reason: str) -> str:
        """Return the reason as plain text, so that standard output cannot parse as JSON.

        The user's shell may print something as it starts. If that were the only output and were
        valid JSON, such as `20`, Gemini CLI would ignore exit status 2 and run the call.
        """
        return reason

    def fail(self, cause: str) -> str:
        """Return a denial in JSON, which blocks the call whatever the exit status is.

        If the hook's shell is killed, Gemini CLI takes the exit status to be 0.
        """
        return json.dumps({"decision": "deny", "reason": cause})


_NEEDS_ON_FAILURE = "A release without `onFailure` runs the call if the hook's shell is killed."
_CLAUDE = _Claude(
    *("claude", "Claude Code", "PreToolUse", "settings.json", "CLAUDE_CONFIG_DIR", 600),
    left_open=(
        "`disableAllHooks` in its settings turns the hook off, and so do --bare and --safe-mode.",
        _NEEDS_ON_FAILURE,
    ),
)
_CODEX = CodingAgent(
    *("codex", "Codex", "PreToolUse", "hooks.json", "CODEX_HOME", 600),
    left_open=(
        "Codex silently skips the hook until you trust it: open /hooks in Codex now, and again "
        "after each install.",
        "The hook is not told of a shell that the model names, of input to a command that is "
        "already running, or of tools that run at the model's provider.",
        _NEEDS_ON_FAILURE,
    ),
)
_GEMINI = _Gemini(
    *("gemini", "Gemini CLI", "BeforeTool", "settings.json", "GEMINI_CLI_HOME", 60),
    left_open=(
        "Gemini CLI skips every hook in a folder that you have not trusted.",
        "It does not tell the hook whether a sub-agent makes the call.",
        "It runs the call if the hook and its shell are both killed, and that shell prints text "
        "as it starts.",
    ),
)
CLIENTS = {client.word: client for client in (_CLAUDE, _CODEX, _GEMINI)}
