"""Whole runs through the real OpenAI and Anthropic clients, against strict loopback servers."""

import base64
import re
import sys

import pytest
from pydantic_ai import BinaryContent

from sayso import Agent, MCPServer, tool
from sayso.activities import model_retries
from sayso.agents.scripted import call, scripted
from tests.support.mcp_servers import HERE, bare_server
from tests.support.model_servers import API_NAMES, ModelServer
from tests.support.servers import free_port
from tests.support.shop import REFUND, echo, told
from tests.support.stack import eventually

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


async def test_a_reply_that_broke_off_is_asked_for_again_and_plans_no_call(sayso, server, agent):
    def first_ends_early(event):
        return len(server.received) == 1 and "input" in event.get("content_block", {})

    server.last_event = first_ends_early
    stack = await sayso(agent("anthropic"))
    run_id = await stack.start()
    assert (await stack.pending(run_id))["arguments"] == REFUND.arguments
    assert "broke off" in (await stack.events(run_id, "model.retrying"))[0]["summary"]
    assert len(await stack.events(run_id, "call.")) == 1


async def test_empty_replies_fail_the_run_after_a_few_tries(sayso, server, agent, monkeypatch):
    monkeypatch.setattr(model_retries, "_LONGEST_BACKOFF", 0.05)
    server.turns = [""]
    stack = await sayso(agent("chat"))
    run = await stack.ended(await stack.start(), "failed")
    assert "Gave up after 5 unusable replies. The model's reply had only thinking" in run["error"]
    assert len(server.received) == 5


async def test_a_short_retry_after_does_not_shorten_the_backoff_and_giving_up_goes_by_time(
    sayso, server, agent, monkeypatch
):
    monkeypatch.setattr(model_retries, "_PATIENCE_SECONDS", 2.9)
    server.fail(429, "Slow down", times=50, retry_after=0.1)
    stack = await sayso(agent("chat"))
    run = await stack.ended(await stack.start(), "failed")
    assert re.fullmatch(r"Gave up after \d+s\. .*429: Slow down", run["error"])
    first, second, *rest = (received.at for received in server.received)
    assert second - first >= 1 and all(third - second >= 2 for third in rest)


@every_api
async def test_an_image_from_a_tool_reaches_the_model_as_an_image(sayso, shop, server, agent, api):
    @tool(read_only=True)
    def screenshot() -> BinaryContent:
        return BinaryContent(b"\x89PNG" * 22_500, media_type="image/png")

    shop.tools.append(screenshot)
    server.turns = [call("screenshot"), call("find_order", order_id="A1"), "Seen."]
    stack = await sayso(agent(api))
    run_id = await stack.start()
    await stack.ended(run_id)
    encoded = base64.b64encode(b"\x89PNG" * 22_500).decode()
    for received in server.received[1:]:
        assert re.search(f'(image/png;base64,|"data": ?"){encoded[:40]}', received.text)
        assert received.text.count(encoded) == 1
    assert "90,000 bytes of image/png" in (await stack.event(run_id, "call.succeeded"))["summary"]


@pytest.mark.parametrize(
    ("status", "refusal"),
    [(500, "image input is not supported"), (400, "tiny is not a multimodal model")],
)
async def test_a_model_that_reads_no_images_is_told_so_and_goes_on(
    sayso, shop, server, agent, status, refusal
):
    @tool(read_only=True)
    def screenshot() -> dict:
        return {"page": "Home", "shot": BinaryContent(b"\x89PNG", media_type="image/png")}

    shop.tools.append(screenshot)
    server.turns = [call("screenshot"), "I cannot see it."]
    server.fail(status, refusal, step=1)
    stack = await sayso(agent("chat"))
    assert (await stack.ended(await stack.start()))["output"] == "I cannot see it."
    _, refused, last = (received.text for received in server.received)
    assert "base64" in refused and "base64" not in last
    assert "Home" in last and "provider refused them" in last


async def test_a_server_that_cannot_be_reached_is_named_without_its_password(sayso):
    where = f"127.0.0.1:{free_port()}"
    stack = await sayso(Agent("support", "tiny", base_url=f"http://me:hunter2@{where}/v1"))
    run = await stack.start()

    async def told_of_it():
        return [e["summary"] for e in await stack.events(run) if "try again" in e["summary"]]

    assert f"tiny at {where}: Connection error" in (await eventually(told_of_it))[0]


@pytest.mark.parametrize("length", [5000, 60_000])
async def test_the_workflows_result_is_the_whole_answer_or_says_where_that_is(sayso, length):
    stack = await sayso(Agent("support", scripted("a" * length)))
    run_id = await stack.start()
    assert (await stack.ended(run_id))["output"] == "a" * length
    output = (await stack.temporal.get_workflow_handle(run_id).result())["output"]
    marked = f"of 60,000 characters. GET /v1/runs/{run_id} has all of them in `output`.]"
    assert output == "a" * length if length == 5000 else output.endswith(marked)


@pytest.mark.parametrize("top", [{"type": "object"}, {}])
async def test_an_mcp_tool_with_a_union_at_the_top_is_offered_and_checked_by_its_own_schema(
    sayso, server, monkeypatch, tmp_path, top
):
    either = [{"properties": {key: {"type": "string"}}, "required": [key]} for key in ("id", "url")]
    listed = [{"name": name, "inputSchema": top | {"anyOf": either}} for name in ("读", "删")]
    script = (HERE / "mcp_bare.py").read_text()
    (tmp_path / "server.py").write_text(script.replace("PAGE = 4", f"PAGE, TOOLS = 4, {listed!a}"))
    command = [sys.executable, "-S", tmp_path / "server.py", *bare_server(tmp_path / "journal")[3:]]

    def second_tool(**arguments):
        return lambda _: call(list(server.received[0].seen.tools)[1], **arguments)

    server.turns = [second_tool(), second_tool(url="a")]
    tools = [MCPServer("pages", command=command)]
    stack = await sayso(Agent("a", tools=tools, **server.use("anthropic", monkeypatch)))
    request = await stack.pending(await stack.start())
    assert (request["tool"], request["arguments"]) == ("删", {"url": "a"})
    assert "Invalid arguments for 删" in server.received[1].seen.results[0]
