"""A number's digits are the same for the model, the reviewer, the tool and the record."""

import asyncio
import json
import re
from decimal import Decimal

import pytest
from pydantic import BaseModel

from sayso import Agent, Ask, Client, ToolContext, tool
from sayso.agents.scripted import call, scripted
from sayso.core.json.exact import read_json
from sayso.ledger.audit.export import Audit
from tests.support.channels import Receiver
from tests.support.shop import echo, told
from tests.support.stack import eventually
from tests.support.visitor import Visitor, words

LONG, PADDED = "1.123456789012345678", "19.90"
BOTH = f'{{"amount":{LONG},"fee":{PADDED}}}'


@tool(facts=lambda: {"rate": Decimal("0.10")})
def pay(amount: Decimal, fee: Decimal, ctx: ToolContext) -> str:
    return f"{amount} {fee} {ctx.context.get('limit')}"


PAYER = Agent("payer", scripted(call.raw("pay", BOTH), echo), tools=[pay])


async def post(stack, path, text, by="ana"):
    response = await stack.send("POST", path, by, content=text)
    assert response.is_success, response.text
    return response


async def test_every_surface_has_the_digits_that_the_model_wrote(sayso, cli, monkeypatch):
    with Receiver() as receiver:
        channels = {"hook": {"type": "webhook", "url": receiver.url}}
        stack = await sayso(PAYER, channels=channels, notify=["hook"])
        body = '{"agent": "payer", "input": "Go.", "context": {"limit": 500.00}}'
        run = (await post(stack, "/v1/runs", body)).json()["id"]
        request = await stack.pending(run)
        await eventually(lambda: receiver.received)
    monkeypatch.setenv("SAYSO_URL", stack.url)
    monkeypatch.setenv("SAYSO_TOKEN", await stack.token())
    visitor = await Visitor(stack).sign_in()
    (record,) = [each async for each in Audit(stack.ledger.db).records()]
    for text in (
        (await stack.get("/v1/requests")).text,
        words(await visitor.http.get(f"/requests/{request['id']}")),
        (await cli("show", request["id"])).out,
        (await cli("requests", "--json")).out,
        receiver.received[0].text,
        record.model_dump_json(),
    ):
        assert {LONG, PADDED, "0.10", "500.00"} <= set(re.findall(r"\d+\.\d+", text)), text
    await stack.approve(request)
    assert told(await stack.ended(run)) == [f"{LONG} {PADDED} 500.00"]


@pytest.mark.parametrize("way", ["api", "client", "inbox", "signal"])
async def test_an_edit_gives_the_tool_its_digits_and_leaves_the_others_alone(sayso, way):
    stack, new = await sayso(PAYER), "2.200000000000000010"
    request = await stack.pending(run := await stack.start())
    edit = BOTH.replace(LONG, new)
    if way == "api":
        await post(stack, f"/v1/requests/{request['id']}/approve", f'{{"arguments": {edit}}}')
    elif way == "client":
        async with Client(stack.url, await stack.token()) as client:
            seen = await client.get_request(request["id"])
            await client.approve(seen, arguments=seen.arguments | {"amount": Decimal(new)})
    elif way == "inbox":
        visitor = await Visitor(stack).sign_in()
        page = await visitor.http.get(f"/requests/{request['id']}/edit")
        field = re.search(rf'name="(f-\w+)"[^>]*value="{LONG}"', page.text)[1]
        check = await visitor.submit(page, "revision", step="check", **{field: new})
        await visitor.submit(check, "arguments", step="send")
    else:
        await stack.signal(request, "approve", by="ana", arguments=read_json(edit))
    assert told(await stack.ended(run))[0].endswith(f"{new} {PADDED} None")
    changed = f'"before":{LONG},"after":{new}}}]'
    assert changed in (await stack.get(f"/v1/requests/{request['id']}")).text


class Price(BaseModel):
    amount: Decimal
    fee: Decimal


@tool(requires_approval=False)
def quote(ctx: ToolContext) -> str | Ask:
    return ctx.answers[0].model_dump_json() if ctx.answers else Ask("How much?", form=Price)


async def test_a_form_and_a_typed_answer_keep_their_digits(sayso):
    model = scripted(call("quote"), call.raw("final_result", BOTH))
    stack = await sayso(Agent("a", model, tools=[quote], output_type=Price))
    request = await stack.pending(run := await stack.start())
    reply = await post(stack, f"/v1/requests/{request['id']}/reply", f'{{"value": {BOTH}}}')
    assert f'"value":{BOTH}' in reply.text
    expected = {"amount": LONG, "fee": PADDED}
    assert (await stack.ended(run))["result"] == expected
    assert json.loads((await stack.event(run, "call.succeeded"))["data"]["result"]) == expected


async def test_an_outside_caller_gets_back_the_digits_that_it_sent(sayso):
    stack = await sayso()
    body = f'{{"id": "a", "agent": "bot", "tool": "pay", "arguments": {BOTH}}}'
    request = (await post(stack, "/v1/requests", body, "backend")).json()
    # This editor's JSON reader has dropped the fee's last zero.
    edit = f'{{"arguments": {{"amount": {LONG}, "fee": 19.9, "note": 1.50}}}}'
    await post(stack, "/v1/requests/a/approve", edit)
    claimed = await post(stack, "/v1/requests/a/claim", "{}", "backend")
    assert f'"arguments":{BOTH[:-1]},"note":1.50}}' in claimed.text
    await post(stack, "/v1/requests/a/outcome", f'{{"result": {BOTH}}}', "backend")
    assert (await stack.request(request))["call_result"].replace(" ", "") == BOTH


async def test_a_gated_function_gets_the_digits_of_an_edit(sayso):
    stack = await sayso()
    async with Client(stack.url, await stack.token("backend")) as client:

        @client.gate
        async def transfer(amount: Decimal, fee: Decimal) -> str:
            return f"{amount} {fee}"

        waiting = asyncio.create_task(transfer(Decimal(1), Decimal(2)))
        request = await stack.only_pending()
        await post(stack, f"/v1/requests/{request['id']}/approve", f'{{"arguments": {BOTH}}}')
        assert await waiting == f"{LONG} {PADDED}"
