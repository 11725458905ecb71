"""The inbox's lists and figures, on both databases."""

import asyncio
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
import sqlalchemy as sa

from sayso.core.calls import outcomes
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call, Terms, Verdict
from sayso.core.people.principals import Principal
from sayso.core.people.roster import Roster
from sayso.core.requests import machine
from sayso.core.requests.decisions import Decision
from sayso.core.requests.state import MaskedSubject
from sayso.core.wording.statements import CALL_LABELS
from sayso.ledger.access import visibility
from sayso.ledger.calls import calls
from sayso.ledger.queries import corpora, inbox, searching
from sayso.ledger.requests import pending_index
from sayso.ledger.requests.requests import VIEW, matching, view
from sayso.runtime.runtime import open_ledger
from sayso.runtime.settings import Settings
from tests.support.ledger_api import NO_GRANTS
from tests.support.stack import save_state

NOW = datetime(2030, 1, 1, tzinfo=UTC)
ANA = Principal(name="ana", groups=("support",), admin=True)
BEN = Principal(name="ben", groups=("finance",))
CY = Principal(name="cy", groups=("finance",))


@pytest.fixture
async def ledger(ledger_url):
    async with open_ledger(Settings(database_url=ledger_url)) as ledger:
        yield ledger


def rule(name="money", approvers=("finance",), timeout=86400, **terms):
    return Terms(name=name, approvers=approvers, timeout=timeout, **terms)


async def ask(ledger, id, *terms, age=0, **fields):
    call = Call(agent="support", tool="refund", arguments={"note": "a\0b"})
    verdict = Verdict(effect="ask", reason="", terms=terms)
    subject = Subject(shown=MaskedSubject(agent="support")).with_call(call, verdict)
    where = {"id": id, "run_id": None, "call_id": id, "kind": "approval", "subject": subject.ref}
    state = machine.open_request(terms, NOW - timedelta(seconds=age), **where, **fields)
    await ledger.external.open(state, subject, None, NO_GRANTS)
    return state


def vote(person, action="approve"):
    return Decision(id="d", action=action, by=person.name, via="api", at=NOW, comment="\0")


async def save(ledger, state):
    await asyncio.to_thread(save_state, ledger, state)


async def test_what_waits_for_me_is_what_i_can_still_vote_on(ledger, monkeypatch):
    monkeypatch.setattr(inbox, "_SPARE", 0)
    await ask(ledger, "anyone", rule(approvers=None, timeout=900))
    await ask(ledger, "overdue", rule(timeout=5), age=9)
    await ask(ledger, "bens-own", rule(self_approval=False, timeout=100), started_by="ben")
    two = await ask(ledger, "two-votes", rule(quorum=2, timeout=200))
    await save(ledger, machine.decide(two, vote(BEN), BEN))
    both = await ask(ledger, "two-rules", rule(), rule("care", ("support",), timeout=300))
    await save(ledger, machine.decide(both, vote(BEN), BEN))
    await ask(ledger, "last", rule())

    store = inbox.Inbox(ledger.db)
    for person, ids in [
        (ANA, ["two-rules", "anyone"]),
        (BEN, ["anyone", "last"]),
        (CY, ["bens-own", "two-votes", "anyone", "last"]),
    ]:
        pages = [await store.waiting(person, NOW, limit=1)]
        while cursor := pages[-1].next_cursor:
            pages.append(await store.waiting(person, NOW, limit=1, cursor=cursor))
        assert [page.items[0].id for page in pages] == ids
        assert await store.count(person, NOW, 99) == len(ids)
    assert await store.count(CY, NOW, 3) == 3
    assert [r.id for r in (await store.waiting(CY, NOW, q="TWO")).items] == ["two-votes"]
    assert await store.names(BEN) == ({"support"}, {"refund"})
    history = await store.history(await ledger.requests.get("two-votes"))
    assert [event.kind for event in history] == ["request.opened", "decision.accepted"]


