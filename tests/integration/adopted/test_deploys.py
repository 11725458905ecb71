"""Changing an adopted agent's tools while a call waits."""

import pytest

from sayso import adopt
from tests.support.deploys import obstacle
from tests.support.refunds import refund, results

FILE = """
from sayso import adopt
from tests.support.frameworks import FRAMEWORKS

def {signature} -> str:
    raise SystemExit

agent = adopt(FRAMEWORKS[{framework!r}].agent({url!r}, {tool}), "support")
"""


@pytest.fixture
async def stack(framework, model, shop, sayso):
    model.turns = [refund(), results]
    return await sayso(adopt(framework.agent(model.url, shop.refund), "support"))


async def test_preflight_says_which_changes_a_waiting_call_survives(
    framework, model, shop, stack, preflight_of
):
    request = await stack.pending(await stack.start())
    await stack.stop_worker()

    def changed(tool, more=""):
        signature = f"{tool}(order_id: str, amount: int, notify: bool = True, {more})"
        return FILE.format(signature=signature, framework=framework.name, url=model.url, tool=tool)

    fine = await preflight_of(stack, changed("refund", "why: str = 'none'"))
    assert fine == "Checked 1 open run and 1 waiting call. Nothing would be lost.\n"
    for source, words in [
        (changed("pay"), "has no tool refund"),
        (changed("refund", "*, why: str"), "Give each new parameter a default"),
    ]:
        said = await preflight_of(stack, source, status=1)
        assert request["id"] in said and words in said
    assert (len(model.received), shop.done) == (1, [])


async def test_the_reviewer_is_told_of_a_call_whose_tool_is_gone(framework, model, shop, stack):
    request = await stack.pending(await stack.start())
    stack.agents = [adopt(framework.agent(model.url, shop.find_order), "support")]
    await stack.deploy()
    assert await obstacle(stack, request) == "The agent support has no tool refund."
