"""`sayso gateway` as a process, between the official client and published servers."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import mcp
import pytest
from ruamel.yaml import YAML

from sayso.cli.main import main
from tests.support.docs import EXAMPLES
from tests.support.mcp_bank import Bank
from tests.support.mcp_gateway import RULES, Scene, error_of, held, rpc, running_sayso, text_of
from tests.support.mcp_servers import bare_server, filesystem_server, git_server
from tests.support.processes import SAYSO, environment
from tests.support.servers import free_port
from tests.support.stack import PEOPLE, SERVICES
from tests.support.terminal import CTRL_C, Terminal

EXAMPLE = EXAMPLES / "gateway"


@pytest.fixture(scope="module")
async def stack(temporal, tmp_path_factory):
    example = YAML(typ="safe").load(EXAMPLE / "sayso.yaml")
    config = {
        "people": PEOPLE | example["people"],
        "services": SERVICES | example["services"],
        "rules": RULES + example["rules"],
    }
    async with running_sayso(temporal, tmp_path_factory.mktemp("sayso"), **config) as stack:
        yield stack


@pytest.fixture
async def scene(stack, tmp_path):
    async with Scene(stack, tmp_path) as scene:
        yield scene


@pytest.fixture
async def settings(stack):
    return {"SAYSO_URL": stack.url, "SAYSO_TOKEN": await stack.token("backend")}


@asynccontextmanager
async def process(*command, env):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    child = await asyncio.create_subprocess_exec(*command, env=environment(env), **pipes)
    try:
        yield child
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()


def git(repository, *arguments):
    command = ["git", "-C", repository, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


async def test_a_git_commit_happens_only_after_approval(scene, settings, tmp_path):
    git(tmp_path, "init")
    git(tmp_path, "config", "user.name", "Test")
    git(tmp_path, "config", "user.email", "test@example.com")
    scene.agent = "coder"
    env = settings | {
        "SAYSO_TOKEN": await scene.stack.token("laptop"),
        "PATH": f"{Path(SAYSO[0]).parent}{os.pathsep}{os.environ['PATH']}",
    }
    server = await asyncio.to_thread(git_server, tmp_path)
    async with process(sys.executable, EXAMPLE / "commit.py", tmp_path, *server, env=env) as agent:
        assert b"staged" in await agent.stdout.readline()
        request = await scene.pending()
        assert (request["server"], request["tool"]) == ("git", "git_commit")
        assert git(tmp_path, "diff", "--cached", "--name-only") == "note.txt"
        assert git(tmp_path, "rev-list", "--all") == ""

        await scene.approve(arguments=request["arguments"] | {"message": "Add the first note"})
        output, _ = await agent.communicate()

    assert git(tmp_path, "log", "--format=%s") == "Add the first note"
    assert git(tmp_path, "rev-parse", "HEAD") in output.decode()
    assert "call.succeeded" in await scene.timeline(request), "Reported before the gateway ended."


async def test_a_server_of_the_older_generation_works_behind_a_new_client(
    scene, settings, tmp_path
):
    folder = tmp_path / "shared"
    folder.mkdir()
    note = folder / "note.txt"
    server = await asyncio.to_thread(filesystem_server, folder)
    options = ["--agent", scene.agent, "--server", "files", "--trust-annotations"]
    gateway = mcp.StdioServerParameters(
        command=SAYSO[0], args=["gateway", *options, "--", *server], env=environment(settings)
    )
    async with mcp.Client(mcp.stdio_client(gateway, errlog=sys.__stderr__)) as client:
        assert client.protocol_version == "2025-11-25"
        call = await held(client, "write_file", {"path": str(note), "content": "Goodbye"})
        await scene.reject()
        assert (await error_of(call)).code == -32005

        call = await held(client, "write_file", {"path": str(note), "content": "Hello"})
        assert not note.exists()
        await scene.approve()
        assert not (await call).is_error
        assert text_of(await client.call_tool("read_text_file", {"path": str(note)})) == "Hello"

    # Over HTTP the client's first try, as the new generation, must fall back as well.
    await scene.start(server, trust_annotations=True)
    async with scene.client("auto") as client:
        assert client.protocol_version == "2025-11-25"
        assert text_of(await client.call_tool("read_text_file", {"path": str(note)})) == "Hello"


async def test_stdio_outlives_bad_input_and_carries_only_messages(scene, settings):
    command = [*SAYSO, "gateway", "--agent", scene.agent, "--", *bare_server(scene.journal)]
    async with process(*command, env=settings) as gateway:

        async def say(line):
            gateway.stdin.write((line if isinstance(line, str) else json.dumps(line)).encode())
            gateway.stdin.write(b"\n")
            answer = json.loads(await gateway.stdout.readline())
            return answer.get("id"), answer.get("error", {}).get("code", answer.get("method"))

        assert await say("{oops") == (None, -32700)
        assert await say(rpc("initialize", protocolVersion="2025-06-18")) == (1, None)
        assert await say([rpc("tools/call", name="purge")]) == (None, -32600)
        assert await say(rpc("tools/call", 2, name="echo", x="x" * 20_000_000)) == (2, -32600)
        assert await say(rpc("tools/call", 3, name=["echo"])) == (3, -32602)
        assert await say(rpc("tools/call", 4, name="crash")) == (4, -32000)
        assert await say(rpc("tools/call", 5, name="environment")) == (5, None)
        pay = rpc("tools/call", 6, name="pay", _meta={"progressToken": "p"})
        assert await say(pay) == (None, "notifications/progress")
        assert await say(rpc("ping", 6)) == (6, -32600)

        gateway.stdin.write(json.dumps(rpc("ping", 7)).encode())
        gateway.stdin.close()
        rest = [json.loads(line) for line in (await gateway.stdout.read()).splitlines()]
        assert await gateway.wait() == 0

    assert [message["id"] for message in rest if "id" in message] == [7]
    assert (await scene.pending())["server"] == "mcp_bare"
    assert [name for name, _ in scene.forwarded()] == ["crash", "environment"]


async def test_the_http_gateway_prompts_on_its_terminal(scene, settings, tmp_path):
    port = free_port()
    settings |= {"SAYSO_REVIEWER_TOKEN": await scene.stack.token("ben"), "BANK_KEY": "k-1"}
    variables = [f"{name}={value}" for name, value in settings.items()]
    options = ["--agent", scene.agent, "--port", str(port), "--header", "X-Key: ${BANK_KEY}"]
    async with Bank() as bank:
        command = [*variables, *SAYSO, "gateway", *options, "--upstream", bank.url]
        with Terminal(*command, cwd=tmp_path, program="env") as terminal:
            await terminal.see(f"The gateway is ready at http://127.0.0.1:{port}/mcp")
            async with mcp.Client(f"http://127.0.0.1:{port}/mcp") as client:
                call = await held(client, "pay", {"amount": 300, "to": "cy"})
                assert "300" in await terminal.choose("y")
                assert text_of(await call) == "Paid 300 to cy."
            await terminal.see("Waiting for requests")
            terminal.type(CTRL_C)
            assert await terminal.status() == 0

    [request] = await scene.requests()
    assert request["settled_by"] == "ben"
    assert bank.headers["x-key"] == "k-1"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ([], "Name one MCP server"),
        (["--upstream", "URL", "--", "true"], "Name one MCP server"),
        (["--", "no-such-server"], "'no-such-server' was not found"),
        (["--upstream", "bank.example"], "--upstream needs a URL"),
        (["--upstream", "URL", "--header", "hunter2"], "Write --header as"),
        (["--upstream", "URL", "--header", "Key: ${NO_SUCH_KEY}"], "${NO_SUCH_KEY}, which is not"),
        (["--agent", "", "--", "true"], "Choose another name for --agent"),
        (["--host", "::1", "--", "true"], "--host goes with --port"),
        (["--port", "TAKEN", "--", "true"], "cannot listen on 127.0.0.1"),
        (["--port", "TAKEN", "--host", "0.0.0.0", "--", "true"], "Set SAYSO_GATEWAY_TOKEN"),
    ],
)
def test_a_mistake_on_the_command_line_names_its_repair(
    arguments, says, stack, settings, monkeypatch, capsys
):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    # These would outlast the command in this process.
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("sayso.gateway.logs.to_stderr", lambda: None)
    ours = {"URL": stack.url, "TAKEN": str(stack.port)}
    with pytest.raises(SystemExit) as stopped:
        main(["gateway", *(ours.get(word, word) for word in arguments)])
    printed = capsys.readouterr()
    assert (stopped.value.code, printed.out) == (1, "")
    assert says in printed.err
    assert "hunter2" not in printed.err
