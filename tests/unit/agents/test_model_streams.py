"""A model's words as it writes them, and streams that are refused, broken or loosely written."""

import json
import re
import threading
from contextlib import asynccontextmanager

import pytest
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart
from pydantic_ai.models import infer_model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel

from sayso import Agent
from sayso.agents.models.asking import ask_model
from sayso.agents.models.failures import ModelFailure, ReplyTooLarge, UnusableReply
from sayso.agents.models.replies import arguments_of
from sayso.agents.scripted import call, scripted
from tests.support import model_wire
from tests.support.model_servers import API_NAMES, Loopback, ModelServer, Pieces, Reply, next_turn
from tests.support.model_wire import APIS, server_sent

every_api = pytest.mark.parametrize("api", API_NAMES)
HELLO = [ModelRequest.user_text_prompt("Tidy up")]
WORDS = ["I", " will", " purge", " them."]


def purge(older_than_days: int = 0) -> str:
    """Delete old rows."""


@pytest.fixture
def server():
    with ModelServer(["".join(WORDS), call("purge", older_than_days=90)]) as running:
        yield running


@pytest.fixture
def words():
    return Pieces()


@pytest.fixture
def ask(server, words, monkeypatch):
    async def ask(api, model=None, **options):
        options = server.use(api, monkeypatch) | options
        agent = Agent("a", tools=[purge], **{"model": model()} if model else options)
        words.clear()
        return await ask_model(agent, HELLO, None, agent.tools, words)

    return ask


def has(text):
    return lambda event: text in json.dumps(event)


def deltas(events):
    return [e["choices"][0]["delta"] for e in events if isinstance(e, dict) and e["choices"]]


def were_streams(server):
    return [bool(each.body.get("stream")) for each in server.received]


@every_api
async def test_words_come_before_the_reply_ends_without_thinking_or_arguments(
    ask, server, words, api
):
    heard, add, early = threading.Event(), words.add, []
    words.add = lambda text: (add(text), heard.set())
    server.before_event = lambda event: has('" will"')(event) and early.append(heard.wait(10))
    reply = await ask(api)
    assert (words, words.taken_back, early) == (WORDS, [], [True])
    assert arguments_of(reply.tool_calls[0]) == {"older_than_days": 90}


async def test_thinking_in_tags_is_not_streamed(ask, server, words):
    server.turns = ["<think> The user is wrong. </think>Done now."]
    assert (await ask("chat")).text == "".join(words) == "Done now."
    assert words.taken_back == []


@every_api
@pytest.mark.parametrize("size", [70, None], ids=["torn", "whole events"])
async def test_the_words_and_the_reply_are_the_same_however_a_stream_is_cut(api, size, monkeypatch):
    text = "<think>hush now my dear</think>So 1 < 2 and caf\u00e9 \U0001f600 are all\n\ndata: fine."
    wire = next(each for each in APIS.values() if each.name == api)
    monkeypatch.setattr(model_wire, "pieces", list)
    reply = wire.reply("m", 0, text, {"call_0": call("purge", older_than_days=90)}, False)
    events = list(map(server_sent, wire.events(reply)))
    whole = b"".join(events)
    chunks = [whole[at : at + size] for at in range(0, len(whole), size)] if size else events
    # Chunked encoding keeps the cuts, which TCP alone would not.
    framed = [b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""]]
    headers = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
    with Loopback(lambda _: Reply(200, [b"".join(framed)], headers)) as server:
        agent, words = Agent("a", tools=[purge], **server.use(api, monkeypatch)), Pieces()
        got = await ask_model(agent, HELLO, None, agent.tools, words)
    meant = re.sub("<think>.*</think>", "", text) if api == "chat" else text
    assert (got.text, "".join(words), words.taken_back) == (meant, meant, [])
    assert arguments_of(got.tool_calls[0]) == {"older_than_days": 90}


