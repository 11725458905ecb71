"""Uploading files, who may read them, and how long they are kept."""

import base64

import pytest
import sqlalchemy as sa

from sayso.core.errors import Invalid
from sayso.core.limits import MAX_CHAT_BYTES, MAX_FILE_BYTES, MAX_UNATTACHED_FILES
from sayso.ledger.db.crypto_keys import new_key
from sayso.ledger.maintenance.rotation import Rotation
from sayso.ledger.runs import files
from sayso.runtime.jobs.housekeeping import drop_expired
from tests.support.shop import REFUND
from tests.support.stack import PEOPLE, detail
from tests.support.uploads import PDF, SERVICES, png, relayed, upload, uploaded

FINANCE = [{"tool": "refund", "effect": "ask", "approvers": ["finance"]}]


async def read(api, id, by="ana", end_user=None):
    return await api.send("GET", f"/v1/files/{id}", by, headers=relayed(end_user))


def stored(ledger):
    with ledger.db.reading() as tx:
        return str(tx.execute(sa.text("SELECT * FROM files")).all())


async def test_a_file_comes_back_in_a_way_that_can_run_no_script(api):
    page = b"<script>alert(1)</script>"
    inbox = await api.sign_in()
    for name, data, kind, in_inbox in [
        ("Reçu.png", png(), "image/png", ("image/png", "inline")),
        ("a.pdf", PDF, "application/pdf", ("application/pdf", "attachment")),
        ("a.md", page, "text/markdown; charset=utf-8", ("text/plain; charset=utf-8", "inline")),
        ("a.txt", b"x" * MAX_FILE_BYTES, "text/plain; charset=utf-8", None),
    ]:
        file = (await upload(api, name, data)).json()
        assert (file["name"], file["size"]) == (name, len(data))
        replies = [(await read(api, file["id"]), (kind, "attachment"))]
        replies += [(await inbox.http.get(f"/files/{file['id']}"), in_inbox)] if in_inbox else []
        for reply, expected in replies:
            headers = reply.headers
            assert reply.content == data
            assert (
                headers["content-type"],
                headers["content-disposition"].split(";")[0],
            ) == expected
            assert headers["x-content-type-options"] == "nosniff"
            assert headers["content-security-policy"].startswith("sandbox;")


async def test_a_bad_upload_is_refused_with_its_cause(api):
    assert "mislabelled" in detail(await upload(api, "a.png", b"<svg/>"), 422)
    for extra in (1, 1_000_000):
        big = b"x" * (MAX_FILE_BYTES + extra)
        assert "up to 3,750,000 bytes" in detail(await upload(api, "a.txt", big), 413)
    assert "curl -F" in detail(await api.post("/v1/files", file="a"), 422)
    assert "no such field" in detail(await upload(api, purpose="vision"), 422)
    two = [("file", ("a.png", png()))] * 2
    assert "one file" in detail(await api.send("POST", "/v1/files", files=two), 422)
    assert stored(api.ledger) == "[]"


async def test_a_large_body_is_not_read_from_a_stranger_or_from_a_client_that_asks_first(api):
    was_read = []

    async def body():
        was_read.append(True)
        yield b"x"

    for path in ("/v1/files", "/v1/chat/ai-sdk/support"):
        assert (await api.http.post(path, content=body())).status_code in (401, 404)
    headers = {"Expect": "100-continue", "Content-Length": str(MAX_CHAT_BYTES)}
    headers["Content-Type"] = "multipart/form-data; boundary=b"
    detail(await api.send("POST", "/v1/files", content=body(), headers=headers), 413)
    assert was_read == []


async def test_an_id_makes_an_upload_safe_to_repeat_and_clashes_with_nobody(new_api):
    api = await new_api(services=SERVICES)
    first = await uploaded(api, by="backend", end_user="c1", id="m1")
    await api.start(by="backend", end_user="c1", files=[first])
    assert await uploaded(api, by="backend", end_user="c1", id="m1") == first
    others = [
        await uploaded(api, by="backend", end_user="c2", id="m1"),
        await uploaded(api, by="other", end_user="c1", id="m1"),
        await uploaded(api, data=png(3), by="backend", end_user="c1", id="m1"),
        await uploaded(api, by="backend", end_user="c1"),
    ]
    assert len({first, *others}) == 5


