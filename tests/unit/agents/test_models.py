"""The real OpenAI and Anthropic clients, against strict loopback servers."""

import copy
import socket

import pytest
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelRequest, ToolReturnPart
from pydantic_ai.models import infer_model
from pydantic_ai.models.fallback import FallbackModel

from sayso import Agent, ToolContext
from sayso.agents.models.asking import resolve_model
from sayso.agents.models.failures import ModelFailure
from sayso.agents.scripted import call, scripted
from tests.support.model_servers import API_NAMES, KEY, ModelServer, next_turn

every_api = pytest.mark.parametrize("api", API_NAMES)
HELLO = [ModelRequest.user_text_prompt("Refund A1")]


def refund(order_id: str, amount: float, ctx: ToolContext) -> str:
    """Pay money back."""


@pytest.fixture
def server():
    first = ["On it.", call("refund", order_id="A1", amount=30)]
    with ModelServer(first, lambda seen: f"Done: {seen.results}") as running:
        yield running


@pytest.fixture
def agent(server, api, monkeypatch):
    return Agent("a", instructions="Be brief.", tools=[refund], **server.use(api, monkeypatch))


def answered(response, *results):
    pairs = zip(response.tool_calls, results, strict=True)
    parts = [ToolReturnPart(made.tool_name, result, made.tool_call_id) for made, result in pairs]
    return [response, ModelRequest(parts=parts)]


async def failure_of(agent, messages=HELLO):
    with pytest.raises(ModelFailure) as raised:
        await next_turn(agent, messages)
    return raised.value


@every_api
async def test_a_stored_conversation_goes_back_with_its_opaque_fields(agent, server):
    first = await next_turn(agent, HELLO)
    assert first.text == "On it."
    assert first.tool_calls[0].args_as_dict() == {"order_id": "A1", "amount": 30}
    stored = ModelMessagesTypeAdapter.dump_json(HELLO + answered(first, "paid"))
    messages = ModelMessagesTypeAdapter.validate_json(stored)
    before = copy.deepcopy(messages)

    assert (await next_turn(agent, messages)).text == "Done: ['paid']"
    assert messages == before
    for received in server.received:
        assert received.seen.instructions.endswith("Be brief.")
        assert list(received.seen.tools["refund"]["properties"]) == ["order_id", "amount"]


@every_api
async def test_the_stand_in_refuses_changed_reasoning_and_a_missing_result(agent):
    first = await next_turn(agent, HELLO)
    stored = ModelMessagesTypeAdapter.dump_json(HELLO + answered(first, "paid"))
    changed = ModelMessagesTypeAdapter.validate_json(stored.replace(b"opaque+", b"opaque-"))
    assert "was changed" in str(await failure_of(agent, changed))
    assert "No result" in str(await failure_of(agent, [*HELLO, first, *HELLO]))


@every_api
async def test_the_stand_in_streams_when_asked(server, api, monkeypatch):
    model = resolve_model(**server.use(api, monkeypatch))
    async with model_request_stream(model, HELLO) as stream:
        async for _ in stream:
            pass
    assert stream.get().text == "On it."
    assert stream.get().tool_calls[0].args_as_dict()["amount"] == 30


@every_api
async def test_an_error_is_tried_once_and_says_whether_to_retry(agent, server):
    cases = {400: False, 403: False, 404: False, 408: True, 429: True, 500: True, 529: True}
    # The 400 is asked twice, in case the server refuses only streams.
    for count, (status, retryable) in enumerate(cases.items(), 2):
        server.fail(status, "The provider's own words.")
        failure = await failure_of(agent)
        assert (failure.retryable, failure.retry_after) == (retryable, None), status
        assert f"{status}: The provider's own words." in str(failure)
        assert len(server.received) == count


@every_api
async def test_retry_after_is_passed_on(agent, server):
    server.fail(429, retry_after=7)
    assert (await failure_of(agent)).retry_after == 7


@pytest.mark.parametrize("api", ["responses", "chat"])
async def test_an_exhausted_quota_is_not_retried_though_it_is_a_429(agent, server):
    server.fail(429, "You exceeded your current quota.", code="insufficient_quota")
    assert not (await failure_of(agent)).retryable


@every_api
async def test_a_bad_key_is_final_and_is_not_repeated(server, api, monkeypatch):
    options = server.use(api, monkeypatch) | {"api_key": "sk-mistaken-key"}
    failure = await failure_of(Agent("a", **options))
    assert not failure.retryable
    assert "Incorrect API key provided: ********" in str(failure)


@every_api
async def test_a_reply_that_was_cut_off_is_neither_an_answer_nor_a_call(agent, server):
    server.cut_off = True
    failure = await failure_of(agent)
    assert "cut off" in str(failure)
    assert not failure.retryable


async def test_a_server_that_is_down_is_retried():
    with socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistened.getsockname()[1]}/v1"
        assert (await failure_of(Agent("a", "local", base_url=url))).retryable


async def test_the_openai_key_never_goes_to_a_base_url(server, monkeypatch):
    server.use("chat", monkeypatch)
    await failure_of(Agent("a", "local", base_url=f"{server.url}/v1"))
    assert KEY not in str(server.received[0].headers)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("anthropic:claude-opus-4-7", "no key. Set ANTHROPIC_API_KEY"),
        ("opnai:gpt-5.6", "Unknown model"),
    ],
)
def test_a_missing_key_or_unknown_provider_is_final(model, words, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    with pytest.raises(ModelFailure, match=words) as raised:
        resolve_model(model)
    assert not raised.value.retryable


async def test_a_model_object_is_tried_once_and_left_as_it_was(server, monkeypatch):
    model = infer_model(server.use("responses", monkeypatch)["model"])
    server.fail(500, times=3)
    await failure_of(Agent("a", model))
    assert len(server.received) == 1
    assert model.client.max_retries == 2


async def test_a_fallback_model_is_retried_if_any_of_its_models_may_recover(server, monkeypatch):
    names = [server.use(api, monkeypatch)["model"] for api in ("responses", "anthropic")]
    server.fail(400, "First.")
    server.fail(429, "Second.", retry_after=3)
    failure = await failure_of(Agent("a", FallbackModel(*names)))
    assert (failure.retryable, failure.retry_after, len(server.received)) == (True, 3, 3)
    assert "First." in str(failure) and "Second." in str(failure)


async def test_a_script_picks_its_turn_from_the_conversation_alone():
    model = scripted(["Both.", call("a", tool="x"), call.raw("b", '{"broken')], repr)
    agent = Agent("a", model)
    first = await next_turn(agent, HELLO)
    assert [made.args for made in first.tool_calls] == [{"tool": "x"}, '{"broken']
    second = await next_turn(agent, HELLO + answered(first, "one", "two"))
    assert second.text.startswith("Seen(input='Refund A1', step=1, results=['one', 'two'], ")
    assert (await next_turn(agent, HELLO)).parts == first.parts
    assert agent.info().model == "scripted"


async def test_a_script_that_runs_out_repeats_a_function_or_else_fails():
    agent = Agent("a", scripted(lambda seen: call("count", step=seen.step)))
    messages = HELLO + answered(await next_turn(agent, HELLO), "ok")
    assert (await next_turn(agent, messages)).tool_calls[0].args == {"step": 1}
    failure = await failure_of(Agent("a", scripted(call("count"))), messages)
    assert "asked for turn 2" in str(failure)
    assert not failure.retryable
