"""A run from start to end, and the ways in which a call can end."""

import pytest

from sayso import Ask, ToolContext, ToolResult, tool
from sayso.agents.scripted import call
from tests.support.shop import REFUND, echo, told


async def test_a_run_looks_up_asks_and_refunds_once_approved(sayso, shop, ledger_url):
    lookup, question = call("find_order", order_id="A1"), call("ask_human", question="Damaged?")
    agent = shop.agent(lookup, question, lambda seen: [f"They said {seen.results[0]}", REFUND])
    stack = await sayso(agent, database_url=ledger_url)
    run = await stack.start("Refund A1")

    asked = await stack.pending(run, kind="question", question="Damaged?")
    assert (await stack.read(f"/v1/runs/{run}"))["status"] == "waiting"
    assert (await stack.reply(asked, "Yes")).json()["answer"] == "Yes"
    request = await stack.pending(run, tool="refund")
    assert request["arguments"] == {"order_id": "A1", "amount": 300.0}
    assert (request["task"], request["last_words"]) == ("Refund A1", "They said Yes")
    assert shop.refunds == []

    response = await stack.approve(request, by="ben", comment="Fine")
    assert (response.status_code, response.json()["status"]) == (200, "approved")
    assert told(await stack.ended(run)) == ["Refunded 300 on A1."]
    assert shop.refunds == [300]
    assert [event["kind"] for event in await stack.events(run)][-7:] == [
        "request.opened",
        "decision.accepted",
        "request.approved",
        "call.started",
        "call.succeeded",
        "model.said",
        "run.completed",
    ]


async def test_one_turn_gets_four_results_in_call_order(sayso, shop):
    calls = [call("refund", order_id="A1", amount=n) for n in (1, 2, 3)] + [call("refnd")]
    rules = [{"tool": "refund", "when": "args.amount == 3", "effect": "ask", "timeout": "0.3s"}]
    stack = await sayso(shop.agent(calls), rules=rules)
    run = await stack.start()
    await stack.reject(await stack.pending(run, arguments=calls[1].arguments), reason="Too late")
    await stack.approve(await stack.pending(run, arguments=calls[0].arguments))

    approved, rejected, expired, unknown = told(await stack.ended(run))
    assert approved == "Refunded 1 on A1."
    assert rejected == "Rejected by ana, and not run: Too late"
    assert "nobody answered" in expired
    assert "no tool 'refnd'. Did you mean 'refund'?" in unknown
    assert shop.refunds == [1]


async def test_arguments_that_are_not_sound_go_back_to_the_model(sayso, shop):
    amounts = [
        "NaN",
        "Infinity",
        '"inf"',
        "1e999",
        '"lots"',
        '5, "x": 1',
        "[" * 99 + "]" * 99,
        "5,,",
    ]
    calls = [call.raw("refund", f'{{"order_id": "A1", "amount": {text}}}') for text in amounts]
    calls += [call.raw("refund", "[1]"), call("refund", order_id="\ud800", amount=1)]
    calls += [call.raw("refund", '{"order_id": "\ud800"}'), call("a\0\ud800")]
    stack = await sayso(shop.agent(calls), default="allow")
    results = told(await stack.ended(await stack.start()))
    assert len(results) == len(calls)
    assert all(result.startswith("Error: ") for result in results), results
    assert shop.refunds == []


@pytest.mark.parametrize("first", ["approve", "reject"])
async def test_an_allowed_call_waits_for_the_gated_one_before_it(sayso, shop, first):
    turn = [REFUND, call("send_confirmation", text="Done"), call("find_order", order_id="A1")]
    stack = await sayso(shop.agent(turn))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.event(run, "call.succeeded", "find_order")
    assert shop.sent == []

    await getattr(stack, first)(request)
    confirmation = told(await stack.ended(run))[1]
    if first == "approve":
        assert (confirmation, shop.sent) == ("Sent.", ["Done"])
    else:
        assert (
            "Skipped, and not run: refund, earlier in this turn, ended as rejected" in confirmation
        )
        assert shop.sent == []


