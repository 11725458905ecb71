"""A call that its server takes gets through, and policy judges the values that the server uses."""

import pytest

from tests.support.mcp_bank import Bank
from tests.support.mcp_gateway import (
    RULES,
    both_generations,
    error_of,
    held,
    text_of,
)

CONDITIONS = [
    {"tool": "pay_all", "effect": "deny", "when": "500 in args.amounts"},
    {"tool": "pay_all", "effect": "allow", "when": "args.amounts == [1]"},
    {"tool": "sloppy", "effect": "deny", "when": "args.amount > 100"},
    {"tool": "sloppy", "effect": "allow"},
]


@pytest.fixture(scope="module")
async def stack(shared_sayso):
    rules = [*RULES, *CONDITIONS]
    return await shared_sayso(rules=rules)


async def test_a_decimal_multiple_gets_through_as_sent_and_as_edited(scene, bank):
    async with scene.client() as client:
        call = await held(client, "refund", {"amount": 19.99})
        request = await scene.pending()
        assert (await scene.stack.approve(request, arguments={"amount": 0.075})).status_code == 422
        await scene.approve(arguments={"amount": 0.07})
        assert not (await call).is_error
    assert bank.payments == [(0.07, "refund")]


async def test_a_sloppy_schema_blocks_nothing_and_policy_still_decides(scene):
    properties = {"amount": {"$ref": "#/$defs/Gone"}, "card": {"type": "object", "required": False}}
    schema = {"$schema": "urn:house-style", "type": "object", "properties": properties}
    await scene.start()
    async with scene.client() as client:
        await client.call_tool("learn", {"name": "sloppy", "inputSchema": schema})
        assert not (await client.call_tool("sloppy", {"amount": 5, "card": {}})).is_error
        for amount in (500, "500", [500], "[500]", None):
            refusal = await error_of(client.call_tool("sloppy", {"amount": amount}))
            assert refusal.data["status"] == "denied"
    assert scene.forwarded()[1:] == [("sloppy", {"amount": 5, "card": {}})]


@both_generations
async def test_json_text_is_parsed_and_then_shown_and_forwarded(scene, bank, mode):
    sent = {"amounts": '[2, "3"]', "to": '["cy"]', "memo": '["as text"]'}
    async with scene.client(mode) as client:
        call = await held(client, "pay_all", sent)
        request = await scene.approve()
        assert (await call).structured_content == {"total": 5}
    assert request["arguments"] == {"amounts": [2, 3], "to": ["cy"], "memo": '["as text"]'}
    assert bank.payments == [([2, 3], ["cy"], '["as text"]')]


async def test_the_server_is_sent_the_parsed_value(scene):
    await scene.start()
    async with scene.client() as client:
        call = await held(client, "pay", {"amount": "300", "to": "7"})
        await scene.approve()
        await call
    assert scene.forwarded() == [("pay", {"amount": 300, "to": "7"})]


async def test_rules_see_the_parsed_value(scene, bank):
    async with scene.client() as client:
        assert not (await client.call_tool("pay_all", {"amounts": "[1]", "to": "cy"})).is_error
        for amounts in ("[500]", ["500"], '["500"]'):
            refusal = await error_of(client.call_tool("pay_all", {"amounts": amounts, "to": "cy"}))
            assert refusal.data["status"] == "denied"
    assert bank.payments == [([1], "cy", None)]


async def test_an_edit_that_the_server_would_read_as_another_value_does_not_run(scene, bank):
    async with scene.client() as client:
        call = await held(client, "pay_all", {"amounts": [2], "to": "cy"})
        await scene.approve(arguments={"amounts": [2], "to": '["cy", "eve"]'})
        assert "JSON as text" in text_of(await call)
    assert bank.payments == []


async def test_text_that_was_approved_before_the_schema_was_known_is_assessed_again(scene):
    bank = Bank()
    await scene.start(bank.url)
    async with scene.client() as client:
        call = await held(client, "pay_all", {"amounts": [2], "to": '["cy", "eve"]'})
        async with bank:
            first = await scene.approve()
            second = await scene.reject()
            await error_of(call)
    assert (first["arguments"]["to"], second["arguments"]["to"]) == ('["cy", "eve"]', ["cy", "eve"])
    assert bank.payments == []


async def test_ask_human_takes_its_choices_as_text(scene):
    await scene.start(ask_human=True)
    async with scene.client() as client:
        call = await held(client, "ask_human", {"question": "Which?", "choices": '["a", "b"]'})
        assert (await scene.reject())["choices"] == ["a", "b"]
        await call
