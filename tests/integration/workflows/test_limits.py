"""Each limit, tried just under and just over, through the API and through a model."""

import json

import pytest
import sqlalchemy as sa

from sayso import ConfigError, tool
from sayso.agents.scripted import call
from sayso.config import config_from
from sayso.core.json.converting import CUT
from sayso.ledger.db import paging
from sayso.ledger.db.schema import executions
from sayso.ledger.runs import transcripts
from tests.support.shop import told
from tests.support.stack import eventually

MIB = 1024 * 1024
YEAR = 365 * 86400


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def padded(shape, size, filler="x"):
    """`shape(text)`, at exactly `size` bytes of JSON."""
    room = size - len(compact(shape("")))
    count, rest = divmod(room, len(filler.encode()))
    return shape(filler * count + "x" * rest)


def nested(depth):
    """Arguments that are `depth` deep, counting their own object."""
    value = []
    for _ in range(depth - 2):
        value = [value]
    return {"data": value}


class Store:
    def __init__(self):
        self.kept = []

        @tool
        async def keep(data: str | list) -> str:
            self.kept.append({"data": data})
            return "Kept."

        self.tools = [keep]


@pytest.fixture
def store():
    return Store()


@pytest.mark.parametrize("chunked", [False, True])
async def test_a_body_of_one_mebibyte_is_taken_and_one_more_byte_is_not(sayso, shop, chunked):
    stack = await sayso(shop.agent())

    async def post(size):
        body = compact(padded(lambda text: {"agent": "support", "input": text}, size))

        async def chunks():
            yield body[:1000]
            yield body[1000:]

        return await stack.send("POST", "/v1/runs", content=chunks() if chunked else body)

    under, over = await post(MIB), await post(MIB + 1)
    assert (under.status_code, over.status_code) == (201, 413)
    assert "1 MiB" in over.json()["detail"]
    assert (await stack.ended(under.json()["id"]))["input"] == under.json()["input"]
    assert len((await stack.read("/v1/runs"))["items"]) == 1


@pytest.mark.parametrize(
    ("under", "over", "limit"),
    [
        (*(padded(lambda t: {"data": t}, size) for size in (MIB, MIB + 1)), "1 MiB"),
        (*(padded(lambda t: {"data": t}, size, "é") for size in (MIB, MIB + 1)), "1 MiB"),
        (nested(64), nested(65), "64"),
    ],
    ids=["ascii", "two-byte", "depth"],
)
async def test_a_models_arguments_at_the_limit_run_whole_and_past_it_are_refused(
    sayso, shop, store, under, over, limit
):
    turns = [call("keep", **under), call("keep", **over)]
    stack = await sayso(shop.agent(turns, tools=store.tools))
    run = await stack.start()
    request = await stack.pending(run)
    assert request["arguments"] == under
    assert (await stack.approve(request)).status_code in (200, 202)
    kept, refused = told(await stack.ended(run))
    assert (kept, store.kept) == ("Kept.", [under])
    assert f"limit of {limit}" in refused


async def test_an_edit_at_the_limits_runs_whole_and_past_them_changes_nothing(sayso, shop, store):
    stack = await sayso(shop.agent(*[call("keep", data="old")] * 2, tools=store.tools))
    run = await stack.start()
    large = [padded(lambda t: {"arguments": {"data": t}}, size) for size in (MIB, MIB + 1)]
    deep = [{"arguments": nested(depth)} for depth in (64, 65)]
    for (under, over), status, limit in [(large, 413, "1 MiB"), (deep, 422, "64")]:
        request = await stack.pending(run)
        path = f"/v1/requests/{request['id']}/approve"
        refused = await stack.send("POST", path, content=compact(over))
        assert (refused.status_code, limit in refused.json()["detail"]) == (status, True)
        assert await stack.request(request) == request
        assert (await stack.send("POST", path, content=compact(under))).is_success
        assert (await stack.request(request, wait=30))["status"] == "approved"
    await stack.ended(run)
    assert store.kept == [large[0]["arguments"], deep[0]["arguments"]]


async def test_an_external_call_at_the_limits_is_claimed_whole_and_past_them_is_refused(
    sayso, shop
):
    stack = await sayso(shop.agent())

    def external(arguments, **more):
        return {"agent": "bot", "tool": "keep", "arguments": arguments, **more}

    cases = [
        (*(padded(lambda t: external({"data": t}), size) for size in (MIB, MIB + 1)), 413, "1 MiB"),
        (external(nested(64)), external(nested(65)), 422, "64"),
        (external({}, timeout=YEAR), external({}, timeout=YEAR + 1), 422, "365 days"),
    ]
    for under, over, status, limit in cases:
        refused = await stack.send("POST", "/v1/requests", content=compact(over))
        assert (refused.status_code, limit in refused.json()["detail"]) == (status, True)
        request = (await stack.send("POST", "/v1/requests", content=compact(under))).json()
        await stack.approve(request)
        await stack.request(request, wait=30)
        claimed = await stack.post(f"/v1/requests/{request['id']}/claim")
        assert claimed.json()["arguments"] == under["arguments"]


