"""What was approved is what runs, and reviewers can tell what that is."""

import asyncio
import functools
import json

import pytest
from pydantic import BaseModel

from sayso import Agent, Client, ToolContext, tool
from sayso.agents.scripted import call, scripted
from sayso.channels import wording
from tests.support.flag import Flag
from tests.support.model_servers import Loopback, Reply
from tests.support.shop import REFUND, echo, told
from tests.support.stack import eventually
from tests.support.visitor import Visitor


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None


@tool
def update(patch: Patch) -> dict:
    return patch.model_dump(exclude_unset=True)


def updating(patch):
    return Agent("support", scripted(call("update", patch=patch), echo), tools=[update])


async def external(stack):
    return (await stack.read("/v1/requests", status="pending", wait=30))["items"][0]


async def test_a_field_that_was_left_out_is_marked_and_stays_unset_through_an_edit(sayso):
    stack = await sayso(updating({"name": "Ann"}))
    run = await stack.start()
    request = await stack.pending(run)
    assert request["arguments"] == {"patch": {"name": "Ann", "email": None}}
    assert request["omitted"] == ["patch.email"]
    stored = await stack.ledger.requests.get(request["id"])
    assert ("Not sent, so shown with their defaults", "patch.email") in wording.parts(stored)
    page = await (await Visitor(stack).sign_in()).http.get(f"/requests/{request['id']}")
    assert "Not sent, so shown with their defaults: patch.email" in page.text

    await stack.approve(request, arguments={"patch": {"name": "Anna", "email": None}})
    [result] = told(await stack.ended(run))
    assert result.endswith('left unset: patch.email\n{"name": "Anna"}')


async def test_taking_out_a_null_that_was_sent_is_an_edit(sayso):
    stack = await sayso(updating({"name": "Ann", "email": None}))
    run = await stack.start()
    request = await stack.pending(run)
    edited = (await stack.approve(request, arguments={"patch": {"name": "Ann"}})).json()
    assert (request["omitted"], edited["omitted"], edited["revision"]) == ([], ["patch.email"], 2)
    assert told(await stack.ended(run))[0].endswith('\n{"name": "Ann"}')


async def test_a_gated_function_keeps_what_an_edit_left_alone(sayso):
    stack = await sayso()
    async with Client(stack.url, await stack.token("backend")) as client:

        @client.gate
        async def send(to: str, patch: Patch, cc: str = None):  # noqa: RUF013
            return to, patch.model_dump(exclude_unset=True), cc

        sending = asyncio.create_task(send("a@x", Patch(name="Ann")))
        request = await external(stack)
        assert request["omitted"] == ["patch.email", "cc"]
        wrong = await stack.approve(request, arguments=request["arguments"] | {"cc": 5})
        assert wrong.status_code == 422
        edit = {"to": "b@x", "patch": {"name": "Anna", "email": None}, "cc": None}
        response = await stack.approve(request, arguments=edit)
        assert response.status_code == 200, response.text
        assert response.json()["omitted"] == request["omitted"]
        assert await sending == ("b@x", {"name": "Anna"}, None)


async def test_a_gated_partial_shows_and_uses_what_it_fixed(sayso):
    async def post(text: str, channel: str = "general"):
        return channel

    stack = await sayso()
    async with Client(stack.url, await stack.token("backend")) as client:
        to_ops = functools.update_wrapper(functools.partial(post, channel="ops"), post)
        posting = asyncio.create_task(client.gate(to_ops)("hi"))
        request = await external(stack)
        await stack.approve(request)
        assert (request["arguments"]["channel"], await posting) == ("ops", "ops")


@pytest.mark.parametrize("in_a_run", [True, False])
async def test_an_editor_whose_vote_did_not_count_is_not_an_approver(sayso, in_a_run):
    @tool
    def pay(amount: int, ctx: ToolContext) -> list:
        return ctx.approved_by

    rules = [
        {"tool": "pay", "when": "args.amount < 100", "effect": "ask", "approvers": ["support"]},
        {"tool": "pay", "when": "args.amount >= 100", "effect": "ask", "approvers": ["finance"]},
    ]
    agent = Agent("support", scripted(call("pay", amount=5), echo), tools=[pay])
    stack = await sayso(agent, rules=rules)
    if in_a_run:
        run = await stack.start()
    else:
        await stack.post("/v1/requests", "backend", agent="a", tool="pay", arguments={"amount": 5})
    request = await external(stack)
    await stack.approve(request, "ana", arguments={"amount": 500})
    await stack.approve(request, "ben", revision=2)
    if in_a_run:
        approvers = json.loads(told(await stack.ended(run))[0].splitlines()[-1])
    else:
        claim = await stack.post(f"/v1/requests/{request['id']}/claim", "backend")
        approvers = claim.json()["approved_by"]
    assert approvers == ["ben"]


@pytest.mark.parametrize(("answer", "status"), [(False, "rejected"), (True, "approved")])
async def test_a_vote_waits_for_a_slow_decider(sayso, shop, answer, status):
    answered = Flag()

    def decide(received):
        answered.block()
        return Reply(body=json.dumps({"approved": answer}))

    with Loopback(decide) as service:
        deciders = {"risk": {"type": "webhook", "url": service.url}}
        rules = [{"tool": "refund", "effect": "ask", "decider": "risk"}]
        stack = await sayso(shop.agent(REFUND), rules=rules, deciders=deciders)
        run = await stack.start()
        request = await stack.pending(run)
        await stack.signal(request, "approve", by="ana")

        async def held():
            return (await stack.request(request))["rules"][0]["held"]

        await eventually(held)
        assert shop.refunds == []
        answered.set()
        await stack.ended(run)
    assert (await stack.request(request))["status"] == status
    assert shop.refunds == ([300] if status == "approved" else [])
