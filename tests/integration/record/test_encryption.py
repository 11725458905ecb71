import base64
import json
from contextlib import closing

import pytest
import sqlalchemy as sa

from sayso import Agent
from sayso.agents.scripted import call, scripted
from sayso.core.errors import Unreadable
from sayso.core.wire.workflow_inputs import RunInput
from sayso.ledger import Ledger
from sayso.ledger.db import schema
from sayso.ledger.db.crypto_keys import Keys, new_key
from sayso.ledger.maintenance.rotation import Rotation
from sayso.ledger.queries import searching
from tests.support.histories import closed
from tests.support.markers import KINDS, RULES, Marked, settings_of
from tests.support.shop import REFUND
from tests.support.stack import eventually

OLD, NEW = new_key(), new_key()
KEYED = {"encryption_keys": OLD}
UI = "http://127.0.0.1:8233"


async def test_with_a_key_no_marker_is_in_temporal_or_the_ledger(
    sayso, database_url, temporal_server
):
    marked = Marked()

    failing = Agent("failing", scripted(call("x", to=marked.argument)), max_steps=1)
    stack = await sayso(
        marked.agent, failing, rules=RULES, settings=KEYED, database_url=database_url
    )
    run = await marked.finish(stack, await marked.start(stack))
    await marked.external(stack)
    await stack.ended(failed := await stack.start(marked.input, agent="failing"), "failed")
    await closed(stack, failed)

    assert marked.in_tables(stack.ledger) == {}
    assert marked.in_files(temporal_server.folder, "temporal.db*") == set()
    history = (await stack.temporal.get_workflow_handle(failed).fetch_history()).to_json()
    assert "Encoded failure" in history and "max_steps" not in history
    # People still read all of it.
    seen = [await stack.events(run), await stack.read("/v1/requests"), await stack.read("/v1/runs")]
    assert marked.found_in(seen) == KINDS - {"secret"}
    assert (await stack.read("/v1/budgets"))["items"][0]["by"] == marked.context


async def test_a_key_is_turned_on_and_then_rotated_while_runs_wait(
    sayso, database_url, temporal_server, cli, monkeypatch
):
    marked = Marked()
    stack = await sayso(marked.agent, rules=RULES, database_url=database_url)
    ended = await marked.finish(stack, await marked.start(stack))
    await marked.external(stack)
    # With no key the markers are there to be found, so the checks for them can fail.
    assert set().union(*marked.in_tables(stack.ledger).values()) == KINDS
    assert marked.in_files(temporal_server.folder, "temporal.db*")

    async def rotate(keys):
        stack.use(encryption_keys=keys)
        settings_of(stack, monkeypatch)
        assert "Restart every process" in (await cli("keys", "rotate", status=1)).err
        await stack.deploy()
        return (await cli("keys", "rotate")).out

    await stack.pending(in_clear := await marked.start(stack))
    assert "under the key" in await rotate(OLD)
    assert marked.in_tables(stack.ledger) == {}
    if database_url.startswith("sqlite"):
        assert marked.in_files(stack.settings.data_dir.parent, "ledger.db*") == set()
    await stack.pending(under_old := await marked.start(stack))
    assert "sayso replay --open" in await rotate(f"{NEW}, {OLD}")
    assert "Rewrote 0 values" in (await cli("keys", "rotate")).out

    monkeypatch.setenv("SAYSO_ENCRYPTION_KEYS", NEW)
    assert "Intact" in (await cli("audit", "verify")).out
    assert f"{under_old}: A payload is encrypted" in (await cli("replay", "--open", status=1)).out
    for run in (in_clear, under_old):
        await marked.finish(stack, run)
    assert marked.paid == [marked.edit] * 3
    assert (await stack.ended(ended))["input"] == marked.input


