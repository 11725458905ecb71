"""One set of tests for every framework that can be adopted, each the real one."""

import json
import sqlite3
import threading
import uuid
from contextlib import closing
from dataclasses import dataclass, field

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

from sayso import Agent, adopt
from sayso.ledger.db.crypto_keys import new_key
from sayso.testing import Harness, call, scripted
from tests.support.mcp_bank import Bank
from tests.support.refunds import pending, refund, results
from tests.support.stack import detail


async def test_two_calls_are_decided_days_apart_with_an_edit_and_a_rejection(
    framework, model, shop, sayso, time_skipping
):
    find = call("find_order", order_id="A1")
    model.turns = [find, ["I will refund both.", refund("A1"), refund("B2", 40)], results]
    agent = adopt(framework.agent(model.url, *shop.tools), "support", read_only=["find_order"])
    rules = [{"tool": "refund", "effect": "ask", "timeout": "10d"}]
    stack = await sayso(agent, on=time_skipping, rules=rules)
    run = await stack.start("Refund A1 and B2.")
    first, second = await pending(stack, run, "A1"), await pending(stack, run, "B2")
    assert first["arguments"] == {"order_id": "A1", "amount": 300, "notify": True}
    assert (first["task"], first["last_words"]) == ("Refund A1 and B2.", "I will refund both.")

    await time_skipping.sleep(2 * 86400)
    bad = await stack.approve(first, arguments=first["arguments"] | {"amount": "lots"})
    assert "amount" in detail(bad, 422)
    await stack.approve(first, arguments=first["arguments"] | {"amount": 120})
    await stack.event(run, "call", "Refunded 120")
    await time_skipping.sleep(3 * 86400)
    await stack.reject(second, reason="Too old")

    ended = await stack.ended(run)
    edited, rejected = ended["output"].split(" | ")
    assert edited.startswith("A reviewer edited") and edited.endswith("Refunded 120 on A1.")
    assert rejected == "Rejected by ana, and not run: Too old"
    assert (shop.looked, shop.done) == (["A1"], [("A1", 120, True)])
    counts = {"requests": 3, "input_tokens": 30, "output_tokens": 9, "cached_tokens": 0}
    assert ended["usage"] == counts | {"cost_usd": pytest.approx((30 * 2 + 9 * 8) / 1e6)}
    assert len(model.received) == 3
    assert "300" in model.received[1].seen.results[0]
    said = (await stack.read(f"/v1/runs/{run}/messages"))["items"]
    roles = ["user", "assistant", "tool", "assistant", "tool", "tool", "assistant"]
    assert [each["role"] for each in said] == roles
    assert [made["tool"] for made in said[3]["calls"]] == ["refund", "refund"]


async def test_policy_sees_reads_and_a_denied_or_invalid_call_does_not_run(
    framework, model, shop, sayso
):
    finds = [call("find_order", order_id=id) for id in ("A1", "VIP")]
    model.turns = [[*finds, call("refund", order_id="A1", amount="lots")], results]
    agent = adopt(framework.agent(model.url, *shop.tools), "support", read_only=["find_order"])
    rule = {"tool": "find_order", "when": "args.order_id == 'VIP'", "effect": "deny"}
    stack = await sayso(agent, rules=[rule])
    output = (await stack.ended(await stack.start()))["output"]
    assert "300" in output and "Denied by policy" in output and "valid integer" in output
    assert (shop.looked, shop.done) == (["A1"], [])


class Line(BaseModel):
    cents: int
    reference: str = Field(default_factory=lambda: uuid.uuid4().hex)

    @field_validator("cents")
    @classmethod
    def with_fee(cls, cents):
        return cents + 1 if cents % 10 == 0 else cents


async def test_the_tool_gets_the_defaults_and_the_validated_values_that_were_shown(
    framework, model, sayso
):
    got = []

    def pay(line: Line, pin: SecretStr, card: str) -> str:
        got.append((line.model_dump(), pin.get_secret_value(), card))
        return f"Paid with {card}."

    model.turns = [call("pay", line={"cents": 100}, pin="pin-9876", card="card-5555"), results]
    stack = await sayso(adopt(framework.agent(model.url, pay), "support", secret=["card"]))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.approve(request)
    ended = await stack.ended(run)
    assert request["arguments"]["line"]["cents"] == 101
    assert got == [(request["arguments"]["line"], "pin-9876", "card-5555")]
    shown = [request, ended, await stack.events(run), await stack.read(f"/v1/runs/{run}/messages")]
    assert "card-5555" not in json.dumps(shown) and "pin-9876" not in json.dumps(shown)


