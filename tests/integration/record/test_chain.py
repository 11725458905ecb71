import asyncio
import json
import subprocess
from base64 import b64decode
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from hashlib import sha256

import pytest
import sqlalchemy as sa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from sayso.agents.scripted import call
from sayso.core.errors import Unreadable
from sayso.core.requests.state import RequestState
from sayso.core.runs import timeline
from sayso.ledger import Ledger
from sayso.ledger.audit import backfill, chain, entries
from sayso.ledger.db import schema
from sayso.ledger.db.crypto_keys import SigningKey, new_key
from sayso.ledger.maintenance.processes import Process
from tests.replay.test_ledgers import DUMPS, restore
from tests.support.markers import RULES, Marked, settings_of
from tests.support.processes import SAYSO, environment
from tests.support.shop import REFUND

KEY = new_key()
PUBLIC = SigningKey(KEY).public.text
PAY = "(SELECT id FROM calls WHERE tool = 'pay' AND run_id IS NOT NULL)"
OTHER_VOTER = """UPDATE requests SET state = replace(state, '"by":"ben"', '"by":"dee"')"""
LONG_AGO = "'2020-01-01 00:00:00.000000'"
# Each statement, with what `verify` must say of it.
TAMPERING = [
    ("UPDATE runs SET started_by = 'dee'", "run {run}: its start was changed"),
    (f"UPDATE runs SET ended_at = {LONG_AGO}", "run {run}: its outcome was changed"),
    ("DELETE FROM runs WHERE parent_id IS NULL", "run {run}: it was removed"),
    (f"UPDATE calls SET status = 'failed' WHERE id = {PAY}", "{call}: its outcome was changed"),
    (f"UPDATE calls SET created_at = {LONG_AGO}", "{call}: its proposal was changed"),
    ("UPDATE calls SET subject = proposed", "{call}: its assessment was changed"),
    ("UPDATE calls SET erased_at = created_at", "{call}: its erasure is not in the chain"),
    (f"UPDATE calls SET id = 'forged' WHERE id = {PAY}", "call forged: it is not in the chain"),
    (f"DELETE FROM calls WHERE id = {PAY}", "{call}: it was removed"),
    (OTHER_VOTER, "{call}: its decision 1 on {request} was changed"),
    ("UPDATE requests SET state = replace(state, 'comment\",', 'x\",')", "{call}: its decision 1"),
    ("UPDATE requests SET revisions = '[]'", "{call}: its revision 2 on {request} was removed"),
    ("UPDATE requests SET status = 'rejected'", "{call}: its request {request} was changed"),
    ("UPDATE requests SET state = 'junk'", "{call}: one of its rows cannot be read"),
    (f"DELETE FROM requests WHERE call_id = {PAY}", "{call}: its request {request} was removed"),
    ("DELETE FROM requests WHERE run_id IS NULL", ": its request was removed"),
    (f"UPDATE executions SET claimed_at = {LONG_AGO}", "{call}: its execution exec_"),
    (f"DELETE FROM executions WHERE call_id = {PAY}", "{call}: its execution exec_"),
    ("UPDATE large_values SET body = replace(body, '-edit', '-x')", "{call}: its assessment was"),
    ("UPDATE large_values SET body = replace(body, '-secret', '-x')", "{call}: its proposal was"),
    ("DELETE FROM large_values", "{call}: its arguments were removed"),
    ("UPDATE events SET summary = '\"x\"'", ": its entry was changed"),
    ("DELETE FROM events WHERE kind = 'person.back'", ": it was removed"),
    ("UPDATE chain SET facts = 'x' WHERE number = 4", "link 4 ("),
    ("UPDATE chain SET number = 1000 WHERE number = 4", "from 4 on, were removed"),
    ("UPDATE chain SET salt = NULL", "{call}: its assessment was changed"),
    ("DELETE FROM chain WHERE number = 4", "from 4 on, were removed"),
    ("DELETE FROM chain WHERE number = (SELECT max(number) FROM chain)", "not in the chain"),
    ("DELETE FROM chain", "its beginning was removed"),
]


