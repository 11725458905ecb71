"""The ledger by itself, on SQLite, on PostgreSQL and through PgBouncer."""

import asyncio
from contextlib import closing
from datetime import UTC, datetime

import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from temporalio.client import WorkflowExecutionStatus

from sayso.core import ids
from sayso.core.calls import outcomes
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call, Terms, Verdict
from sayso.core.errors import ConfigError, Unavailable
from sayso.core.people.principals import Principal
from sayso.core.requests import machine
from sayso.core.requests.decisions import Approval, Rejection, Sent
from sayso.core.requests.state import MaskedSubject
from sayso.core.runs.run import Usage
from sayso.core.runs.turns import PlannedCall, Turn
from sayso.core.wire.activity_payloads import Position
from sayso.core.wire.steps import Done, Stop, Wait
from sayso.core.wire.workflow_inputs import RunInput
from sayso.ledger import Ledger
from sayso.ledger.calls.claims import Claimed, ClaimedByAnother
from sayso.ledger.calls.executions import Owner
from sayso.ledger.db import schema
from sayso.ledger.runs import runs
from sayso.ledger.runs.turns import NewTurn, TurnEntry
from sayso.runtime.abandoned import abandon
from tests.support.ledger_api import NO_GRANTS
from tests.support.servers import free_port

NOW = datetime(2030, 1, 1, tzinfo=UTC)
POSITION = Position(run_id="run", agent="a")


def owner(name):
    return Owner("worker", "execution", str(name))


@pytest.fixture
async def ledgers(ledger_url):
    """Six connections to one empty database, as six processes would have."""
    opened = [Ledger(ledger_url) for _ in range(6)]
    yield opened
    for ledger in opened:
        ledger.close()


@pytest.fixture
async def ledger(ledgers):
    await ledgers[0].migrate()
    return ledgers[0]


async def open_request(ledger, id="r1", timeout=60, **shown):
    subject = Subject(shown=MaskedSubject(agent="a", tool="pay", **shown))
    about = {"id": id, "run_id": None, "call_id": ids.external_call_id(id), "kind": "approval"}
    terms = [Terms(name="any", timeout=timeout)]
    state = machine.open_request(terms, NOW, subject=subject.ref, **about)
    await ledger.external.open(state, subject, "backend", NO_GRANTS)
    return state


async def propose(ledger, effect="allow"):
    """Store a run's first turn, with one call. Return the call, if it is ready for its tool."""
    await ledger.runs.create("run", RunInput(agent="a"))
    terms = (Terms(name="any", timeout=60),) if effect == "ask" else ()
    verdict = Verdict(effect=effect, reason="", policy_version="1", terms=terms)
    call = Call(agent="a", tool="pay", arguments={})
    subject = Subject(shown=MaskedSubject(agent="a", tool="pay")).with_call(call, verdict)
    turn = Turn(calls=(PlannedCall(id="c", summary="pay()", plan=effect),))
    new = NewTurn(turn, TurnEntry("[]", []), Usage(), "", [(subject, None)], [])
    await ledger.turns.add(POSITION, 0, new, NO_GRANTS)
    return await ledger.claims.job(POSITION, "c", NO_GRANTS)


async def decide(ledger, name, body):
    def judge(state, sent):
        decision = sent.decision()
        refusal = machine.check(state, decision, sent.voter)
        return refusal or machine.decide(state, decision, sent.voter)

    sent = Sent.of(ids.request_id("c", "approval"), Principal(name=name), body, "api", "key")
    return await ledger.decisions.commit(sent, judge)


async def test_the_migrations_build_the_schema_that_the_code_uses(ledger):
    with ledger.db.reading() as tx:
        context = MigrationContext.configure(tx.connection, opts={"version_table": "sayso_version"})
        # The trigram indexes are PostgreSQL's alone. The search tests see that they are used.
        found = compare_metadata(context, schema.metadata)
        assert [each for each in found if not each[1].name.endswith("_by_text")] == []