async def test_a_worker_without_the_key_leaves_runs_waiting_for_one_that_has_it(
    sayso, shop, caplog, short_workflow_tasks
):
    stack = await sayso(shop.agent(REFUND))
    request = await stack.pending(waiting := await stack.start())
    stack.use(**KEYED)
    await stack.stop_api()
    await stack.start_api()
    new = await stack.start()
    assert (await stack.approve(request)).status_code == 200
    await eventually(lambda: "SAYSO_ENCRYPTION_KEYS is not set" in caplog.text)
    assert shop.refunds == []

    await stack.stop_worker()
    for keys, cause in ((None, "is not set"), (NEW, "has only")):
        stack.use(encryption_keys=keys)
        with pytest.raises(Unreadable, match=f"the key {Keys(OLD).ids[0]}, .* {cause}"):
            await stack.start_worker()
    stack.use(**KEYED)
    await stack.start_worker()
    await stack.approve(await stack.pending(new))
    for run in (waiting, new):
        await stack.ended(run)
    assert shop.refunds == [300, 300]
    assert await stack.events(waiting, "decision.refused") == []


async def test_damaged_ciphertext_is_named_and_the_run_goes_on_once_it_is_restored(
    sayso, shop, cli, monkeypatch
):
    stack = await sayso(shop.agent(REFUND), settings=KEYED)
    settings_of(stack, monkeypatch)
    request = await stack.pending(run := await stack.start())

    def store(text):
        with stack.ledger.db.writing() as tx:
            tx.execute(sa.text("UPDATE requests SET state = :text"), {"text": text})

    with stack.ledger.db.reading() as tx:
        whole = tx.execute(sa.text("SELECT state FROM requests")).scalar()
    flipped = whole[:40] + ("A" if whole[40] != "A" else "B") + whole[41:]
    for damaged in (flipped, whole[:-3], whole[:18], whole[:8]):
        store(damaged)
        refused = await stack.approve(request)
        assert (refused.status_code, refused.json()["code"]) == (503, "damaged")
    assert f"requests.state of {request['id']}" in (await cli("keys", "rotate", status=1)).err
    assert f"call {request['call_id']}: one of" in (await cli("audit", "verify", status=1)).err
    store(whole)
    await stack.approve(request)
    await stack.ended(run)


async def test_a_key_that_has_encrypted_nothing_locks_nobody_out(sayso, cli, monkeypatch):
    stack = await sayso()
    settings_of(stack, monkeypatch)
    monkeypatch.setenv("SAYSO_ENCRYPTION_KEYS", NEW)
    await cli("token", "create", "dev")
    with closing(Ledger(stack.settings.ledger_url)) as ledger:
        await ledger.migrate()
        assert len(await ledger.tokens.list()) == 1


async def test_an_encrypted_search_pages_and_goes_on_past_its_bound(sayso, monkeypatch):
    monkeypatch.setattr(searching, "MOST_DECRYPTED", 4)
    monkeypatch.setattr(searching, "_AT_ONCE", 2)
    stack = await sayso(settings=KEYED, default="allow")
    for n in range(12):
        arguments = {"to": "Zoë" if n in (0, 1, 2, 11) else "Bo", "n": n}
        await stack.post("/v1/requests", "backend", agent="a", tool="pay", arguments=arguments)
    pages, more = [], {}
    while not pages or more:
        page = await stack.read("/v1/requests", q='"to zoe"', limit=2, **more)
        pages.append([request["arguments"]["n"] for request in page["items"]])
        more = {"cursor": page["next_cursor"]} if page["next_cursor"] else {}
    assert pages == [[11], [], [2, 1], [0]]


