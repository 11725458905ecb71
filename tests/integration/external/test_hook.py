"""`sayso hook` as a process, fed events of the shape that each coding agent sends."""

import asyncio
import json
import os
import signal

import pytest
from ruamel.yaml import YAML

from sayso.hooks.coding_agents import CLIENTS
from sayso.hooks.events import MAX_EVENT_BYTES
from tests.support.docs import EXAMPLES
from tests.support.hook_events import event_of
from tests.support.model_servers import Loopback, Reply
from tests.support.processes import SAYSO, environment
from tests.support.servers import free_port

RULES = YAML(typ="safe").load(EXAMPLES / "coding_agents" / "sayso.yaml")["rules"]
TOUCH = {"command": "git log && touch x", "description": "Look"}
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)


@pytest.fixture
async def stack(sayso):
    return await sayso(rules=RULES)


async def started(client, event, env, *options):
    process = await asyncio.create_subprocess_exec(
        *SAYSO, "hook", client, *options, env=environment(env), **PIPES
    )
    process.stdin.write(event if isinstance(event, bytes) else json.dumps(event).encode())
    process.stdin.close()
    return process


async def asking(stack, client, arguments, *options, **more):
    env = {"SAYSO_URL": stack.url, "SAYSO_TOKEN": await stack.token("backend")}
    return await started(client, event_of(client, arguments, **more), env, *options)


async def reply_of(process):
    out, err = await process.communicate()
    assert (process.returncode, err) == (0, b"")
    return json.loads(out) if out else None


async def block_of(process):
    _, err = await process.communicate()
    assert process.returncode == 2
    return err.decode().strip()


