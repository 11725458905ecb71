"""Revealing what was masked by a guess: the clients, the CLI, the harness, and erasure."""

import asyncio
import json

import pytest

from sayso import Agent, Client, SyncClient
from sayso.agents.scripted import call, scripted
from sayso.core.errors import Invalid
from sayso.testing import Harness
from tests.api.test_reveals import DEPLOY, PIN, TOKEN, WORD, deploy, log_in, unlock
from tests.support.terminal import Terminal, publish

SPELT_OUT = 'token: "rm -rf\\u202e /"'


async def test_an_outside_caller_declares_by_its_list_and_erasure_leaves_who_and_when(sayso, shop):
    stack, arguments = await sayso(shop.agent()), {"kims_token": PIN, "cookie": PIN}
    token = await stack.token("ana")
    async with Client(stack.url, token) as client:
        declared = await client.open_request(tool="t", arguments=arguments, secret=["cookie"])
        with pytest.raises(Invalid, match="Nothing in this request can be revealed"):
            await client.reveal(declared)
        declared = await client.get_request(declared)
        assert (declared.guesses, declared.reveals) == ((), ())

        guessed = await client.open_request(tool="t", arguments=arguments)
        with SyncClient(stack.url, token) as blocking:
            revealed = await asyncio.to_thread(blocking.reveal, guessed)
        assert [each.text for each in revealed.values] == [PIN, PIN]
        assert PIN not in repr(revealed)
        (before,) = (await client.reject(guessed)).request.reveals
        await stack.ledger.erasure.erase(guessed.workflow_id, "test")
        assert (await client.get_request(guessed)).reveals == (before.but(paths=()),)
        events = str(await client.request_events(guessed))
        assert "Request revealed by ana" in events
        assert "kims" not in events


async def test_the_command_and_the_prompt_measure_and_reveal(sayso, shop, cli, tmp_path):
    stack = await sayso(shop.agent(DEPLOY, tools=[deploy]))
    await publish(stack, tmp_path)
    id = (await stack.pending(await stack.start()))["id"]
    shown = (await cli("show", id)).out
    assert "command: 8 characters" in shown and f"sayso reveal {id}" in shown
    assert SPELT_OUT in (await cli("reveal", id)).out
    assert json.loads((await cli("reveal", id, "--json")).out)["values"][1]["text"] == TOKEN
    with Terminal("review", "--as", "ben", cwd=tmp_path) as terminal:
        assert "token: 9 characters" in await terminal.choose("v")
        await terminal.see(SPELT_OUT)
        await terminal.choose("y")
        await terminal.see("is approved by ben")
        assert PIN not in terminal.text
    assert [each["by"] for each in (await stack.request({"id": id}))["reveals"]] == ["ana", "ben"]


def test_what_a_parent_or_an_earlier_run_declared_stays_masked_in_the_harness():
    helper = Agent("helper", scripted(call("log_in", token=PIN, cookie=WORD), "In"), tools=[log_in])
    turns = call("unlock", pin=PIN), "Open", call("helper", task="Log in"), "Done"
    lead = Agent("lead", scripted(*turns), tools=[unlock, helper])
    with Harness(lead, config={}) as harness:
        harness.start("More", continues=harness.start("Go"))
        assert [each.text for each in harness.reveal(harness.pending()).values] == [WORD]