class Receipt(BaseModel):
    refunded: int
    note: str


@dataclass
class Customer:
    name: str
    key: str
    approvers: list[str]
    books: dict
    seen: list[str] = field(default_factory=list)


async def test_deps_are_made_from_the_context_and_keep_their_changes_and_output_is_typed(
    framework, model, sayso
):
    books = {"paid": []}

    def look(deps, order_id: str) -> str:
        deps.seen.append(order_id)
        return "Fine."

    def refund(deps, order_id: str) -> str:
        deps.seen.append(f"refund {order_id}")
        deps.books["paid"].append((deps.name, deps.approvers, bool(deps.key)))
        return "Done."

    def recall(deps) -> str:
        return ",".join(sorted(deps.seen))

    def answer(seen):
        fields = {"refunded": 2, "note": seen.results[0]}
        return (
            call(framework.answer_tool, **fields) if framework.answer_tool else json.dumps(fields)
        )

    looks, refunds = ([call(name, order_id=id) for id in "AB"] for name in ("look", "refund"))
    model.turns = [looks, refunds, call("recall"), answer]
    agent = adopt(
        framework.agent(model.url, look, refund, recall, output=Receipt),
        "support",
        read_only=["look", "recall"],
        deps=lambda ctx: Customer(ctx.context["name"], ctx.idempotency_key, ctx.approved_by, books),
    )
    stack = await sayso(agent)
    run = await stack.start(by="backend", context={"name": "Kim"})
    for request in [await pending(stack, run, id) for id in "AB"]:
        await stack.approve(request)
    assert (await stack.ended(run))["result"] == {"refunded": 2, "note": "A,B,refund A,refund B"}
    assert books == {"paid": [("Kim", ["ana"], True)] * 2}
    last = (await stack.read(f"/v1/runs/{run}/messages"))["items"][-1]
    assert json.loads(last["text"])["refunded"] == 2


@pytest.mark.parametrize("framework", ["pydantic_ai", "langgraph"], indirect=True)
async def test_a_typed_answer_beside_a_call_is_not_taken(framework, model, shop, sayso):
    hopeful, true = (call(framework.answer_tool, refunded=n, note="") for n in (300, 0))
    model.turns = [[refund(), hopeful], true]
    stack = await sayso(adopt(framework.agent(model.url, shop.refund, output=Receipt), "support"))
    run = await stack.start()
    await stack.reject(await stack.pending(run))
    assert (await stack.ended(run))["result"]["refunded"] == 0


async def test_an_mcp_servers_tool_is_gated_and_its_edit_is_checked(framework, model, sayso):
    model.turns = [call("pay_all", amounts=[300], to="acme"), results]
    async with Bank() as bank:
        stack = await sayso(
            adopt(framework.agent(model.url, mcp=await framework.mcp(bank.url)), "a")
        )
        run = await stack.start()
        request = await stack.pending(run, tool="pay_all")
        shown = request["arguments"]
        assert shown == {"amounts": [300], "to": "acme", "memo": None} and bank.payments == []
        detail(await stack.approve(request, arguments=shown | {"amounts": ["lots"]}), 422)
        await stack.approve(request, arguments=shown | {"amounts": [5]})
        output = (await stack.ended(run))["output"]
        await stack.stop_worker()
    assert bank.payments == [([5], "acme", None)]
    assert "A reviewer edited" in output and "total" in output


def delegating(seen):
    """The outer agent asks billing, which reads, refunds twice in turn, and reports."""
    if seen.input != "Refund A1.":
        return results(seen) if seen.step else call("ask_billing", input="Refund A1.")
    steps = [call("find_order", order_id="A1"), refund("A1"), refund("B2")]
    return steps[seen.step] if seen.step < 3 else f"Billing says: {results(seen)}"


async def test_the_calls_of_an_agent_behind_a_tool_are_gated_too(framework, model, shop, sayso):
    model.turns = [delegating]
    outer = framework.agent(model.url, helper=framework.agent(model.url, *shop.tools))
    stack = await sayso(adopt(outer, "support", read_only=["ask_billing", "find_order"]))
    run = await stack.start()
    await stack.approve(await pending(stack, run, "A1"))
    await stack.reject(await pending(stack, run, "B2"), reason="No")
    ended = await stack.ended(run)
    assert ended["output"] == "Billing says: Rejected by ana, and not run: No"
    assert (shop.looked, shop.done) == (["A1"], [("A1", 300, True)])
    assert ended["usage"]["requests"] == len(model.received) == 6


