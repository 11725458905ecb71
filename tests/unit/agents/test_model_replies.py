"""Replies that are broken off, failed or loosely written, through the real clients."""

import json

import pytest
from pydantic_ai.messages import ModelRequest, ToolCallPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from sayso import Agent
from sayso.activities.model_retries import Tries
from sayso.agents.models.failures import ModelFailure, UnusableReply
from sayso.agents.models.replies import arguments_of
from sayso.agents.scripted import call
from sayso.core.errors import Invalid
from tests.support.model_servers import API_NAMES, KEY, ModelServer, next_turn

every_api = pytest.mark.parametrize("api", API_NAMES)
HELLO = [ModelRequest.user_text_prompt("Tidy up")]


def purge(older_than_days: int = 0) -> str:
    """Delete old rows."""


@pytest.fixture
def server():
    with ModelServer(["On it.", call("purge", older_than_days=90)]) as running:
        yield running


@pytest.fixture(params=["streamed", "plain"])
def ask(request, server, monkeypatch):
    async def ask(api, **options):
        agent = Agent("a", tools=[purge], **server.use(api, monkeypatch) | options)
        return await next_turn(agent, HELLO, streamed=request.param == "streamed")

    return ask


def choice(**changes):
    return lambda reply: reply["choices"][0].update(changes)


def first_call(reply):
    return reply["choices"][0]["message"]["tool_calls"][0]


@pytest.mark.parametrize(
    "last_event",
    [
        lambda event: event.get("content_block", {}).get("type") == "tool_use",
        lambda event: event.get("delta", {}).get("type") == "input_json_delta",
        lambda event: event.get("delta", {}).get("type") == "text_delta",
        lambda event: event["type"] == "message_start",
    ],
)
async def test_a_stream_that_ends_early_is_neither_a_call_nor_an_answer(ask, server, last_event):
    server.last_event = last_event
    with pytest.raises(UnusableReply, match="broke off"):
        await ask("anthropic")


@pytest.mark.parametrize("reason", ["error", "abort", "insufficient_system_resource"])
async def test_a_compatible_servers_own_word_for_failure_is_a_failure(ask, server, reason):
    server.turns, server.spoil = ["The refund has"], choice(finish_reason=reason)
    with pytest.raises(UnusableReply):
        await ask("chat")


@pytest.mark.parametrize("reason", ["eos", "STOP", "end_turn"])
async def test_a_compatible_servers_own_word_for_finished_is_finished(ask, server, reason):
    server.turns, server.spoil = ["Done."], choice(finish_reason=reason)
    assert (await ask("chat")).text == "Done."


@pytest.mark.parametrize("ask", ["plain"], indirect=True)
@pytest.mark.parametrize("reason", ["", None])
async def test_a_plain_reply_needs_no_finish_reason(ask, server, reason):
    server.turns, server.spoil = ["Done."], choice(finish_reason=reason)
    assert (await ask("chat")).text == "Done."


@pytest.mark.parametrize("status", ["failed", "cancelled", "in_progress", "incomplete"])
async def test_a_response_that_did_not_complete_is_no_call(ask, server, status):
    server.spoil = lambda reply: reply.update(status=status)
    with pytest.raises(ModelFailure) as raised:
        await ask("responses")
    assert raised.value.retryable


@every_api
@pytest.mark.parametrize("text", ["", " \n"])
async def test_a_reply_with_only_thinking_is_no_answer(ask, server, api, text):
    server.turns = [text]
    with pytest.raises(UnusableReply, match="no answer and no call"):
        await ask(api)


async def test_a_paused_turn_goes_on(ask, server):
    def pause_the_first(reply):
        if reply["id"] == "msg_0":
            reply["stop_reason"] = "pause_turn"

    server.turns, server.spoil = ["Searching.", call("purge", older_than_days=5)], pause_the_first
    reply = await ask("anthropic")
    assert (reply.text, reply.state) == ("Searching.", "complete")
    assert arguments_of(reply.tool_calls[0]) == {"older_than_days": 5}