def allowed(reason):
    decision = {"permissionDecision": "allow", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse"} | decision}


async def test_every_refusal_is_exit_status_2_with_the_reason(stack):
    reason = f"Denied by policy, and not run: {RULES[2]['reason']}"
    for client in CLIENTS:
        hook = await asking(stack, client, {"command": "sudo git -C a push"})
        out, err = await hook.communicate()
        assert (hook.returncode, err.decode().strip()) == (2, reason)
        # Gemini CLI ignores standard error once the shell has printed anything.
        assert (reason in out.decode()) == (client == "gemini")

    hook = await asking(stack, "codex", TOUCH, "--agent", "night-shift", "--on-behalf-of", "ben")
    await stack.reject(request := await stack.only_pending(), reason="Not now, 東京")
    assert await block_of(hook) == "Rejected by ana, and not run: Not now, 東京"
    assert (request["agent"], request["started_by"]) == ("night-shift", "ben")


async def test_only_a_person_or_their_grant_skips_the_clients_own_prompt(sayso):
    with Loopback(lambda _: Reply(200, '{"approved": true}')) as service:
        rules = [*RULES, {"tool": "WebFetch", "effect": "ask", "decider": "risk"}]
        stack = await sayso(rules=rules, deciders={"risk": {"type": "webhook", "url": service.url}})
        assert await reply_of(await asking(stack, "claude", {}, tool="WebFetch")) is None
    read = {"command": "cat ~/.ssh/id_rsa"}
    for client, no_objection in {"claude": None, "codex": None, "gemini": {}}.items():
        assert await reply_of(await asking(stack, client, read)) == no_objection
    hook = await asking(stack, "claude", read, "--skip-prompt")
    assert await reply_of(hook) == allowed("Allowed by Sayso.")

    hook = await asking(stack, "claude", TOUCH)
    await stack.approve(await stack.only_pending(), grant={"scope": "run"})
    assert await reply_of(hook) == allowed("Approved by ana in Sayso.")
    hook = await asking(stack, "claude", {"command": "touch y"})
    assert await reply_of(hook) == allowed("Approved by ana in Sayso.")


@pytest.mark.parametrize("client", CLIENTS)
async def test_an_edit_blocks_the_original_and_lets_the_edited_call_run_once(stack, client):
    edit = {"command": "touch é", "password": "hunter2-hunter2"}

    async def is_asked_about(arguments, **more):
        hook = await asking(stack, client, arguments, **more)
        await stack.reject(await stack.only_pending())
        return "Rejected" in await block_of(hook)

    hook = await asking(stack, client, TOUCH)
    await stack.approve(request := await stack.only_pending(), arguments=edit)
    assert (await block_of(hook)).endswith(json.dumps(edit, ensure_ascii=False))
    assert (await stack.request(request))["call_status"] == "waiting"

    assert await is_asked_about(edit, session_id="another")
    await reply_of(await asking(stack, client, dict(reversed(edit.items()))))
    assert (await stack.request(request))["call_status"] == "handed_over"
    assert await is_asked_about(edit)


async def test_a_claim_for_other_arguments_leaves_the_approval_unspent(stack):
    body = {"agent": "claude", "tool": "Edit", "arguments": TOUCH}
    refused = await stack.post("/v1/requests", "backend", may_ask=False, **body)
    assert (refused.status_code, refused.json()["code"]) == (409, "would_ask")
    await stack.post("/v1/requests", "backend", **body)
    request = await stack.only_pending()

    async def claim(arguments):
        path = f"/v1/requests/{request['id']}/claim"
        return (await stack.post(path, "backend", arguments=arguments)).json()

    assert (await claim(TOUCH))["code"] == "unapproved"
    await stack.approve(request, arguments={"force": 1})
    problem = await claim({"force": True})
    assert (problem["code"], problem["arguments"]) == ("edited", {"force": 1})
    assert (await claim({"force": 1}))["edited"] is True
    assert (await claim({"force": 1}))["code"] == "spent"


async def test_rules_can_tell_a_sub_agent_and_a_command_in_another_folder(sayso):
    rule = {"when": "context.?subagent.orValue('') == 'Explore'", "effect": "deny", "reason": "Sub"}
    stack, status = await sayso(rules=[*RULES, rule]), {"command": "git status"}
    await reply_of(await asking(stack, "claude", status, agent_type="Explore"))
    hook = await asking(stack, "codex", status, agent_id="a1", agent_type="Explore")
    assert (await block_of(hook)).endswith("Sub")

    hook = await asking(stack, "gemini", status | {"dir_path": "no-such/../tests"})
    await stack.reject(request := await stack.only_pending())
    assert "Rejected" in await block_of(hook)
    assert request["context"] == {"folder": "tests"}


async def test_the_example_policy_allows_git_add_unless_it_starts_an_editor(stack):
    await reply_of(await asking(stack, "claude", {"command": "git add a.py"}))
    hook = await asking(stack, "claude", {"command": "git add -e"})
    await stack.reject(await stack.only_pending())
    assert "Rejected" in await block_of(hook)


async def test_the_example_policy_asks_about_an_unclear_line_that_only_mentions_a_push(stack):
    command = "source .venv/bin/activate && pytest tests/test_push.py"
    hook = await asking(stack, "claude", {"command": command})
    await stack.approve(await stack.only_pending())
    assert await reply_of(hook) == allowed("Approved by ana in Sayso.")


async def test_a_hook_that_runs_out_of_time_or_is_killed_withdraws_its_request(stack):
    hook = await asking(stack, "gemini", TOUCH, "--timeout", "1")
    assert "Nobody decided within 1 s" in await block_of(hook)

    for number in (signal.SIGTERM, signal.SIGKILL):
        hook = await asking(stack, "claude", TOUCH)
        request = await stack.only_pending(agent="claude")
        hook.send_signal(number)
        await hook.communicate()
        assert hook.returncode == (2 if number == signal.SIGTERM else -number)
        ended = await stack.request(request, wait=30)
        assert (ended["status"], ended["reason"]) == ("cancelled", "withdrawn by backend")
    (late,) = (await stack.read("/v1/requests", agent="gemini", wait=30))["items"]
    assert (await stack.request(late, wait=30))["status"] in ("cancelled", "expired")


async def test_a_hook_whose_client_has_gone_withdraws_its_request(stack):
    env = environment({"SAYSO_URL": stack.url, "SAYSO_TOKEN": await stack.token("backend")})
    ours, theirs = os.pipe()
    pipes = PIPES | {"stdout": theirs}
    hook = await asyncio.create_subprocess_exec(*SAYSO, "hook", "claude", env=env, **pipes)
    os.close(theirs)
    ending = asyncio.create_task(hook.communicate(json.dumps(event_of("claude", TOUCH)).encode()))
    request = await stack.only_pending()
    os.close(ours)
    assert b"Its agent has gone" in (await ending)[1]
    assert (await stack.request(request, wait=30))["status"] == "cancelled"


async def test_a_hook_waits_through_a_restart_and_sends_the_conversation_only_to_ask(
    stack, tmp_path
):
    said = [
        {"type": "user", "message": {"role": "user", "content": "Tidy up"}},
        {"message": {"role": "assistant", "content": [{"type": "text", "text": "Marking it."}]}},
    ]
    (transcript := tmp_path / "said.jsonl").write_text("\n".join(map(json.dumps, said)))
    await reply_of(
        await asking(stack, "claude", {"command": "ls"}, transcript_path=str(transcript))
    )
    (read,) = (await stack.read("/v1/requests", status="approved"))["items"]
    assert (read["task"], read["last_words"]) == (None, None)

    hook = await asking(stack, "claude", TOUCH, transcript_path=str(transcript))
    request = await stack.only_pending()
    assert (request["task"], request["last_words"]) == ("Tidy up", "Marking it.")
    assert os.getcwd() in request["preview"]
    await stack.stop_api()
    await stack.start_api()
    await stack.approve(request, grant={"scope": "run"})
    assert await reply_of(hook) == allowed("Approved by ana in Sayso.")

    granted = {"command": "touch y"}
    await reply_of(await asking(stack, "claude", granted, transcript_path=str(transcript)))
    newest = (await stack.read("/v1/requests", status="approved"))["items"][0]
    assert (newest["arguments"], newest["task"], newest["last_words"]) == (granted, None, None)


async def test_every_error_blocks_the_call_and_says_why(stack, tmp_path):
    good, env = event_of("claude", TOUCH), {"SAYSO_URL": stack.url, "SAYSO_TOKEN": "wrong"}
    with Loopback(lambda received: Reply(200, "{}")) as stranger:
        cases = {
            "unreachable": (good, env | {"SAYSO_URL": f"http://127.0.0.1:{free_port()}"}),
            "not a JSON event": (b"\xff{", env),
            "BeforeTool": (event_of("gemini", TOUCH), env),
            "`tool_input`": (good | {"tool_input": "ls"}, env),
            "token": (good, env),
            "ana, who can approve": (good, env | {"SAYSO_TOKEN": await stack.token("ana")}),
            "limit of 8 MiB": (b" " * (MAX_EVENT_BYTES + 1), env),
            "Cannot find Sayso": (good, {"SAYSO_DATA_DIR": tmp_path}),
            "not Sayso's": (good, env | {"SAYSO_URL": stranger.url}),
            "--later": (good, env, "--later"),
        }
        hooks = {cause: await started("claude", *case) for cause, case in cases.items()}
        for cause, hook in hooks.items():
            assert cause in await block_of(hook)
