"""The inbox's pages over plain HTTP: what each offers, and the truth that each tells."""

import asyncio
import re

from sayso import tool
from sayso.agents.scripted import call
from sayso.core.errors import Unavailable
from tests.support.shop import REFUND
from tests.support.stack import refuse_decisions
from tests.support.visitor import Visitor, words

TWO_OF_FINANCE = {"tool": "refund", "effect": "ask", "approvers": ["finance"], "quorum": 2}


async def waiting(stack, **options):
    request = await stack.pending(await stack.start(**options))
    return request, f"/requests/{request['id']}"


def offered(page):
    actions = re.findall(r'name="action" value="(\w+)"', page.text)
    return [*actions, *re.findall(r'href="\S+/(edit)"', page.text)]


async def test_only_the_actions_open_to_me_are_offered(sayso, shop):
    escalate = [{"after": "2h", "approvers": ["ana"]}]
    rule = TWO_OF_FINANCE | {"approvers": ["finance", "dee"], "self_approval": False}
    stack = await sayso(shop.agent(REFUND), rules=[rule | {"escalate": escalate}])
    request, path = await waiting(stack, by="dee")
    ana, ben, dee = [await Visitor(stack).sign_in(name) for name in ("ana", "ben", "dee")]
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
    await stack.approve(request, "cy", arguments={"order_id": "A1", "amount": 5})
    assert "That cleared your vote" in words(await ben.http.get(page.url))


async def test_a_request_says_why_it_asks_and_how_it_ended(sayso, shop):
    @tool(preview=lambda path: f"Deletes {path} for good.")
    def wipe(path: str) -> str:
        """Remove a folder."""
        return "Gone."

    rules = [
        {"name": "careful", "when": "args.size > 1", "tool": "wipe", "effect": "ask"},
        {"name": "checked", "tool": "wipe", "effect": "ask", "decider": "triage"},
        {"name": "brief", "tool": "refund", "effect": "ask", "timeout": "0.1s"},
    ]
    agent = shop.agent(REFUND, ["It is unused.", call("wipe", path="old")], tools=[wipe])
    stack = await sayso(agent, rules=rules, deciders={"triage": {"type": "auto_approve"}})
    run = await stack.start("Tidy up")
    opinion = await stack.event(run, "decider.opinion")
    ana = await Visitor(stack).sign_in()
    page = await ana.http.get(f"/requests/{opinion['request_id']}")
    for truth in [
        "Deletes old for good.",
        "Remove a folder.",
        "Tidy up",
        "It is unused.",
        "refund: Expired: nobody answered",
        "args.size > 1 Its condition failed",
        "triage approved it",
    ]:
        assert truth in words(page)
    assert "allow" not in offered(page)
    approved = await ana.submit(page, "approve")
    await stack.ended(run)
    assert "wipe returned: Gone." in words(await ana.http.get(approved.url))

    expired = await stack.event(run, "request.expired")
    page = await ana.http.get(f"/requests/{expired['request_id']}")
    assert (offered(page), "Expired: nobody answered in time" in words(page)) == ([], True)


async def test_a_person_sees_nothing_that_they_were_not_asked_about(sayso, shop):
    stack = await sayso(shop.agent(REFUND), rules=[TWO_OF_FINANCE])
    request, path = await waiting(stack, input="Classified")
    dee = await Visitor(stack).sign_in("dee")
    for hidden in [
        path,
        f"{path}/edit",
        f"/review?id={request['id']}",
        f"/runs/{request['run_id']}",
    ]:
        assert (await dee.http.get(hidden)).status_code == 404
    for listing in ["/", "/?status=pending", "/runs", "/overview"]:
        assert not re.search("Classified|refund", (await dee.http.get(listing)).text)


