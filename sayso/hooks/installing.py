"""Putting the hook into a project's settings, and leaving the rest of them as they are."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

from sayso.core.errors import ConfigError
from sayso.core.strict_json import parse_object
from sayso.hooks.clients import CodingAgent, Json

MARGIN_SECONDS = 30
"""How much longer the client waits than the hook does."""


def command_for(client: CodingAgent, options: list[str]) -> str:
    """Write the hook's command. Its path is absolute, since the client may have another PATH."""
    script = Path(sys.executable).with_name("sayso")
    # With -P, a `sayso` folder in the agent's project is not imported.
    program = [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "sayso"]
    # If Sayso is missing or crashes, any other status would let the call run.
    blocked = "{ echo 'The Sayso hook did not allow this call.' >&2; exit 2; }"
    return f"{shlex.join([*program, 'hook', client.word, *options])} || {blocked}"


def install(client: CodingAgent, project: Path, command: str, seconds: int) -> tuple[Path, Json]:
    """Add the hook in place of any earlier one of Sayso's. Return the file, and its settings."""
    path = project / client.settings
    group = {"matcher": "*", "hooks": [client.entry(command, seconds + MARGIN_SECONDS)]}
    try:
        text = path.read_text("utf-8-sig") if path.exists() else ""
        settings = parse_object(text, "It") if text.strip() else {}
        _merge(settings, client, group)
        content = (json.dumps(settings, indent=_indent(text), ensure_ascii=False) + "\n").encode()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception as error:
        by_hand = json.dumps({"hooks": {client.event: [group]}})
        raise ConfigError(
            f"{path} was left as it is. {str(error).rstrip('.')}. If it has comments, which would "
            f"be lost, add this to it yourself:\n{by_hand}"
        ) from None
    try:
        _replace(path.resolve(), content)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
    return path, settings


def _merge(settings: Json, client: CodingAgent, group: Json) -> None:
    hooks = settings.setdefault("hooks", {})
    groups = hooks.setdefault(client.event, []) if isinstance(hooks, dict) else None
    if not isinstance(groups, list):
        raise ValueError(f"Its `hooks` must be an object, whose `{client.event}` is a list")
    ours = re.compile(rf"\bsayso'? hook {client.word}\b")
    for other in [each for each in groups if isinstance(each, dict)]:
        if isinstance(theirs := other.get("hooks"), list):
            kept = [
                h
                for h in theirs
                if not (isinstance(h, dict) and ours.search(str(h.get("command"))))
            ]
            other["hooks"] = kept
            if theirs and not kept:
                groups.remove(other)
    groups.append(group)


def _indent(text: str) -> str:
    found = re.search(r"^[ \t]+(?=\")", text, re.MULTILINE)
    return found[0] if found else "  "


def _replace(path: Path, content: bytes) -> None:
    """Write it whole or not at all. A client skips every hook of a file that it cannot read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    new = path.with_name(f"{path.name}.new")
    new.touch()
    if path.exists():
        shutil.copymode(path, new)
    new.write_bytes(content)
    new.replace(path)
