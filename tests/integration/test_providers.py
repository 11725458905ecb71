"""Whole runs through the real OpenAI and Anthropic clients, against strict loopback servers."""

import pytest

from sayso import Agent
from sayso.agents.scripted import call
from tests.support.model_servers import API_NAMES, ModelServer
from tests.support.shop import REFUND, echo, told

every_api = pytest.mark.parametrize("api", API_NAMES)


@pytest.fixture
def server():
    with ModelServer(REFUND, echo) as running:
        yield running


@pytest.fixture
def agent(server, shop, monkeypatch):
    def make(api, **options):
        return Agent("support", tools=shop.tools, **server.use(api, monkeypatch) | options)

    return make


@every_api
async def test_a_gated_run_returns_opaque_fields_unchanged_after_a_restart(
    sayso, shop, server, agent, api
):
    server.turns = [call("find_order", order_id="A1"), ["It broke.", REFUND], echo]
    stack = await sayso(agent(api))
    run_id = await stack.start("Refund A1")
    request = await stack.pending(run_id)
    assert (request["last_words"], shop.refunds) == ("It broke.", [])

    await stack.stop_worker()
    stack.agents = [agent(api)]
    await stack.start_worker()
    await stack.approve(request)

    assert told(await stack.ended(run_id)) == ["Refunded 300 on A1."]
    assert shop.refunds == [300]
    # The server answers 400 unless every earlier turn's reasoning comes back as it was sent.
    assert [(r.seen.step, r.status) for r in server.received] == [(0, 200), (1, 200), (2, 200)]


@every_api
async def test_four_calls_get_four_results_in_order(sayso, shop, server, agent, api):
    refunds = [call("refund", order_id="A1", amount=amount) for amount in (1, 2, 3)]
    server.turns = [[*refunds, call("refnud")], echo]
    brief = {"name": "brief", "tool": "refund", "when": "args.amount == 3", "timeout": 0.3}
    stack = await sayso(agent(api), rules=[{**brief, "effect": "ask"}])
    run_id = await stack.start()
    first = await stack.pending(run_id, arguments=refunds[0].arguments)
    await stack.reject(await stack.pending(run_id, arguments=refunds[1].arguments), reason="Twice")
    await stack.approve(first)

    approved, rejected, expired, unknown = told(await stack.ended(run_id))
    assert approved == "Refunded 1 on A1."
    assert "Twice" in rejected
    assert "nobody answered" in expired.lower()
    assert "no tool 'refnud'" in unknown
    assert shop.refunds == [1]


async def test_broken_json_goes_back_to_the_model(sayso, shop, server, agent):
    server.turns = [call.raw("refund", '{"amount": 3'), echo]
    stack = await sayso(agent("responses"))
    [result] = told(await stack.ended(await stack.start()))
    assert "not valid JSON" in result
    assert shop.refunds == []


async def test_a_rate_limit_is_retried_after_the_wait_asked_for(sayso, server, agent):
    server.turns = ["Hello."]
    server.fail(429, "Slow down", retry_after=2)  # Backoff alone would wait one second.
    stack = await sayso(agent("anthropic"))
    run_id = await stack.start()

    assert (await stack.ended(run_id))["output"] == "Hello."
    limited, served = server.received
    assert served.at - limited.at >= 2
    assert "Slow down" in (await stack.events(run_id, "model.retrying"))[0]["summary"]


async def test_a_bad_key_fails_the_run_with_the_providers_message(sayso, server, agent):
    stack = await sayso(agent("responses", api_key="sk-mistaken-key"))
    run = await stack.ended(await stack.start(), "failed")
    assert "401: Incorrect API key provided: ********" in run["error"]
    assert len(server.received) == 1


async def test_a_400_after_an_approved_payment_fails_the_run_and_pays_once(
    sayso, shop, server, agent
):
    server.fail(400, "The prompt is too long.", step=1)
    stack = await sayso(agent("chat"))
    run_id = await stack.start()
    await stack.approve(await stack.pending(run_id))

    assert "The prompt is too long." in (await stack.ended(run_id, "failed"))["error"]
    assert shop.refunds == [300]
    assert len(server.received) == 2