@contextmanager
def tampered(stack, statement):
    """Run a statement, and afterwards put its table back as it was."""
    table = schema.metadata.tables[statement.split()[2 if statement.startswith("DELETE") else 1]]
    with stack.ledger.db.writing() as tx:
        rows = [dict(row) for row in tx.execute(table.select()).mappings()]
        assert tx.connection.exec_driver_sql(statement).rowcount
    yield
    with stack.ledger.db.writing() as tx:
        tx.execute(table.delete())
        tx.execute(table.insert(), rows)


def rewrite_chain(stack):
    """Do as someone would who has the ledger and Sayso's source: make all the links again."""
    with stack.ledger.db.writing() as tx:
        tx.execute(schema.chain.delete())
        tx.execute(schema.versions.insert().values(id="intake", version=0))
    with closing(Ledger(stack.settings.ledger_url)) as theirs:
        theirs.db.digest_key = stack.ledger.db.digest_key
        backfill.link_records(theirs.db)


async def approved(sayso, shop, monkeypatch, runs=1, **settings):
    stack = await sayso(shop.agent(REFUND), settings=settings)
    settings_of(stack, monkeypatch)
    for _ in range(runs):
        await stack.approve(await stack.pending(run := await stack.start()), "ben")
        await stack.ended(run)
    return stack


async def test_a_changed_or_deleted_row_of_each_table_is_named(
    sayso, database_url, cli, monkeypatch
):
    marked = Marked()
    stack = await sayso(marked.agent, rules=RULES, database_url=database_url)
    settings_of(stack, monkeypatch)
    run = await marked.finish(stack, await marked.start(stack))
    await marked.external(stack)
    await stack.ledger.events.add(timeline.came_back("ben"), None)
    (request,) = (await stack.read("/v1/requests", run_id=run, tool="pay"))["items"]
    await stack.stop_worker()
    assert "Intact: 6 calls, 2 runs and 1 change" in (await cli("audit", "verify")).out

    names = {"run": run, "call": f"call {request['call_id']}", "request": request["id"]}
    for statement, said in TAMPERING:
        with tampered(stack, statement):
            assert said.format(**names) in "\n".join(stack.faults()), statement
    assert stack.faults() == []

    with tampered(stack, OTHER_VOTER):
        exported = await cli("audit", "export", "--person", "ben", status=1)
        first = json.loads(exported.out.splitlines()[0])
        assert first["faults"] == [
            f"{names['call']}: its decision 1 on {request['id']} was changed."
        ]
        assert first["faults"][0] in exported.err
    with tampered(stack, "UPDATE events SET summary = '\"x\"'"):
        assert "its entry was changed" in (await cli("audit", "changes", status=1)).err


async def test_a_later_write_does_not_vouch_for_an_earlier_change(sayso, shop):
    two = {"tool": "refund", "effect": "ask", "quorum": 2}
    stack = await sayso(shop.agent(REFUND), rules=[two])
    await stack.approve(request := await stack.pending(run := await stack.start()), "ben")
    with stack.ledger.db.writing() as tx:
        tx.execute(sa.text("UPDATE runs SET started_by = 'dee'"))
        tx.execute(sa.text("UPDATE calls SET agent = 'other'"))
    await stack.approve(request, "cy")
    await stack.ended(run)
    await stack.deploy()
    stack.is_tampered = True
    assert stack.faults() == [
        f"run {run}: its start was changed.",
        f"call {request['call_id']}: its proposal was changed.",
    ]


async def test_only_a_checkpoint_shows_an_unsigned_chain_rewritten_whole(
    sayso, shop, cli, monkeypatch, tmp_path
):
    stack = await approved(sayso, shop, monkeypatch)
    point = (await cli("audit", "checkpoint")).out
    (tmp_path / "points").write_text(f"\ufeff{point}\n{point}".replace("\n", "\r\n"))
    check = "audit", "verify", "--checkpoint", "points"
    assert "It holds the checkpoint" in (await cli(*check)).out

    with stack.ledger.db.writing() as tx:
        tx.connection.exec_driver_sql(OTHER_VOTER)
        forged = RequestState.model_validate_json(tx.first(sa.select(schema.requests)).state)
        tx.link(*entries.of_request(forged))
    assert "was added to match" in (await cli("audit", "verify", status=1)).err
    rewrite_chain(stack)
    assert "Only a key or a checkpoint" in (await cli("audit", "verify")).out
    assert "checkpoint of" in (await cli(*check, status=1)).err

    for text, cause in ((point[:50], "Line 1 of points is not a whole"), ("", "is empty")):
        (tmp_path / "points").write_text(text)
        assert cause in (await cli(*check, status=1)).err


