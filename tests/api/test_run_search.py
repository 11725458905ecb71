"""Finding runs by their text and their dates, and requests by the words that pages show."""

from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from sayso import Agent, tool
from sayso.agents.scripted import call, scripted
from sayso.client import Client
from sayso.core.wire.workflow_inputs import RunInput
from sayso.ledger.db import schema
from sayso.ledger.db.crypto_keys import new_key
from sayso.ledger.queries import searching
from tests.support.stack import detail
from tests.support.visitor import words

LONG = "and so on " * 3000


@pytest.fixture(params=[{}, {"encryption_keys": new_key()}], ids=["plain", "encrypted"])
def settings(request):
    return request.param


async def found(api, by="ana", **query):
    page = await api.read("/v1/runs", by, **query)
    assert page["next_cursor"] is None
    return {run["id"] for run in page["items"]}


async def record(api, id, input="Go.", at=None, **start):
    await api.ledger.runs.create(id, RunInput(agent="support", input=input, **start))
    if at:
        with api.ledger.db.writing() as tx:
            tx.update(schema.runs, id, created_at=datetime.fromisoformat(at).astimezone(UTC))


async def test_a_run_is_found_by_any_of_its_text_until_it_is_erased(
    new_api, database_url, settings
):
    @tool(read_only=True)
    def look_up(street: str) -> dict:
        return {"notes": LONG, "owner": "Ngozi"}

    model = scripted(
        ["Asking Pavel.", call("look_up", street="Birch")], f"{LONG} Paid Lena $1,200.50"
    )
    agent = Agent("clerk", model, tools=[look_up])
    api = await new_api(agent, database_url=database_url, settings=settings)
    await api.start(f"{LONG} Maya Okafor", by="dee", id="one")
    await record(api, "two", context={"tenant": {"name": "Zenith"}, "api_key": "hunter2-9"})
    await api.ledger.messages.add("two", "m", "ben", f"{LONG} Ask Zoë. Use hunter2-9")
    await api.ledger.stopping.cancel("two", "cancelled for Quentin")
    content = ["Okafor, Maya", "1200.5", '"paid lena"', "ngozi", "birch", "pavel"]
    wanted = {q: {"one"} for q in (*content, "clerk", "started by dee", "completed")}
    wanted |= {q: {"two"} for q in ("zenith", "zoe", "quentin", "cancelled", "two ben")}
    wanted |= {"hunter2": set(), "okafor zenith": set(), "so": {"one", "two"}}
    assert {q: await found(api, q=q) for q in wanted} == wanted
    assert await found(api, "dee", q="so ngozi") == {"one"}
    assert await found(api, "cy", q="so") == set()
    with api.ledger.db.reading() as tx:
        stored = str(tx.execute(sa.text("SELECT search FROM run_texts")).all())
    assert ("okafor" in stored) == (not settings)

    await api.ledger.erasure.erase("one", "test")
    assert [q for q in content if await found(api, q=q)] == []
    assert await found(api, q="erased clerk") == {"one"}


async def test_a_reviewer_cannot_search_what_another_team_was_asked(new_api, shop, settings):
    turn = [call("refund", order_id="Okafor", amount=1), call("ask_human", question="Which?")]
    rules = [{"tool": "refund", "effect": "ask", "approvers": ["ana"]}]
    api = await new_api(shop.agent(turn), rules=rules, settings=settings)
    run = await api.start("Help Maya", by="dee")
    await api.reject(await api.pending(run, tool="refund"), reason="On probation", stop_run=True)
    assert await found(api, "ben", q="maya cancelled") == {run}
    for q in ("okafor", "probation"):
        assert (await found(api, "ben", q=q), await found(api, "dee", q=q)) == (set(), {run})


async def test_a_search_that_stops_early_says_so_and_the_client_goes_on(
    new_api, database_url, settings, monkeypatch
):
    for name, value in {"MOST_DECRYPTED": 4, "_AT_ONCE": 2, "_STRETCH": 2}.items():
        monkeypatch.setattr(searching, name, value)
    api = await new_api(database_url=database_url, settings=settings)
    for n in range(12):
        await record(api, f"r{n}", "Li" if n in (0, 1, 2, 7) else "Bo")
    first = await api.read("/v1/runs", q="li")
    assert (first["items"], bool(first["next_cursor"])) == ([], True)
    assert "No match so far" in words(await (await api.sign_in()).http.get("/runs?q=li"))

    client = Client(api.url, await api.token())
    http = api.new_client(headers={"Authorization": f"Bearer {await api.token()}"})
    monkeypatch.setattr(client._http, "_pool", lambda: http)
    page = await client.list_runs(q="li", limit=3)
    rest = await client.list_runs(q="li", cursor=page.next_cursor)
    assert [[run.id for run in each] for each in (page, rest)] == [["r7", "r2", "r1"], ["r0"]]
    assert rest.next_cursor is None


async def test_a_day_is_utc_in_the_api_and_the_viewers_own_in_the_inbox(api):
    await record(api, "late", at="2027-01-01T21:40-08:00", context={"tenant": "acme"})
    await record(api, "early", at="2026-12-31T23:59-08:00", context={"tenant": "acme"})
    assert await found(api, since="2027-01-01", until="2027-01-01") == {"early"}
    assert await found(api, since="2027-01-02T05:40Z") == {"late"}
    assert await found(api, until="2027-01-02T05:40Z") == {"early"}
    assert "since: 'soon' is not" in detail(await api.get("/v1/runs", since="soon"), 422)

    ana = await api.sign_in()
    ana.http.cookies["sayso_zone"] = "America/Los_Angeles"
    page = await ana.http.get("/runs?q=acme&since=2027-01-01&until=2027-01-01")
    assert ("to-late" in page.text, "to-early" in page.text) == (True, False)
    assert "tenant: acme" in words(page) and "21:40 PST" in words(page)
    page = await ana.http.get("/runs?q=acme&since=2027-01-02&until=2027-01-01")
    assert "must start before it ends" in words(page) and 'value="acme"' in page.text


async def test_a_settled_request_is_found_as_people_write(new_api, shop, database_url, settings):
    agent = shop.agent(call("refund", order_id="Maya Okafor", amount=1300))
    api = await new_api(agent, database_url=database_url, settings=settings)
    edited, plain = await api.ask(), await api.ask()
    await api.edit(edited, "ben", {"order_id": "Maya Okafor", "amount": 110.5})
    await api.approve(plain)
    for q, requests in {
        "Okafor, Maya": [plain, edited],
        "$110.50": [edited],
        "$1,300.00": [plain],
        "edited": [edited],
        "Approved, not started": [plain, edited],
    }.items():
        items = (await api.read("/v1/requests", q=q, status="approved"))["items"]
        assert [each["id"] for each in items] == [each["id"] for each in requests], q
