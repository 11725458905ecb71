"""The demo's shop and script, off the main path."""

import json

import pytest
from pydantic_ai.messages import ModelRequest, ToolReturnPart, UserPromptPart

from sayso import ToolContext
from sayso.config import load_config
from sayso.core.calls.verdicts import Call
from sayso.dev.demo.agent import MAIN_RUN, TICKETS, support_agent
from sayso.dev.demo.shop import Shop
from sayso.dev.demo.tour import POLICY
from tests.support.model_servers import next_turn

CTX = ToolContext(run_id="run", approved_by=["ana"])


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop.db")


async def turn_after(shop, ticket, *results):
    agent, messages = support_agent(shop), [ModelRequest([UserPromptPart(ticket)])]
    for result in results:
        messages.append(turn := await next_turn(agent, messages))
        (made,) = turn.tool_calls
        messages.append(ModelRequest([ToolReturnPart(made.tool_name, result, made.tool_call_id)]))
    return await next_turn(agent, messages)


def test_the_policy_fits_the_agent(shop):
    assert load_config(POLICY).problems([support_agent(shop).info()]) == []


def test_a_refund_goes_to_the_customers_owner_or_comes_out_of_the_budget(shop):
    config = load_config(POLICY)

    def verdict(order, amount):
        call = Call(agent="support", tool="refund", arguments={"amount": amount})
        return config.policy.assess(call.but(facts=shop.order_facts(order)), config.roster)

    assert verdict("A-1004", 329).terms[0].approvers == ("cy",)
    assert verdict("A-1005", 84.5).terms[0].approvers == ("support",)
    assert [(charge.amount, charge.max) for charge in verdict("A-1006", 12).charges] == [(12, 100)]
    assert config.warnings([support_agent(shop).info()]) == []


def test_the_shop_would_show_a_refund_that_ran_twice_and_never_overpays(shop, tmp_path):
    shop.refund("A-1001", 49, "Cracked", CTX)
    shop.refund("A-1001", 49, "Cracked", CTX)
    with pytest.raises(ValueError, match=r"Only \$30.00"):
        shop.refund("A-1001", 49, "Cracked", CTX)
    assert len(Shop(tmp_path / "shop.db").refunds()) == 2


def test_an_erased_customers_order_remains_without_their_name(shop):
    shop.delete_customer("C-3")
    assert shop.find_order("A-1003")["customer"] == "an erased customer"
    with pytest.raises(LookupError, match="no customer 'C-3'"):
        shop.email_customer("C-3", "Hello", "Hello")


async def test_the_script_offers_only_what_the_shop_says_is_left(shop):
    shop.refund("A-1001", 100, "Earlier", CTX)
    turn = await turn_after(shop, TICKETS[MAIN_RUN], json.dumps(shop.find_order("A-1001")))
    assert turn.tool_calls[0].args["choices"] == ["Refund everything, $28.00", "Nothing"]


@pytest.mark.parametrize("answer", ["Nothing", "Nobody answered."])
async def test_the_script_refunds_nothing_without_an_amount_from_staff(shop, answer):
    turn = await turn_after(shop, TICKETS[MAIN_RUN], json.dumps(shop.find_order("A-1001")), answer)
    assert not turn.tool_calls
    assert "no refund" in turn.text


@pytest.mark.parametrize(
    ("ticket", "results", "words"),
    [("Hello", (), "names an order"), ("Cancel A-9", ("No such order.",), "No such order.")],
)
async def test_the_script_ends_plainly_when_it_has_no_order(shop, ticket, results, words):
    turn = await turn_after(shop, ticket, *results)
    assert not turn.tool_calls
    assert words in turn.text