async def test_a_denied_or_invalid_call_also_holds_back_those_after_it(sayso, shop):
    confirm = call("send_confirmation", text="Done")
    agent = shop.agent([call("refund", amount="x"), confirm], [REFUND, confirm])
    stack = await sayso(agent, rules=[{"tool": "refund", "effect": "deny", "reason": "Frozen"}])
    denied, skipped = told(await stack.ended(await stack.start()))
    assert denied == "Denied by policy, and not run: Frozen"
    assert skipped.startswith("Skipped")
    assert shop.sent == []


async def test_a_rejected_call_is_not_asked_again_until_a_person_replies(sayso, shop):
    def ask(seen):
        return call("ask_human", question=seen.results[0])

    stack = await sayso(shop.agent(REFUND, REFUND, ask, REFUND))
    run = await stack.start()
    await stack.reject(await stack.pending(run), reason="No")
    question = await stack.pending(run)
    assert "the same call was already rejected by ana: No" in question["question"]
    await stack.reply(question, "Try again")
    await stack.approve(await stack.pending(run, tool="refund"))
    await stack.ended(run)
    assert shop.refunds == [300]


async def test_a_tool_that_asks_runs_again_with_the_answers_under_a_new_claim(sayso, shop):
    keys = []

    @tool
    def ship(ctx: ToolContext) -> object:
        keys.append(ctx.idempotency_key)
        if len(ctx.answers) < 2:
            return Ask(f"Question {len(ctx.answers)}?", choices=["Air", "Sea"])
        return f"{ctx.answers} {ctx.started_by} {ctx.approved_by}"

    stack = await sayso(shop.agent(call("ship"), tools=[ship]))
    run = await stack.start(by="dee")
    await stack.approve(await stack.pending(run), by="ben")
    first = await stack.pending(run, question="Question 0?")
    refused = await stack.reply(first, "Rail")
    assert refused.status_code == 422
    assert "Air, Sea" in refused.json()["detail"]
    await stack.reply(first, " air")
    await stack.reply(await stack.pending(run, question="Question 1?"), "Sea")
    assert told(await stack.ended(run)) == ["['Air', 'Sea'] dee ['ben']"]
    assert len(set(keys)) == 3


async def test_a_tool_result_reads_differently_to_the_model_and_to_people(sayso, shop):
    @tool(read_only=True)
    def count() -> ToolResult:
        return ToolResult({"rows": 3}, observation="three", display="3 rows")

    stack = await sayso(shop.agent(call("count"), tools=[count]))
    run = await stack.start()
    assert told(await stack.ended(run)) == ["three"]
    assert (await stack.event(run, "call.succeeded"))["summary"] == "count returned: 3 rows"


async def test_a_run_goes_on_after_a_result_of_five_megabytes(sayso, shop):
    @tool(read_only=True)
    def dump() -> str:
        return "x\0" * 2_500_000

    stack = await sayso(shop.agent(call("dump"), tools=[dump]))
    (result,) = told(await stack.ended(await stack.start()))
    assert (
        result
        == "x\0" * 50_000 + "\n[Cut off: these are the first 100,000 of 5,000,000 characters.]"
    )


async def test_max_steps_fails_the_run(sayso, shop):
    stack = await sayso(shop.agent(*[call("find_order", order_id="A1")] * 3, max_steps=2))
    run = await stack.start()
    assert "max_steps (2)" in (await stack.ended(run, "failed"))["error"]
    assert len(await stack.events(run, "call.succeeded")) == 2


async def test_a_long_input_reaches_the_model_whole(sayso, shop):
    stack = await sayso(shop.agent(lambda seen: str(len(seen.input))))
    assert (await stack.ended(await stack.start("é" * 400_000)))["output"] == "400000"


@pytest.mark.parametrize(
    ("mode", "refunds", "result"),
    [("auto_approve", [300], "Refunded"), ("dry_run", [], "Denied"), ("yolo", [300], "Refunded")],
)
async def test_a_mode_is_recorded_and_never_answers_a_question(sayso, shop, mode, refunds, result):
    stack = await sayso(shop.agent(call("ask_human", question="Sure?"), REFUND, echo), mode=mode)
    run = await stack.start()
    await stack.reply(await stack.pending(run), "Yes")
    assert told(await stack.ended(run))[0].startswith(result)
    assert shop.refunds == refunds
    assert (await stack.event(run, "call.assessed"))["data"]["mode"] == mode
