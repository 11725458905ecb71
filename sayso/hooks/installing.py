"""Putting the hook into a client's settings, and leaving the rest of them as they are."""

import json
import re
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sayso.client.own_files import write_whole
from sayso.core.errors import ConfigError, SaysoError
from sayso.core.json.exact import write_json
from sayso.core.json.strict import parse_object
from sayso.hooks.coding_agents import CodingAgent, Json

MARGIN_SECONDS = 30
"""How much longer the client waits than the hook does."""
_FOLDERS = '"$(pwd -P)/ ${CLAUDE_PROJECT_DIR-}/ $(git rev-parse --git-common-dir 2>/dev/null)"'


def command_for(client: CodingAgent, project: Path, options: list[str]) -> str:
    """Write the hook's shell command.

    The program's path is absolute, since the client may have another PATH. `install` also passes
    `--data-dir` in full among the `options`, because the agent may change folder.
    """
    # With these flags nothing is imported from the agent's folder, even if PYTHONPATH names it.
    program = [sys.executable, "-E", "-P", "-m", "sayso"]
    hook = shlex.join([*program, "hook", client.word, "--project", str(project), *options])
    # If Sayso is missing or crashes, any status but 2 would let the call run, so the shell blocks
    # it. It blocks only inside this project, so that the user's other projects still work after
    # this one is deleted with its virtualenv.
    why = "The Sayso hook did not allow this call."
    block = f"{_echo(client.fail(why))}echo '{why}' >&2; exit 2"
    let_through = f"cat >/dev/null; {_echo(client.no_objection)}exit 0"
    inside = f"*{shlex.quote(str(project).rstrip('/') + '/')}*"
    failed = f"case {_FOLDERS} in {inside}) {block};; esac; {let_through}"
    # The command starts by printing Gemini CLI's denial to standard error. Gemini CLI reads that
    # stream only if standard output is empty, so the denial counts only if the hook is killed
    # before it replies.
    return f"{_echo(client.fail(why), ' >&2')}{hook} || {{ [ $? = 2 ] && exit 2; {failed}; }}"


def _echo(text: str, where: str = "") -> str:
    return f"echo {shlex.quote(text)}{where}; " if text else ""


def install(client: CodingAgent, project: Path, command: str, seconds: int) -> Path:
    """Add the hook, replacing any earlier hook for this project. Return the settings file.

    The hook goes in the user's settings, because no client reads a project's settings everywhere in
    the project. Gemini CLI misses them in any sub-folder, and the others miss them in a submodule
    or without Git.
    """
    group = {"matcher": "*", "hooks": [client.entry(command, seconds + MARGIN_SECONDS)]}
    _change(client, path := client.user_settings(), lambda c: _is_for(client, project, c), group)
    _remove_from_project(client, project)
    return path


def uninstall(client: CodingAgent, project: Path) -> list[Path]:
    """Take this project's hook out, and return the files that had it."""
    path = client.user_settings()
    changed = _change(client, path, lambda command: _is_for(client, project, command), None)
    return [*([path] if changed else []), *_remove_from_project(client, project)]


def switched_off_in(client: CodingAgent, project: Path) -> Path | None:
    """Find a settings file that turns every hook off."""
    own = _project_settings(client, project)
    for path in (client.user_settings(), own, own.with_name("settings.local.json")):
        with suppress(OSError, ValueError, SaysoError):
            settings = parse_object(path.read_text("utf-8-sig"), "It")
            of_gemini = settings.get("hooksConfig")
            is_off = isinstance(of_gemini, dict) and of_gemini.get("enabled") is False
            if is_off or settings.get("disableAllHooks"):
                return path
    return None


def _project_settings(client: CodingAgent, project: Path) -> Path:
    return project / f".{client.word}" / client.settings


def _remove_from_project(client: CodingAgent, project: Path) -> list[Path]:
    """Remove any Sayso hook that has no `--project` from the project's own settings file.

    That hook would run as well as the hook in the user's settings, so each call would ask twice.
    """

    def is_ours(command: str) -> bool:
        return _is_sayso(client, command) and " --project " not in command

    path = _project_settings(client, project)
    return [path] if _change(client, path, is_ours, None) else []


def _is_sayso(client: CodingAgent, text: str) -> bool:
    return re.search(rf"\bsayso'? hook {client.word}\b", text) is not None


def _is_for(client: CodingAgent, project: Path, command: str) -> bool:
    return _is_sayso(client, command) and f" --project {shlex.quote(str(project))} " in command


def _change(
    client: CodingAgent, path: Path, is_ours: Callable[[str], bool], group: Json | None
) -> bool:
    """Remove our hooks from a file, and add `group`. Tell whether that changed the file."""
    try:
        saved = path.read_bytes() if path.exists() else b""
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if group is None and not _is_sayso(client, saved.decode(errors="replace")):
        return False
    try:
        text = saved.decode("utf-8-sig")
        settings = parse_object(text, "It") if text.strip() else {}
        before = json.dumps(settings)
        _merge(settings, client, is_ours, group)
        if json.dumps(settings) == before:
            return False
        written = write_json(settings, indent=_indent(text), ensure_ascii=False) + "\n"
    except (SaysoError, ValueError) as error:
        cause = "It is not UTF-8" if isinstance(error, UnicodeError) else str(error).rstrip(".")
        repair = "take Sayso's hook out of it yourself."
        if group:
            repair = f"add this to it yourself:\n{json.dumps({'hooks': {client.event: [group]}})}"
        raise ConfigError(
            f"{path} was left as it is. {cause}. If it has comments, which would be lost, {repair}"
        ) from None
    try:
        # Write atomically: a client skips every hook in a file that it cannot parse.
        write_whole(path.resolve(), written.replace("\n", _line_end(text)).encode())
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
    return True


def _merge(
    settings: Json, client: CodingAgent, is_ours: Callable[[str], bool], group: Json | None
) -> None:
    hooks = settings.setdefault("hooks", {})
    groups = hooks.setdefault(client.event, []) if isinstance(hooks, dict) else None
    if not isinstance(groups, list):
        raise ValueError(f"Its `hooks` must be an object, whose `{client.event}` is a list")
    for other in [each for each in groups if isinstance(each, dict)]:
        if isinstance(theirs := other.get("hooks"), list):
            other["hooks"] = [
                h for h in theirs if not (isinstance(h, dict) and is_ours(str(h.get("command"))))
            ]
            if theirs and not other["hooks"]:
                groups.remove(other)
    groups += [group] if group else []


def _indent(text: str) -> str:
    found = re.search(r"^[ \t]+(?=\")", text, re.MULTILINE)
    return found[0] if found else "  "


def _line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