async def test_a_rule_can_deny_the_call_that_delegates(framework, model, shop, sayso):
    model.turns = [delegating]
    outer = framework.agent(model.url, helper=framework.agent(model.url, *shop.tools))
    agent = adopt(outer, "support", read_only=["ask_billing", "find_order"])
    stack = await sayso(agent, rules=[{"tool": "ask_billing", "effect": "deny"}])
    assert "Denied by policy" in (await stack.ended(await stack.start()))["output"]
    assert len(model.received) == 2


async def test_its_own_retries_do_not_repeat_an_effect(framework, model, sayso):
    tries = []

    def refund(order_id: str, amount: int) -> str:
        tries.append(order_id)
        raise ConnectionError("The bank hung up.")

    model.turns = [call("refund", order_id="A1", amount=3), results]
    stack = await sayso(adopt(framework.agent(model.url, refund, retries=3), "support"))
    run = await stack.start()
    request = await stack.pending(run)
    await stack.approve(request)
    assert "The bank hung up" in (await stack.ended(run))["output"]
    assert tries == ["A1"]
    assert (await stack.request(request))["call_status"] == "failed"


async def test_its_own_approval_flag_asks_once_even_where_the_default_allows(
    framework, model, shop, sayso
):
    model.turns = [[call("find_order", order_id="A1"), refund()], results]
    own = framework.agent(model.url, *shop.tools, flagged=["refund"])
    stack = await sayso(adopt(own, "support"), default={"effect": "allow"})
    run = await stack.start()
    request = await stack.pending(run, tool="refund")
    assert shop.done == []
    await stack.approve(request)
    assert (await stack.ended(run))["output"].endswith("Refunded 300 on A1.")
    assert len((await stack.read("/v1/requests", run_id=run))["items"]) == len(shop.done) == 1


async def test_the_same_call_in_a_later_turn_needs_its_own_approval(framework, model, shop, sayso):
    model.turns = [refund(), refund(), results]
    stack = await sayso(adopt(framework.agent(model.url, shop.refund), "support"))
    run = await stack.start()
    await stack.approve(await stack.pending(run))
    await stack.event(run, "call", "Refunded")
    await stack.reject(await stack.pending(run))
    assert (await stack.ended(run))["output"].startswith("Rejected")
    assert len(shop.done) == 1


async def test_a_message_is_read_after_the_results_and_a_follow_up_goes_on(
    framework, model, shop, sayso
):
    model.turns = [refund(), results, refund("B2"), results]
    stack = await sayso(adopt(framework.agent(model.url, shop.refund), "support"))
    run = await stack.start("Refund A1.")
    request = await stack.pending(run)
    await stack.post(f"/v1/runs/{run}/messages", text="Be brief.")
    await stack.approve(request)
    await stack.ended(run)
    sent = model.received[1].text
    assert sent.index("Refunded 300") < sent.index("Be brief.") and len(model.received) == 2

    await stack.deploy()  # So that no cache has the conversation.
    again = await stack.start("Now B2.", continues=run)
    await stack.approve(await stack.pending(again))
    assert (await stack.ended(again))["output"] == "Refunded 300 on B2."
    sent = model.received[-1].text
    assert [sent.count(text) for text in ("Refund A1.", "Be brief.", "Now B2.")] == [1, 1, 1]


async def test_a_cancelled_call_never_runs_and_a_follow_up_reads_that(
    framework, model, shop, sayso
):
    model.turns = [refund(), "Understood."]
    stack = await sayso(adopt(framework.agent(model.url, shop.refund), "support"))
    run = await stack.start()
    await stack.pending(run)
    await stack.post(f"/v1/runs/{run}/cancel")
    await stack.ended(run, "cancelled")
    await stack.ended(await stack.start("Never mind.", continues=run))
    assert model.received[-1].seen.results[0].startswith("Cancelled")
    assert "Never mind." in model.received[-1].text and shop.done == []