async def test_processes_that_start_at_once_migrate_once(ledgers):
    results = await asyncio.gather(*(ledger.migrate() for ledger in ledgers))
    assert [before for before, _ in results].count(None) == 1


async def test_a_ledger_newer_than_the_code_is_refused_untouched(ledger):
    with ledger.db.writing() as tx:
        tx.execute(sa.text("UPDATE sayso_version SET version_num = '9999'"))
    with pytest.raises(ConfigError, match=r"schema 9999.*Upgrade Sayso"):
        await ledger.migrate()
    with ledger.db.reading() as tx:
        assert tx.execute(sa.text("SELECT version_num FROM sayso_version")).scalar() == "9999"


async def test_one_of_many_claimants_gets_an_execution(ledger, ledgers):
    job = await propose(ledger)
    claims = await asyncio.gather(
        *(other.claims.claim(job, owner(n)) for n, other in enumerate(ledgers))
    )
    assert sum(isinstance(claim, Claimed) for claim in claims) == 1


async def test_a_refusal_does_not_hide_an_execution_that_may_have_run(ledger):
    job = await propose(ledger)
    await ledger.claims.claim(job, owner("first"))
    claim = await ledger.claims.claim(job, owner("second"), refusal=outcomes.denied("No"))
    assert isinstance(claim, ClaimedByAnother)


async def test_a_call_is_not_ready_until_the_ledger_holds_its_request_as_approved(ledger):
    assert await propose(ledger, "ask") is None
    assert isinstance((await ledger.steps.of_call(POSITION, "c", NO_GRANTS)).step, Wait)
    await decide(ledger, "ana", Approval(decision_id="d"))
    assert (await ledger.claims.job(POSITION, "c", NO_GRANTS)).approval.settled_by == "ana"


async def test_no_claim_follows_a_cancel(ledger):
    job = await propose(ledger)
    await ledger.stopping.cancel("run", "cancelled by ana")
    assert (await ledger.claims.claim(job, owner("me"))).step == Stop()
    assert "call.started" not in [event.kind for event in await ledger.events.list()]


async def test_the_first_result_stands(ledger):
    job = await propose(ledger)
    await ledger.claims.claim(job, owner("first"))
    for text in ("one", "two"):
        stored = await ledger.claims.finish(job, outcomes.Result(outcomes.succeeded(text)))
    assert stored.step == Done(status="succeeded", result="one")


async def test_one_of_many_decisions_settles_a_request_and_sends_one_signal(ledger, ledgers):
    await propose(ledger, "ask")
    bodies = [Approval(decision_id="d"), Rejection(decision_id="d")] * 3
    deciding = (decide(each, f"p{n}", bodies[n]) for n, each in enumerate(ledgers))
    (winner,) = [
        each.receipt for each in await asyncio.gather(*deciding) if not each.receipt.refusal
    ]
    settled = [e for e in await ledger.events.list() if e.kind.startswith("request.")][1:]
    assert [event.data["by"] for event in settled] == [winner.by]
    with ledger.db.reading() as tx:
        (item,) = tx.execute(sa.select(schema.outbox.c.item)).scalars()
    assert f'"name":"{winner.action}"' in item


async def test_awkward_text_comes_back_exactly_and_is_searched_literally(ledger):
    text = "NUL \0, 100%_\\ and ÄÖ 🙂"
    await open_request(ledger, arguments={"text": text})
    await open_request(ledger, "r2", arguments={"text": "100 plain"})
    run = await ledger.runs.create("run", RunInput(agent="a", input=text))
    assert (run.input, (await ledger.requests.get("r1")).arguments) == (text, {"text": text})
    for q, found in {
        "100%": ["r1"],
        "äö": ["r1"],
        "100 PLAIN": ["r2"],
        "\0": ["r1"],
        "0_": [],
    }.items():
        assert [request.id for request in (await ledger.requests.list(q=q)).items] == found


