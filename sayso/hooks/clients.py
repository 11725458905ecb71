"""What differs between coding agents: their settings, their event, and the replies they obey."""

from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class CodingAgent:
    word: str
    name: str
    event: str
    settings: str
    seconds: int
    """How long it gives a hook whose settings name no timeout. Then it runs the call."""
    left_open: tuple[str, ...]
    """What a hook cannot close, for whoever installs one."""

    def entry(self, command: str, seconds: int) -> Json:
        """Describe the hook for its settings."""
        return {"type": "command", "command": command, "timeout": seconds, "onFailure": "block"}

    def deny(self, reason: str) -> Json:
        return self._decision("deny", permissionDecisionReason=reason)

    def allow(self, reason: str) -> Json | None:
        """Return the reply, or None to print nothing."""
        return self._decision("allow", permissionDecisionReason=reason)

    def edit(self, after: Json, note: str) -> Json:
        """Allow the call with other arguments. The model is to be told `note`."""
        return self._decision("allow", updatedInput=after, additionalContext=note)

    def takes_edit(self, before: Json, after: Json) -> bool:
        """Tell whether it would run exactly `after`."""
        return True

    def _decision(self, decision: str, **more: Any) -> Json:
        named = {"hookEventName": self.event, "permissionDecision": decision}
        return {"hookSpecificOutput": named | more}


class _Codex(CodingAgent):
    def allow(self, reason: str) -> None:
        """Print nothing, since Codex takes a plain `allow` for a failure of the hook."""


class _Gemini(CodingAgent):
    def entry(self, command: str, seconds: int) -> Json:
        return {"type": "command", "name": "sayso", "command": command, "timeout": seconds * 1000}

    def deny(self, reason: str) -> Json:
        return {"decision": "deny", "reason": reason}

    def allow(self, reason: str) -> Json:
        return {"decision": "allow"}

    def edit(self, after: Json, note: str) -> Json:
        changed = {"hookEventName": self.event, "tool_input": after}
        return {"decision": "allow", "systemMessage": note, "hookSpecificOutput": changed}

    def takes_edit(self, before: Json, after: Json) -> bool:
        return before.keys() <= after.keys()  # It merges, so an argument cannot be taken away.


_NEEDS_ON_FAILURE = "A release without `onFailure` runs the call if the hook's shell is killed."
_CLAUDE = CodingAgent(
    *("claude", "Claude Code", "PreToolUse", ".claude/settings.json", 600),
    left_open=(
        "A call that Sayso allows skips Claude Code's own prompt.",
        "`disableAllHooks` in its settings turns the hook off, and so do --bare and --safe-mode.",
        _NEEDS_ON_FAILURE,
    ),
)
_CODEX = _Codex(
    *("codex", "Codex", "PreToolUse", ".codex/hooks.json", 600),
    left_open=(
        "Codex silently skips the hook until you trust it: open /hooks in Codex now, and again "
        "after each install.",
        "Its event has a command without the folder that it runs in. Input to a command that is "
        "already running, and tools that run at the model's provider, may not reach the hook.",
        _NEEDS_ON_FAILURE,
    ),
)
_GEMINI = _Gemini(
    *("gemini", "Gemini CLI", "BeforeTool", ".gemini/settings.json", 60),
    left_open=(
        "Gemini CLI has no way to fail closed: it runs the call if the hook's shell is killed.",
        "It skips a project's hooks in a folder that you have not trusted.",
        "It shows its own prompt as well, unless its approval mode says otherwise.",
    ),
)
CLIENTS = {client.word: client for client in (_CLAUDE, _CODEX, _GEMINI)}
