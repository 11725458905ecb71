"""Reading a run's page: long timelines, long conversations, and what each viewer may open."""

import html
import re

import sqlalchemy as sa

from sayso.core.runs import timeline
from sayso.core.wire.workflow_inputs import RunInput
from tests.support.forms import PICK, clerk
from tests.support.shop import REFUND
from tests.support.visitor import words


async def ended(api, id, continues=None, by="dee"):
    start = RunInput(agent="support", input=f"Task-{id}.", started_by=by, continues=continues)
    await api.ledger.runs.create(id, start)
    await api.ledger.stopping.cancel(id, "cancelled by a test")


async def follow(visitor, page, label):
    (href,) = re.findall(rf'<a href="([^"]+)">{label}', page.text)
    return await visitor.http.get(html.unescape(href))


def tasks(page):
    return list(dict.fromkeys(re.findall(r"Task-(\w+)\.", page.text)))


def sent(page):
    return re.search(r'data-sent="([^"]*)"', page.text)[1]


async def test_a_message_to_a_long_run_is_confirmed_beside_the_newest_events(api):
    run = (await api.ask(by="dee"))["run_id"]
    with api.ledger.db.writing() as tx:
        for n in range(520):
            tx.emit(timeline.model_said(n, f"Step-{n}."), run)
    dee = await api.sign_in("dee")
    before = await dee.http.get(f"/runs/{run}")
    page = await dee.submit(before, "tell", input="Hurry")
    assert [each.status_code for each in page.history] == [303]
    assert "Message sent." in words(page) and "dee told the agent: Hurry" in words(page)
    forged = await dee.http.get(f"/runs/{run}?sent=msg_none")
    assert (sent(before), sent(page), sent(forged)) == ("", f"/runs/{run}", "")

    steps = re.findall(r"Step-(\d+)", page.text)
    while "Earlier events" in page.text:
        page = await follow(dee, page, "Earlier events")
        steps = re.findall(r"Step-(\d+)", page.text) + steps
        assert sent(page) == ""
    assert steps == [str(n) for n in range(520)]


async def test_a_long_conversation_is_read_from_its_end_at_a_fixed_cost(new_api, database_url):
    api = await new_api(database_url=database_url)
    dee, statements, counts = await api.sign_in("dee"), [], []

    def note(connection, cursor, sql, *rest):
        statements.extend([sql] * ("FROM runs" in sql))

    sa.event.listen(api.ledger.db.engine, "before_cursor_execute", note)
    for n in range(60):
        await ended(api, f"r{n}", f"r{n - 1}" if n else None)
        if n in (9, 59):
            statements.clear()
            page = await dee.http.get(f"/runs/r{n}")
            counts.append(len(statements))
    assert counts[0] == counts[1] > 0

    page = await dee.http.get("/runs/r0")
    assert tasks(page) == [f"r{n}" for n in range(10, 60)]
    assert re.findall(r'action="(/runs/\w+)"', page.text) == ["/runs/r59"]
    page = await follow(dee, page, "Earlier runs")
    assert (tasks(page), "<textarea" in page.text) == ([f"r{n}" for n in range(10)], False)


async def test_branches_are_named_and_runs_that_the_viewer_may_not_open_are_left_out(api):
    await ended(api, "first")
    await ended(api, "left", "first")
    await ended(api, "right", "first")
    await ended(api, "admins", "right", by="ana")
    ana, dee = await api.sign_in(), await api.sign_in("dee")
    page = await ana.http.get("/runs/first")
    assert tasks(page) == ["first", "right", "admins"]
    assert "also went on from here in another branch" in words(page)
    assert tasks(await follow(ana, page, "last run")) == ["first", "left"]

    page = await dee.http.get("/runs/first")
    assert (tasks(page), "admins" in page.text) == (["first", "right"], False)
    assert "in a run that you may not open" in words(page)
    assert "Start a separate branch" in words(page)


async def test_answers_and_arguments_read_as_words(new_api, shop):
    api = await new_api(clerk(PICK), shop.agent(REFUND))
    picking, refund = await api.ask(), await api.ask(agent="support")
    await api.reply(picking, None, value=["Red", "Blue"])
    ana = await api.sign_in()
    assert "via api: Red, Blue" in words(await ana.http.get(f"/runs/{picking['run_id']}"))
    for path in (f"/runs/{refund['run_id']}", f"/requests/{refund['id']}"):
        assert "needed: refund (order_id: A1, amount: 300" in words(await ana.http.get(path))
