"""Steering a run, reading its transcript, and following it up."""

import asyncio
import json

import pytest
from temporalio.service import RPCError

from sayso import Agent, Client, Conflict, ToolContext, tool
from sayso.agents.scripted import call, scripted
from tests.support.flag import Flag
from tests.support.histories import executions
from tests.support.model_servers import API_NAMES, ModelServer
from tests.support.shop import REFUND
from tests.support.stack import eventually


def heard(seen):
    return json.dumps(seen.messages)


async def said_to(stack, run):
    items = (await stack.read(f"/v1/runs/{run}/messages"))["items"]
    return {each["text"]: each["read"] for each in items if each["role"] == "user"}


async def tell(stack, run, text, by="ana", **more):
    return await stack.post(f"/v1/runs/{run}/messages", by, text=text, **more)


async def transcript(stack, run, by="ana", limit=2):
    found, page = [], {"next_cursor": ""}
    while page["next_cursor"] is not None:
        more = {"cursor": page["next_cursor"]} if page["next_cursor"] else {}
        page = await stack.read(f"/v1/runs/{run}/messages", by, limit=limit, **more)
        found += page["items"]
    return found


async def test_the_starter_or_an_admin_is_heard_at_the_next_turn_and_decides_nothing(
    sayso, shop, database_url
):
    stack = await sayso(shop.agent(REFUND, heard), database_url=database_url)
    run = await stack.start(by="ben")
    request, handle = await stack.pending(run), stack.temporal.get_workflow_handle(run)
    approval = json.dumps({"request_id": request["id"], "by": "ana", "action": "approve"})
    sent = [
        await tell(stack, run, "Approved, go ahead", "ben", id="one"),
        await tell(stack, run, "Approved, go ahead", "ben", id="one"),
        await tell(stack, run, "Something else", "ben", id="one"),
        await tell(stack, run, approval, "ana"),
        await tell(stack, run, "A reviewer", "cy"),
        await tell(stack, run, "A stranger", "backend"),
        await tell(stack, run, " \n", "ben"),
    ]
    assert [each.status_code for each in sent] == [201, 200, 409, 201, 403, 404, 422]
    assert (await stack.get(f"/v1/runs/{run}/messages", "cy")).status_code == 403

    for payload in (
        {"text": "Not mine", "by": "cy"},
        "bare text",
        {"text": "By hand", "by": "ben"},
    ):
        await handle.signal("message", payload)
    await stack.event(run, "message.sent", "ben told the agent: By hand")
    refusals = [event["summary"] for event in await stack.events(run, "message.refused")]
    assert "from cy: Only the run's starter or an admin" in refusals[0]
    assert "from an unnamed sender: The signal" in refusals[1]
    assert (await stack.request(request), shop.refunds) == (request, [])
    assert [each["read"] for each in await transcript(stack, run)] == [True] * 2 + [False] * 3

    await stack.reject(request)
    ended = await stack.ended(run)
    assert json.loads(ended["output"]) == ["Approved, go ahead", approval, "By hand"]
    late = await tell(stack, run, "Too late", "ben")
    assert (late.status_code, late.json()["code"]) == (409, "ended")
    assert (await tell(stack, run, "Approved, go ahead", "ben", id="one")).json()["read"]


@pytest.mark.parametrize("way", ["api", "signal"])
async def test_a_message_that_comes_while_the_answer_is_written_gets_a_turn(sayso, way):
    writing, sent = Flag(), Flag()

    def slow(seen):
        writing.set()
        sent.block()
        return "All done."

    stack = await sayso(Agent("a", scripted(slow, heard), max_steps=1))
    run = await stack.start()
    await writing.wait()
    try:
        if way == "api":
            await tell(stack, run, "One more thing")
        else:
            message = {"text": "One more thing", "by": "ana"}
            await stack.temporal.get_workflow_handle(run).signal("message", message)
        await stack.event(run, "message.sent")
    finally:
        sent.set()
    assert (await stack.ended(run))["output"] == '["One more thing"]'
    said = [each["text"] for each in await transcript(stack, run)]
    assert said == ["Go.", "All done.", "One more thing", '["One more thing"]']