async def test_a_turn_that_pauses_for_ever_is_given_up(ask, server):
    def pause(reply):
        count = len(server.received)
        content = reply["content"][count > 1 :]  # It thinks only at the start of its turn.
        reply.update(id=f"msg_{count}", content=content, stop_reason="pause_turn")

    server.turns, server.spoil = ["Hm."], pause
    with pytest.raises(UnusableReply, match="paused 11 times"):
        await ask("anthropic")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (None, {}),
        ("", {}),
        ("null", {}),
        ({"older_than_days": 9}, {"older_than_days": 9}),
        (json.dumps('{"older_than_days": 9}'), {"older_than_days": 9}),
    ],
)
@pytest.mark.parametrize("model", ["chat", "named", "object", "responses"])
async def test_arguments_are_read_as_the_server_meant_them(ask, server, model, written, meant):
    def spoil(reply):
        holder = reply["output"][-1] if model == "responses" else first_call(reply)["function"]
        holder["arguments"] = written

    server.spoil = spoil
    provider = OpenAIProvider(base_url=f"{server.url}/v1", api_key=KEY)
    options = {
        "named": {"model": "openai-chat:gpt-4o"},
        "object": {"model": OpenAIChatModel("local", provider=provider)},
    }
    reply = await ask("chat" if model == "chat" else "responses", **options.get(model, {}))
    assert arguments_of(reply.tool_calls[0]) == meant


@pytest.mark.parametrize("text", ["[1]", '"soon"', '{"a": 1, "a": 2}', '{"older_than_days": '])
def test_arguments_with_no_one_meaning_are_refused(text):
    with pytest.raises(Invalid):
        arguments_of(ToolCallPart("purge", text))


@pytest.mark.parametrize("written", ["", None])
async def test_a_call_with_no_arguments_and_no_finish_reason_has_broken_off(ask, server, written):
    def spoil(reply):
        first_call(reply)["function"]["arguments"] = written
        reply["choices"][0]["finish_reason"] = None

    server.spoil = spoil
    with pytest.raises(UnusableReply, match="broke off"):
        await ask("chat")


async def test_a_completion_without_its_trimmings_is_read(ask, server):
    def spoil(reply):
        for key in ("id", "object", "created", "model"):
            del reply[key]
        reply["usage"] = {"prompt_tokens": 3}
        del reply["choices"][0]["index"], reply["choices"][0]["message"]["role"]
        del first_call(reply)["id"], first_call(reply)["type"]

    server.spoil = spoil
    [made] = (await ask("chat")).tool_calls
    assert made.tool_call_id and arguments_of(made) == {"older_than_days": 90}


async def test_calls_that_share_an_id_are_told_apart(ask, server):
    def spoil(reply):
        for made in reply["choices"][0]["message"]["tool_calls"]:
            made["id"] = "call_0"

    server.turns, server.spoil = [[call("purge")] * 3], spoil
    assert len({made.tool_call_id for made in (await ask("chat")).tool_calls}) == 3


@pytest.mark.parametrize(
    ("api", "spoil"),
    [
        ("anthropic", lambda reply: reply.update(stop_reason="model_context_window_exceeded")),
        ("chat", choice(finish_reason="model_length")),
        ("chat", choice(finish_reason="length")),
    ],
)
async def test_a_reply_that_filled_the_context_window_says_so(ask, server, api, spoil):
    server.spoil = spoil
    with pytest.raises(ModelFailure, match="context window") as raised:
        await ask(api)
    assert "max_tokens" not in str(raised.value)
    assert not raised.value.retryable


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("anthropic", "prompt is too long: 210000 tokens > 200000 maximum"),
        ("responses", "Your input is too large."),
    ],
)
async def test_a_conversation_that_is_refused_for_its_length_says_so(ask, server, api, message):
    server.fail(400, message, code="context_length_exceeded")
    with pytest.raises(ModelFailure, match=f"filled the model's context window.*{message}"):
        await ask(api)


async def test_a_reply_at_the_output_limit_names_that(ask, server):
    server.cut_off = True
    with pytest.raises(ModelFailure, match="Raise `max_tokens`"):
        await ask("anthropic")


@every_api
async def test_only_anthropic_is_asked_to_cache(ask, server, api):
    await ask(api)
    assert ("cache_control" in server.received[0].text) == (api == "anthropic")


def test_a_minute_of_rate_limits_is_outlasted_and_a_long_wait_is_honoured():
    assert Tries(step=0, failures=50, seconds=60).why_give_up(unusable=False) is None
    assert (
        Tries(step=0, failures=1, seconds=901).why_give_up(unusable=False)
        == "Gave up after 15m 1s."
    )
    pauses = [
        Tries(step=0, failures=n).pause(asked) for n, asked in ((0, None), (4, 1), (9, 1), (0, 300))
    ]
    assert pauses == [1, 16, 60, 300]
