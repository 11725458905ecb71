"""MCP servers among an agent's tools."""

import json
import sys

import psutil
import pytest

from sayso import Agent, ConfigError, MCPServer
from sayso.agents.scripted import call, scripted
from tests.support.mcp_bank import Bank
from tests.support.mcp_servers import HERE, filesystem_server
from tests.support.processes import is_alive
from tests.support.shop import echo, told
from tests.support.stack import eventually

PAY = call("pay_out", amount=5)


class Vault:
    def __init__(self, folder):
        self.folder = folder

    def server(self, name="vault", **options):
        command = [sys.executable, "-S", HERE / "mcp_vault.py", self.folder]
        return MCPServer(name, command=command, **options)

    def agent(self, *turns, **options):
        return Agent("a", scripted(*turns, echo), tools=[self.server(**options)])

    @property
    def calls(self):
        file = self.folder / "calls"
        return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []

    @property
    def process(self):
        return psutil.Process(int((self.folder / "pid").read_text()))

    async def kill(self):
        (process := self.process).kill()
        await eventually(lambda: not is_alive(process))


@pytest.fixture
def vault(tmp_path):
    return Vault(tmp_path)


async def test_rules_see_the_servers_own_names_and_an_edit_is_what_runs(sayso, vault, monkeypatch):
    monkeypatch.setenv("WORKERS_OWN", "the ledger's password")
    turn = [call("v_look"), call("v_pay_out", amount="500"), call("v_pay_out", amount=901)]
    when = {"name": "big", "server": "vault", "tool": "pay.out", "when": "args.amount > 100"}
    agent = vault.agent(turn, prefix="v", env={"VAULT": "open"}, trust_annotations=True)
    stack = await sayso(agent, rules=[when | {"effect": "ask"}])
    run = await stack.start()
    request = await stack.pending(run)
    assert (request["server"], request["tool"]) == ("vault", "pay.out")
    assert (request["arguments"], request["rules"][0]["name"]) == ({"amount": 500}, "big")

    refused = await stack.approve(request, arguments={"amount": 1000})
    assert refused.status_code == 422 and "amount: 1000 is greater than" in refused.text
    await stack.approve(request, arguments={"amount": 200})
    look, paid, invalid = told(await stack.ended(run))
    assert json.loads(look) == {"VAULT": "open", "WORKERS_OWN": None}
    assert paid.endswith('\n{"amount": 200}') and "901 is greater than the maximum" in invalid
    assert vault.calls == [["look", {}], ["pay.out", {"amount": 200}]]

    process = vault.process
    await stack.stop_worker()
    await eventually(lambda: not is_alive(process))


async def test_a_rule_that_names_a_tool_as_the_model_does_is_warned_of(sayso, vault, caplog):
    tools = {"missed": "v_pay_out", "right": "pay.out", "all": "*"}
    rules = [{"name": name, "tool": tool, "effect": "deny"} for name, tool in tools.items()]
    await sayso(vault.agent(prefix="v"), rules=rules)
    (warning,) = [text for text in caplog.messages if "Rules see" in text]
    assert "Rule 'missed' does not cover 'v_pay_out'" in warning and "'pay.out'" in warning


async def test_annotations_are_not_trusted_unasked_and_an_error_goes_to_the_model(sayso, vault):
    stack = await sayso(vault.agent(call("look", then="refuse")))
    run = await stack.start()
    await stack.approve(await stack.pending(run, tool="look"))
    assert told(await stack.ended(run))[0].startswith("The tool failed: The vault is shut.")
    assert len(vault.calls) == 1


async def test_a_server_that_died_during_the_wait_is_started_again(sayso, vault):
    stack = await sayso(vault.agent(PAY, PAY))
    run = await stack.start()
    first = await stack.pending(run)
    await vault.kill()
    await stack.approve(first)
    await stack.event(run, "call.succeeded")

    second = await stack.pending(run)
    (vault.folder / "down").touch()
    await vault.kill()
    await stack.approve(second)
    (result,) = told(await stack.ended(run))
    assert "The MCP server vault is down" in result and result.endswith("Nothing was run.")
    assert vault.calls == [["pay.out", {"amount": 5}]]


async def test_a_crash_during_a_call_leaves_its_outcome_to_a_person(sayso, vault):
    turns = call("pay_out", amount=5, then="crash"), call("look", then="crash"), call("look")
    rules = [{"server": "vault", "effect": "allow"}]
    stack = await sayso(vault.agent(*turns, trust_annotations=True), rules=rules)
    run = await stack.start()
    question = await stack.pending(run, kind="question")
    assert "the MCP server vault gave no answer" in question["question"]
    await stack.reply(question, "It paid")
    assert "VAULT" in told(await stack.ended(run))[0]
    assert "gave no answer" in (await stack.event(run, "call.failed"))["summary"]
    assert [name for name, _ in vault.calls] == ["pay.out", *["look"] * 4]


async def test_a_server_that_is_down_at_start_is_named_to_the_model_until_it_is_up(sayso, vault):
    (vault.folder / "down").touch()
    model = scripted(lambda seen: seen.instructions or PAY)
    stack = await sayso(Agent("a", model, tools=[vault.server()]))
    output = (await stack.ended(await stack.start()))["output"]
    assert output.startswith("The MCP server vault is down: it exited")
    (vault.folder / "down").unlink()
    assert (await stack.pending(await stack.start()))["tool"] == "pay.out"


async def test_a_missing_command_or_a_clash_of_names_stops_the_start(sayso, vault):
    def look() -> str:
        return ""

    missing = MCPServer("git", command=["no-such-mcp-server"])
    for tools, fault in [
        ([missing], "MCPServer 'git': the command 'no-such-mcp-server' was not found"),
        ([look, vault.server()], "two tools named 'look'. Give the MCP server 'vault' a `prefix`"),
        ([vault.server(), vault.server("safe")], "two tools named 'pay_out'"),
    ]:
        with pytest.raises(ConfigError, match=fault):
            await sayso(Agent("a", scripted(), tools=tools))


async def test_a_server_over_http_gets_its_headers_and_is_found_again_after_a_restart(sayso):
    async with Bank() as bank:
        server = MCPServer("bank", url=bank.url, headers={"X-Tenant": "acme"})
        pay = call("pay", amount=5, to="ann")
        stack = await sayso(Agent("a", scripted(pay, pay, echo), tools=[server]))
        run = await stack.start()
        request = await stack.pending(run)
        await bank.stop()
        await stack.approve(request)
        assert "The MCP server bank is down" in (await stack.event(run, "call.failed"))["summary"]
        await bank.start()
        await stack.approve(await stack.pending(run))
        await stack.ended(run)
        await stack.stop_worker()
    assert (bank.payments, bank.headers["x-tenant"]) == ([(5, "ann")], "acme")


async def test_a_real_server_of_the_older_revision_writes_only_once_approved(sayso, tmp_path):
    (folder := tmp_path / "files").mkdir()
    files = MCPServer("files", command=filesystem_server(folder), trust_annotations=True)
    path = str(folder / "note.txt")
    turns = call("write_file", path=path, content="Hello"), call("read_text_file", path=path)
    stack = await sayso(Agent("a", scripted(*turns, echo), tools=[files]))
    run = await stack.start()
    request = await stack.pending(run)
    assert list(folder.iterdir()) == []
    await stack.approve(request)
    assert told(await stack.ended(run)) == ["Hello"]