async def test_pages_of_pending_requests_come_soonest_deadline_first(ledger):
    for number, timeout in enumerate([30, 10, 20, 10, 10]):
        await open_request(ledger, f"r{number}", timeout)
    ids, cursor = [], None
    for _ in range(3):
        page = await ledger.requests.list(status="pending", limit=2, cursor=cursor)
        ids, cursor = ids + [request.id for request in page.items], page.next_cursor
    assert (ids, cursor) == (["r1", "r3", "r4", "r2", "r0"], None)


async def test_a_token_is_stored_only_as_a_hash(ledger):
    secret = await ledger.tokens.create("ana")
    with ledger.db.reading() as tx:
        assert secret not in str(tx.execute(sa.select(schema.tokens)).all())
    assert (await ledger.tokens.find(secret)).name == "ana"
    assert await ledger.tokens.revoke("ana") == 1
    assert await ledger.tokens.find(secret) is None


async def test_look_ups_that_share_a_query_each_get_their_own_answer(ledger, monkeypatch):
    monkeypatch.setattr("sayso.ledger.db.batching._MOST_KEYS", 2)
    secrets = [await ledger.tokens.create(name) for name in ("gone", "ana", "ben", "cy")]
    await ledger.tokens.revoke("ben")
    impatient, *asking = (asyncio.create_task(ledger.tokens.find(s)) for s in [*secrets, "\0"])
    await asyncio.sleep(0)
    impatient.cancel()
    found = await asyncio.gather(*asking)
    assert [token and token.name for token in found] == ["ana", None, "cy", None]


async def test_a_link_serves_only_its_purpose_and_only_while_it_lasts(ledger):
    links = ledger.links
    good, old = await links.create("session", {"a": 1}, 60), await links.create("session", {}, -1)
    asked = [("session", good), ("sign-in", good), ("session", old)]
    found = await asyncio.gather(*(links.find(*each) for each in asked))
    assert [link and link.data for link in found] == [{"a": 1}, None, None]
    assert [await links.spend(*each) for each in asked[::-1]] == [False, False, True]


async def test_many_processes_can_repeat_the_same_writes_at_once(ledger, ledgers):
    async def write(number, ledger):
        for turn in range(12):
            await ledger.runs.create(f"run-{number}-{turn}", RunInput(agent="a"))

    await asyncio.gather(*(write(*each) for each in enumerate(ledgers)))
    assert len(await ledger.events.list()) == 72


async def test_an_unreachable_ledger_is_named_without_its_password():
    ledger = Ledger(f"postgresql://app:hunter22@127.0.0.1:{free_port()}/sayso")
    with pytest.raises(Unavailable, match=r"ledger at .*127.0.0.1.* is unreachable") as raised:
        await ledger.migrate()
    assert "hunter22" not in str(raised.value)


async def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("Not a database. " * 100)
    with pytest.raises(ConfigError, match="cannot be used: file is not a database"):
        await Ledger(f"sqlite:///{path}").migrate()
    assert path.read_text() == "Not a database. " * 100


@pytest.mark.parametrize("url", ["nonsense", "mysql://db/x", "sqlite://"])
def test_an_address_that_cannot_hold_a_ledger_is_refused(url):
    with pytest.raises(ConfigError, match="SAYSO_DATABASE_URL"):
        Ledger(url)


@pytest.mark.parametrize("ledger_url", ["postgresql", "pgbouncer"], indirect=True)
async def test_a_process_frozen_in_a_transaction_does_not_hold_up_the_others(ledgers, monkeypatch):
    monkeypatch.setattr("sayso.ledger.db.postgres._IDLE_MILLISECONDS", 1000)
    frozen, other, *_ = ledgers
    await other.migrate()
    with pytest.raises(Unavailable), frozen.db.writing() as tx:
        runs.ensure(tx, "run", RunInput(agent="frozen"))
        assert (await other.runs.create("run", RunInput(agent="other"))).agent == "other"
    assert (await other.runs.get("run")).agent == "other"