async def test_a_script_with_a_pace_streams_word_by_word(ask, words):
    await ask("chat", lambda: scripted(["One two.", call("purge"), "Three."], pace=1e-6))
    assert (words, words.taken_back) == (["One ", "two.", "\n\nThree."], [])


async def test_a_paused_turn_takes_nothing_back(ask, server, words):
    def pause_the_first(reply):
        reply.update({"stop_reason": "pause_turn"} if reply["id"] == "msg_0" else {})

    server.turns, server.spoil = ["Looking.", "Found it."], pause_the_first
    assert (await ask("anthropic")).text == "".join(words) == "Looking.\n\nFound it."
    assert words.taken_back == []


async def test_a_typed_answer_is_not_streamed(ask, server, words):
    await ask("chat", output_type=int)
    assert (words, were_streams(server)) == ([], [False])


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("last", ['" will"', '"purge"', "90}"])
async def test_a_stream_that_ends_early_is_neither_a_call_nor_an_answer(ask, server, api, last):
    server.last_event = has(last)
    with pytest.raises(UnusableReply, match="broke off") as raised:
        await ask(api)
    assert raised.value.usage.requests == 1


@every_api
async def test_an_error_in_the_middle_of_a_stream_is_retried(ask, server, api):
    error = {
        "chat": {"error": {"message": "Overloaded"}},
        "responses": {"type": "error", "code": "server_error", "message": "Overloaded"},
        "anthropic": {
            "type": "error",
            "error": {"type": "overloaded_error", "message": "Overloaded"},
        },
    }[api]
    server.change_events = lambda events: [*events[:-4], error]
    with pytest.raises(ModelFailure, match="Overloaded") as raised:
        await ask(api)
    assert raised.value.retryable and len(server.received) == 1


async def test_a_fallback_model_takes_over_in_the_middle_of_a_stream(ask, server, words):
    def fail_the_first(events):
        if len(server.received) > 1:
            return events
        last = next(n for n, event in enumerate(events) if has('" will"')(event))
        return [*events[: last + 1], {"error": {"message": "Overloaded"}}]

    server.change_events = fail_the_first
    await ask("chat", lambda: FallbackModel("openai-chat:gpt-4o", "anthropic:claude-opus-4-7"))
    assert (words.taken_back, words) == (["I will"], WORDS)


