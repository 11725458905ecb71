"""`${NAME}` has one value for the life of a process, or Sayso says why it cannot."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from sayso.cli.main import main
from sayso.config import config_from, load_config, variables
from sayso.config.reloading.config_file import ConfigFile
from sayso.core.calls.verdicts import Call
from sayso.core.errors import ConfigError
from sayso.policy import Policy

LIMITED = 'rules: [{tool: pay, effect: allow, when: "args.amount <= ${LIMIT:-1000}"}]\n'
AGENTS = """
import os
from sayso import Agent, tool
from sayso.agents.scripted import scripted

os.environ[{name!r}] = {value!r}

@tool
def pay(amount: int) -> str:
    return "Paid."

clerk = Agent("clerk", scripted("Done."), tools=[pay])
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k != "LIMIT"})
    Path("sayso.yaml").write_text(LIMITED)


@pytest.mark.parametrize("command", [["check"], ["explain", "pay", '{"amount": 500}', "--file"]])
@pytest.mark.parametrize(
    ("name", "value", "status"),
    [("LIMIT", "10", 1), ("SAYSO_CONFIG", "strict.yaml", 1), ("LIMIT", "1000", 0), ("X", "1", 0)],
)
def test_a_variable_that_the_agents_file_changes_is_refused(
    tmp_path, capsys, command, name, value, status
):
    (file := tmp_path / "late-agents.py").write_text(AGENTS.format(name=name, value=value))
    with pytest.raises(SystemExit) as ending:
        main(["policy", *command, str(file)])
    is_named = f"The variable {name} got another value" in capsys.readouterr().err
    assert (ending.value.code, is_named) == (status, bool(status))


def test_a_worker_refuses_a_setting_that_the_agents_file_changes(tmp_path):
    (tmp_path / "late.py").write_text(AGENTS.format(name="SAYSO_ENCRYPTION_KEYS", value="k"))
    command = [sys.executable, "-m", "sayso", "worker", "late.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "The variable SAYSO_ENCRYPTION_KEYS got another value" in done.stderr


def test_a_reload_never_takes_a_value_that_came_after_the_start():
    file, present = ConfigFile(None), load_config()
    os.environ["OTHER"] = "10"
    assert file.load(f"# A note.\n{LIMITED}".encode(), present).outline == present.outline
    with pytest.raises(ConfigError, match="The variable OTHER got another value"):
        file.load(LIMITED.replace("LIMIT", "OTHER").encode(), present)


def test_only_a_bound_is_stored_and_a_secret_that_differs_allows_nothing():
    os.environ.update(LIMIT="10", PIN="4711")
    when = 'args.amount <= ${LIMIT} && args.pin == "${PIN}" && args.note != "$${x}"'
    config = config_from({"rules": [{"name": "r", "tool": "pay", "effect": "allow", "when": when}]})
    stored = config.stored_policy
    assert stored["rules"][0]["when"] == when.replace("${LIMIT}", "10")
    assert "4711" not in str(config.outline["rules"])

    call = Call(agent="a", tool="pay", arguments={"amount": 1, "pin": "4711", "note": ""})
    same = Policy.from_document(variables.revealed(stored, config.concealed))
    assert (same.version, same.assess(call).effect) == (config.policy.version, "allow")
    assert Policy.from_document(variables.failing(stored, config.concealed)).assess(call).errors
