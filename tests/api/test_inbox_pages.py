"""The inbox's pages over plain HTTP: what each offers, and the truth that each tells."""

import re

from sayso.core.errors import Unavailable
from tests.support.stack import refuse_decisions
from tests.support.visitor import offered, words

TWO_OF_FINANCE = {"tool": "refund", "effect": "ask", "approvers": ["finance"], "quorum": 2}


async def waiting(api, **options):
    request = await api.ask(**options)
    return request, f"/requests/{request['id']}"


async def test_only_the_actions_open_to_me_are_offered(new_api):
    escalate = [{"after": "2h", "approvers": ["ana"]}]
    rule = TWO_OF_FINANCE | {"approvers": ["finance", "dee"], "self_approval": False}
    api = await new_api(rules=[rule | {"escalate": escalate}])
    request, path = await waiting(api, by="dee")
    ana, ben, dee = [await api.sign_in(name) for name in ("ana", "ben", "dee")]
    for visitor, why in [(ana, "not among its approvers"), (dee, "does not allow self-approval")]:
        page = await visitor.http.get(path)
        assert (offered(page), why in words(page)) == ([], True)
        assert path not in (await visitor.http.get("/")).text
        assert path in (await visitor.http.get("/?status=pending")).text

    page = await ben.http.get(path)
    assert offered(page) == ["approve", "reject", "edit"]
    page = await ben.submit(page, "approve")
    assert offered(page) == ["reject", "edit"]
    for truth in ("Vote counted", "1 more from finance or dee: cy", "Escalates to ana in"):
        assert truth in words(page)
    assert "Approved" not in words(page)
    await api.edit(request, "cy", {"order_id": "A1", "amount": 5})
    assert "That cleared your vote" in words(await ben.http.get(page.url))


async def test_a_person_sees_nothing_that_they_were_not_asked_about(new_api):
    api = await new_api(rules=[TWO_OF_FINANCE])
    request, path = await waiting(api, input="Classified")
    dee = await api.sign_in("dee")
    for hidden in [
        path,
        f"{path}/edit",
        f"/review?id={request['id']}",
        f"/runs/{request['run_id']}",
    ]:
        assert (await dee.http.get(hidden)).status_code == 404
    for listing in ["/", "/?status=pending", "/runs", "/overview"]:
        assert not re.search("Classified|refund", (await dee.http.get(listing)).text)


async def test_a_decision_on_an_earlier_revision_is_refused_everywhere(new_api):
    api = await new_api(rules=[TWO_OF_FINANCE])
    request, path = await waiting(api)
    ben = await api.sign_in("ben")
    page, form = await ben.http.get(path), await ben.http.get(f"{path}/edit")
    batch = await ben.http.get("/review", params={"id": request["id"]})
    typed = '{"order_id": "mine", "amount": 1}'
    review = await ben.submit(form, "nonce", step="check", json=typed)
    await api.edit(request, "cy", {"order_id": "A1", "amount": 5000})

    for answer, kept in [
        (await ben.submit(page, "approve", comment="My words"), "My words"),
        (await ben.submit(page, "reject", reason="My words"), "My words"),
        (await ben.submit(form, "nonce", step="check", json=typed), "mine"),
        (await ben.submit(review, "arguments", step="send"), "mine"),
        (await ben.submit(batch, "nonce", id=request["id"], action="approve"), ""),
    ]:
        assert "This request changed. Look again" in words(answer)
        assert ("5000" in words(answer), kept in answer.text) == (True, True)
    assert (await ben.submit(page, "approve", revision="")).status_code == 422
    assert [vote["by"] for vote in (await api.request(request))["decisions"]] == ["cy"]


async def test_an_outage_is_told_and_keeps_what_was_typed(api, monkeypatch):
    _, path = await waiting(api)
    ana = await api.sign_in()
    page = await ana.http.get(path)
    assert "Queued" not in words(await ana.http.get(path, params={"sent": "dec_1.made-up"}))

    async def unreachable(*arguments):
        raise Unavailable("It is unreachable.")

    with monkeypatch.context() as patch:
        refuse_decisions(api, patch)
        page = await ana.submit(page, "approve", comment="My words")
        assert (page.status_code, 'value="My words"' in page.text) == (503, True)
        assert "Not confirmed" in words(page)
        patch.setattr(api.ledger.db, "run", unreachable)
        down = await ana.http.get("/")
        assert (down.status_code, "Try again" in words(down)) == (503, True)
    assert "Approved by ana" in words(await ana.submit(page, "approve", comment="My words"))


async def test_always_allow_is_given_with_its_bounds_and_revoked(api):
    _, path = await waiting(api)
    ben = await api.sign_in("ben")
    bounds = {"scope": "agent", "for": "8 hours", "uses": "3"}
    page = await ben.submit(await ben.http.get(path), "allow", when="args.amount <", **bounds)
    assert (page.status_code, 'aria-invalid="true"' in page.text) == (422, True)
    await ben.submit(page, "allow", when="args.amount < 500", **bounds)
    await api.start()

    page = await ben.http.get("/grants")
    assert "refund by support in any run, for 8h, 3 times, when args.amount < 500" in words(page)
    assert "used 1 of 3 times" in words(page)
    (grant,) = (await api.read("/v1/grants"))["items"]
    assert "Revoked." in words(await ben.submit(page, grant["id"]))
    assert (await api.read("/v1/grants"))["items"] == []
    assert "1 approved as asked, 1 by a decider or grant" in words(await ben.http.get("/overview"))


async def test_only_its_starter_is_offered_the_cancelling_of_a_run(new_api):
    api = await new_api(settings={"temporal_ui_url": "http://ui.invalid/"})
    request, path = await waiting(api, by="ben", id="a:b")
    ben, cy = [await api.sign_in(name) for name in ("ben", "cy")]
    assert "Cancel this run" not in words(await cy.http.get("/runs/a:b"))
    page = await ben.http.get("/runs/a:b")
    assert 'href="http://ui.invalid/namespaces/default/workflows/a%3Ab"' in page.text
    assert "This run was cancelled" in words(await ben.submit(page, "cancel"))
    assert (await api.request(request))["status"] == "cancelled"
    assert path in (await ben.http.get("/?status=cancelled&tool=refund&q=a1")).text
    assert "No request matches" in words(await ben.http.get("/?status=approved"))


async def test_a_bad_address_gets_a_page_that_names_the_fault(api):
    ana = await api.sign_in()
    for path, status, fault in [
        ("/?status=done", 422, "no status 'done'"),
        ("/?cursor=x", 422, "cursor"),
        ("/runs?status=done", 422, "no status 'done'"),
        ("/requests/%00", 404, "no request"),
        ("/review?" + "&".join(f"id={n}" for n in range(51)), 413, "limit is 50"),
        ("/nowhere", 404, "no page"),
        ("/?q=%00%ff&agent=%00", 200, "No request matches"),
    ]:
        page = await ana.http.get(path, headers={"Accept": "text/html"})
        assert (page.status_code, fault in words(page)) == (status, True), path
        assert page.headers["content-type"].startswith("text/html")
    assert (await api.get("/v1/nowhere")).headers["content-type"] == "application/problem+json"
