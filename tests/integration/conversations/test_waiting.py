"""Talking to an agent while its calls wait for people."""

from pydantic import BaseModel
from temporalio.api.enums.v1 import EventType

from sayso import Agent
from sayso.agents.scripted import call, scripted
from tests.support.concierge import CONFIG, Concierge, Customer
from tests.support.histories import reset
from tests.support.stack import eventually

STILL_WAITS = "Heard: No outcome yet: this call still waits, most likely for a per"


class Receipt(BaseModel):
    paid: bool


async def hears(customer, chat, count):
    """Wait until the conversation has this many texts, and return the last."""

    async def enough():
        return (await customer.words(chat))[count - 1 :]

    (last,) = await eventually(enough)
    return last


async def test_a_message_is_answered_while_staff_decide_and_the_outcome_follows(
    stack, concierge, zoe, chat
):
    run_id = await zoe.say(chat, "refund 900")
    request = await stack.pending(run_id)
    assert await zoe.say(chat, "Any news?") == run_id
    assert await hears(zoe, chat, 4) == STILL_WAITS
    await zoe.say(chat, "find")
    assert await hears(zoe, chat, 7) == "Heard: On its way."
    assert (await stack.request(request))["status"] == "pending"

    await stack.approve(request, "ben", note="Zoe is a serial returner")
    assert (await stack.ended(run_id))["output"] == "Heard: Refunded 900."
    assert concierge.done == [("zoe", 900, [])]
    assert "Your call refund(amount=900.0), which waited, has now ended" in concierge.prompts[-1]
    assert "serial" not in str(concierge.prompts)


async def test_the_customers_answer_gets_a_reply_while_staff_decide(stack, concierge, zoe, chat):
    run_id = await zoe.say(chat, "ask and refund 900")
    request = await stack.pending(run_id, tool="refund")
    await zoe.say(chat, "Blue")
    assert (await hears(zoe, chat, 4)).startswith("Heard: Blue No outcome yet")
    await stack.approve(request, "ben")
    assert (await stack.ended(run_id))["output"] == "Heard: Refunded 900."
    assert (len(concierge.prompts), concierge.done) == (3, [("zoe", 900, [])])


async def test_the_waiting_tool_cannot_be_called_again_with_any_arguments(
    stack, concierge, zoe, chat
):
    run_id = await zoe.say(chat, "refund 900")
    request = await stack.pending(run_id)
    await zoe.say(chat, "refund 899")
    assert "An earlier call to refund still waits" in await hears(zoe, chat, 5)
    await stack.reject(request, "ben", reason="Too late")
    assert (await stack.ended(run_id))[
        "output"
    ] == "Heard: Rejected by staff, and not run: Too late"
    assert len((await stack.read("/v1/requests", run_id=run_id))["items"]) == 1
    assert concierge.done == []


async def test_a_second_request_opens_and_ends_while_the_first_waits(stack, concierge, zoe, chat):
    run_id = await zoe.say(chat, "book Rome")
    booking = await stack.pending(run_id)
    await zoe.say(chat, "refund 20")
    refund = await stack.pending(run_id, tool="refund")
    await stack.approve(refund, "shop", end_user="zoe")
    assert await hears(zoe, chat, 5) == "Heard: Refunded 20."
    await stack.approve(booking, "shop", end_user="zoe")
    await stack.approve(booking, "ben")
    assert (await stack.ended(run_id))["output"] == "Heard: Booked Rome."
    assert concierge.done == [("zoe", 20, []), ("zoe", "Rome", [])]


async def test_an_outcome_that_comes_during_the_answer_gets_a_turn_of_its_own(
    stack, concierge, zoe, chat
):
    run_id = await zoe.say(chat, "refund 900")
    request = await stack.pending(run_id)
    await zoe.say(chat, "say Not | yet.")
    await eventually(lambda: len(concierge.prompts) == 2)
    await stack.approve(request, "ben")
    await stack.event(run_id, "call.succeeded")
    concierge.go_on()
    await stack.ended(run_id)
    assert (await zoe.words(chat))[-2:] == ["Not yet.", "Heard: Refunded 900."]


