import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from temporalio.api.enums.v1 import EventType

from sayso import tool
from sayso.agents.scripted import call
from sayso.config import config_from
from sayso.core.errors import ConfigError
from sayso.core.wire.names import RUN_WORKFLOW
from sayso.ledger import Ledger
from sayso.ledger.db import schema
from sayso.runtime import retention
from sayso.runtime.jobs import housekeeping
from tests.replay.test_ledgers import DUMPS, restore
from tests.support.histories import closed, reset
from tests.support.markers import KINDS, RULES, Marked, settings_of
from tests.support.shop import REFUND
from tests.support.stack import eventually
from tests.support.visitor import Visitor, words

CONTENT = {"arguments", "question", "context", "facts", "reason", "digest", "proposed_digest"}


async def exported(cli):
    return [json.loads(line) for line in (await cli("audit", "export")).out.splitlines()]


def who_and_when(records):
    def votes(record):
        return [(each["by"], each["action"], each["at"]) for each in record["decisions"]]

    changing = CONTENT | {"decisions", "revisions", "erased_at", "seal", "end"}
    calls = [record for record in records if "call_id" in record]
    return [({k: v for k, v in r.items() if k not in changing}, votes(r)) for r in calls]


async def test_content_goes_from_every_table_and_who_decided_stays(
    sayso, database_url, cli, monkeypatch
):
    marked = Marked()
    stack = await sayso(marked.agent, rules=RULES, database_url=database_url)
    settings_of(stack, monkeypatch)
    run = await marked.finish(stack, await marked.start(stack))
    outside = await marked.external(stack)
    assert set().union(*marked.in_tables(stack.ledger).values()) == KINDS
    before = await exported(cli)

    said = (await cli("erase", run, outside)).out
    assert f"Erased the run {run}, with 1 run below it." in said
    assert marked.in_tables(stack.ledger) == {}
    if database_url.startswith("sqlite"):
        assert marked.in_files(stack.settings.data_dir.parent, "ledger.db*") == set()
    after = await exported(cli)
    assert who_and_when(after) == who_and_when(before)
    assert after[0]["decisions"][0]["by"] == "ben" and after[0]["erased_at"]
    assert {after[0][name] for name in CONTENT} == {None}
    assert "6 calls (6 erased)" in (await cli("audit", "verify")).out
    assert "erased already" in (await cli("erase", run)).out

    (budget,) = (await stack.read("/v1/budgets"))["items"]
    assert (budget["used"], budget["by"]) == (1, None)
    # Without its condition the grant would allow every payment.
    assert (await stack.read("/v1/grants"))["items"] == []
    ana = await Visitor(stack).sign_in()
    asked = (await stack.read("/v1/requests"))["items"]
    for path in (f"/runs/{run}", *(f"/requests/{each['id']}" for each in asked)):
        assert "Its content was erased" in words(await ana.http.get(path))
    for path in ("/runs", "/?status=settled", "/overview", "/grants"):
        assert (await ana.http.get(path)).status_code == 200
    assert await stack.ledger.precedents.latest() == []
    assert [each async for each in stack.ledger.calls.past()] == []


async def test_nothing_runs_again_after_erasure(sayso, cli, monkeypatch):
    marked = Marked()
    stack = await sayso(marked.agent, rules=RULES)
    settings_of(stack, monkeypatch)
    run = await marked.finish(stack, await marked.start(stack))
    outside = await marked.external(stack)
    first = (await stack.temporal.get_workflow_handle(run).describe()).run_id
    (paying,) = (await stack.read("/v1/requests", run_id=run, tool="pay"))["items"]
    await cli("erase", run, outside)

    same_start = {"agent": "clerk", "input": marked.input, "context": {"tenant": marked.context}}
    for refused in (
        await stack.post("/v1/runs", id=run, **same_start),
        await stack.post("/v1/runs", continues=run, input="Again."),
        await stack.get(f"/v1/runs/{run}/messages"),
        await stack.post(f"/v1/runs/{run}/messages", text=marked.message),
        await stack.approve(paying, "ben", decision_id=paying["decisions"][0]["id"]),
        await stack.post("/v1/requests", "backend", **marked.body(outside)),
        await stack.post(f"/v1/requests/{outside}/claim", "backend"),
        await stack.post(f"/v1/requests/{outside}/outcome", "backend", result=marked.report),
    ):
        assert (refused.status_code, refused.json()["code"]) == (409, "erased"), refused.url

    # To its start, to the opening of its request, to the wait, and to just after the approval.
    for point in (
        EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED,
        EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED,
        EventType.EVENT_TYPE_TIMER_STARTED,
        EventType.EVENT_TYPE_TIMER_CANCELED,
    ):
        await reset(stack, run, before=point, execution=first)
        await closed(stack, run)
    queue = stack.settings.task_queue
    await stack.temporal.start_workflow(RUN_WORKFLOW, same_start, id=run, task_queue=queue)
    await closed(stack, run)

    assert marked.paid == [marked.edit]
    assert marked.in_tables(stack.ledger) == {}
    assert (await stack.ended(run))["erased_at"]