async def test_the_figures_count_each_rule_and_only_what_the_viewer_sees(ledger):
    for id, action, age in [("a", "approve", 10), ("b", "approve", 20), ("c", "reject", 30)]:
        state = await ask(ledger, id, rule(), age=age)
        await save(ledger, machine.decide(state, vote(BEN, action), BEN))
    state = await ask(ledger, "edited-out-of-its-rule", rule(), age=40)
    await save(ledger, machine.edit(state, vote(BEN), BEN, state.subject, [], Roster()))
    state = await ask(ledger, "granted", rule())
    await save(ledger, machine.use_grant(state, vote(BEN).but(role="grant", rules=("money",))))
    state = await ask(ledger, "late", rule("care", ("support",), timeout=5), age=9)
    await save(ledger, machine.advance(state, NOW))
    await ask(ledger, "new", rule(), age=30)
    await ask(ledger, "old", rule("care", ("support",)), age=7200)

    figures, since = ledger.statistics, NOW - timedelta(days=1)
    assert await figures.pending_by_age(ANA, NOW, [60, 3600]) == [1, 0, 1]
    assert await figures.pending_by_age(CY, NOW, [60, 3600]) == [1, 0, 0]
    settled = await figures.settled(ANA, since)
    money = settled.rules["money"]
    assert money.outcomes == {"approved": 2, "rejected": 1, "edited": 1, "automatic": 1}
    assert (money.approval_rate, sorted(settled.waits)) == (0.5, [10, 20, 30, 40])
    assert (settled.rules["care"].outcomes, settled.expired) == ({"expired": 1}, 1)
    assert list((await figures.settled(CY, since)).rules) == ["money"]
    assert (await figures.settled(ANA, NOW + timedelta(seconds=1))).count == 0

    store = inbox.Inbox(ledger.db)
    assert [r.id for r in (await store.settled(CY, status="rejected")).items] == ["c"]
    assert (await store.settled(ANA)).items[-1].id == "late"


async def test_the_pending_list_follows_deadlines_approvers_and_owners(ledger):
    async def listed(viewer, **filters):
        pages = [await ledger.requests.list(viewer, status="pending", limit=2, **filters)]
        while cursor := pages[-1].next_cursor:
            more = {"limit": 2, "cursor": cursor, **filters}
            pages.append(await ledger.requests.list(viewer, status="pending", **more))
        return [request.id for page in pages for request in page.items]

    care = ("support",)
    await ask(ledger, "started", rule(approvers=care, timeout=500), started_by="ben")
    await ask(ledger, "named-twice", rule(approvers=("ben", "finance"), timeout=400))
    await ask(ledger, "anyone", rule(approvers=None, timeout=300))
    await ask(ledger, "not-bens", rule(approvers=care, timeout=1))
    both = await ask(ledger, "two-rules", rule(timeout=100), rule("care", care, timeout=900))
    late = [{"after": 10, "approvers": ["finance"]}]
    slow = await ask(ledger, "escalates", rule(approvers=care, timeout=200, escalate=late))
    assert await listed(BEN) == ["two-rules", "anyone", "named-twice", "started"]

    await save(ledger, machine.decide(both, vote(BEN), BEN))
    await save(ledger, slow := machine.advance(slow, NOW + timedelta(seconds=11)))
    assert await listed(BEN) == ["escalates", "anyone", "named-twice", "started", "two-rules"]
    assert await listed(BEN, q="two-rules") == ["two-rules"]

    await save(ledger, machine.cancel(slow.but(version=slow.version + 1), "gone", NOW))
    assert await listed(CY) == ["anyone", "named-twice", "two-rules"]
    assert await listed(Principal(name="finance", role="service")) == []


async def test_someone_who_is_rarely_asked_does_not_pay_for_the_requests_of_others(tmp_path):
    async def steps():
        """Of SQLite's machine, which unlike time are the same on every run."""
        counted = []
        with ledger.db.reading() as tx:
            driver = tx.connection.connection.driver_connection
            driver.set_progress_handler(lambda: counted.append(1), 1)
            found = pending_index.pending_page(tx, BEN, False, VIEW, matching(BEN), 50, None)
            driver.set_progress_handler(None, 1)
        assert [view(row).id for row in found] == ["bens"]
        return len(counted)

    async with open_ledger(Settings(data_dir=tmp_path)) as ledger:
        await ask(ledger, "bens", rule())
        alone = await steps()
        for number in range(100):
            await ask(ledger, f"other-{number}", rule(approvers=("support",), timeout=5))
        assert await steps() < alone * 1.5


