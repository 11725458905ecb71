"""What replies cost, and the limits on that which start-up accepts."""

import pytest
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models.fallback import FallbackModel

from sayso import Agent
from sayso.agents.models.replies import usage_of
from sayso.agents.scripted import scripted
from sayso.agents.serving import served
from sayso.core.errors import ConfigError
from sayso.core.runs.run import Usage
from tests.support.model_servers import ModelServer, next_turn

HELLO = [ModelRequest.user_text_prompt("Go")]
CHAT = {"prompt_tokens": 1000, "completion_tokens": 100}
CHAT |= {"prompt_tokens_details": {"cached_tokens": 400}}
CLAUDE = {"input_tokens": 500, "output_tokens": 100}
CLAUDE |= {"cache_read_input_tokens": 400, "cache_creation_input_tokens": 100}


@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize(
    ("api", "model", "used", "millionths"),
    [
        ("responses", "openai-chat:gpt-4.1", CHAT, 600 * 2 + 400 * 0.5 + 100 * 8),
        ("anthropic", "anthropic:claude-opus-4-7", CLAUDE, 2500 + 400 * 0.5 + 100 * 6.25 + 2500),
        ("responses", "openai-chat:home-made", CHAT, None),
        ("chat", "gpt-4.1", CHAT, None),  # Anything could be behind a `base_url`.
    ],
)
async def test_a_reply_has_its_list_price_or_none(
    monkeypatch, api, model, used, millionths, streamed
):
    with ModelServer("Done.") as server:
        server.spoil = lambda reply: reply.update(usage=used)
        agent = Agent("a", **server.use(api, monkeypatch) | {"model": model})
        usage = usage_of(await next_turn(agent, HELLO, streamed=streamed))
    assert (usage.input_tokens, usage.cached_tokens) == (1000, 400)
    assert usage.cost_usd == (millionths and pytest.approx(millionths / 1e6))


def test_a_sum_with_an_unknown_part_is_unknown():
    known, unknown = Usage(requests=1, cached_tokens=2, cost_usd=0.25), Usage(requests=1)
    assert Usage() + known + known == Usage(requests=2, cached_tokens=4, cost_usd=0.5)
    assert (known + unknown + known).cost_usd is None


@pytest.mark.parametrize(
    ("cost", "end"), [(None, ""), (0, ", $0.00"), (0.00412, ", $0.0041"), (1234.5, ", $1,234.50")]
)
def test_usage_in_words_has_the_cost_if_it_is_known(cost, end):
    usage = Usage(requests=2, input_tokens=1000, cached_tokens=400, output_tokens=9, cost_usd=cost)
    assert str(usage) == f"2 model requests, 1,000 tokens in (400 cached) and 9 out{end}"


@pytest.mark.parametrize("limit", [0, -1, True, "5", float("nan"), float("inf")])
def test_a_cost_limit_is_an_amount(limit):
    with pytest.raises(ConfigError, match="`cost_limit` must be a number of dollars"):
        Agent("a", scripted(), cost_limit=limit)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (lambda: {"model": "openai:home-made"}, "its model 'home-made'"),
        (lambda: {"model": "gpt-4.1", "base_url": "http://127.0.0.1:1/v1"}, "its model 'gpt-4.1'"),
        (lambda: {"model": FallbackModel("openai:gpt-4.1", scripted())}, "its model 'scripted'"),
        (
            lambda: {"model": "openai:gpt-4.1", "tools": [Agent("b", scripted())]},
            "its sub-agent b's model 'scripted'",
        ),
    ],
)
async def test_a_cost_limit_on_a_model_with_no_price_stops_start_up(monkeypatch, options, words):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    with pytest.raises(ConfigError, match=f"the price of {words} is unknown"):
        async with served([Agent("a", **options(), cost_limit=1)]):
            pass


async def test_a_missing_key_is_not_taken_for_a_missing_price(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    async with served([Agent("a", "anthropic:claude-opus-4-7", cost_limit=0.5)]) as ready:
        assert ready["a"].info.cost_limit == 0.5
