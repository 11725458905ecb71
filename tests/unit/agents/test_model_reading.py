"""Reading a reply: its size, the digits of its numbers, and what its token counts say."""

import itertools
import json
import threading
import zlib
from contextlib import nullcontext

import pytest
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import infer_model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel

from sayso import Agent
from sayso.agents.models.failures import ModelFailure, ReplyTooLarge
from sayso.agents.models.replies import arguments_of
from sayso.agents.scripted import call, scripted
from sayso.core.json.exact import read_json, write_json
from sayso.core.limits import MAX_REPLY_BYTES, MAX_REPLY_PARTS
from sayso.deciders import Pass, judge
from tests.support.model_servers import API_NAMES, KEY, Loopback, ModelServer, Reply, next_turn
from tests.support.model_wire import APIS
from tests.support.proposals import proposal

HELLO = [ModelRequest.user_text_prompt("Go")]
JSON = {"content-type": "application/json"}


def endless(start=b'{"a": "', more=b"x" * 65_536):
    return itertools.chain([start], itertools.repeat(more))


def gzipped(chunks):
    packer = zlib.compressobj(wbits=31)
    return (packer.compress(chunk) + packer.flush(zlib.Z_SYNC_FLUSH) for chunk in chunks)


ENDLESS = {
    "plain": lambda _: Reply(200, endless()),
    "compressed": lambda _: Reply(200, gzipped(endless()), JSON | {"content-encoding": "gzip"}),
    "error": lambda _: Reply(500, endless()),
}


@pytest.mark.parametrize("api", API_NAMES)
@pytest.mark.parametrize("kind", ENDLESS)
async def test_a_reply_with_no_end_is_refused_while_it_is_read(monkeypatch, api, kind):
    with Loopback(ENDLESS[kind]) as server:
        options = server.use(api, monkeypatch)
        with pytest.raises(ReplyTooLarge, match="over the limit of 8 MiB") as raised:
            await next_turn(Agent("a", **options, model_settings={"max_tokens": 99}), HELLO)
        ruling = await judge(**options, fallback="people")(proposal())
    assert not raised.value.retryable
    assert isinstance(ruling, Pass) and "over the limit" in ruling.reason
    assert len(server.received) == 2


async def test_a_stream_with_no_end_is_refused_while_it_is_read(monkeypatch):
    pings = endless(b"", b"event: ping\ndata: " + b"x" * 65_536 + b"\n\n")
    with Loopback(lambda _: Reply(200, pings, {"content-type": "text/event-stream"})) as server:
        agent = Agent("a", **server.use("anthropic", monkeypatch))
        with pytest.raises(ReplyTooLarge, match="over the limit of 64 MiB"):
            await next_turn(agent, HELLO)


async def test_a_model_object_has_the_limit_in_sayso_and_not_elsewhere(monkeypatch):
    with ModelServer("x" * (MAX_REPLY_BYTES + 1)) as server:
        model = infer_model(server.use("responses", monkeypatch)["model"])
        with pytest.raises(ReplyTooLarge):
            await next_turn(Agent("a", FallbackModel(model)), HELLO)
        assert len((await model_request(model, HELLO)).text) > MAX_REPLY_BYTES


@pytest.mark.parametrize(
    "turn",
    [
        lambda _: "x" * (MAX_REPLY_BYTES + 1),
        lambda _: call("pay", rows=["x" * MAX_REPLY_BYTES]),
        lambda _: [call("pay")] * (MAX_REPLY_PARTS + 1),
    ],
)
async def test_a_reply_that_does_not_come_over_http_has_the_limit_too(turn):
    with pytest.raises(ReplyTooLarge):
        await next_turn(Agent("a", scripted(turn)), HELLO)


async def test_an_sdk_does_not_read_a_reply_on_the_workers_thread(monkeypatch):
    threads, validate = [], OpenAIChatModel.validate_completion

    def noting(model, completion):
        threads.append(threading.current_thread().name)
        return validate(model, completion)

    monkeypatch.setattr(OpenAIChatModel, "validate_completion", noting)
    with ModelServer("Done.") as server:
        await next_turn(Agent("a", **server.use("chat", monkeypatch)), HELLO, streamed=False)
    assert threads == ["sayso-model-loop"]