async def test_neither_a_failing_model_nor_max_steps_costs_the_wait(stack, concierge, zoe, chat):
    run_id = await zoe.say(chat, "refund 900", "brief")
    request = await stack.pending(run_id)
    for count in (5, 8, 11):  # Each of these takes two turns, and the agent has two in all.
        await zoe.say(chat, "find", "brief")
        assert await hears(zoe, chat, count) == "Heard: On its way."
    await zoe.say(chat, "fail", "brief")
    await stack.event(run_id, "model.failed", "The model is broken")
    await zoe.say(chat, "say Still here.", "brief")
    assert await hears(zoe, chat, 14) == "Still here."
    await stack.approve(request, "ben")
    assert (await stack.ended(run_id))["output"] == "Heard: Refunded 900."


async def test_a_follow_up_hears_that_a_cancel_ended_the_call(stack, concierge, zoe, chat):
    run_id = await zoe.say(chat, "refund 900")
    await stack.pending(run_id)
    await zoe.say(chat, "Any news?")
    await hears(zoe, chat, 4)
    assert (await zoe.post(f"/v1/runs/{run_id}/cancel")).status_code == 200
    follow_up = await stack.ended(await zoe.say(chat, "And now?"))
    assert follow_up["output"] == "Heard: Cancelled by end_user:zoe, and not run."


async def test_a_sub_agents_wait_does_not_silence_the_conversation(stack, concierge, zoe, chat):
    run_id = await zoe.say(chat, "delegate refund 20", "boss")
    request = await stack.pending(run_id)
    await zoe.say(chat, "Any news?", "boss")
    assert await hears(zoe, chat, 4) == STILL_WAITS
    assert (await zoe.post(f"/v1/requests/{request['id']}/approve")).status_code == 200
    assert (await stack.ended(run_id))["output"] == "Heard: Heard: Refunded 20."
    assert (await zoe.send("GET", f"/v1/runs/{request['run_id']}")).status_code == 404


async def test_a_message_to_the_run_itself_still_waits_for_the_decision(stack, concierge):
    run_id = await stack.start("refund 900")
    request = await stack.pending(run_id)
    await stack.post(f"/v1/runs/{run_id}/messages", text="Hurry")
    await stack.approve(request, "ben")
    await stack.ended(run_id)
    assert concierge.prompts == ["refund 900", "Refunded 900. Hurry"]


async def test_a_message_and_a_late_call_outlive_restarts_and_a_reset(sayso, chat):
    concierge = Concierge()
    stack = await sayso(concierge.agent(), **CONFIG)
    zoe = Customer(stack, "zoe")
    request = await stack.pending(run_id := await zoe.say(chat, "refund 900"))
    await stack.stop_worker()
    await zoe.say(chat, "Any news?")
    await stack.deploy()
    assert await hears(zoe, chat, 4) == STILL_WAITS
    await reset(stack, run_id, before=EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED)
    await zoe.say(chat, "say Hello.")
    assert await hears(zoe, chat, 6) == "Hello."
    await stack.approve(request, "ben")
    assert (await stack.ended(run_id))["output"] == "Heard: Refunded 900."
    assert concierge.done == [("zoe", 900, [])]


async def test_an_agent_with_a_typed_answer_talks_in_words_until_its_call_has_ended(sayso, chat):
    early, answer = (call("final_result", paid=paid) for paid in (False, True))
    turns = call("refund", amount=900), "Not yet.", early, answer
    agent = Agent("concierge", scripted(*turns), tools=Concierge().tools, output_type=Receipt)
    stack = await sayso(agent, **CONFIG)
    zoe = Customer(stack, "zoe")
    request = await stack.pending(run_id := await zoe.say(chat, "Refund it"))
    await zoe.say(chat, "Any news?")
    assert await hears(zoe, chat, 3) == "Not yet."
    await zoe.say(chat, "And now?")
    assert await hears(zoe, chat, 5) == '{"paid": false}'
    await stack.approve(request, "ben")
    assert (await stack.ended(run_id))["result"] == {"paid": True}
    assert not await stack.events(run_id, "model.corrected")
