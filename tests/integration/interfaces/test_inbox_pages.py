"""The inbox's pages while a worker runs tools and checks edits. tests/api has the rest."""

import asyncio
import re

from sayso import tool
from sayso.agents.scripted import call
from tests.support.shop import REFUND
from tests.support.visitor import Visitor, offered, words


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
    review = await ana.submit(form, "nonce", step="check", json='{"order_id": "B", "amount": 7}')
    for page in await twice(review, "arguments", step="send"):
        assert "Approved by ana, after an edit. The call " in words(page)
    await stack.ended(run["id"])
    assert (shop.refunds, len((await stack.request(request))["decisions"])) == ([7], 1)


async def test_an_external_request_is_edited_by_its_own_schema_and_shows_no_secret(sayso, shop):
    stack = await sayso(shop.agent())
    schema = {"properties": {"size": {"type": "integer", "maximum": 9, "description": "In crates"}}}
    body = {"tool": "ship", "arguments": {"size": 3, "api_key": "hunter22"}, "parameters": schema}
    request = (await stack.post("/v1/requests", "backend", agent="far", **body)).json()
    ana, path = await Visitor(stack).sign_in(), f"/requests/{request['id']}"
    pages = [await ana.http.get(at) for at in ("/", path, f"{path}/edit")]
    assert "In crates. At most 9." in words(pages[-1])
    (size,) = re.findall(r'for="(\S+)"><code>size', pages[-1].text)
    for typed, answer in [("10", "greater than the maximum"), ("5", "Approved by ana")]:
        pages.append(await ana.submit(pages[-1], "nonce", step="check", **{size: typed}))
        pages.append(await ana.submit(pages[-1], "arguments", step="send"))
        assert answer in words(pages[-1])
    assert all("hunter22" not in page.text for page in pages)
    claim = await stack.post(f"/v1{path}/claim", "backend")
    assert claim.json()["arguments"] == {"size": 5, "api_key": "hunter22"}


async def test_the_cookie_decides_nothing_without_our_own_form(sayso, shop):
    stack = await sayso(shop.agent(REFUND))
    request = await stack.pending(await stack.start())
    path = f"/requests/{request['id']}"
    ana, ben = await Visitor(stack).sign_in(), await Visitor(stack).sign_in("ben")
    page = await ana.http.get(path)

    assert (await ana.submit(page, "approve", csrf="")).status_code == 403
    assert (await ben.submit(page, "approve")).status_code == 403
    assert "nothing was sent" in words(await Visitor(stack).submit(page, "approve"))
    assert (await ana.http.post(f"/v1{path}/approve")).status_code == 401
    assert (await ana.http.get(f"/v1{path}")).status_code == 401
    assert (await ana.http.post("/sign-in", data={"token": await stack.token()})).status_code == 403
    async with ana.http.stream("GET", "/v1/events") as stream:
        assert stream.status_code == 200
    ana.http.headers["Sec-Fetch-Site"] = "same-site"
    assert (await ana.submit(page, "approve")).status_code == 403
    assert (await stack.request(request))["decisions"] == []

    policy = page.headers["content-security-policy"]
    assert "frame-ancestors 'none'" in policy
    assert "script-src 'self';" in policy
    assert (await ana.http.get("/docs")).headers["content-security-policy"] == policy