async def test_a_form_sent_twice_is_one_run_and_one_decision(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    ana = await Visitor(stack).sign_in()

    async def twice(page, having, **fields):
        pages = await asyncio.gather(*(ana.submit(page, having, **fields) for _ in range(2)))
        return [*pages, await ana.submit(page, having, **fields)]

    pages = await twice(await ana.http.get("/runs"), "nonce", agent="support", input="Go")
    (run,) = (await stack.read("/v1/runs"))["items"]
    assert {page.url.path for page in pages} == {f"/runs/{run['id']}"}
    request = await stack.pending(run["id"])
    form = await ana.http.get(f"/requests/{request['id']}/edit")
    review = await ana.submit(form, "nonce", step="review", json='{"order_id": "B", "amount": 7}')
    for page in await twice(review, "arguments", step="send"):
        assert "Approved by ana, after an edit. The call " in words(page)
    await stack.ended(run["id"])
    assert (shop.refunds, len((await stack.request(request))["decisions"])) == ([7], 1)


async def test_a_decision_on_an_earlier_revision_is_refused_everywhere(sayso, shop):
    stack = await sayso(shop.agent(REFUND), rules=[TWO_OF_FINANCE])
    request, path = await waiting(stack)
    ben = await Visitor(stack).sign_in("ben")
    page, form = await ben.http.get(path), await ben.http.get(f"{path}/edit")
    batch = await ben.http.get("/review", params={"id": request["id"]})
    typed = '{"order_id": "mine", "amount": 1}'
    review = await ben.submit(form, "nonce", step="review", json=typed)
    await stack.approve(request, "cy", arguments={"order_id": "A1", "amount": 5000})

    for answer, kept in [
        (await ben.submit(page, "approve", comment="My words"), "My words"),
        (await ben.submit(page, "reject", reason="My words"), "My words"),
        (await ben.submit(form, "nonce", step="review", json=typed), "mine"),
        (await ben.submit(review, "arguments", step="send"), "mine"),
        (await ben.submit(batch, "nonce", id=request["id"], action="approve"), ""),
    ]:
        assert "This request changed. Look again" in words(answer)
        assert ("5000" in words(answer), kept in answer.text) == (True, True)
    assert (await ben.submit(page, "approve", revision="")).status_code == 422
    assert [vote["by"] for vote in (await stack.request(request))["decisions"]] == ["cy"]


async def test_an_outage_is_told_and_keeps_what_was_typed(sayso, shop, monkeypatch):
    stack = await sayso(shop.agent(REFUND))
    _, path = await waiting(stack)
    ana = await Visitor(stack).sign_in()
    page = await ana.http.get(path)
    assert "Queued" not in words(await ana.http.get(path, params={"sent": "dec_1.made-up"}))

    async def unreachable(*arguments):
        raise Unavailable("It is unreachable.")

    with monkeypatch.context() as patch:
        refuse_decisions(stack, patch)
        page = await ana.submit(page, "approve", comment="My words")
        assert (page.status_code, 'value="My words"' in page.text) == (503, True)
        assert "Not confirmed" in words(page)
        patch.setattr(stack.ledger.db, "run", unreachable)
        down = await ana.http.get("/")
        assert (down.status_code, "Try again" in words(down)) == (503, True)
    assert "Approved by ana" in words(await ana.submit(page, "approve", comment="My words"))


async def test_always_allow_is_given_with_its_bounds_and_revoked(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    _, path = await waiting(stack)
    ben = await Visitor(stack).sign_in("ben")
    bounds = {"scope": "agent", "for": "8 hours", "uses": "3"}
    page = await ben.submit(await ben.http.get(path), "allow", when="args.amount <", **bounds)
    assert (page.status_code, 'aria-invalid="true"' in page.text) == (422, True)
    await ben.submit(page, "allow", when="args.amount < 500", **bounds)
    await stack.ended(await stack.start())

    page = await ben.http.get("/grants")
    assert "refund by support in any run, for 8h, 3 times, when args.amount < 500" in words(page)
    assert "used 1 of 3 times" in words(page)
    (grant,) = (await stack.read("/v1/grants"))["items"]
    assert "Revoked." in words(await ben.submit(page, grant["id"]))
    assert (await stack.read("/v1/grants"))["items"] == []
    assert "1 approved as asked, 1 by a decider or grant" in words(await ben.http.get("/overview"))


async def test_only_its_starter_is_offered_the_cancelling_of_a_run(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    await stack.stop_api()
    stack.settings = stack.settings.model_copy(update={"temporal_ui_url": "http://ui.invalid/"})
    await stack.start_api()
    request, path = await waiting(stack, by="ben", id="a:b")
    ben, cy = [await Visitor(stack).sign_in(name) for name in ("ben", "cy")]
    assert "Cancel this run" not in words(await cy.http.get("/runs/a:b"))
    page = await ben.http.get("/runs/a:b")
    assert 'href="http://ui.invalid/namespaces/default/workflows/a%3Ab"' in page.text
    assert "This run was cancelled" in words(await ben.submit(page, "cancel"))
    assert (await stack.request(request))["status"] == "cancelled"
    assert path in (await ben.http.get("/?status=cancelled&tool=refund&q=a1")).text
    assert "No request matches" in words(await ben.http.get("/?status=approved"))


async def test_an_external_request_is_edited_by_its_own_schema_and_shows_no_secret(sayso, shop):
    stack = await sayso(shop.agent())
    schema = {"properties": {"size": {"type": "integer", "maximum": 9, "description": "In crates"}}}
    body = {"tool": "ship", "arguments": {"size": 3, "api_key": "hunter22"}, "parameters": schema}
    request = (await stack.post("/v1/requests", "backend", agent="far", **body)).json()
    ana, path = await Visitor(stack).sign_in(), f"/requests/{request['id']}"
    pages = [await ana.http.get(at) for at in ("/", path, f"{path}/edit")]
    assert "In crates. At most 9." in words(pages[-1])
    (size,) = re.findall(r'for="(\w+)"><code>size', pages[-1].text)
    for typed, answer in [("10", "greater than the maximum"), ("5", "Approved by ana")]:
        pages.append(await ana.submit(pages[-1], "nonce", step="review", **{size: typed}))
        pages.append(await ana.submit(pages[-1], "arguments", step="send"))
        assert answer in words(pages[-1])
    assert all("hunter22" not in page.text for page in pages)
    claim = await stack.post(f"/v1{path}/claim", "backend")
    assert claim.json()["arguments"] == {"size": 5, "api_key": "hunter22"}


async def test_a_bad_address_gets_a_page_that_names_the_fault(sayso, shop):
    stack = await sayso(shop.agent())
    ana = await Visitor(stack).sign_in()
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
    assert (await stack.get("/v1/nowhere")).headers["content-type"] == "application/problem+json"
