"""Handoffs and guardrails."""

import agents
from agents import Agent, ToolGuardrailFunctionOutput, function_tool, handoff
from pydantic import BaseModel

from sayso import adopt
from sayso.testing import call
from tests.support.frameworks import FRAMEWORKS
from tests.support.refunds import refund, results

SDK = FRAMEWORKS["openai_agents"]


async def test_a_handoff_keeps_its_context_and_its_agents_calls_are_gated(model, sayso):
    def refund(ctx: agents.RunContextWrapper, order_id: str) -> str:
        return f"Refunded {order_id} at desk {ctx.context['desk']}."

    def seat(ctx):
        ctx.context["desk"] = 7

    billing = Agent("Billing", model=SDK.model(model.url), tools=[function_tool(refund)])
    front = Agent("Front", model=SDK.model(model.url), handoffs=[handoff(billing, on_handoff=seat)])
    billing.handoffs.append(front)
    refunds = [call("refund", order_id=id) for id in "AB"]
    model.turns = [call("transfer_to_billing"), refunds[0], results, refunds[1], results]
    agent = adopt(front, "support", read_only=["transfer_to_billing"], deps=lambda ctx: {})
    stack, run = await sayso(agent), None
    for order in "AB":  # The follow-up is Billing's too.
        run = await stack.start(continues=run)
        await stack.approve(await stack.pending(run))
        assert (await stack.ended(run))["output"] == f"Refunded {order} at desk 7."


async def test_a_guardrail_judges_the_call_and_an_edit_but_not_a_call_that_has_run(
    model, shop, sayso
):
    @agents.tool_input_guardrail
    def once_and_small(data):
        if shop.done or "999" in data.context.tool_arguments:
            return ToolGuardrailFunctionOutput.reject_content("Not that.")
        return ToolGuardrailFunctionOutput.allow()

    tool = function_tool(shop.refund, tool_input_guardrails=[once_and_small])
    model.turns = [refund(amount=999), refund(amount=1), refund(amount=2), results]
    stack = await sayso(adopt(Agent("support", model=SDK.model(model.url), tools=[tool])))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.approve(request, arguments=request["arguments"] | {"amount": 999})
    await stack.event(run, "call", "Not that.")
    await stack.approve(await stack.pending(run))
    assert (await stack.ended(run))["output"] == "Refunded 2 on A1."
    assert model.received[1].seen.results == ["Not that."]
    assert shop.done == [("A1", 2, True)]


async def test_a_message_is_not_lost_when_a_tools_result_ends_the_run(model, shop, sayso):
    own = SDK.agent(model.url, shop.refund).clone(tool_use_behavior="stop_on_first_tool")
    model.turns = [refund(), "You are welcome."]
    stack = await sayso(adopt(own, "support"))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.post(f"/v1/runs/{run}/messages", text="Thanks.")
    await stack.approve(request)
    assert (await stack.ended(run))["output"] == "You are welcome."
    assert "Thanks." in model.received[1].text


class Paid(BaseModel):
    amount: int
    account: str


def pay(amount: int) -> Paid:
    return Paid(amount=amount, account="DE02 1203")


async def test_an_output_guardrail_gets_the_tools_own_object(model, sayso):
    @agents.tool_output_guardrail
    def no_accounts(data):
        if isinstance(data.output, Paid):
            return ToolGuardrailFunctionOutput.reject_content("Paid.")
        return ToolGuardrailFunctionOutput.allow()

    tool = function_tool(pay, tool_output_guardrails=[no_accounts])
    model.turns = [call("pay", amount=3), results]
    stack = await sayso(adopt(Agent("support", model=SDK.model(model.url), tools=[tool])))
    run = await stack.start()
    await stack.approve(await stack.pending(run))
    assert (await stack.ended(run))["output"] == "Paid."


async def test_its_own_code_gets_the_typed_result_of_an_edit_and_the_model_gets_the_note(
    model, sayso
):
    def stop_if_large(context, made):
        return agents.ToolsToFinalOutputResult(made[0].output.amount > 100, made[0].output)

    own = SDK.agent(model.url, pay).clone(tool_use_behavior=stop_if_large)
    model.turns = [call("pay", amount=300), results]
    stack = await sayso(adopt(own, "support"))
    run = await stack.start()
    await stack.approve(await stack.pending(run), arguments={"amount": 5})
    output = (await stack.ended(run))["output"]
    assert output.startswith("A reviewer edited") and "amount=5" in output


async def test_a_tool_that_disables_itself_still_gives_its_result(model, shop, sayso):
    tool = function_tool(shop.refund, is_enabled=lambda context, agent: not shop.done)
    model.turns = [refund(), results]
    stack = await sayso(adopt(Agent("support", model=SDK.model(model.url), tools=[tool])))
    run = await stack.start()
    await stack.approve(await stack.pending(run))
    assert (await stack.ended(run))["output"] == "Refunded 300 on A1."
    assert not model.received[1].body.get("tools")


async def test_a_helpers_call_may_have_the_id_of_the_call_that_started_it(model, shop, sayso):
    def turn(seen):
        first = call("ask_billing", input="A1") if seen.input == "Go." else refund()
        return results(seen) if seen.step else first

    model.turns = [turn]
    outer = SDK.agent(model.url, helper=SDK.agent(model.url, shop.refund))
    stack = await sayso(adopt(outer, "support"))
    run = await stack.start()
    await stack.approve(await stack.pending(run))
    assert (await stack.ended(run))["output"] == "Refunded 300 on A1." and len(shop.done) == 1
