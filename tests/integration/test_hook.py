"""`sayso hook` as a process, fed events of the shape that each coding agent sends."""

import asyncio
import json
import os
import signal

import pytest
from ruamel.yaml import YAML

from sayso.hooks.clients import CLIENTS
from sayso.hooks.installing import command_for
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
    out, err = await process.communicate()
    assert (process.returncode, out) == (2, b"")
    return err.decode()


def decision(word, **more):
    named = {"hookEventName": "PreToolUse", "permissionDecision": word}
    return {"hookSpecificOutput": named | more}


def denial(client, reason):
    if client == "gemini":
        return {"decision": "deny", "reason": reason}
    return decision("deny", permissionDecisionReason=reason)


async def test_each_client_is_told_of_an_allow_a_denial_a_rejection_and_an_edit(stack):
    edit = TOUCH | {"command": "git log"}
    note = f"ana changed the arguments of this call to {json.dumps(edit)}."
    allows = {
        "claude": decision("allow", permissionDecisionReason="Allowed by Sayso."),
        "codex": None,
        "gemini": {"decision": "allow"},
    }
    for client, allow in allows.items():
        assert await reply_of(await asking(stack, client, {"command": "ls | wc -l"})) == allow
        denied = await reply_of(await asking(stack, client, {"command": "sudo git -C a push"}))
        assert denied == denial(client, f"Denied by policy, and not run: {RULES[2]['reason']}")

        hook = await asking(stack, client, TOUCH)
        await stack.approve(request := await stack.only_pending(), arguments=edit)
        reply = (await reply_of(hook))["hookSpecificOutput"]
        if client == "gemini":
            assert reply["tool_input"] == edit
        else:
            wanted = decision("allow", updatedInput=edit, additionalContext=note)
            assert reply == wanted["hookSpecificOutput"]
        assert (request["agent"], request["session"]) == (
            client,
            event_of(client, {})["session_id"],
        )
        assert (await stack.request(request))["call_status"] == "handed_over"

    hook = await asking(stack, "codex", TOUCH, "--agent", "night-shift", "--on-behalf-of", "ben")
    await stack.reject(request := await stack.only_pending(), reason="Not now")
    assert await reply_of(hook) == denial("codex", "Rejected by ana, and not run: Not now")
    assert (request["agent"], request["started_by"]) == ("night-shift", "ben")

    # Gemini CLI merges an edit, so it would put back what the reviewer took away.
    hook = await asking(stack, "gemini", TOUCH)
    await stack.approve(request := await stack.only_pending(), arguments={"command": "git log"})
    reply = await reply_of(hook)
    assert reply["decision"] == "deny" and "cannot apply that edit" in reply["reason"]
    assert (await stack.request(request))["call_status"] == "failed"


async def test_a_hook_that_runs_out_of_time_or_is_killed_withdraws_its_request(stack):
    hook = await asking(stack, "gemini", TOUCH, "--timeout", "1")
    assert (await reply_of(hook))["decision"] == "deny"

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


async def test_a_hook_waits_through_a_restart_and_tells_reviewers_why(stack, tmp_path):
    said = [
        {"type": "user", "message": {"role": "user", "content": "Tidy up"}},
        {"message": {"role": "assistant", "content": [{"type": "text", "text": "Marking it."}]}},
    ]
    (transcript := tmp_path / "said.jsonl").write_text("\n".join(map(json.dumps, said)))
    hook = await asking(stack, "claude", TOUCH, transcript_path=str(transcript))
    request = await stack.only_pending()
    assert (request["task"], request["last_words"]) == ("Tidy up", "Marking it.")
    assert "/srv/shop" in request["preview"]
    await stack.stop_api()
    await stack.start_api()
    await stack.approve(request)
    assert await reply_of(hook) == decision(
        "allow", permissionDecisionReason="Approved by ana in Sayso."
    )


async def test_every_error_blocks_the_call_and_says_why(stack, tmp_path):
    good, env = event_of("claude", TOUCH), {"SAYSO_URL": stack.url, "SAYSO_TOKEN": "wrong"}
    with Loopback(lambda received: Reply(200, "{}")) as stranger:
        cases = {
            "unreachable": (good, env | {"SAYSO_URL": f"http://127.0.0.1:{free_port()}"}),
            "not a JSON event": (b"\xff{", env),
            "BeforeTool": (event_of("gemini", TOUCH), env),
            "`tool_input`": (good | {"tool_input": "ls"}, env),
            "token": (good, env),
            "Cannot find Sayso": (good, {"SAYSO_DATA_DIR": tmp_path}),
            "not Sayso's": (good, env | {"SAYSO_URL": stranger.url}),
            "--later": (good, env, "--later"),
        }
        hooks = {cause: await started("claude", *case) for cause, case in cases.items()}
        for cause, hook in hooks.items():
            assert cause in await block_of(hook)


async def test_the_installed_command_blocks_when_sayso_is_missing():
    command = command_for(CLIENTS["gemini"], []).replace("/sayso hook", "/gone hook")
    assert "did not allow" in await block_of(
        await asyncio.create_subprocess_shell(command, **PIPES)
    )