async def settle_notes(ledger, **notes):
    """Settle a request for each id, with the note as its reviewer's comment."""
    for id, note in notes.items():
        state = await ask(ledger, id, rule(), age=30)
        await save(ledger, machine.decide(state, vote(BEN).but(comment=note), BEN))


@pytest.mark.parametrize("rare", [0, 1000])
async def test_a_search_finds_the_same_by_index_and_without(ledger, monkeypatch, rare):
    monkeypatch.setattr(searching, "_RARE", rare)
    monkeypatch.setattr(visibility, "_FEW", rare)
    await settle_notes(ledger, one="Up 100% on a_b", two="C:\\new Café 日本語", three="100 aXb")
    with ledger.db.writing() as tx:
        calls.close(tx, "three", outcomes.succeeded("Receipt R-77"))
    await ask(ledger, "café-pending", rule())
    wanted = {
        "100%": {"one"},
        "a_b": {"one"},
        "c:\\new": {"two"},
        "日本語": {"two"},
        "CAFE": {"two", "café-pending"},
        '"r-77" axb': {"three"},
        '"r-7"': set(),
        "100 0%": {"one"},
        CALL_LABELS["succeeded"]: {"three"},
    }
    for viewer in (ANA, BEN):
        found = {q: {r.id for r in (await ledger.requests.list(viewer, q=q)).items} for q in wanted}
        assert found == wanted
    assert (await ledger.inbox.settled(Principal(name="eve"), q="100")).items == []


async def test_postgresql_can_answer_a_search_from_its_indexes(postgres):
    async with open_ledger(Settings(database_url=postgres.new_database())) as ledger:
        with ledger.db.reading() as tx:
            tx.execute(sa.text("SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off"))
            tx.execute(sa.text("DROP INDEX requests_by_settlement"))
            text, asked = "", {"pattern": "%tea%", "most": 9}
            for among in (corpora.REQUESTS, corpora.runs_for(None)):
                text += str(tx.execute(sa.text(f"EXPLAIN {among.having.text}"), asked).all())
    assert [f"{of}_by_text" in text for of in ("requests", "calls", "runs")] == [True] * 3, text


async def test_a_role_that_may_not_add_pg_trgm_can_search_and_migrate_adds_the_indexes_later(
    postgres, caplog, cli, monkeypatch
):
    def search_indexes(url):
        with psycopg.connect(str(url)) as admin:
            query = "SELECT indexdef FROM pg_indexes WHERE indexname LIKE '%_by_text' ORDER BY 1"
            return admin.execute(query).fetchall()

    url = sa.make_url(postgres.new_database())
    with psycopg.connect(str(url), autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {url.database} LOGIN")
        admin.execute(f"GRANT CREATE ON SCHEMA public TO {url.database}")
    async with open_ledger(Settings(database_url=str(url.set(username=url.database)))) as ledger:
        await settle_notes(ledger, one="teapot", two="kettle")
        assert [each.id for each in (await ledger.inbox.settled(BEN, q="teap")).items] == ["one"]
    assert "pg_trgm cannot be used: permission denied" in caplog.text

    monkeypatch.setenv("SAYSO_DATABASE_URL", str(url.set(username=url.database)))
    assert "CREATE EXTENSION pg_trgm" in (await cli("migrate")).err
    assert search_indexes(url) == []
    with psycopg.connect(str(url), autocommit=True) as admin:
        admin.execute("CREATE EXTENSION pg_trgm")
    assert "Added the search indexes." in (await cli("migrate")).out
    assert "Added" not in (await cli("migrate")).out
    async with open_ledger(Settings(database_url=(usual := postgres.new_database()))):
        assert search_indexes(url) == search_indexes(usual) != []
