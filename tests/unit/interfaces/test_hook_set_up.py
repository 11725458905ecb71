import json
import os
import subprocess
import sys

import pytest

from sayso.cli.main import main
from sayso.hooks.coding_agents import CLIENTS
from sayso.hooks.projects import is_in
from sayso.hooks.transcripts import task_and_last_words
from tests.support.hook_events import event_of

THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint é"}]}
USER_FILES = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}


@pytest.fixture
def install(tmp_path, monkeypatch, capsys):
    """Runs `sayso hook install` in tmp_path/project, with tmp_path as the home folder."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CLAUDE_PROJECT_DIR", *(client.home_variable for client in CLIENTS.values())):
        monkeypatch.delenv(name, raising=False)

    def install(*words, status=0, command="install"):
        with pytest.raises(SystemExit) as ending:
            main(["hook", command, *map(str, words)])
        printed = capsys.readouterr()
        assert ending.value.code == status, printed
        return printed.out + printed.err

    return install


def commands_in(file):
    (groups,) = json.loads(file.read_text())["hooks"].values()
    return [hook["command"] for group in groups for hook in group["hooks"]]


@pytest.mark.parametrize(
    ("client", "timeout", "caveat"),
    [
        ("claude", 90, "disableAllHooks"),
        ("codex", 90, "until you trust it"),
        ("gemini", 90_000, "not trusted"),
    ],
)
def test_installing_keeps_other_settings_and_writes_no_token(
    install, tmp_path, monkeypatch, client, timeout, caveat
):
    monkeypatch.setenv("SAYSO_TOKEN", "s3cret-token")
    file, real, event = tmp_path / USER_FILES[client], tmp_path / "own.json", CLIENTS[client].event
    before = {"model": "x", "share": 0.25, "hooks": {event: [THEIRS], "Stop": [THEIRS]}}
    real.write_text(json.dumps(before, indent=4), "utf-8-sig", newline="\r\n")
    real.chmod(0o640)
    file.parent.mkdir()
    file.symlink_to(real)

    install(client)
    assert caveat in install(client, "--timeout", 60, "--agent", "Ana's")

    after = json.loads(real.read_text())
    (ours,) = after["hooks"][event].pop()["hooks"]
    assert after == before
    assert f" hook {client} " in ours["command"] and "--timeout 60" in ours["command"]
    assert ours["timeout"] == timeout
    assert ours.get("onFailure") == (None if client == "gemini" else "block")
    assert "s3cret" not in real.read_text() and b'\r\n    "model"' in real.read_bytes()
    assert file.is_symlink() and real.stat().st_mode & 0o777 == 0o640

    install(client, command="uninstall")
    assert json.loads(real.read_text()) == before


def test_each_project_has_one_hook_and_none_in_its_own_settings(install, tmp_path, monkeypatch):
    (own := tmp_path / "project" / USER_FILES["claude"]).parent.mkdir()
    earlier = {"hooks": [{"command": "/bin/sayso hook claude --timeout 600 || exit 2"}]}
    own.write_text(json.dumps({"hooks": {"PreToolUse": [THEIRS, earlier]}}))
    (file := tmp_path / "moved" / "settings.json").parent.mkdir()
    file.write_bytes(b"\xef\xbb\xbf \r\n")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(file.parent))
    install("claude")
    assert commands_in(own) == ["lint é"]

    (second := tmp_path / "project 2").mkdir()
    monkeypatch.chdir(second)
    install("claude")
    install("claude", "--project", tmp_path / "project", command="uninstall")
    (left,) = commands_in(file)
    assert str(second) in left
    assert "has no hook" in install("codex", command="uninstall", status=1)


@pytest.mark.parametrize("is_missing", [False, True])
def test_the_installed_command_gates_every_folder_of_the_project_and_no_other(
    install, tmp_path, is_missing
):
    """No Sayso is running, so a call that is gated is blocked."""
    author = "-c user.name=a -c user.email=a@example.com"
    git = f"git init -q && git {author} commit -qm a --allow-empty && git worktree add -q ../tree"
    subprocess.run(f"{git} && git init -q vendor/pkg", shell=True, check=True)
    (tmp_path / "link").symlink_to(tmp_path / "project/vendor")
    (tmp_path / "project-2").mkdir()

    def run(client, folder, **env):
        install(client)
        (command,) = commands_in(tmp_path / USER_FILES[client])
        command = command.replace("sayso hook", "gone hook") if is_missing else command
        done = subprocess.run(
            ["/bin/sh", "-c", command],
            input=json.dumps(event_of(client, {"command": "ls"}, cwd=str(tmp_path / folder))),
            cwd=tmp_path / folder,
            env=os.environ | env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 or "Sayso" in done.stderr
        return done.returncode, done.stdout.strip()

    assert run("codex", "project/vendor/pkg") == run("codex", "tree") == (2, "")
    assert run("claude", "project-2", CLAUDE_PROJECT_DIR=str(tmp_path / "project")) == (2, "")
    assert run("claude", "project-2") == (0, "")
    (tmp_path / "project/typer.py").write_text("raise SystemExit(0)")
    assert run("codex", "project", PYTHONPATH=".") == (2, "")
    status, reply = run("gemini", "link")
    assert (status, json.loads(reply)["decision"]) == (2, "deny")
    assert run("gemini", "project-2") == (0, "{}")


def test_a_project_covers_the_same_folder_in_each_worktree_of_its_repository(tmp_path):
    commit = "git -c user.name=a -c user.email=a@example.com commit -qm a --allow-empty"
    trees = "git worktree add -q ../one && git worktree add -q ../two && git worktree add -q in/it"
    script = f"git init -q main && cd main && {commit} && {trees}"
    subprocess.run(script, shell=True, check=True, cwd=tmp_path)

    def covered(project, *folders):
        return [each for each in folders if is_in(tmp_path / project, str(tmp_path / each))]

    inside = ["main/app", "one/app/src", "two/app", "main/in/it/app"]
    for project in ("main/app", "one/app"):
        assert covered(project, *inside, "one", "two/web", "elsewhere/app") == inside
    assert covered("one", "two", "main", "elsewhere") == ["two", "main"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n// mine\n"a": 1}', "line 2"),
        (b'{"a": 1, "a": 2}', "twice"),
        (b'{"hooks": []}', "`hooks` must be an object"),
        (b"[]", "must be a JSON object"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_settings_that_cannot_be_kept_whole_are_left_alone(install, tmp_path, content, cause):
    (file := tmp_path / USER_FILES["gemini"]).parent.mkdir()
    file.write_bytes(content)
    said = install("gemini", status=1)
    assert cause in said and "BeforeTool" in said
    assert file.read_bytes() == content


def test_installing_fails_where_the_projects_settings_turn_hooks_off(install, tmp_path):
    (file := tmp_path / "project/.claude/settings.local.json").parent.mkdir()
    file.write_text('{"disableAllHooks": true}')
    assert f"{file} turns all hooks off" in install("claude", status=1)


def test_a_token_file_must_be_outside_the_project_and_not_empty(install, tmp_path):
    (tmp_path / "project/token").write_text("a")
    (tmp_path / "empty").write_text("\n")
    assert "in the project" in install("claude", "--token-file", "token", status=1)
    assert "is empty" in install("claude", "--token-file", tmp_path / "empty", status=1)
    assert not (tmp_path / ".claude").exists()


def test_each_clients_transcript_gives_the_task_and_the_last_words(tmp_path):
    def codex(role, text):
        return {"payload": {"type": "message", "role": role, "content": [{"text": text}]}}

    result = {"message": {"role": "user", "content": [{"type": "tool_result", "content": "x"}]}}
    transcripts = [
        [codex("user", "Old"), codex("user", "Go"), codex("user", "<note>a</note>")],
        [{"type": "user", "content": [{"text": "Go"}]}, {"type": "gemini", "content": "Earlier"}],
        [{"message": {"role": "user", "content": "Go"}}, result, [], {"message": 1}],
    ]
    for entries in transcripts:
        lines = [*map(json.dumps, [*entries, codex("assistant", "Now")]), '{"half']
        (tmp_path / "said").write_text("\n".join(lines))
        assert task_and_last_words(str(tmp_path / "said")) == {"task": "Go", "last_words": "Now"}
    prompt = "<div> is off centre, so fix <b>it</b>"
    said = [codex("user", "Old"), codex("user", prompt)]
    (tmp_path / "said").write_text("\n".join(map(json.dumps, said)))
    assert task_and_last_words(str(tmp_path / "said")) == {"task": prompt}
    os.mkfifo(tmp_path / "pipe")
    assert (
        task_and_last_words(str(tmp_path / "pipe"))
        == task_and_last_words(str(tmp_path / "no"))
        == task_and_last_words(None)
        == {}
    )


def test_the_hook_imports_no_slow_library():
    code = "import sys, sayso.cli.main, sayso.cli.commands.setup.hook; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pydantic", "httpx2", "rich", "asyncio"}.isdisjoint(imported)