@pytest.mark.parametrize(
    "way", ["anthropic", "anthropic in one piece", "anthropic object", "chat", "responses"]
)
@pytest.mark.parametrize("streamed", [True, False])
async def test_arguments_keep_the_digits_that_the_model_wrote(monkeypatch, way, streamed):
    written = ['{"amount": 1.10, "rows": [{"input": {"a": 1e2}}]}'] + [
        f'{{"amount": 1.12345678901234567{last}}}' for last in (8, 9)
    ]

    def as_objects(reply):
        calls = reply.get("output") or reply["choices"][0]["message"]["tool_calls"]
        for holder in (each.get("function", each) for each in calls[-len(written) :]):
            holder["arguments"] = read_json(holder["arguments"])

    with ModelServer([call.raw("pay", text) for text in written]) as server:
        options = server.use(way.split()[0], monkeypatch)
        if way in ("chat", "responses"):
            server.spoil = as_objects
        elif way != "anthropic":  # The SDK streams only a reply that may be long.
            options["model_settings"] = {"max_tokens": 99}
        if way == "anthropic object":
            options["model"] = FallbackModel(AnthropicModel("claude-opus-4-7"))
        reply = await next_turn(Agent("a", **options), HELLO, streamed=streamed)
    assert [write_json(arguments_of(made)) for made in reply.tool_calls] == written


async def test_usage_that_a_server_does_not_report_is_estimated(monkeypatch):
    with ModelServer("y" * 400) as server:
        agent = Agent("a", instructions="i" * 4000, **server.use("chat", monkeypatch))
        usage = (await next_turn(agent, [ModelRequest.user_text_prompt("x" * 4000)])).usage
    assert (usage.input_tokens, usage.output_tokens // 10) == (2001, 10)


@pytest.mark.parametrize(
    ("read", "fingerprint", "is_cut"),
    [
        (4096, None, True),
        (3000, "fp_ollama", True),
        (3000, None, False),
        (16_384, "fp_ollama", False),
    ],
)
async def test_a_conversation_that_ollama_cut_gets_no_answer(
    monkeypatch, read, fingerprint, is_cut
):
    with ModelServer("Done.") as server:
        said = {"usage": {"prompt_tokens": read}, "system_fingerprint": fingerprint}
        server.spoil = lambda reply: reply.update(said)
        agent = Agent("a", **server.use("chat", monkeypatch))
        refusal = pytest.raises(ModelFailure, match=f"read only {read:,} tokens")
        with refusal if is_cut else nullcontext():
            reply = await next_turn(agent, [ModelRequest.user_text_prompt("word " * 10_000)])
            assert reply.text == "Done."


@pytest.mark.parametrize(
    ("written", "settings", "words"),
    [
        (714, {}, "filled the model's context window"),
        (20, {"max_tokens": 20}, "Raise `max_tokens`"),
        (458, {}, None),
        (20, {}, None),
    ],
)
async def test_a_reply_that_llama_cpp_cut_off_is_no_answer(monkeypatch, written, settings, words):
    def answer(received):
        if received.path == "/props":
            assert received.headers["authorization"] == f"Bearer {KEY}"
            return Reply(200, json.dumps({"default_generation_settings": {"n_ctx": 768}}))
        reply = APIS[received.path].reply("local", 0, "The refund has", {}, False)
        reply["usage"] = {"input_tokens": 54, "output_tokens": written}
        return Reply(200, json.dumps(reply), JSON | {"server": "llama.cpp"})

    with Loopback(answer, gets=True) as server:
        agent = Agent("a", **server.use("responses", monkeypatch), model_settings=settings)
        if words:
            with pytest.raises(ModelFailure, match=words):
                await next_turn(agent, HELLO)
        else:
            assert (await next_turn(agent, HELLO)).text == "The refund has"