async def test_a_signed_chain_cannot_be_added_to_or_rewritten_without_the_key(
    sayso, shop, cli, monkeypatch
):
    stack = await approved(sayso, shop, monkeypatch)
    stack.use(signing_key=KEY)
    await stack.deploy()
    await stack.approve(await stack.pending(run := await stack.start()), "ben")
    await stack.ended(run)
    assert "No signature was checked" in (await cli("audit", "verify")).out
    check = "audit", "verify", "--public-key", PUBLIC
    assert f"Signed with {SigningKey(KEY).public.id} since" in (await cli(*check)).out
    other = SigningKey(new_key()).public.text
    assert "unknown key" in (await cli("audit", "verify", "--public-key", other, status=1)).err

    assert "SAYSO_SIGNING_KEY is not set" in (await cli("erase", run, status=1)).err
    assert (await stack.ended(run))["erased_at"] is None
    await stack.stop_worker()
    stack.use(signing_key=None)
    with pytest.raises(Unreadable, match="audit chain is signed"):
        await stack.start_worker()

    with tampered(stack, "UPDATE chain SET signature = 'AAAA'"):
        assert "its signature is false" in (await cli(*check, status=1)).err
    with monkeypatch.context() as patch, closing(Ledger(stack.settings.ledger_url)) as theirs:
        patch.setattr(chain, "require_signing", lambda last, key: None)
        await theirs.migrate()
        await theirs.events.add(timeline.came_back("dee"), None)
    assert "it is not signed" in (await cli(*check, status=1)).err
    rewrite_chain(stack)
    assert "no link is signed" in (await cli(*check, status=1)).err


async def test_a_signed_export_is_checked_with_the_public_key_alone(
    sayso, shop, cli, monkeypatch, tmp_path
):
    stack = await approved(sayso, shop, monkeypatch, runs=3, signing_key=KEY)
    assert (await cli("keys", "public")).out.strip() == PUBLIC
    a, b, c, end = (await cli("audit", "export", "--agent", "support")).out.splitlines()
    elsewhere = (await cli("audit", "export")).out.splitlines()[1]
    with tampered(stack, "DELETE FROM calls"):
        of_a_bad_ledger = (await cli("audit", "export", status=1)).out.splitlines()
    monkeypatch.delenv("SAYSO_SIGNING_KEY")
    unsigned = (await cli("audit", "export")).out.splitlines()
    monkeypatch.setenv("SAYSO_DATABASE_URL", "nowhere")

    async def check(*lines, status=1, key=PUBLIC, encoding="utf-8", gap="\n"):
        (tmp_path / "export").write_text(gap.join(lines), encoding)
        said = await cli("audit", "verify", "export", "--public-key", key, status=status)
        return said.out + said.err

    assert "Intact: 3 records" in await check(a, b, c, end, status=0)
    assert "--agent support" in await check(
        a, b, c, end, "", status=0, encoding="utf-8-sig", gap="\r\n"
    )
    # As the manual tells an auditor to, without Sayso.
    seal = (record := json.loads(a)).pop("seal")
    signature = b64decode(seal.pop("signature"))
    digest = sha256(json.dumps([record, seal], sort_keys=True, separators=(",", ":")).encode())
    public = Ed25519PublicKey.from_public_bytes(b64decode(PUBLIC))
    public.verify(signature, f"sayso export\n{digest.hexdigest()}".encode())
    named = f"line 2 (call {json.loads(b)['call_id']})"
    changed = await check(a, b.replace('"ben"', '"dee"'), c, end)
    assert f"{named}: it was changed" in changed and "1 fault." in changed
    assert "1 record removed, before record 3" in await check(a, c, end)
    assert "it was moved, and belongs at line 1" in await check(b, a, c, end)
    assert "it is a copy of record 2" in await check(a, b, b, c, end)
    assert "from another export" in await check(a, elsewhere, c, end)
    assert "cut short: its last line is missing, after record 3" in await check(a, b, c)
    assert "line 2: it is not a whole signed record" in await check(a, b[:99])
    assert "cut short" in await check()
    assert "The ledger had 3 faults" in await check(*of_a_bad_ledger)
    assert "is not a signed export" in await check(*unsigned)
    assert "is not UTF-8" in await check(a, b, c, end, encoding="utf-16")
    assert "not this one" in await check(a, b, c, end, key=SigningKey(new_key()).public.text)
    assert "Give --public-key" in (await cli("audit", "verify", "export", status=1)).err


