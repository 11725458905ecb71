"""Defining agents, and loading them from a file."""

import subprocess
import sys
from collections.abc import Callable

import pytest
from pydantic import BaseModel, SecretStr

from sayso import Agent, Ask, MCPServer, ask_human
from sayso.agents.agent import SubAgent, described
from sayso.agents.loading import load_agents, load_module
from sayso.core.errors import ConfigError

ONE = 'from sayso import Agent\nsupport = Agent("support", "openai:gpt-5.6")\n'


def refund(amount: float): ...


def final_result(): ...


class Hook(BaseModel):
    run: Callable[[], None]


class Login(BaseModel):
    password: SecretStr


def agent(name, *tools):
    return Agent(name, "openai:gpt-5.6", tools=tools)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


def test_defining_agents_and_deciders_does_not_import_the_model_library():
    code = ONE + (
        "import sys, sayso.deciders\n"
        "sayso.deciders.judge(), support.info()\n"
        "print('pydantic_ai' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_what_an_agent_publishes_holds_no_key():
    url = "http://user:hunter22@127.0.0.1/v1"
    agent = Agent("a", "local", tools=[refund, ask_human], base_url=url, api_key="hunter22")
    assert [tool.name for tool in agent.info().tools] == ["refund", "ask_human"]
    assert agent.tools["ask_human"] is ask_human
    assert not agent.tools["refund"].read_only
    assert "hunter22" not in agent.info().model_dump_json() + repr(agent)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": "two words"}, "needs another name"),
        ({"model": None}, "'a': `model` must be"),
        ({"model": " "}, "`model` is empty"),
        ({"max_steps": 0}, "`max_steps` must be 1 or more"),
        ({"instructions": [refund]}, "`instructions` must be one string"),
        ({"base_url": "localhost:11434"}, "`base_url` must be a URL"),
        ({"tools": refund}, "`tools` must be a list"),
        ({"tools": ["refund"]}, "'a': A str cannot be a tool"),
        ({"tools": [refund, refund]}, "two tools named 'refund'"),
        ({"tools": [ask_human.function]}, "which is built in"),
        ({"tools": [refund, agent("refund")]}, "two tools named 'refund'"),
        ({"tools": [agent("b", agent("a"))]}, "go in a cycle: a -> b -> a"),
        ({"tools": [agent("b", agent("c")), agent("c")]}, "two agents named 'c'"),
        ({"tools": [agent("b.c")]}, "providers refuse for a tool"),
        ({"tools": [MCPServer("git", ["git"])] * 2}, "two MCP servers named 'git'"),
        ({"tools": [final_result], "output_type": int}, "`output_type` takes that name"),
        ({"output_type": Hook}, "JSON Schema cannot express its `output_type`"),
        ({"output_type": [int, str]}, "give one type"),
        ({"instructions": lambda: ""}, "or a function of one `ctx`"),
        ({"lifespan": refund}, "`lifespan` must be an async context manager function"),
        ({"token_limit": True}, "`token_limit` must be 1 or more"),
        ({"model_settings": 0.5}, "`model_settings` is a dict"),
    ],
)
def test_a_mistake_in_an_agent_is_named(options, words):
    with pytest.raises(ConfigError, match=words):
        Agent(**{"name": "a", "model": "openai:gpt-5.6", **options})


def test_agents_go_five_levels_deep_and_a_cycle_made_later_is_found_at_start():
    lowest = top = agent("e")
    for name in "dcba":
        top = agent(name, top)
    assert [info.startable for info in described([top])] == [True, False, False, False, False]
    with pytest.raises(ConfigError, match="over 5 levels deep: z -> a -> b -> c -> d -> e"):
        agent("z", top)
    lowest.tools["a"] = SubAgent(top)
    with pytest.raises(ConfigError, match="cycle: a -> b -> c -> d -> e -> a"):
        described([top])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "either `command` or `url`"),
        ({"command": "uvx mcp-server-git"}, "`command` is a list of words"),
        ({"url": "localhost:8000/mcp"}, "`url` must be a URL"),
        ({"url": "http://127.0.0.1/", "env": {"A": "b"}}, "`env` goes with `command`"),
        ({"command": ["git"], "env": {"KEY": None}}, "'KEY' is None. Is a variable unset"),
        ({"url": "http://127.0.0.1/", "headers": {"Key": "abc\n"}}, "holds a line break"),
        ({"command": ["git"], "prefix": "a b"}, "`prefix` takes"),
        ({"command": ["git"], "trust_annotations": "no"}, "True or False"),
    ],
)
def test_a_mistake_in_an_mcp_server_is_named(options, words):
    with pytest.raises(ConfigError, match=words):
        MCPServer("git", **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"form": Hook}, "JSON Schema cannot express the form Hook"),
        ({"form": Login}, "cannot ask for a secret"),
        ({"form": int}, "an object with at least one field"),
        ({"form": Login(password="x")}, "not a Login"),
        ({"multiple": True}, "`multiple` needs `choices`"),
    ],
)
def test_a_question_that_nobody_could_answer_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        Ask("Which?", **options)


def test_a_file_runs_once_whether_named_by_path_or_as_a_module(folder):
    (folder / "desk.py").write_text(ONE + "alias = support\n")
    [agent] = load_agents("desk.py")
    assert load_agents("desk") == load_agents(str(folder / "desk.py")) == [agent]
    assert load_agents(None) == []


def test_a_file_imports_its_neighbours_and_displaces_no_library(folder):
    (folder / "app").mkdir()
    (folder / "app/neighbour.py").write_text(ONE)
    (folder / "app/json.py").write_text("from neighbour import support\n")
    assert [agent.name for agent in load_agents("app/json.py")] == ["support"]
    assert hasattr(load_module("json"), "dumps")


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        ("dsk.py", ONE, "no file 'dsk.py'.*Did you mean 'desk.py'"),
        ("dsk", ONE, "no module 'dsk'.*Did you mean 'desk'"),
        ("desk", "\nimport absent_library\n", "desk.py, line 2: ModuleNotFoundError"),
        ("desk.py", "\n\ndef broken(:\n", "desk.py, line 3: SyntaxError"),
        ("desk.py", "import os\nos.environ['ABSENT']\n", "desk.py, line 2: KeyError: 'ABSENT'"),
        ("desk.py", "raise SystemExit(2)\n", "desk.py, line 1: SystemExit"),
        ("desk.py", ONE + "Agent('b', '')\n", "desk.py, line 3: Agent 'b': `model` is empty"),
        ("desk.py", "x = 1\n", "desk.py has no agents"),
        ("desk.py", ONE + "b = Agent('support', 'x:y')\n", "two agents named 'support'"),
    ],
)
def test_a_file_that_cannot_be_served_says_where_and_why(folder, name, source, words):
    (folder / "desk.py").write_text(source)
    with pytest.raises(ConfigError, match=words):
        load_agents(name)


def test_a_ctx_with_no_type_is_warned_of(caplog):
    def look(order_id: str, ctx):
        return order_id

    Agent("a", "test", tools=[look])
    assert "Tool 'look' takes `ctx` from the model. Type it `ToolContext`." in caplog.messages


def test_a_worker_imports_mcp_only_for_an_agent_with_such_a_server():
    code = "import sys, sayso.hosting, sayso.worker; print('mcp' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