@pytest.mark.parametrize(
    "to_a_stream",
    [
        Reply(400, '{"error": {"message": "Bad request."}}'),
        Reply(500, '{"error": {"message": "Cannot use tools with stream"}}'),
        Reply(200, '{"choices": []}'),
    ],
)
async def test_a_server_that_cannot_stream_is_soon_asked_only_plainly(monkeypatch, to_a_stream):
    whole = {"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]}

    def answer(received):
        return to_a_stream if received.body["stream"] else Reply(200, json.dumps(whole))

    with Loopback(answer) as server:
        agent = Agent("a", **server.use("chat", monkeypatch))
        assert [(await next_turn(agent, HELLO)).text for _ in range(3)] == ["Done."] * 3
    assert were_streams(server) == [True, False, True, False, False]


async def test_a_server_that_never_gives_a_finish_reason_works_within_the_retries(ask, server):
    server.spoil = lambda reply: reply["choices"][0].update(finish_reason=None)
    for _ in range(2):
        with pytest.raises(UnusableReply):
            await ask("chat")
    assert (await ask("chat")).text == "".join(WORDS)


async def test_requests_that_are_refused_either_way_do_not_end_streaming(ask, server, words):
    server.fail(400, times=3)
    for _ in range(3):
        with pytest.raises(ModelFailure, match="answered 400"):
            await ask("chat")
    await ask("chat")
    assert words == WORDS


class Censor(WrapperModel):
    async def request(self, *request):
        await super().request(*request)
        return ModelResponse([TextPart("No comment.")])


class StreamingCensor(Censor):
    @asynccontextmanager
    async def request_stream(self, *request):
        async with scripted("No comment.").request_stream(*request) as stream:
            yield stream


def no_comment(messages, info):
    return ModelResponse([TextPart("No comment.")])


def mentions_purging(response: ModelResponse) -> bool:
    return "purge" in response.text


@pytest.mark.parametrize(
    "model",
    [
        lambda: FunctionModel(no_comment),
        lambda: Censor("openai:gpt-5.6"),
        lambda: StreamingCensor("openai:gpt-5.6"),
        lambda: FallbackModel(
            infer_model("openai:gpt-5.6"), FunctionModel(no_comment), fallback_on=mentions_purging
        ),
    ],
)
async def test_streaming_never_gets_round_a_model_objects_own_code(ask, words, model):
    assert (await ask("responses", model)).text == "No comment."
    assert (words, words.taken_back) == (["No comment."], [])


async def test_a_model_object_that_streams_for_ever_is_stopped(ask):
    async def endless(messages, info):
        while True:
            yield "x" * 2**20

    with pytest.raises(ReplyTooLarge):
        await ask("chat", lambda: FunctionModel(stream_function=endless))


def without_indexes(pieces):
    for piece in pieces:
        del piece["index"]


def with_one_index(pieces):
    for piece in pieces:
        piece["index"] = 0


def with_names_repeated(pieces):
    for piece in pieces:
        piece |= {"id": f"call_{piece['index']}"}
        piece["function"]["name"] = "purge"


@pytest.mark.parametrize("spoil", [without_indexes, with_one_index, with_names_repeated])
async def test_the_pieces_of_two_calls_are_kept_apart(ask, server, spoil):
    def change(events):
        spoil([piece for delta in deltas(events) for piece in delta.get("tool_calls", ())])
        return events

    server.turns = [[call("purge", older_than_days=days) for days in (90, 30)]]
    server.change_events = change
    made = [(each.tool_name, arguments_of(each)) for each in (await ask("chat")).tool_calls]
    assert made == [("purge", {"older_than_days": 90}), ("purge", {"older_than_days": 30})]
    assert were_streams(server) == [True]


async def test_a_call_keeps_its_arguments_if_its_pieces_have_no_id(ask, server):
    def change(events):
        for item in (event["item"] for event in events if "call_id" in event.get("item", {})):
            item.pop("id", None)
        return events

    server.change_events = change
    assert arguments_of((await ask("responses")).tool_calls[0]) == {"older_than_days": 90}


async def test_a_finish_reason_counts_in_a_chunk_with_no_delta(ask, server):
    def change(events):
        del events[-2]["choices"][0]["delta"]
        return events

    server.cut_off, server.change_events = True, change
    with pytest.raises(ModelFailure, match="cut off"):
        await ask("chat")


async def test_totals_that_every_chunk_repeats_are_counted_once(ask, server):
    used = {"usage": {"prompt_tokens": 70, "completion_tokens": 9, "total_tokens": 79}}
    server.change_events = lambda events: [event | used for event in events[:-1]]
    usage = (await ask("chat")).usage
    assert (usage.input_tokens, usage.output_tokens) == (70, 9)


async def test_reasoning_that_came_in_pieces_goes_back_whole(server, monkeypatch):
    block = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "b==", "index": 1}
    pieces = [block | {"text": "Let me"}, block | {"text": " see."}, block | {"signature": "a=="}]

    def change(events):
        for delta, piece in zip(deltas(events), [*pieces, sealed], strict=False):
            delta["reasoning_details"] = [piece]
        return events

    server.turns, server.change_events = ["That is all done."], change
    agent = Agent("a", **server.use("chat", monkeypatch))
    await next_turn(agent, [*HELLO, await next_turn(agent, HELLO), *HELLO])
    sent = server.received[1].body["messages"][1]["reasoning_details"]
    assert sent == [block | {"text": "Let me see.", "signature": "a=="}, sealed]
