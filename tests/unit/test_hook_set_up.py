import json
import os
import subprocess
import sys

import pytest

from sayso.cli.main import main
from sayso.hooks.transcripts import task_and_last_words

THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint é"}]}


@pytest.fixture
def install(tmp_path, monkeypatch, capsys):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("SAYSO_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("SAYSO_TOKEN", "s3cret-token")

    def install(*words, status=0):
        with pytest.raises(SystemExit) as ending:
            main(["hook", "install", *map(str, words)])
        printed = capsys.readouterr()
        assert ending.value.code == status, printed
        return printed.out + printed.err

    return install


@pytest.mark.parametrize(
    ("client", "name", "event", "timeout", "caveat"),
    [
        ("claude", ".claude/settings.json", "PreToolUse", 90, "disableAllHooks"),
        ("codex", ".codex/hooks.json", "PreToolUse", 90, "until you trust it"),
        ("gemini", ".gemini/settings.json", "BeforeTool", 90_000, "no way to fail closed"),
    ],
)
def test_installing_keeps_other_settings_and_writes_no_token(
    install, tmp_path, client, name, event, timeout, caveat
):
    file, real = tmp_path / "project" / name, tmp_path / "shared.json"
    before = {"model": "x", "hooks": {event: [THEIRS], "Stop": [THEIRS]}}
    real.write_text(json.dumps(before, indent=4), "utf-8-sig", newline="\r\n")
    real.chmod(0o600)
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
    assert "s3cret" not in real.read_text() and '\n    "model"' in real.read_text()
    assert file.is_symlink() and real.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n// mine\n"a": 1}', "line 2"),
        (b'{"a": 1, "a": 2}', "twice"),
        (b'{"hooks": []}', "`hooks` must be an object"),
        (b"[]", "must be a JSON object"),
        ("{}".encode("utf-16"), "utf-8"),
    ],
)
def test_settings_that_cannot_be_kept_whole_are_left_alone(install, tmp_path, content, cause):
    (file := tmp_path / "project/.gemini/settings.json").parent.mkdir()
    file.write_bytes(content)
    said = install("gemini", status=1)
    assert cause in said and "BeforeTool" in said
    assert file.read_bytes() == content


def test_a_token_file_must_be_outside_the_project_and_not_empty(install, tmp_path):
    (tmp_path / "project/token").write_text("a")
    (tmp_path / "empty").write_text("\n")
    assert "in the project" in install("claude", "--token-file", "token", status=1)
    assert "is empty" in install("claude", "--token-file", tmp_path / "empty", status=1)
    assert not (tmp_path / "project/.claude").exists()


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
    os.mkfifo(tmp_path / "pipe")
    assert (
        task_and_last_words(str(tmp_path / "pipe"))
        == task_and_last_words(str(tmp_path / "no"))
        == task_and_last_words(3)
        == {}
    )


def test_the_hook_imports_no_slow_library():
    code = "import sys, sayso.cli.main, sayso.cli.hook; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pydantic", "httpx2", "rich", "asyncio"}.isdisjoint(imported)
