"""Conversations and sub-agents in the inbox and the terminal, and erasing what a search finds."""

import asyncio
import json
import re

from sayso import Agent
from sayso.agents.scripted import call, scripted
from tests.support.forms import CODE, FILLED, clerk
from tests.support.shop import REFUND
from tests.support.visitor import Visitor, words

TALKER = Agent("talker", scripted(lambda seen: f"Answer {seen.step}"))


async def follow_ups(stack, run):
    return await stack.ledger.conversations.follow_ups(run)


async def test_two_tabs_and_a_stale_tab_cannot_fork_a_conversation(sayso):
    stack = await sayso(TALKER)
    dee = await Visitor(stack).sign_in("dee")
    tab = await dee.submit(await dee.http.get("/runs"), "nonce", agent="talker", input="One")
    assert 'data-sent="/runs"' in tab.text
    await stack.ended(first := tab.url.path.removeprefix("/runs/"))
    tab = await dee.http.get(f"/runs/{first}")

    pages = await asyncio.gather(*(dee.submit(tab, "continue", input=text) for text in "AB"))
    (won, text), (lost, other) = sorted(
        zip(pages, "AB", strict=True), key=lambda p: p[0].status_code
    )
    assert (won.status_code, lost.status_code) == (200, 409)
    assert f'data-sent="/runs/{first}"' in won.text and 'data-sent=""' in lost.text
    assert f"\n{other}</textarea>" in lost.text or f"What you wrote{other}" in words(lost)
    (second,) = await follow_ups(stack, first)
    await stack.ended(second)
    assert (await dee.submit(tab, "continue", input=text)).url == won.url

    stale = await dee.submit(tab, "continue", input="Three")
    assert "has gone on meanwhile" in words(stale) and "\nThree</textarea>" in stale.text
    await dee.submit(stale, "continue", input="Three")
    (third,) = await follow_ups(stack, second)
    await stack.ended(third)
    page = words(await dee.http.get(f"/runs/{first}"))
    assert re.search(f"One.*Answer 0.*{text}.*Answer 1.*Three.*Answer 2", page)
    assert await follow_ups(stack, first) == [second]


async def test_a_branch_is_started_only_knowingly(sayso, cli, monkeypatch):
    stack = await sayso(TALKER)
    await stack.ended(first := await stack.start(by="dee"))
    dee = await Visitor(stack).sign_in("dee")
    tab = await dee.http.get(f"/runs/{first}")
    monkeypatch.setenv("SAYSO_URL", stack.url)
    monkeypatch.setenv("SAYSO_TOKEN", await stack.token("ana"))
    assert "branch" not in (await cli("run", "--continue", first, "Two")).err

    refused = await dee.submit(tab, "continue", input="Mine")
    assert (refused.status_code, "Start a separate branch" in refused.text) == (409, True)
    assert (await dee.submit(refused, "continue", input="Mine")).status_code == 200
    assert "starts a separate branch" in (await cli("run", "--continue", first, "Again")).err
    assert len(await follow_ups(stack, first)) == 3


async def test_a_parent_says_how_a_sub_agents_request_ended_to_those_who_may_know(sayso, shop):
    dba = shop.agent(REFUND, name="dba")
    turns = call("dba", task="Fix it"), call("ask_human", question="Done?")
    rules = [{"tool": "refund", "effect": "ask", "approvers": ["ben"]}]
    stack = await sayso(shop.agent(*turns, tools=[dba]), rules=rules)
    run = await stack.start(by="dee")
    refund = await stack.pending(run, tool="refund")
    await stack.reject(refund, "ben", reason="On probation")
    question = await stack.pending(run, tool="ask_human")
    paths = [f"/runs/{run}", f"/runs/{refund['run_id']}", f"/requests/{question['id']}"]
    seen = {}
    for name in ("ana", "dee", "cy"):
        visitor = await Visitor(stack).sign_in(name)
        seen[name] = pages = [await visitor.http.get(path) for path in paths]
        links = {link for p in pages for link in re.findall(r'href="(/r\w+/[^"]+)"', p.text)}
        assert {(await visitor.http.get(link)).status_code for link in links} == {200}
    for parent, child, _ in (seen["ana"], seen["dee"]):
        assert "A request of dba was rejected by ben: On probation" in words(parent)
        assert f'href="/requests/{refund["id"]}"' in parent.text
        assert f'class="back" href="/runs/{run}' in child.text
    parent, child, _ = seen["cy"]
    assert "A request of dba to another team was settled" in words(parent)
    assert child.status_code == 404
    settled = await stack.events(run, "subrun.settled")
    assert [event["data"]["status"] for event in settled] == ["rejected"]


async def test_the_terminal_shows_a_forms_answer_in_the_forms_words(sayso, cli, monkeypatch):
    stack = await sayso(clerk(CODE))
    request = await stack.pending(run := await stack.start())
    await stack.reply(request, None, value=FILLED)
    await stack.ended(run)
    monkeypatch.setenv("SAYSO_URL", stack.url)
    monkeypatch.setenv("SAYSO_TOKEN", await stack.token("ana"))
    timeline = (await cli("show", run)).out.partition("Timeline")[2]
    assert "Account: Travel, Cost Centre: 120, Due: 2027-01-31" in timeline
    assert not set(timeline) & set('{["')


async def test_every_run_that_a_search_finds_can_be_erased(sayso, shop, cli, monkeypatch):
    def boss(seen):
        if seen.input == "Wait for Okafor":
            return REFUND
        return call("helper", task="Look") if (seen.input, seen.step) == ("Go.", 0) else "Done."

    helper = Agent("helper", scripted(lambda seen: "It is Maya Okafor's."))
    stack = await sayso(Agent("boss", scripted(boss), tools=[helper, *shop.tools]))
    await stack.ended(first := await stack.start())
    await stack.ended(later := await stack.start("Thanks", continues=first))
    await stack.ended(other := await stack.start("Someone else"))
    await stack.pending(waiting := await stack.start("Wait for Okafor"))
    monkeypatch.setenv("SAYSO_URL", stack.url)
    monkeypatch.setenv("SAYSO_TOKEN", await stack.token("ana"))
    monkeypatch.setenv("SAYSO_DATA_DIR", str(stack.settings.data_dir))

    async def mentions(*more):
        page = json.loads((await cli("runs", "--search", "Okafor", "--json", *more)).out)
        return [run["id"] for run in page["items"]]

    found = await mentions("--since", "yesterday")
    assert len(found) == 3
    assert await mentions("--until", "2020-01-01") == []
    refused = await cli("erase", "--related", *found, status=1)
    assert f"The run {waiting} is open" in refused.err
    assert await mentions() == [waiting]
    erased = [bool((await stack.read(f"/v1/runs/{id}"))["erased_at"]) for id in (later, other)]
    assert erased == [True, False]