def with_defaults(postgres, url, **settings):
    name = url.rpartition("/")[2]
    with psycopg.connect(postgres.new_database(), autocommit=True) as connection:
        for key, value in settings.items():
            connection.execute(f"ALTER DATABASE {name} SET {key} = '{value}'")
    return url


@pytest.mark.parametrize("server", ["postgres", "pgbouncer"])
@pytest.mark.parametrize(
    ("isolation", "commit", "kept"),
    [("repeatable read", "off", "on"), ("serializable", "remote_apply", "remote_apply")],
)
async def test_a_databases_own_defaults_change_nothing(
    request, postgres, server, isolation, commit, kept
):
    url = with_defaults(
        postgres,
        request.getfixturevalue(server).new_database(),
        default_transaction_isolation=isolation,
        synchronous_commit=commit,
        datestyle="SQL, DMY",
        timezone="Pacific/Kiritimati",
        client_encoding="LATIN1",
    )
    with closing(Ledger(url)) as ledger:
        await ledger.migrate()
        await asyncio.gather(*(open_request(ledger, f"r{n}", question="東京?") for n in range(16)))
        found = await ledger.requests.get("r0")
        assert (found.question, len(await ledger.events.list(request_id="r0"))) == ("東京?", 1)
        asking = sa.text("SELECT current_setting(:name)")
        with ledger.db.writing() as tx:
            assert tx.first(asking, name="synchronous_commit") == (kept,)
        with ledger.db.reading(5) as tx:
            assert tx.first(asking, name="transaction_isolation") == ("read committed",)


async def test_no_ledger_is_made_in_a_database_that_cannot_hold_all_text(postgres):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        name = f"{connection.info.dbname}_latin"
        connection.execute(f"CREATE DATABASE {name} ENCODING 'LATIN1' TEMPLATE template0")
    with closing(Ledger(f"{url}_latin")) as ledger, pytest.raises(ConfigError, match="LATIN1"):
        await ledger.migrate()


def test_held_writes_are_made_in_order_and_seen_by_the_next_read(ledger):
    def stored(tx, table):
        return sorted(map(tuple, tx.execute(sa.select(table))))

    odd = 'it\'s "100%s" \\ ?'
    with ledger.db.writing() as tx:
        tx.insert(schema.cursors, id=odd, event_id=1)
        tx.insert(schema.cursors, id="gone", event_id=2)
        for label in ("a\0", "b", "a\ufffd"):  # The first is stored as the last is.
            tx.write(schema.totals, "add", {"name": "n", "label": label, "detail": "", "total": 2})
        tx.update(schema.cursors, odd, event_id=3)
        tx.update(schema.cursors, odd, event_id=2**62)
        tx.insert_missing(schema.cursors, id=odd, event_id=4)
        assert stored(tx, schema.cursors) == [("gone", 2), (odd, 2**62)]
        tx.write(schema.cursors, "delete", {"id": "gone"})
        for event_id in (5, 6):
            tx.write(schema.cursors, "replace", {"id": "new", "event_id": event_id})
    with pytest.raises(ZeroDivisionError), ledger.db.writing() as tx:
        tx.insert(schema.cursors, id="undone", event_id=7)
        tx.update(schema.cursors, "new", event_id=1 // 0)

    with ledger.db.reading() as tx:
        assert stored(tx, schema.cursors) == [(odd, 2**62), ("new", 6)]
        assert stored(tx, schema.totals)[-2:] == [("n", "a\ufffd", "", 4), ("n", "b", "", 2)]


async def test_a_restored_request_whose_workflow_has_completed_may_have_had_its_call(ledger):
    state = await open_request(ledger)
    await abandon(ledger, state.workflow_id, WorkflowExecutionStatus.COMPLETED)
    request = await ledger.requests.get(state.id)
    assert (request.status, request.call_status) == ("cancelled", "unknown")