async def test_what_is_open_or_still_needed_is_refused_whole(sayso, shop, cli, monkeypatch):
    stack = await sayso(shop.agent(REFUND))
    settings_of(stack, monkeypatch)

    async def refusal(*ids):
        return (await cli("erase", *ids, status=1)).err

    request = await stack.pending(run := await stack.start())
    twin = await stack.pending(await stack.start())
    stored = [await stack.ledger.requests.get(each["id"]) for each in (request, twin)]
    assert stored[0].subject == stored[1].subject
    assert f"The run {run} is open, so it was not erased" in await refusal(run)
    assert f"is part of the run {run}" in await refusal(request["id"])
    outside = (await stack.post("/v1/requests", "backend", agent="a", tool="pay")).json()
    assert "Withdraw or reject it" in await refusal(outside["id"])
    await stack.approve(outside)
    await stack.request(outside, wait=30)
    assert "yet to be claimed" in await refusal(outside["id"])

    await stack.approve(request)
    await stack.ended(run)
    assert "There is no run or request 'typo'" in await refusal(run, "typo")
    await stack.ended(later := await stack.start("And?", continues=run))
    assert f"was followed up in {later}" in await refusal(run)
    assert (await stack.ended(run))["input"] == "Go."
    await cli("erase", run, later)

    # Another run had the very same call, and keeps its own copy.
    await stack.approve(twin)
    await stack.ended(twin["run_id"])
    assert shop.refunds == [300, 300]


async def test_a_tool_that_reports_after_erasure_leaves_its_outcome_and_no_content(sayso, shop):
    marked, started, release = Marked(), [], []

    @tool(requires_approval=False)
    async def slow() -> str:
        started.append(True)
        await eventually(lambda: release, 60)
        return marked.result

    stack = await sayso(shop.agent(call("slow"), tools=[slow]))
    run = await stack.start()
    await eventually(lambda: started)
    await stack.temporal.get_workflow_handle(run).terminate()
    await stack.ledger.orphans.abandon(run, "cancelled", "terminated")
    await stack.ledger.erasure.erase(run, "sayso erase")
    release.append(True)

    def outcome():
        with stack.ledger.db.reading() as tx:
            return tx.first(sa.select(schema.calls.c.status)).status

    await eventually(lambda: outcome() == "succeeded")
    assert marked.in_tables(stack.ledger) == {}


async def test_retention_erases_what_ended_long_enough_ago(sayso, shop, database_url, monkeypatch):
    monkeypatch.setattr(housekeeping, "FIRST_PASS_SECONDS", 0.05)
    monkeypatch.setattr(housekeeping, "PASS_SECONDS", 0.05)
    rules = [{"tool": "look", "effect": "allow"}]
    stack = await sayso(shop.agent(REFUND), database_url=database_url, rules=rules, retention="1y")
    waiting = await stack.start()
    await stack.approve(await stack.pending(run := await stack.start()))
    await stack.ended(run)
    await stack.ended(later := await stack.start("And?", continues=run))
    plain = (await stack.post("/v1/requests", "backend", agent="a", tool="look", claim=True)).json()
    await stack.post(f"/v1/requests/{plain['id']}/outcome", "backend", result="Seen.")
    await stack.ledger.values.put("lost", "The input of a start that never reached Temporal.")

    async def erased():
        listed = [await stack.read(f"/v1/{kind}") for kind in ("runs", "requests")]
        return {
            e["id"]
            for page in listed
            for e in page["items"]
            if e["erased_at"] and not e.get("run_id")
        }

    now = datetime.now(UTC)
    assert await retention.erase_ended_before(stack.ledger, now - timedelta(hours=1)) == 0

    async def two_years_on():
        return now + timedelta(days=732)

    def owners():
        with stack.ledger.db.reading() as tx:
            return set(tx.execute(sa.select(schema.values.c.owner)).scalars())

    stack.worker_runtime.now = two_years_on
    await eventually(lambda: "lost" not in owners())
    assert await erased() == {run, later, plain["id"]}
    assert "by retention" in (await stack.event(run, "run.erased"))["summary"]
    await stack.approve(await stack.pending(waiting))
    await stack.ended(waiting)
    assert shop.refunds == [300, 300]