async def test_a_turn_of_128_calls_all_wait_and_one_of_129_runs_nothing(sayso, shop):
    def refunds(seen):
        return [call("refund", order_id=f"A{n}", amount=1) for n in range(int(seen.input))]

    stack = await sayso(shop.agent(refunds))
    results = told(await stack.ended(await stack.start("129")))
    assert len(results) == 129
    assert all("at most 128 calls" in result for result in results)

    run = await stack.start("128")

    async def all_waiting():
        pending = (await stack.ledger.requests.list(status="pending", limit=500)).items
        return pending if len(pending) == 128 else None

    await stack.approve(dict((await eventually(all_waiting, 90))[-1]))
    await stack.event(run, "call.succeeded")
    await stack.post(f"/v1/runs/{run}/cancel")
    await stack.ended(run, "cancelled")
    assert shop.refunds == [1]


async def test_a_wait_of_365_days_is_kept_to_its_last_day(sayso, shop, time_skipping):
    agent = shop.agent(call("refund", order_id="A1", amount=1))
    stack = await sayso(agent, on=time_skipping, timeout="365d")
    run = await stack.start()
    request = await stack.pending(run)
    await time_skipping.sleep(YEAR - 600)
    assert (await stack.approve(request, grant={"for": YEAR + 1})).status_code == 422
    assert (await stack.approve(request, grant={"for": YEAR})).is_success
    await stack.ended(run)
    assert shop.refunds == [1]


@pytest.mark.parametrize(
    "config",
    [
        lambda seconds: {"timeout": seconds},
        lambda seconds: {"questions": {"timeout": seconds}},
        lambda seconds: {"rules": [{"tool": "x", "effect": "ask", "timeout": seconds}]},
    ],
)
def test_a_config_may_wait_365_days_and_not_a_second_more(config):
    config_from(config(YEAR))
    with pytest.raises(ConfigError, match="365 days"):
        config_from(config(YEAR + 1))


async def test_a_result_is_cut_for_the_model_past_100000_characters_and_in_store_past_16_mib(
    sayso, shop
):
    @tool(read_only=True)
    async def dump(size: int) -> str:
        return "x" * (size - 1) + "!"

    sizes = [100_000, 100_001, 16 * MIB, 16 * MIB + 1]
    stack = await sayso(shop.agent([call("dump", size=size) for size in sizes], tools=[dump]))
    whole, cut, largest, too_large = told(await stack.ended(await stack.start()))
    assert whole == "x" * 99_999 + "!"
    assert cut == "x" * 100_000 + "\n[Cut off: these are the first 100,000 of 100,001 characters.]"
    assert "16 MiB" not in largest
    assert "Only 16 MiB, the limit, were stored" in too_large
    with stack.ledger.db.reading() as tx:
        stored = tx.execute(sa.select(executions.c.output)).scalars()
        ends = sorted((output.count("x"), output.lstrip("x")) for output in stored)
    assert ends == [(99_999, "!"), (100_000, "!"), (16 * MIB - 1, "!"), (16 * MIB, CUT)]


async def pages(stack, path, by="ana", **query):
    found, cursor = [], {}
    while True:
        response = await stack.get(path, by, **query, **cursor)
        found.append(response.json()["items"])
        if not (cursor := {"cursor": response.json()["next_cursor"]})["cursor"]:
            return found


async def test_lists_of_large_runs_and_requests_stay_small_and_leave_nothing_out(
    sayso, shop, database_url, monkeypatch
):
    monkeypatch.setattr(paging, "MAX_PAGE_BYTES", 250_000)
    monkeypatch.setattr(transcripts, "MAX_PAGE_BYTES", 250_000)
    stack = await sayso(shop.agent("y" * 200_000), database_url=database_url)
    runs = [await stack.start("x" * 100_000) for _ in range(3)]
    for run in runs:
        assert len((await stack.ended(run))["output"]) == 200_000
    (listed,) = await pages(stack, "/v1/runs")
    assert [run["id"] for run in listed] == runs[::-1]
    assert len(compact(listed)) < 65_000
    assert listed[0]["output"].endswith(f"GET /v1/runs/{runs[-1]} has all of them in `output`.]")
    messages = await pages(stack, f"/v1/runs/{runs[0]}/messages")
    assert [[len(each["text"]) for each in page] for page in messages] == [[100_000], [200_000]]

    sizes = [10, 100_000, 100_001, 100_002, 300_000, 11]
    for size in sizes:
        await stack.post(
            "/v1/requests", "backend", agent="a", tool="t", arguments={"a": "x" * size}
        )
    for by in ("ana", "ben"):
        requests = await pages(stack, "/v1/requests", by, status="pending")
        lengths = [[len(each["arguments"]["a"]) for each in page] for page in requests]
        assert lengths == [sizes[:3], [100_002], [300_000], [11]]