async def test_who_may_read_a_file(new_api, shop, database_url):
    config = {"services": SERVICES, "people": {**PEOPLE, "eve": {}}, "rules": FINANCE}
    api = await new_api(shop.agent("Thanks.", REFUND), database_url=database_url, **config)
    receipt, loose, later = [await uploaded(api, by="backend", end_user="c1") for _ in range(3)]
    of_service = await uploaded(api, by="backend")
    first = await api.start(by="backend", end_user="c1", files=[receipt, of_service])
    request = await api.ask(by="backend", continues=first)
    await api.post(f"/v1/runs/{request['run_id']}/messages", "backend", text="And", files=[later])

    everyone = [
        ("backend", "c1"),
        ("backend", "c2"),
        ("other", "c1"),
        *[(n, None) for n in (*SERVICES, *PEOPLE, "eve")],
    ]
    owners = [("backend", "c1"), ("backend", None)]
    for id, staff in [
        (receipt, "ana ben cy"),
        (of_service, "ana ben cy"),
        (later, "ana ben cy"),
        (loose, ""),
    ]:
        found = [who for who in everyone if (await read(api, id, *who)).status_code == 200]
        assert found == owners + [(name, None) for name in staff.split()]
    theirs, unknown = [await read(api, id, "backend", "c2") for id in (receipt, "file_none")]
    assert detail(theirs, 404).replace(receipt, "file_none") == detail(unknown, 404)
    page = (await (await api.sign_in("ben")).http.get(f"/runs/{request['run_id']}")).text
    assert receipt in page and later in page and loose not in page


async def test_unattached_files_are_bounded_for_each_end_user_and_expire(new_api, database_url):
    api = await new_api(services=SERVICES, database_url=database_url)
    c1 = {"by": "backend", "end_user": "c1"}
    attached, reserved, loose, *_ = [await uploaded(api, **c1) for _ in range(MAX_UNATTACHED_FILES)]
    assert "not attached" in detail(await upload(api, **c1), 409)
    await uploaded(api, by="backend", end_user="c2")
    await api.start(**c1, files=[attached])
    await uploaded(api, **c1)
    backend = api.runtime.roster.principal("backend")
    await api.ledger.files.reserve([reserved], backend, "c1", "a run that never starts")

    async def left_after(**delta):
        await api.skip(**delta)
        await drop_expired(api.runtime)
        return [id for id in (attached, reserved, loose) if id in stored(api.ledger)]

    assert await left_after(hours=23) == [attached, reserved, loose]
    assert await left_after(hours=2) == [attached, reserved]
    assert await left_after(days=30) == [attached]


async def test_a_conversation_has_a_limit_of_files(api, monkeypatch):
    monkeypatch.setattr(files, "MAX_CONVERSATION_FILES", 2)
    one, two, three = [await uploaded(api) for _ in range(3)]
    run = await api.start(files=[one])
    for status in (201, 200):
        sent = await api.post(f"/v1/runs/{run}/messages", text="And", id="m", files=[two])
        assert sent.status_code == status
    for path in (f"/v1/runs/{run}/messages", f"/v1/conversations/{run}/messages"):
        assert "may have 2 files" in detail(await api.post(path, text="And", files=[three]), 422)
    with pytest.raises(Invalid, match="may have 2 files"):
        await api.ledger.files.reserve([three], api.runtime.roster.principal("ana"), None, "r", run)


async def test_a_file_is_encrypted_rotated_and_erased_with_its_run(new_api, shop):
    old, new, text = new_key(), new_key(), b"Paid with card 4111."
    api = await new_api(shop.agent("Thanks."), settings={"encryption_keys": old})
    id = await uploaded(api, "card-slip.txt", text)
    run = await api.start(files=[id])
    raw = stored(api.ledger)
    assert id in raw
    assert not any(part in raw for part in ("card-slip", "Paid", base64.b64encode(text).decode()))

    api.use(encryption_keys=f"{new}, {old}")
    await api.deploy()
    assert list(Rotation(api.ledger.db).faults()) == []
    api.use(encryption_keys=new)
    await api.deploy()
    assert (await read(api, id)).content == text

    await api.ledger.erasure.erase(run, "ana")
    assert stored(api.ledger) == "[]"
    detail(await read(api, id), 404)
    assert (await api.read(f"/v1/runs/{run}"))["files"] == []
