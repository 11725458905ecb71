"""A run's cost in the ledger, and the limit on it."""

import pytest

from sayso import Agent
from sayso.agents.scripted import call, scripted
from tests.support.model_servers import ModelServer
from tests.support.visitor import Visitor, words

CENT = {"prompt_tokens": 4000, "completion_tokens": 250}  # At the prices of gpt-4.1.


@pytest.fixture
def server(monkeypatch):
    def reply(seen):
        return (
            call("clerk", task="Look") if seen.input == "Go" else call("find_order", order_id="A1")
        )

    with ModelServer(reply) as running:
        running.spoil = lambda reply: reply.update(usage=CENT)
        running.use("responses", monkeypatch)
        yield running


def boss(clerk, **options):
    return Agent("boss", "openai-chat:gpt-4.1", tools=[clerk], **options)


async def test_a_child_stops_at_its_parents_cost_limit(sayso, shop, server):
    clerk = Agent("clerk", "openai-chat:gpt-4.1", tools=shop.tools)
    stack = await sayso(boss(clerk, cost_limit=0.025))
    run = await stack.ended(await stack.start("Go"), "failed")
    (child,) = (await stack.read("/v1/runs", parent_id=run["id"]))["items"]
    why = "boss has spent $0.030, which is over its cost_limit of $0.025."
    assert (run["error"], child["error"]) == (why, why)
    assert (run["usage"]["cost_usd"], child["usage"]["cost_usd"]) == (0.03, 0.02)
    assert 'sayso_model_dollars_total{agent="boss"} 0.03' in (await stack.get("/metrics")).text
    page = await (await Visitor(stack).sign_in()).http.get(f"/runs/{run['id']}")
    assert "750 out, $0.030" in words(page)


async def test_a_childs_unknown_cost_makes_its_parents_unknown(sayso, server):
    server.turns = [call("clerk", task="Look"), "Done."]
    stack = await sayso(boss(Agent("clerk", scripted("Seen."))))
    usage = (await stack.ended(await stack.start("Go")))["usage"]
    assert (usage["requests"], usage["cost_usd"]) == (3, None)


async def test_a_reply_with_no_price_stops_a_run_that_has_a_limit(sayso, server):
    server.spoil = lambda reply: reply.update(usage=CENT, model="something-else")
    stack = await sayso(boss(Agent("other", "openai-chat:gpt-4.1"), cost_limit=5))
    run = await stack.ended(await stack.start("Go"), "failed")
    assert "its cost_limit cannot be kept" in run["error"] and run["usage"]["requests"] == 1
