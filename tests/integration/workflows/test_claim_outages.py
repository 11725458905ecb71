"""An outage of the ledger between the last checks of a call and its claim."""

from contextlib import contextmanager

import psycopg
import pytest

from sayso.agents.scripted import call
from sayso.core.errors import Unavailable
from sayso.ledger.calls.claims import Claims
from tests.support.shop import REFUND, told
from tests.support.stack import eventually

DELEGATE = call("clerk", task="Refund A1.")


@pytest.fixture
def url(postgres):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET lock_timeout = 300")
    return url


@contextmanager
def no_claims(url):
    with psycopg.connect(url) as connection:
        connection.execute("LOCK executions IN EXCLUSIVE MODE")
        yield


def agent(shop, first):
    return shop.agent(first, tools=[shop.agent(REFUND, name="clerk")])


async def next_failure(stack, run, caplog):
    """Wait until one more claim has failed, or the run has ended."""
    caplog.clear()

    async def has_failed():
        failed = any(record.name == "sayso.activities.base" for record in caplog.records)
        return failed or (await stack.read(f"/v1/runs/{run}"))["status"] != "running"

    await eventually(has_failed)


async def test_a_call_does_not_start_after_a_cancel_that_came_in_the_outage(
    sayso, shop, url, caplog
):
    stack = await sayso(shop.agent(REFUND), database_url=url, default="allow")
    with no_claims(url):
        await next_failure(stack, run := await stack.start(), caplog)
        await stack.temporal.get_workflow_handle(run).cancel()
        await next_failure(stack, run, caplog)
    await stack.ended(run, "cancelled")
    assert shop.refunds == []


@pytest.mark.parametrize("first", [REFUND, DELEGATE], ids=["tool", "sub-agent"])
async def test_a_deny_rule_that_came_in_the_outage_stops_the_call(
    sayso, shop, url, caplog, tmp_path, monkeypatch, first
):
    monkeypatch.setattr("sayso.runtime.live.reloading._SETTLE_SECONDS", 0.05)
    (file := tmp_path / "sayso.yaml").write_text("default: allow\n")
    stack = await sayso(
        agent(shop, first), database_url=url, default="allow", files={"worker": file}
    )
    with no_claims(url):
        await next_failure(stack, run := await stack.start(), caplog)
        file.write_text("default: allow\nrules: [{tool: '*', effect: deny, reason: Frozen}]\n")
        await eventually(lambda: stack.heard)
        await next_failure(stack, run, caplog)
    assert "Frozen" in told(await stack.ended(run))[0]
    assert not await stack.events(run, "call.started")


@pytest.mark.parametrize("first", [REFUND, DELEGATE], ids=["tool", "sub-agent"])
@pytest.mark.parametrize("committed", [True, False])
async def test_a_claim_that_got_no_answer_runs_once_and_asks_nobody(
    sayso, shop, monkeypatch, first, committed
):
    name = "claim" if first is REFUND else "delegate"
    claim, lost = getattr(Claims, name), []

    async def unanswered(*arguments, **options):
        if lost:
            return await claim(*arguments, **options)
        lost.append(committed and await claim(*arguments, **options))
        raise Unavailable("The ledger gave no answer.")

    monkeypatch.setattr(Claims, name, unanswered)
    stack = await sayso(agent(shop, first), default="allow")
    await stack.ended(await stack.start())
    assert (len(lost), shop.refunds) == (1, [300])
