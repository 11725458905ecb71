"""An adopted agent's words as they are written, its attached files, and what its replies cost."""

import base64
import json
import random

import agents
import pydantic_ai
import pytest
import sqlalchemy as sa
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, PIIMiddleware, wrap_model_call
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState, StateGraph
from pydantic import BaseModel
from pydantic_ai.capabilities import Hooks

from sayso import ToolContext, adopt
from sayso.agents.adopted.contract import Answer
from sayso.agents.adopted.session import Session
from sayso.agents.cost_limits import check_prices
from sayso.agents.models.failures import UnusableReply
from sayso.agents.scripted import call, scripted
from sayso.core.errors import ConfigError
from sayso.testing.isolation import with_stand_ins
from tests.integration.adopted.conftest import USAGE
from tests.support.frameworks import FRAMEWORKS, MODEL, LangChain, OpenAIAgents
from tests.support.model_servers import KEY, ModelServer, Pieces
from tests.support.uploads import PDF, uploaded

WORDS = ["Write", " to", " a@b.co", " today."]
TEXT = "".join(WORDS)
CTX = ToolContext(run_id="run")


class Receipt(BaseModel):
    amount: int


def refund(amount: int = 0) -> str:
    """Pay money back."""


class OpenAIAgentsOverChat(OpenAIAgents):
    def model(self, url):
        return agents.OpenAIChatCompletionsModel(MODEL, super().model(url)._client)


class LangChainOverChat(LangChain):
    def model(self, url):
        return ChatOpenAI(model=MODEL, base_url=f"{url}/v1", api_key=KEY, max_retries=0)


WIRES = FRAMEWORKS | {"agents, chat": OpenAIAgentsOverChat(), "lc, chat": LangChainOverChat()}
every_wire = pytest.mark.parametrize("framework", WIRES.values(), ids=WIRES)


@pytest.fixture
def model():
    with ModelServer(TEXT) as server:
        server.spoil = lambda reply: reply.update(usage=USAGE)
        yield server


async def turn(agent, *messages, saved=None, answers=()):
    """Run an agent to its next stop in a new session, as a worker does after a wait."""
    adoption, words = (getattr(agent, "adoption", None) or adopt(agent, "a").adoption), Pieces()
    async with Session(adoption, CTX, json.loads(json.dumps(saved))) as session:
        return await session.advance(dict(answers), messages, words), words


@every_wire
async def test_words_are_streamed_and_the_reply_is_whole_and_priced(framework, model):
    cached = {"cached_tokens": 4, "cache_write_tokens": 0}
    used = USAGE | {"input_tokens_details": cached, "prompt_tokens_details": cached}
    model.turns = [[TEXT, call("refund", amount=30), call("refund", amount=40)]]
    model.spoil = lambda reply: reply.update(usage=used)
    stop, words = await turn(framework.agent(model.url, refund), "Go")
    assert (words, words.taken_back, stop.said, len(model.received)) == (WORDS, [], [TEXT], 1)
    made = [
        c.arguments if isinstance(c.arguments, dict) else json.loads(c.arguments)
        for c in stop.calls
    ]
    assert made == [{"amount": 30}, {"amount": 40}]
    assert (stop.usage.input_tokens, stop.usage.cached_tokens) == (10, 4)
    assert stop.usage.cost_usd == pytest.approx((6 * 2 + 4 * 0.5 + 3 * 8) / 1e6)


@every_wire
@pytest.mark.parametrize("fault", ["ends early", "error"])
async def test_a_broken_stream_is_never_a_call(framework, model, fault):
    def change(events):
        last = next(n for n, event in enumerate(events) if ': "{\\"amount' in json.dumps(event))
        return events[: last + 1] + [{"error": {"message": "Overloaded"}}] * (fault == "error")

    model.turns, model.change_events = [[TEXT, call("refund", amount=30)]], change
    agent = framework.agent(model.url, refund)
    if framework.name == "pydantic_ai":
        with pytest.raises(Exception, match=r"broke off|Overloaded") as raised:
            await turn(agent, "Go")
        assert raised.value.retryable
        assert isinstance(raised.value, UnusableReply) == (fault == "ends early")
    else:
        stop, words = await turn(agent, "Go")
        assert "30" in str(stop.calls[0].arguments)
        assert (words, words.taken_back, len(model.received)) == ([], [TEXT], 2)


async def test_langchain_does_not_complete_arguments_that_were_cut_off(model):
    model.turns, model.cut_off = [call.raw("refund", '{"amount": 3')], True
    model.turns += ["Sorry."]
    stop, _ = await turn(WIRES["lc, chat"].agent(model.url, refund), "Go")
    assert stop.calls == []


async def test_a_tests_model_streams_and_has_no_price(framework, model):
    agent = adopt(framework.agent(model.url), "support", cost_limit=1)
    [copied] = with_stand_ins([agent], {"support": scripted(TEXT, pace=1e-6)}, None)
    stop, words = await turn(copied, "Go")
    assert (len(words), "".join(words), stop.usage.cost_usd) == (4, TEXT, None)
    assert (copied.cost_limit, agent.cost_limit) == (None, 1)


