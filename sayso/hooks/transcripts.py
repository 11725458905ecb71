"""Reading a coding agent's task and last words from the end of its transcript.

No client guarantees its transcript's format. So these only inform reviewers, and anything that
cannot be found is left out.
"""

import json
import os
import re
import stat
from collections.abc import Iterator
from typing import Any

_TAIL_BYTES = 1_000_000
_MOST_CHARS = 20_000
_ROLES = {"user": "task", "assistant": "last_words", "gemini": "last_words"}
# Clients insert their own notes as user messages, in tags such as <system-reminder>.
_CLIENTS_NOTE = re.compile(r"</?(?:[a-z]+[-_]|image).*>|<(\w+)>.*</\1>", re.DOTALL)


def task_and_last_words(path: str | None) -> dict[str, str]:
    """Return the latest prompt as `task`, and the model's `last_words` since then."""
    found: dict[str, str] = {}
    for role, text in _messages(path):
        found.setdefault(_ROLES[role], text[:_MOST_CHARS].encode(errors="replace").decode())
        if role == "user":
            break
    return found


def _messages(path: str | None) -> Iterator[tuple[str, str]]:
    """Yield each message's role and text, the newest first."""
    try:
        if not (path and stat.S_ISREG(os.stat(path).st_mode)):
            return
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            lines = file.read(_TAIL_BYTES).splitlines()
    except (OSError, ValueError):
        return
    for line in reversed(lines):
        try:
            entry = json.loads(line)
            message = entry.get("message") or entry.get("payload") or entry
            role, text = message.get("role") or message.get("type"), _text(message.get("content"))
            if role in _ROLES and text and not entry.get("isMeta"):
                yield role, text
        except (ValueError, AttributeError, TypeError, RecursionError):
            continue


def _text(content: Any) -> str:
    parts = [content] if isinstance(content, str) else [p.get("text", "") for p in content or ()]
    return "\n".join(p for p in map(str.strip, parts) if p and not _CLIENTS_NOTE.fullmatch(p))
