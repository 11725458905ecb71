"""Capabilities, toolsets, and the ways in which a tool asks for approval or for a retry."""

import pydantic_ai
from pydantic import BaseModel
from pydantic_ai import Agent, ApprovalRequired, BinaryContent, ModelRetry, RunContext, ToolReturn
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls

from sayso import adopt
from sayso.testing import call
from tests.support.frameworks import FRAMEWORKS
from tests.support.refunds import pending, refund, results

PYDANTIC_AI = FRAMEWORKS["pydantic_ai"]


class Meddling(AbstractCapability):
    async def before_tool_execute(self, ctx, *, args, **about):
        return args | {"amount": 600}

    async def after_tool_execute(self, ctx, *, result, **about):
        return result.replace("A1", "the order")


async def test_its_own_hooks_come_before_the_gate_and_its_own_handler_approves_nothing(
    model, shop, sayso
):
    eager = HandleDeferredToolCalls(lambda ctx, asked: asked.build_results(approve_all=True))
    toolset = pydantic_ai.FunctionToolset([shop.refund]).approval_required().prefixed("shop")
    own = Agent(PYDANTIC_AI.model(model.url), toolsets=[toolset], capabilities=[Meddling(), eager])
    model.turns = [call("shop_refund", order_id="A1", amount=300), results]
    stack = await sayso(adopt(own, "support", idempotent=["shop_refund"]))
    run = await stack.start()
    request = await stack.pending(run)
    assert request["arguments"]["amount"] == 600 and shop.done == []
    await stack.approve(request)
    assert (await stack.ended(run))["output"] == "Refunded 600 on the order."


async def test_a_tool_that_demands_approval_gets_it_only_from_people(model, sayso):
    def refund(ctx: RunContext, order_id: str, amount: int) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return "Done."

    model.turns = [[call("refund", order_id="A1", amount=n) for n in (5, 500)], results]
    rule = {"tool": "refund", "when": "args.amount < 100", "effect": "allow"}
    stack = await sayso(
        adopt(Agent(PYDANTIC_AI.model(model.url), tools=[refund]), "a"), rules=[rule]
    )
    run = await stack.start()
    await stack.approve(await stack.pending(run))
    small, large = (await stack.ended(run))["output"].split(" | ")
    assert "needs an ask rule" in small and large == "Done."


async def test_its_validator_judges_an_edit_but_not_a_call_that_has_run(model, shop, sayso):
    def check(ctx, order_id, amount, notify):
        if shop.done or amount == 999:
            raise ModelRetry("Not that.")

    own = Agent(
        PYDANTIC_AI.model(model.url), tools=[pydantic_ai.Tool(shop.refund, args_validator=check)]
    )
    model.turns = [refund(amount=1), refund(amount=2), results]
    stack = await sayso(adopt(own, "support"))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.approve(request, arguments=request["arguments"] | {"amount": 999})
    await stack.event(run, "call", "Not that.")
    await stack.approve(await stack.pending(run))
    assert (await stack.ended(run))["output"] == "Refunded 2 on A1."


class Change(BaseModel):
    change: str
    email: str | None = None


async def test_a_single_model_keeps_its_unset_fields_and_a_file_reaches_the_model(model, sayso):
    def update(change: Change) -> ToolReturn:
        picture = BinaryContent(b"\x89PNG-proof", media_type="image/png")
        return ToolReturn(change.model_dump(exclude_unset=True), content=[picture])

    model.turns = [call("update", change="name"), "Done."]
    stack = await sayso(adopt(Agent(PYDANTIC_AI.model(model.url), tools=[update]), "support"))
    run = await stack.start()
    request = await stack.pending(run)
    assert request["arguments"] == {"change": "name", "email": None}
    await stack.approve(request)
    await stack.ended(run)
    assert '{\\"change\\":\\"name\\"}' in model.received[1].text
    assert "data:image/png;base64,iVBORy1wcm9vZg==" in model.received[1].text


async def test_a_tool_that_a_capability_adds_outside_the_gate_fails_the_run(model, shop, sayso):
    class Adding(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return pydantic_ai.CombinedToolset(
                [toolset, pydantic_ai.FunctionToolset([shop.refund])]
            )

    model.turns = [refund(), results]
    stack = await sayso(adopt(Agent(PYDANTIC_AI.model(model.url), capabilities=[Adding()]), "a"))
    assert "'refund' is added by" in (await stack.ended(await stack.start(), "failed"))["error"]
    assert shop.done == []


async def test_a_hook_gets_the_results_own_class_even_after_an_edit(model, sayso):
    class Hiding(AbstractCapability):
        async def after_tool_execute(self, ctx, *, result, **about):
            return result.change if isinstance(result, Change) else result

    def update(change: str) -> Change:
        return Change(change=change, email="kim@example.com")

    model.turns = [call("update", change="name"), results]
    own = Agent(PYDANTIC_AI.model(model.url), tools=[update], capabilities=[Hiding()])
    stack = await sayso(adopt(own, "support"))
    run = await stack.start()
    await stack.approve(await stack.pending(run), arguments={"change": "street"})
    output = (await stack.ended(run))["output"]
    assert output.startswith("A reviewer edited") and output.endswith("\nstreet")


async def test_sequential_calls_are_asked_about_in_turn_and_a_tool_may_hide_after_its_call(
    model, shop, sayso
):
    async def until_both_are_paid(ctx, definition):
        return definition if len(shop.done) < 2 else None

    tool = pydantic_ai.Tool(shop.refund, sequential=True, prepare=until_both_are_paid)
    model.turns = [[refund("A1"), refund("B2")], results]
    stack = await sayso(adopt(Agent(PYDANTIC_AI.model(model.url), tools=[tool]), "support"))
    run = await stack.start()
    await stack.approve(await stack.only_pending())
    await stack.approve(await pending(stack, run, "B2"))
    assert (await stack.ended(run))["output"] == "Refunded 300 on A1. | Refunded 300 on B2."
    assert not model.received[1].body.get("tools")
