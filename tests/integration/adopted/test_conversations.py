"""An adopted agent in a conversation with an end user."""

from sayso import adopt
from sayso.agents.scripted import call
from tests.support.concierge import CONFIG, Customer, Stream


async def test_it_answers_while_staff_decide_and_the_call_then_runs_once(sayso, framework, model):
    paid = []

    def refund(deps, amount: float) -> str:
        """Pay money back."""
        paid.append((deps, amount))
        return "Refunded."

    model.turns = call("refund", amount=900), "Not yet.", call("refund", amount=20), "No.", "Done."
    agent = adopt(framework.agent(model.url, refund), "concierge", deps=lambda ctx: ctx.end_user)
    stack = await sayso(agent, **CONFIG)
    zoe = Customer(stack, "zoe")
    request = await stack.pending(run_id := await zoe.say("chat", "Refund my order"))
    async with Stream(stack, run_id, "shop", Sayso_End_User="zoe") as stream:
        await zoe.say("chat", "Any news?")
        await stream.until(lambda: stream.text == "Not yet.")
        assert "still waits" in model.received[-1].seen.results[0]
        assert "Any news?" in model.received[-1].text
        await zoe.say("chat", "Refund a part, then")
        await stream.until(lambda: stream.text == "Not yet./No.")
        assert "An earlier call to refund still waits" in model.received[-1].text
        await stack.approve(request, "ben")
        await stream.until()
    assert stream.of("end")[0]["run"]["output"] == "Done."
    assert "which waited, has now ended.]\\nRefunded." in model.received[-1].text
    assert paid == [("zoe", 900)]


async def test_it_answers_the_customers_decision_while_staff_decide(sayso, framework, model):
    paid = []

    def refund(deps, amount: float) -> str:
        """Pay money back."""
        paid.append(amount)
        return "Refunded."

    model.turns = [call("refund", amount=20), call("refund", amount=900)], "One.", "Both."
    stack = await sayso(adopt(framework.agent(model.url, refund), "concierge"), **CONFIG)
    run_id = await (zoe := Customer(stack, "zoe")).say("chat", "Refund my orders")
    small, large = [await stack.pending(run_id, arguments={"amount": n}) for n in (20, 900)]
    async with Stream(stack, run_id) as stream:
        await zoe.post(f"/v1/requests/{small['id']}/approve")
        await stream.until(lambda: stream.text == "One.")
        await stack.approve(large, "ben")
        await stream.until()
    assert (stream.text, paid) == ("One./Both.", [20, 900])
