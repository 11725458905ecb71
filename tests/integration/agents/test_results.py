"""Typed results, usage, and the webhook that tells of a run's end."""

import json
from datetime import date

import pytest
from pydantic import BaseModel, Field

from sayso import Agent
from sayso.activities import model_retries, notify
from sayso.agents.scripted import call, scripted
from sayso.runtime.jobs.reconciler import Reconciler
from tests.support.channels import Receiver
from tests.support.model_servers import API_NAMES, ModelServer, Reply
from tests.support.shop import REFUND
from tests.support.stack import eventually

LOOK = call("find_order", order_id="A1")


class Receipt(BaseModel):
    amount: float = Field(gt=0)
    day: date
    access_token: str | None = None


def answer(**fields):
    return call("final_result", **{"amount": "12.5", "day": "2027-01-31"} | fields)


RESULT = {"amount": 12.5, "day": "2027-01-31", "access_token": None}


@pytest.mark.parametrize("api", API_NAMES)
async def test_wrong_answers_go_back_to_the_model_and_a_follow_up_goes_on(
    sayso, shop, monkeypatch, api
):
    turns = "It is paid.", answer(amount=-1), [LOOK, answer()], answer(), answer(amount=3)
    with ModelServer(*turns) as server:
        agent = Agent("a", tools=shop.tools, output_type=Receipt, **server.use(api, monkeypatch))
        stack = await sayso(agent)
        run = await stack.ended(await stack.start())
        assert run["result"] == json.loads(run["output"]) == RESULT
        assert run["usage"]["requests"] == 4
        seen = [each.seen for each in server.received]
        assert "amount" in (seen[0].tools.get("final_result") or seen[0].schema)["properties"]
        assert "amount: Input should be greater than 0" in seen[2].results[0]
        assert [result[:9] for result in seen[3].results] == ['{"id": "A', "Not taken"]
        assert len(await stack.events(run["id"], "model.corrected")) == 2

        # The server refuses a conversation in which a call, even the answer's, has no result.
        later = await stack.ended(await stack.start(continues=run["id"]))
        assert (later["result"]["amount"], later["usage"]["requests"]) == (3, 1)
        assert {each.status for each in server.received} == {200}


async def test_answers_in_text_or_of_other_types_are_read_and_the_tries_are_bounded(sayso):
    fenced = f"```json\n{json.dumps(RESULT | {'access_token': 'hunter2-hunter2'})}\n```"
    stack = await sayso(
        Agent("text", scripted(fenced), output_type=Receipt),
        Agent("list", scripted(call("final_result", response=["1", 2])), output_type=list[int]),
        Agent("no", scripted("false"), output_type=bool),
        Agent("never", scripted(lambda seen: answer(day="soon")), output_type=Receipt),
    )
    runs = {name: await stack.start(agent=name) for name in ("text", "list", "no", "never")}
    assert (await stack.ended(runs["text"]))["result"] == RESULT | {"access_token": "********"}
    seen = [await stack.read(f"/v1/runs/{runs['text']}/{part}") for part in ("events", "messages")]
    assert "hunter2" not in json.dumps(seen)
    assert (await stack.ended(runs["list"]))["result"] == [1, 2]
    assert (await stack.ended(runs["no"]))["result"] is False
    failed = await stack.ended(runs["never"], "failed")
    assert "gave 5 invalid answers" in failed["error"] and "day: Input should be" in failed["error"]
    assert (failed["result"], failed["usage"]["requests"]) == (None, 5)


async def test_usage_is_what_the_provider_counted_and_the_limit_stops_the_next_turn(
    sayso, shop, monkeypatch, database_url
):
    def spoil(reply):
        reply["usage"] = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        if len(server.received) == 1:  # An empty reply is asked for again, and is paid for too.
            reply["choices"][0]["message"] |= {"content": "", "tool_calls": None}

    monkeypatch.setattr(model_retries, "_LONGEST_BACKOFF", 0.01)
    with ModelServer(LOOK) as server:
        server.spoil = spoil
        agent = Agent("a", tools=shop.tools, token_limit=300, **server.use("chat", monkeypatch))
        stack = await sayso(agent, database_url=database_url)
        run = await stack.ended(await stack.start(), "failed")
    assert run["error"] == "a has used 360 tokens, which is over its token_limit of 300."
    counts = {"requests": 3, "input_tokens": 300, "output_tokens": 60, "cached_tokens": 0}
    assert run["usage"] == counts | {"cost_usd": None}
    assert len(server.received) == 3
    metrics = (await stack.get("/metrics")).text
    assert 'sayso_model_requests_total{agent="a"} 3.0' in metrics
    assert 'sayso_model_tokens_total{agent="a",kind="output"} 60.0' in metrics


async def test_every_way_to_end_is_posted_once_signed_and_retried(
    sayso, shop, monkeypatch, short_workflow_tasks
):
    monkeypatch.setattr(notify, "PAUSES", (0.01, 0.01))
    monkeypatch.setattr("sayso.runtime.jobs.run_outcomes._PASS_SECONDS", 0.1)
    helper = Agent("helper", scripted("Helped."))
    turns = call("helper", task="Help"), answer()
    typed = Agent("typed", scripted(*turns), tools=[helper], output_type=Receipt)
    with Receiver() as hook:
        hook.replies = [Reply(500)]
        config = {"channels": {"books": hook.config()}, "runs": {"notify": ["books"]}}
        stack = await sayso(typed, shop.agent(REFUND), Agent("broken", scripted()), **config)
        run = await stack.start(context={"tenant": "acme"})
        posted = await hook.payload("run.ended", run_id=run)
        assert (posted["status"], posted["context"]) == ("completed", {"tenant": "acme"})
        assert (posted["result"], posted["usage"]["requests"]) == (RESULT, 3)
        assert posted["url"] == f"{stack.url}/runs/{run}"
        first, second = hook.received
        assert first.headers["webhook-id"] == second.headers["webhook-id"]
        assert "webhook-signature" in second.headers
        await stack.event(run, "delivery.sent", "Told books of the run's end")

        failed = await stack.start(agent="broken")
        cancelled, terminated = [await stack.start(agent="support") for _ in range(2)]
        await stack.pending(terminated)
        await stack.post(f"/v1/runs/{cancelled}/cancel")
        await stack.ended(failed, "failed")
        # With no worker up, the ending waits in the ledger for the next one.
        await stack.stop_worker()
        await stack.temporal.get_workflow_handle(terminated).terminate()
        await Reconciler(stack.runtime).compare()
        await stack.start_worker()
        await eventually(lambda: len({each["run_id"] for each in hook.payloads}) == 4)
    endings = {run: "completed", failed: "failed", cancelled: "cancelled", terminated: "cancelled"}
    assert {each["run_id"]: each["status"] for each in hook.payloads} == endings
    assert len({each.headers["webhook-id"] for each in hook.received}) == 4