async def test_an_outage_of_the_model_is_retried_from_the_last_turn_and_a_refusal_is_final(
    framework, model, shop, sayso
):
    model.turns = [call("find_order", order_id="A1"), results]
    own = framework.agent(model.url, shop.find_order)
    stack = await sayso(adopt(own, "support", read_only=["find_order"]))
    model.fail(503, step=1)
    assert "300" in (await stack.ended(await stack.start()))["output"]
    assert shop.looked == ["A1"]
    model.fail(400, "No such model.")
    assert "No such model." in (await stack.ended(await stack.start(), "failed"))["error"]


async def test_a_model_that_never_answers_stops_at_max_steps(framework, model, shop, sayso):
    model.turns = [call("find_order", order_id="A1")]
    own = framework.agent(model.url, shop.find_order)
    stack = await sayso(adopt(own, "support", read_only=["find_order"], max_steps=3))
    assert "max_steps (3)" in (await stack.ended(await stack.start(), "failed"))["error"]


async def test_sync_tools_of_many_runs_do_not_wait_for_each_others_threads(framework, model, sayso):
    everyone = threading.Barrier(12, timeout=30)

    def wait(number: int) -> str:
        everyone.wait()
        return "Met."

    model.turns = [[call("wait", number=n) for n in range(everyone.parties)], results]
    stack = await sayso(adopt(framework.agent(model.url, wait), "support", read_only=["wait"]))
    assert (await stack.ended(await stack.start()))["output"].count("Met.") == everyone.parties


async def test_it_can_be_the_sub_agent_of_a_sayso_agent(framework, model, shop, sayso):
    model.turns = [refund(), results]
    billing = adopt(framework.agent(model.url, shop.refund), "billing")
    script = scripted(call("billing", task="Refund A1."), results)
    stack = await sayso(Agent("front", script, tools=[billing]))
    run = await stack.start()
    await stack.approve(await stack.only_pending())
    assert (await stack.ended(run))["output"] == "Refunded 300 on A1."


async def test_an_agent_that_start_up_cannot_see_runs_none_of_its_tools(
    framework, model, shop, sayso
):
    def ask_billing(deps, input: str) -> str:
        return framework.run(deps, input)

    model.turns = [delegating]
    inner, outer = framework.agent(model.url, *shop.tools), framework.agent(model.url, ask_billing)
    stack = await sayso(adopt(outer, "support", read_only=["ask_billing"], deps=lambda ctx: inner))
    output = (await stack.ended(await stack.start()))["output"]
    assert "'ask_billing' runs an agent that Sayso did not find" in output
    assert (shop.looked, shop.done) == ([], [])


async def test_a_deploy_that_adds_an_optional_parameter_keeps_the_approval(
    framework, model, shop, sayso
):
    def refund(order_id: str, amount: int, notify: bool = True, reason: str = "none") -> str:
        return f"Refunded {amount} for {reason}."

    model.turns = [call("refund", order_id="A1", amount=3), results]
    stack = await sayso(adopt(framework.agent(model.url, shop.refund), "support"))
    run = await stack.start()
    request = await stack.pending(run)
    stack.agents = [adopt(framework.agent(model.url, refund), "support")]
    await stack.deploy()
    await stack.approve(request)
    assert (await stack.ended(run))["output"].endswith("Refunded 3 for none.")


async def test_a_secret_stays_masked_in_an_edit_after_a_deploy_stops_declaring_it(
    framework, model, shop, sayso
):
    model.turns = [refund("HUSH-12345"), results]
    own = framework.agent(model.url, shop.refund)
    stack = await sayso(adopt(own, "support", secret=["order_id"]))
    request = await stack.pending(run := await stack.start())
    stack.agents = [adopt(own, "support")]
    await stack.deploy()
    await stack.approve(request, arguments=request["arguments"] | {"amount": 5})
    shown = [await stack.ended(run), await stack.events(run), await stack.request(request)]
    assert "HUSH" not in json.dumps(shown) and shop.done == [("HUSH-12345", 5, True)]


def stored_turns(stack):
    with closing(sqlite3.connect(stack.settings.ledger_file)) as ledger:
        rows = ledger.execute("SELECT length(messages) FROM turns ORDER BY step")
        return [size for (size,) in rows]


