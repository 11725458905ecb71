"""The frameworks' examples, and the manual's, with their models' names as written."""

import pytest

from sayso.agents.loading import load_agents
from sayso.testing import call
from tests.support.docs import EXAMPLES, blocks
from tests.support.refunds import refund, results

FIND = call("find_order", order_id="A1")
SCRIPTS = {
    "pydantic_ai": [
        *(FIND, refund()),
        lambda seen: call("final_result", refunded=120, message=results(seen)),
    ],
    "openai_agents": [FIND, call("transfer_to_billing"), refund(), results],
    "langgraph": [FIND, refund(), results],
}


@pytest.mark.parametrize("name", SCRIPTS)
async def test_an_example_runs_the_edit(name, model, sayso, monkeypatch):
    model.use("responses", monkeypatch)
    model.turns = SCRIPTS[name]
    stack = await sayso(*load_agents(str(EXAMPLES / name / "agent.py")))
    run = await stack.start("Refund 300 on order A1")
    request = await stack.pending(run)
    await stack.approve(request, arguments={"order_id": "A1", "amount": 120})
    assert "Refunded 120.00 on A1" in (await stack.ended(run))["output"]


def test_the_manuals_python_runs_and_its_test_passes(model, monkeypatch):
    model.use("responses", monkeypatch)
    defined = {}
    for block in blocks("docs/adopting.md", "python"):
        exec(block, defined)
    defined["test_a_refund_waits"]()
    assert model.received == []