async def test_a_released_ledger_enters_the_chain_once_its_processes_have_stopped(
    database_url, cli, monkeypatch, tmp_path
):
    restore(DUMPS[0], database_url)
    monkeypatch.setenv("SAYSO_DATABASE_URL", database_url)
    with closing(Ledger(database_url)) as ledger:
        old = Process(id="old", role="worker", host="h", pid=7, policy_version="", policy={})
        with ledger.db.writing() as tx:
            tx.insert_new(schema.processes, id="old", seen_at=tx.now, process=old.model_dump_json())
        for command in (["migrate"], ["audit", "verify"], ["audit", "export"]):
            assert "the worker 7 on h" in (await cli(*command, status=1)).err
        with ledger.db.writing() as tx:  # It writes no link.
            tx.execute(sa.text("UPDATE calls SET status = 'failed' WHERE status = 'succeeded'"))
        before = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
        await ledger.processes.retire("old")

        said = (await cli("audit", "verify")).out
        assert "What is older entered it then" in said
        assert said.partition("vouches from ")[2][:19] >= before
        with ledger.db.writing() as tx:  # It is never taken in again.
            tx.connection.exec_driver_sql(OTHER_VOTER)
            tx.execute(schema.versions.insert().values(id="intake", version=0))
        assert "its decision 1" in (await cli("audit", "verify", status=1)).err

        # The old worker was only frozen, and made that change. Accepting it spends the checkpoints.
        (tmp_path / "point").write_text((await cli("audit", "checkpoint")).out)
        assert "its decision 1" in (await cli("audit", "accept", "--yes")).err
        assert "Intact" in (await cli("audit", "verify")).out
        spent = await cli("audit", "verify", "--checkpoint", "point", status=1)
        assert "was accepted as it stood" in spent.err


async def test_any_text_is_exported_and_printed_under_any_locale(sayso, shop):
    stack = await sayso(shop.agent(call("refund", order_id="Müller-東京", amount=1)))
    request = await stack.pending(await stack.start())
    env = {"SAYSO_DATABASE_URL": stack.settings.ledger_url, "PYTHONIOENCODING": "latin-1"}
    env |= {"SAYSO_URL": stack.url, "SAYSO_TOKEN": await stack.token()}

    async def printed(*words):
        command = [*SAYSO, *words]
        return await asyncio.to_thread(subprocess.check_output, command, env=environment(env))

    exported = await printed("audit", "export", "--format", "csv")
    assert exported.startswith(b'\xef\xbb\xbf"at",') and "Müller-東京".encode() in exported
    shown = (await printed("show", request["id"])).decode("latin-1")
    assert "Müller-\\u6771\\u4eac" in shown and "\\u2502" not in shown


async def test_files_that_windows_saved_are_verified(sayso, shop, cli, monkeypatch, tmp_path):
    await approved(sayso, shop, monkeypatch, signing_key=KEY)
    export, point = [(await cli("audit", name)).out for name in ("export", "checkpoint")]
    (tmp_path / "export").write_text(export, "utf-8-sig", newline="\r\n")
    (tmp_path / "points").write_bytes(point.replace("\n", "\r\n").encode("utf-8-sig") * 2)
    assert "Intact" in (await cli("audit", "verify", "export")).out
    assert "Intact" in (await cli("audit", "verify", "--checkpoint", "points")).out