async def test_the_codec_routes_are_for_admins_and_plain_signals_still_work(sayso, shop):
    stack = await sayso(shop.agent(REFUND), settings=KEYED | {"temporal_ui_url": f"{UI}/"})
    request = await stack.pending(run := await stack.start("Refund Zoë."))
    history = json.loads((await stack.temporal.get_workflow_handle(run).fetch_history()).to_json())
    stored = history["events"][0]["workflowExecutionStartedEventAttributes"]["input"]

    opened = (await stack.post("/codec/decode", **stored)).json()
    assert json.loads(base64.b64decode(opened["payloads"][0]["data"]))["started_by"] == "ana"
    assert list(opened["payloads"][0]["metadata"]) == ["encoding"]
    closed_again = (await stack.post("/codec/encode", **opened)).json()
    assert closed_again["payloads"][0]["metadata"] == stored["payloads"][0]["metadata"]
    assert (await stack.post("/codec/decode", **closed_again)).json() == opened

    assert (await stack.post("/codec/decode", "ben", **stored)).status_code == 403
    assert (await stack.post("/codec/decode", payloads="x")).status_code == 422
    damaged = {"payloads": [stored["payloads"][0] | {"data": "AAAA"}]}
    assert (await stack.post("/codec/decode", **damaged)).json()["code"] == "damaged"

    cookie = f"sayso_session={await stack.ledger.links.create('session', {'name': 'ana'}, 600)}"
    for origin, status in ((UI, 200), ("http://127.0.0.1:9", 401)):
        headers = {"Cookie": cookie, "Origin": origin}
        reply = await stack.http.post("/codec/decode", json=stored, headers=headers)
        allowed = reply.headers.get("access-control-allow-origin")
        assert (reply.status_code, allowed) == (status, UI if status == 200 else None)
    elsewhere = await stack.send("GET", "/v1/runs", headers={"Origin": UI})
    assert "access-control-allow-origin" not in elsewhere.headers

    await stack.signal(request, "approve", by="ben")
    await stack.ended(run)


async def test_history_prints_in_clear_and_replay_takes_an_encrypted_file(
    sayso, shop, cli, monkeypatch, tmp_path
):
    stack = await sayso(shop.agent(REFUND), settings=KEYED)
    settings_of(stack, monkeypatch)
    await stack.approve(await stack.pending(run := await stack.start()))
    await closed(stack, run)
    (tmp_path / "clear.json").write_text((await cli("history", run)).out)
    raw = await stack.temporal.get_workflow_handle(run).fetch_history()
    (tmp_path / "raw.json").write_text(raw.to_json())
    assert "2 histories replayed" in (await cli("replay", "clear.json", "raw.json")).out
    monkeypatch.delenv("SAYSO_ENCRYPTION_KEYS")
    assert "1 history replayed" in (await cli("replay", "clear.json")).out
    assert "is not set" in (await cli("replay", "raw.json", status=1)).out


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (base64.b64encode(b"short").decode(), "Key 1 of SAYSO_ENCRYPTION_KEYS has 5 bytes"),
        (f"{OLD},{NEW[:-5]}", "Key 2 of SAYSO_ENCRYPTION_KEYS is not base64"),
        (f"{OLD},", "Key 2 of SAYSO_ENCRYPTION_KEYS has 0 bytes"),
        ("pässword", "Key 1 of SAYSO_ENCRYPTION_KEYS is not base64"),
    ],
    ids=["short", "cut", "empty", "words"],
)
async def test_a_bad_key_is_named_without_being_quoted(cli, monkeypatch, tmp_path, keys, cause):
    monkeypatch.setenv("SAYSO_ENCRYPTION_KEYS", keys)
    said = (await cli("migrate", status=1)).err
    assert cause in said and keys[:6] not in said
    assert not (tmp_path / ".sayso").exists()


async def test_rotation_does_not_undo_a_write_that_came_after_it_read(database_url, monkeypatch):
    with closing(Ledger(database_url)) as ledger:
        await ledger.migrate()
        await ledger.runs.create("r", RunInput(agent="a", input="before"))
    write = Rotation._write

    def overtaken(self, table, changes):
        if table is schema.runs:
            with self.db.writing() as tx:
                tx.update(table, "r", input="after")
        write(self, table, changes)

    monkeypatch.setattr(Rotation, "_write", overtaken)
    with closing(Ledger(database_url, Keys(NEW))) as ledger:
        assert list(Rotation(ledger.db).faults()) == []
        assert (await ledger.runs.get("r")).input == "after"