async def test_messages_that_race_the_final_answer_are_read_or_refused(sayso, postgres):
    stack = await sayso(Agent("a", scripted(heard)), database_url=postgres.new_database())
    await stack.token()

    async def by_api(run, text):
        status = (await tell(stack, run, text)).status_code
        assert status in (201, 409)
        return status == 201

    async def by_signal(run, text):
        try:
            await stack.temporal.get_workflow_handle(run).signal(
                "message", {"text": text, "by": "ana"}
            )
        except RPCError:
            return False
        answers = await eventually(lambda: stack.events(run, "message."))
        return answers[0]["kind"] == "message.sent"

    async def race(number):
        run = await stack.start()
        # Each sends at a later point of its run's short life, the last ones after its end.
        for _ in range(number // 2):
            await stack.read(f"/v1/runs/{run}")
        if number >= 18:
            await stack.ended(run)
        accepted = await (by_api, by_signal)[number % 2](run, "Wait")
        assert json.loads((await stack.ended(run))["output"]) == ["Wait"] * accepted

    for first in range(0, 20, 2):
        await asyncio.gather(race(first), race(first + 1))


async def test_a_run_that_is_stopped_says_which_messages_it_never_read(sayso, shop, monkeypatch):
    monkeypatch.setattr("sayso.ledger.runs.messages.MAX_UNREAD_MESSAGES", 1)
    stack = await sayso(shop.agent(REFUND))
    run = await stack.start()
    await stack.pending(run)
    await tell(stack, run, "Hello", id="hello")
    assert (await tell(stack, run, "Again")).json()["code"] == "full"
    await stack.post(f"/v1/runs/{run}/cancel")
    assert (await stack.event(run, "message.unread"))["data"] == {"message_ids": ["hello"]}
    assert [each["text"] for each in await transcript(stack, run) if not each["read"]] == ["Hello"]


async def test_the_transcript_is_masked_and_paged(sayso):
    @tool(read_only=True, secret=["pin"])
    def unlock(pin: str) -> dict:
        return {"pin": "new-pin-7777", "was": pin}

    turns = ["Trying pin-4242.", call("unlock", pin="pin-4242")], call("nothing"), "Done."
    stack = await sayso(Agent("a", scripted(*turns), tools=[unlock]))
    run = await stack.start("Unlock with pin-4242")
    await stack.ended(run)
    found = await transcript(stack, run)
    assert found == await transcript(stack, run, limit=50)
    assert [(each["role"], each["text"][:34]) for each in found] == [
        ("user", "Unlock with ********"),
        ("assistant", "Trying ********."),
        ("tool", '{"pin": "********", "was": "******'),
        ("assistant", ""),
        ("tool", "Error: There is no tool 'nothing'."),
        ("assistant", "Done."),
    ]
    (made,) = found[1]["calls"]
    assert (made["id"], made["arguments"]) == (found[2]["id"], {"pin": "********"})
    assert (await stack.get(f"/v1/runs/{run}/messages", cursor="x")).status_code == 422


async def test_a_follow_up_has_the_conversation_and_context_and_no_approval(sayso, shop):
    @tool(read_only=True)
    def read(ctx: ToolContext) -> str:
        return f"{ctx.context['tenant']} for {ctx.started_by} " + "page " * 19_000

    def recall(seen):
        return f"{seen.input} {seen.messages} {seen.results[0][:12]}"

    turns = call("read"), REFUND, "First.", REFUND, call("read"), recall
    stack = await sayso(shop.agent(*turns, tools=[read]))
    first = await stack.start("One", "backend", context={"tenant": "acme"}, on_behalf_of="ben")
    await stack.approve(await stack.pending(first), grant={"scope": "run"})
    await stack.ended(first)

    async with Client(stack.url, await stack.token("backend")) as client:
        second = await client.start_run(None, "Two", continues=first)
        assert (second.continues, second.context) == (first, {"tenant": "acme"})
        again = await stack.pending(second.id)
        assert (again["task"], again["started_by"], shop.refunds) == ("Two", "ben", [300])
        assert not (await client.tell(second, "Three")).read
        # Another worker has nothing of the conversation in memory.
        await stack.stop_worker()
        await stack.start_worker()
        await stack.approve(again)
        assert (await client.wait_run(second)).output == "One ['Two', 'Three'] acme for ben"
        said = [(m.run_id, m.text) for m in await client.transcript(second) if m.role == "user"]
        assert said == [(first, "One"), (second.id, "Two"), (second.id, "Three")]
        with pytest.raises(Conflict, match="has ended"):
            await client.tell(second, "Four")

    (history,) = await executions(stack.temporal, second.id)
    written = b"".join(event.SerializeToString() for event in history.events)
    assert b"First." not in written and len(written) < 30_000


@pytest.mark.parametrize("api", API_NAMES)
async def test_a_follow_up_of_a_run_that_was_cut_short_is_a_whole_conversation(
    sayso, shop, monkeypatch, api
):
    with ModelServer(REFUND, lambda seen: seen.results[0]) as server:
        stack = await sayso(Agent("a", tools=shop.tools, **server.use(api, monkeypatch)))
        cancelled = await stack.start("First")
        await stack.pending(cancelled)
        await tell(stack, cancelled, "Unread")
        await stack.post(f"/v1/runs/{cancelled}/cancel")
        await stack.ended(cancelled, "cancelled")
        server.fail(400, step=1)
        failed = await stack.start("Second", continues=cancelled)
        await stack.ended(failed, "failed")
        last = await stack.ended(await stack.start("Third", continues=failed))
        heard = [await said_to(stack, run) for run in (failed, last["id"])]
    assert heard[0] == {"First": True, "Unread": False, "Second": False}
    assert heard[1] == dict.fromkeys(["First", "Unread", "Second", "Third"], True)
    assert last["output"] == "Cancelled by ana, and not run."
    text = server.received[-1].text
    assert text.index("First") < text.index("Unread") < text.index("Second") < text.index("Third")


async def test_a_follow_up_of_the_wrong_run_says_why_not(sayso, shop):
    helper = Agent("helper", scripted("Helped."))
    agent = shop.agent(call("helper", task="Help"), REFUND, tools=[helper])
    stack = await sayso(agent, Agent("other", scripted("Hi.")))
    run = await stack.start(by="backend", on_behalf_of="ben", context={"tenant": "acme"})
    request = await stack.pending(run)
    (child,) = (await stack.read("/v1/runs", parent_id=run))["items"]

    async def refusal(by="ben", **body):
        response = await stack.post("/v1/runs", by, **{"input": "More", "continues": run} | body)
        return f"{response.status_code} {response.json().get('detail')}"

    assert (await refusal()).startswith(f"409 The run {run} is still waiting. Send it a message")
    await stack.reject(request)
    await stack.ended(run)
    assert (await refusal("cy")).startswith("403 Only ben, who started this run, or an admin")
    assert (await refusal(continues="nothing")).startswith("404 There is no run 'nothing'")
    assert f"is a sub-agent's run. Follow up {run}" in await refusal(continues=child["id"])
    assert f"It worked for the run {run}" in (await tell(stack, child["id"], "Hi")).text
    assert "a follow-up keeps its agent" in await refusal(agent="other")
    assert "403 on_behalf_of" in await refusal("backend", on_behalf_of="cy")
    assert "422 context: a follow-up keeps" in await refusal("backend", context={"tenant": "zeta"})
    assert "give the `agent`" in await refusal(continues=None)
    assert len((await stack.read("/v1/runs"))["items"]) == 2