async def test_a_sub_agents_words_are_not_streamed_but_are_paid_for(framework, model):
    def reply(seen):
        if seen.input == "Inner":
            return "Private words."
        return TEXT if seen.results else call("ask_billing", input="Inner")

    model.turns, helper = [reply], framework.agent(model.url, refund)
    agent = adopt(framework.agent(model.url, helper=helper), "a", read_only=["ask_billing"])
    first, _ = await turn(agent, "Go")
    allowed = {first.calls[0].key: Answer("", True, {"input": "Inner"})}
    stop, words = await turn(agent, saved=first.saved, answers=allowed)
    assert (stop.output, words, words.taken_back) == (TEXT, WORDS, [])
    assert (stop.usage.requests, stop.usage.cost_usd) == (2, pytest.approx(88e-6))


async def test_words_beside_a_typed_answer_are_not_streamed(framework, model):
    tool = framework.answer_tool
    model.turns = [[TEXT, call(tool, amount=3)] if tool else '{"amount": 3}']
    stop, words = await turn(framework.agent(model.url, output=Receipt), "Go")
    assert (stop.output, words, words.taken_back) == (Receipt(amount=3), [], [])


def validated(url):
    agent = FRAMEWORKS["pydantic_ai"].agent(url)
    agent.output_validator(lambda text: text)
    return agent


def hooked(url):
    hooks = Hooks(after_model_request=lambda ctx, *, request_context, response: response)
    return pydantic_ai.Agent(FRAMEWORKS["pydantic_ai"].model(url), capabilities=[hooks])


def guarded(kind):
    check = getattr(agents, kind)(lambda *about: agents.GuardrailFunctionOutput(None, False))
    return lambda url: FRAMEWORKS["openai_agents"].agent(url).clone(**{f"{kind}s": [check]})


def with_middleware(*middleware):
    return lambda url: create_agent(FRAMEWORKS["langgraph"].model(url), middleware=middleware)


@wrap_model_call
async def around(request, handler):
    return await handler(request)


def hand_written(*tags):
    def build(url):
        model = FRAMEWORKS["langgraph"].model(url).with_config(tags=list(tags))
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        return graph.set_entry_point("model")

    return build


@pytest.mark.parametrize(
    ("build", "streamed"),
    [
        (validated, []),
        (hooked, []),
        (guarded("output_guardrail"), []),
        (guarded("input_guardrail"), []),
        (with_middleware(PIIMiddleware("email", apply_to_output=True)), []),
        (with_middleware(ModelRetryMiddleware(), around), []),
        (with_middleware(ModelRetryMiddleware()), WORDS),
        (hand_written(), []),
        (hand_written("sayso:stream"), WORDS),
    ],
)
async def test_only_words_that_nothing_can_change_are_streamed(model, build, streamed):
    stop, words = await turn(build(model.url), "Go")
    assert stop.output.startswith("Write to")
    assert (words, words.taken_back) == (streamed, [])


async def test_files_reach_the_model_and_survive_a_wait(framework, model):
    image, pdf = (
        base64.b64encode(data).decode() for data in (b"\x89PNG picture", b"%PDF-1.4 bill")
    )
    files = [
        {"text": "[Attached file 'a.png']", "media_type": "image/png", "base64": image},
        {"text": "[Attached file 'b.pdf']", "media_type": "application/pdf", "base64": pdf},
    ]
    model.turns, agent = [call("refund"), TEXT], framework.agent(model.url, refund)
    first, _ = await turn(agent, "Go", files[0])
    rejected = {first.calls[0].key: Answer("Rejected.")}
    stop, _ = await turn(agent, "And this.", files[1], saved=first.saved, answers=rejected)
    sent = model.received[-1].text
    assert stop.output == TEXT and "a.png" in sent and "b.pdf" in sent
    assert sent.count(f"data:image/png;base64,{image}") == 1
    assert sent.count(f"data:application/pdf;base64,{pdf}") == 1


def test_a_cost_limit_needs_a_price_for_each_model(framework, model, monkeypatch):
    check_prices([adopt(framework.agent(model.url), "a", cost_limit=1)])
    monkeypatch.setattr("tests.support.frameworks.MODEL", "home-made")
    unpriced = type(framework)().agent(model.url)
    with pytest.raises(ConfigError, match="price of its model 'home-made' is unknown"):
        check_prices([adopt(unpriced, "a", cost_limit=1)])


async def test_a_file_is_kept_through_a_wait_and_a_follow_up(framework, model, sayso):
    data = PDF + random.Random(0).randbytes(300_000)
    model.turns = [call("refund"), TEXT]
    stack = await sayso(adopt(framework.agent(model.url, refund), "support"))
    run = await stack.start(files=[await uploaded(stack, "bill.pdf", data)])
    await stack.approve(await stack.pending(run))
    await stack.ended(run)
    await stack.ended(await stack.start("Thanks.", continues=run))
    encoded = base64.b64encode(data)
    assert [each.content.count(encoded) for each in model.received] == [1, 1, 1]
    with stack.ledger.db.reading() as tx:
        rows = [str(tuple(row)) for row in tx.execute(sa.text("SELECT * FROM turns"))]
    assert sorted(len(row) > len(data) for row in rows) == [False, False, True]


async def test_a_model_that_refuses_a_file_is_asked_without_it(framework, model, sayso):
    model.fail(400, "This is not a multimodal model.")
    stack = await sayso(adopt(framework.agent(model.url), "support"))
    run = await stack.ended(await stack.start(files=[await uploaded(stack)]))
    assert run["output"] == TEXT
    assert "image/png" in model.received[0].text and "not shown" in model.received[-1].text
