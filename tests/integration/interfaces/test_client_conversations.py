"""Conversations, files and streams through the Python clients, the CLI and the test harness."""

import asyncio
import json

import pytest

from sayso import Agent, Client, Invalid, NotFound, SyncClient, TooLarge, ToolContext, tool
from sayso.agents.scripted import call
from sayso.core.limits import MAX_FILE_BYTES
from sayso.testing import Harness
from tests.support.flag import Flag
from tests.support.pausing import pausing
from tests.support.shop import REFUND
from tests.support.stack import PEOPLE
from tests.support.terminal import publish
from tests.support.uploads import SERVICES, png

SMALL = call("refund", order_id="A1", amount=20)
RULES = [
    {"tool": "refund", "when": "args.amount <= 20", "effect": "ask", "approvers": ["end_user"]},
    {"tool": "refund", "when": "args.amount > 20", "effect": "ask", "approvers": ["finance"]},
]


@tool(read_only=True)
def read_files(ctx: ToolContext) -> str:
    return " ".join(f"{file.name}={file.read().decode()}" for file in ctx.files)


async def test_a_stream_loses_and_repeats_nothing_across_a_restart_of_the_api(sayso):
    go_on, long = Flag(), "line\u2028break. " * 1000
    stack = await sayso(Agent("talker", pausing("One two three four. ", go_on, long)))
    async with Client(stack.url, await stack.token()) as client:
        events = client.stream(run := await client.start_run("talker", "Go."))
        first = await anext(events)
        assert first.text.startswith("One")
        await stack.stop_api()
        second = asyncio.ensure_future(anext(events))
        go_on.set()
        await stack.start_api()
        *said, end = [first, await second, *[event async for event in events]]
        assert "".join(event.text for event in said) == f"One two three four. {long}"
        assert (end.event, end.run.id, end.run.status) == ("end", run.id, "completed")
        with pytest.raises(NotFound):
            await anext(client.stream("run_none"))


async def test_a_backend_holds_a_conversation_for_its_customer(sayso, shop, tmp_path):
    agent = shop.agent(
        call("read_files"), lambda seen: [*seen.results, SMALL], "Done.", tools=[read_files]
    )
    stack = await sayso(agent, rules=RULES, services=SERVICES)
    (slip := tmp_path / "slip.txt").write_text("Zoë paid", "utf-16")

    def backend(client):
        note = client.upload(b"broken", name="note.md", end_user="c1")
        first = {"agent": "support", "id": "m1", "files": [slip, note], "end_user": "c1"}
        sent, again = (client.send_message("chat-1", "Refund me.", **first) for _ in range(2))
        assert (again.run_id, again.files) == (sent.run_id, sent.files)
        words = ""
        for event in client.stream(sent.run_id, end_user="c1"):
            words += event.text if event.event == "text" else ""
            if event.event == "request" and event.pending:
                with pytest.raises(NotFound):
                    client.approve(event.request, end_user="c2")
                client.approve(event.request, end_user="c1")
        assert words == "slip.txt=Zoë paid note.md=brokenDone."
        assert client.conversation("chat-1", end_user="c1").items[0].text == "Done."
        assert client.download(sent.files[0], end_user="c1") == "Zoë paid".encode()
        for read, what in [(client.conversation, "chat-1"), (client.download, note)]:
            with pytest.raises(NotFound):
                read(what, end_user="c2")
        with pytest.raises(TooLarge, match=r"big\.txt"):
            client.upload(b"x" * (MAX_FILE_BYTES + 1), name="big.txt")
        with pytest.raises(Invalid, match="as a `Path`"):
            client.start_run("support", "Go.", files=["slip.txt"])

    with SyncClient(stack.url, await stack.token("backend")) as client:
        await asyncio.to_thread(backend, client)
    assert shop.refunds == [20]


async def test_commands_attach_files_show_the_conversation_and_keep_a_note(
    sayso, shop, cli, tmp_path
):
    stack = await sayso(shop.agent("Which order?", REFUND), rules=RULES)
    await publish(stack, tmp_path)
    (tmp_path / "receipt.png").write_bytes(png())
    (tmp_path / "fake.pdf").write_bytes(png())
    for name, cause in [("fake.pdf", "mislabelled"), ("none.pdf", "No such file")]:
        assert cause in (await cli("run", "support", "Go", "--file", name, status=1)).err
    for _ in range(2):
        done = await cli("run", "support", "It broke.", "--file", "receipt.png", "--id", "r1")
        assert done.out == "Which order?\n" and "\x1b" not in done.err
    run = (await cli("run", "--continue", "r1", "A1", "--detach")).out.strip()
    id = (await stack.pending(run))["id"]
    await cli("reject", id, "--as", "ben", "--note", "Third claim.")
    shown = " ".join((await cli("show", id, "--as", "cy")).out.split())
    assert "Private │ Third claim." in shown
    assert "Conversation ana │ It broke. Files │ receipt.png" in shown
    assert "Agent │ Which order? ana │ A1 Call │ refund" in shown
    assert "no terminal" in (await cli("chat", "support", status=1)).err


async def test_policy_explain_takes_an_end_user(cli, tmp_path):
    (tmp_path / "sayso.yaml").write_text(json.dumps({"people": PEOPLE, "rules": RULES}))
    explain = "policy", "explain", "refund", '{"amount": 5}'
    without = (await cli(*explain)).out
    assert "Verdict: deny" in without and "Without --end-user" in without
    assert "may decide: the end user" in (await cli(*explain, "--end-user", "c1")).out


def test_a_harness_holds_a_conversation_as_an_end_user(shop):
    turns = call("read_files"), lambda seen: [*seen.results, SMALL], "Done.", ["Asking.", REFUND]
    agent = shop.agent(*turns, "It still waits.", "Sorry, no.", tools=[read_files])
    with Harness(agent, config={"people": PEOPLE, "rules": RULES}) as harness:
        said = harness.send_message("Refund me.", end_user="c1", files=[("slip.txt", b"Paid")])
        assert said == "slip.txt=Paid"
        with pytest.raises(Invalid, match="end_user='c1'"):
            harness.approve(harness.pending())
        with pytest.raises(NotFound):
            harness.approve(harness.pending(), end_user="c2")
        harness.approve(harness.pending(), end_user="c1")
        assert (harness.result().output, shop.refunds) == ("Done.", [20])

        assert harness.send_message("And the rest.", end_user="c1") == "Asking."
        assert harness.send_message("Any news?", end_user="c1") == "It still waits."
        harness.reject(harness.pending(), note="Third claim.")
        seen = harness.transcript(end_user="c1")
        assert (seen[0].text, seen[-1].text) == ("Refund me.", "Sorry, no.")
        assert "tool" not in {each.role for each in seen}


async def test_a_sub_agents_reviewer_reads_upwards_only_into_runs_that_they_may_open(sayso, shop):
    payer = shop.agent(REFUND, name="payer")
    boss = shop.agent(call("payer", task="Refund A1"), tools=[payer], name="boss")
    stack = await sayso(boss, rules=RULES)
    request = await stack.pending(await stack.start("My lamp broke."))

    async def inputs(by):
        async with Client(stack.url, await stack.token(by)) as client:
            pages = [await client.request_conversation(request["id"], limit=1)]
            while cursor := pages[-1].next_cursor:
                pages += [await client.request_conversation(request["id"], limit=1, cursor=cursor)]
        return [each.text for page in pages for each in page if each.role == "user"]

    assert await inputs("ben") == ["Refund A1"]
    assert await inputs("ana") == ["Refund A1", "My lamp broke."]