async def test_its_state_is_encrypted_and_erased(framework, model, shop, sayso):
    model.turns = [refund("order-of-kim"), "Done."]
    agent = adopt(framework.agent(model.url, shop.refund), "support")
    stack = await sayso(agent, settings={"encryption_keys": new_key()})
    run = await stack.start("Help kim@example.com")
    await stack.approve(await stack.pending(run))
    await stack.ended(run)
    stored = b"".join(file.read_bytes() for file in stack.settings.data_dir.glob("*.db*"))
    assert b"order-of-kim" not in stored and b"sayso_state" not in stored and run.encode() in stored

    assert min(stored_turns(stack)) > 1000
    await stack.ledger.erasure.erase(run, "sayso erase")
    assert stored_turns(stack) == []


@pytest.mark.parametrize("typed", [False, True])
def test_the_harness_plays_a_script_in_place_of_every_model(framework, model, shop, typed):
    def turn(seen):
        if typed and seen.input != "Refund A1." and seen.step:
            return call("final_result", refunded=300, note="")
        return delegating(seen)

    helper, shape = framework.agent(model.url, *shop.tools), {"output": Receipt} if typed else {}
    own = framework.agent(model.url, helper=helper, **shape)
    agent = adopt(own, "support", read_only=["ask_billing", "find_order"])
    with Harness(agent, model=scripted(turn), config={"people": {"ana": {}}}) as harness:
        harness.start("Go.")
        harness.approve(harness.pending())
        harness.skip("30d")
        run = harness.result()
        assert harness.replay() >= 1
    assert run.result == {"refunded": 300, "note": ""} if typed else "says: Expired" in run.output
    assert shop.done == [("A1", 300, True)] and model.received == []


async def test_two_helpers_side_by_side_each_need_their_own_approval(framework, model, shop, sayso):
    def turn(seen):
        if seen.input == "Go.":
            return results(seen) if seen.step else [call("ask_billing", input=id) for id in "AB"]
        return results(seen) if seen.step else refund(seen.input)  # Both calls have the same id.

    model.turns = [turn]
    outer = framework.agent(model.url, helper=framework.agent(model.url, shop.refund))
    stack = await sayso(adopt(outer, "support", read_only=["ask_billing"]))
    run = await stack.start()
    await stack.reject(await pending(stack, run, "A"), reason="No")
    await stack.approve(await pending(stack, run, "B"))
    await stack.ended(run)
    sent = model.received[-1].body
    told = {
        each.get("call_id") or each.get("tool_call_id"): each.get("output") or each.get("content")
        for each in sent.get("input") or sent["messages"]
    }
    assert told["call_0_0"] == "Rejected by ana, and not run: No"
    assert told["call_0_1"] == "Refunded 300 on B."
    assert shop.done == [("B", 300, True)]


async def test_a_follow_ups_input_reaches_the_model_though_a_helper_was_cancelled(
    framework, model, shop, sayso
):
    model.turns = [delegating]
    outer = framework.agent(model.url, helper=framework.agent(model.url, *shop.tools))
    stack = await sayso(adopt(outer, "support", read_only=["ask_billing", "find_order"]))
    await stack.pending(run := await stack.start())
    await stack.post(f"/v1/runs/{run}/cancel")
    await stack.ended(run, "cancelled")
    again = await stack.start("Never mind.", continues=run)
    await stack.reject(await pending(stack, again, "B2"))
    await stack.ended(again)
    assert "Never mind." in model.received[-1].text and shop.done == []


async def test_what_a_turn_stores_does_not_grow_with_the_conversation(framework, model, sayso):
    def read_page(number: int) -> str:
        return uuid.uuid4().hex * 100

    model.turns = [lambda seen: call("read_page", number=seen.step) if seen.step < 16 else "Read."]
    stack = await sayso(adopt(framework.agent(model.url, read_page), "a", read_only=["read_page"]))
    await stack.ended(await stack.start())
    sizes = stored_turns(stack)
    assert sizes[15] < sizes[3] * 1.2, sizes


@dataclass
class Cart:
    total: int = 0
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


async def test_calls_that_change_the_same_field_take_turns_and_its_default_id_is_kept(
    framework, model, sayso
):
    def add(deps, cents: int) -> str:
        deps.total += cents
        return f"{deps.id} {deps.total}"

    model.turns = [[call("add", cents=cents) for cents in (3, 4, 5)], results]
    agent = adopt(framework.agent(model.url, add), "shop", deps=lambda ctx: Cart())
    stack = await sayso(agent, default={"effect": "allow"})
    told = [each.split() for each in (await stack.ended(await stack.start()))["output"].split("|")]
    assert [total for _, total in told] == ["3", "7", "12"] and len({id for id, _ in told}) == 1