@pytest.mark.parametrize("before", [{}, {"retention": "90d"}])
async def test_a_shorter_retention_is_announced_and_waits_a_day(sayso, caplog, before):
    stack, day = await sayso(**before), 86400
    began = await retention.settle(stack.worker_runtime)
    assert began == (90 * day if before else None)

    async def in_force(hours):
        async def now():
            return datetime.now(UTC) + timedelta(hours=hours)

        stack.worker_runtime.now = now
        await stack.worker_runtime.processes.refresh()
        return await retention.settle(stack.worker_runtime)

    await stack.stop_worker()
    stack.config["retention"] = "9d"
    await stack.start_worker()
    assert [await in_force(hours) for hours in (0, 48)] == [began, began]  # The API has the old.
    assert await stack.ledger.changes.latest(9) == []

    await stack.deploy()
    assert [await in_force(hours) for hours in (0, 23, 25)] == [began, began, 9 * day]
    (event,) = await stack.ledger.changes.latest(9)
    assert "over 9d ago will be erased" in event.summary and event.summary in caplog.text
    await stack.deploy(retention="1y")
    assert await in_force(0) == 366 * day


async def test_retention_leaves_nothing_in_a_sqlite_file(sayso, monkeypatch):
    monkeypatch.setattr(housekeeping, "FIRST_PASS_SECONDS", 0.05)
    monkeypatch.setattr(housekeeping, "PASS_SECONDS", 0.05)
    marked = Marked()
    stack = await sayso(marked.agent, rules=RULES, retention="1y")
    await marked.external(stack)
    assert marked.in_files(stack.settings.data_dir, "ledger.db*")

    async def two_years_on():
        return datetime.now(UTC) + timedelta(days=732)

    stack.worker_runtime.now = two_years_on
    await eventually(lambda: not marked.in_files(stack.settings.data_dir, "ledger.db*"), 15)


async def test_erasure_is_no_way_to_hide_tampering(sayso, shop, cli, monkeypatch, caplog):
    stack = await sayso(shop.agent(REFUND))
    settings_of(stack, monkeypatch)
    stack.is_tampered = True
    request = await stack.pending(run := await stack.start())
    await stack.approve(request, comment="Under protest.")
    ended = datetime.fromisoformat((await stack.ended(run))["ended_at"])

    for end, state in ((ended - timedelta(days=9), "protest"), (ended, "no protest")):
        with stack.ledger.db.writing() as tx:
            tx.update(schema.runs, run, ended_at=end)
            tx.execute(sa.text(f"UPDATE requests SET state = replace(state, 'protest', '{state}')"))
        assert await retention.erase_ended_before(stack.ledger, end + timedelta(days=1)) == 0
    assert "its outcome was changed" in caplog.text and "its decision 1" in caplog.text

    assert "its decision 1" in (await cli("erase", run)).err
    assert stack.faults() == [f"call {request['call_id']}: it had faults when it was erased."]


@pytest.mark.parametrize(("written", "days"), [("90d", 90), ("7 years", 2562), ("1y 2w", 380)])
def test_retention_takes_years(written, days):
    assert config_from({"retention": written}).retention == days * 86400


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("6m", "months or minutes"),
        (90, "its unit"),
        (None, "its unit"),
        ("6 months", "its unit"),
        ("0d", "above zero"),
    ],
)
def test_a_retention_that_could_be_meant_otherwise_is_refused(written, cause):
    with pytest.raises(ConfigError, match=cause):
        config_from({"retention": written})


async def test_values_of_a_released_ledger_go_once_all_of_its_time_has_ended(
    database_url, cli, monkeypatch
):
    restore(DUMPS[0], database_url)
    monkeypatch.setenv("SAYSO_DATABASE_URL", database_url)
    assert "without saying whose" in (await cli("erase", "grant", status=1)).err
    with closing(Ledger(database_url)) as ledger:
        (waiting,) = (await ledger.requests.list(run_id="waiting-edited")).items
        assert (await ledger.values.subject(waiting.subject)).call.arguments["amount"] == 120
        for id in await ledger.orphans.open_workflows("", 99):
            await ledger.migrate()
            await ledger.orphans.abandon(id, "cancelled", "over")
        await ledger.external.close_abandoned(datetime.now(UTC) + timedelta(days=9))
        await retention.erase_ended_before(ledger, datetime.now(UTC))
        with ledger.db.reading() as tx:
            bodies = tx.execute(sa.select(schema.values.c.body)).scalars().all()
    assert bodies and {body["call"] for body in bodies} == {None}
    assert "Intact" in (await cli("audit", "verify")).out


async def test_expired_links_are_deleted_even_with_no_retention(sayso, monkeypatch):
    monkeypatch.setattr(housekeeping, "FIRST_PASS_SECONDS", 0.05)
    monkeypatch.setattr(housekeeping, "PASS_SECONDS", 0.05)
    ledger = (await sayso()).ledger
    for purpose, lasts in (("session", 600), ("sign-in", -1)):
        await ledger.links.create(purpose, {"name": "ana"}, lasts)

    def purposes():
        with ledger.db.reading() as tx:
            return [row.purpose for row in tx.execute(schema.links.select())]

    await eventually(lambda: purposes() == ["session"], 10)
