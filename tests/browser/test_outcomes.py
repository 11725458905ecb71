"""What became of a call, what changed in it, and who may see it."""

import re

from playwright.async_api import expect

from sayso import tool
from sayso.agents.scripted import call
from tests.support.flag import Flag
from tests.support.pages import button, notice, waiting
from tests.support.shop import REFUND
from tests.support.stack import eventually
from tests.support.teams import CONFIDENTIAL, two_teams


async def test_a_batch_follows_each_call_with_the_exceptions_first(sayso, shop, visit):
    paid, release = [], Flag()

    @tool(preview=lambda n: f"{len(paid)} paid so far" if n == 3 else "Pays.")
    async def pay(n: int) -> str:
        if n == 2:
            await release.wait()
            raise ValueError("The card has expired.")
        return "Paid."

    stack = await sayso(shop.agent(lambda seen: call("pay", n=int(seen.input)), tools=[pay]))
    for n in (1, 2, 3):
        await waiting(stack, input=str(n))
    paid.append("elsewhere")
    page = await visit(stack)
    await page.get_by_label("Select all").check()
    await page.get_by_role("button", name="Review selected").click()
    await button(page, "Approve those ticked").click()
    heading = page.get_by_role("heading", level=1)
    await expect(heading).to_have_text("3 requests: 1 asked again, 1 running, 1 done")
    release.set()
    await expect(heading).to_have_text("3 requests: 1 failed, 1 asked again, 1 done")
    await page.reload()
    await expect(page.locator(".notice")).to_contain_text(
        ["but the call failed: ValueError: The card has expired.", "its preview changed", "Paid."]
    )

    await page.goto("/?status=settled&q=failed")
    await expect(page.locator(".row .status")).to_have_text(["Approved", "Failed"])
    await expect(page.locator(".status.approved")).to_have_count(0)
    await page.locator(".row a").click()
    await expect(notice(page)).to_have_class("notice failed")
    await expect(notice(page)).to_contain_text("Approved by ana, but the call failed")
    await page.goto("/")
    await expect(page.locator(".row")).to_contain_text("Asked again")
    await page.locator(".row a").click()
    await expect(page.locator(".revision .diff .prose")).to_have_text(
        ["0 paid so far", "1 paid so far"]
    )


async def test_every_revision_keeps_its_difference_and_its_author(sayso, shop, visit):
    long = call("refund", order_id="A" * 200, amount=312.4)
    stack = await sayso(shop.agent(long), rules=[{"tool": "refund", "effect": "ask", "quorum": 2}])
    request, path = await waiting(stack)
    await stack.approve(request, "ben", arguments=long.arguments | {"amount": 49})
    await stack.approve(request, "cy", arguments={"order_id": "B", "amount": 49}, revision=2)
    await stack.approve(request, "dee", revision=3)
    page = await visit(stack, path)
    await expect(page.locator(".revised")).to_contain_text(
        ["Revision 3: cy edited", "Revision 2: ben edited"]
    )
    await expect(page.locator(".revision del")).to_contain_text(["A" * 200, "312.4"])


async def test_another_teams_request_shows_on_no_page(sayso, shop, visit):
    stack, run, mail, salary = await two_teams(sayso, shop)
    page = await visit(stack, f"/runs/{run}", "sue")
    await expect(page.locator("main")).to_contain_text("It waits for another team")
    await stack.approve(salary, "hal", comment=CONFIDENTIAL["comment"])
    last = await stack.pending(run, tool="mail")
    await expect(page.locator(".row")).to_have_count(1)
    await expect(page.locator(".timeline")).to_contain_text("Another team was asked")
    paths = [f"/runs/{run}", f"/requests/{mail['id']}", f"/requests/{last['id']}", "/overview"]
    for path in [*paths, "/runs", "/?status=pending", "/?status=settled"]:
        await page.goto(path)
        html = await page.content()
        assert [word for word in [*CONFIDENTIAL.values(), salary["id"]] if word in html] == [], path


async def test_search_finds_what_a_row_shows_and_quotes_match_exactly(sayso, shop, visit):
    @tool(preview=lambda customer: f"Pays $84.50 back to {'Lena' if customer == 'C-1' else 'Jon'}")
    def pay(customer: str) -> str: ...

    turn = [call("pay", customer=f"C-{n}") for n in (1, 10, 11)]
    stack = await sayso(shop.agent(turn, tools=[pay]))
    await stack.start()
    page = await visit(stack)
    for query, rows in [("C-1", 3), ("Lena", 1), ("jon $84.50", 2), ('"C-1"', 1)]:
        await page.get_by_role("searchbox").fill(query)
        await button(page, "Filter").click()
        await expect(page.locator(".row")).to_have_count(rows)
    await expect(page.locator(".row")).to_contain_text("Lena")


async def test_a_cancel_with_no_worker_shows_and_stops_later_decisions(sayso, shop, visit):
    stack = await sayso(shop.agent(REFUND))
    request, path = await waiting(stack)
    await stack.stop_worker()
    await stack.runtime.processes.refresh()
    late, watching = await visit(stack, path, "ben", live=False), await visit(stack, path, "cy")
    page = await visit(stack, f"/runs/{request['run_id']}")
    await page.get_by_text("Cancel this run").click()
    await button(page, "Cancel the run").click()
    await page.goto(f"/runs/{request['run_id']}")
    await expect(button(watching, "Approve")).to_have_count(0)
    await button(late, "Approve").click()
    await expect(notice(late)).to_contain_text("Too late")
    await expect(notice(page)).to_have_text("This run was cancelled by ana.")
    await expect(notice(watching)).to_have_text("Cancelled by ana.")
    for each in (page, watching):
        assert not re.search(r"(?i)cancelled\W+cancelled", await each.locator("main").inner_text())
    assert (shop.refunds, (await stack.request(request))["decisions"]) == ([], [])


async def test_a_grant_is_checked_bounded_confirmed_and_stays_on_the_record(sayso, shop, visit):
    stack = await sayso(shop.agent(lambda seen: call("refund", order_id="A", amount=seen.input)))
    request, path = await waiting(stack, input="300")
    page = await visit(stack, path)
    await page.get_by_text("Always allow…").click()
    await page.get_by_label("How long").select_option("7 days")
    await page.reload()
    await expect(page.get_by_label("in any run")).to_be_checked()
    for when, cause in [
        ("args.total <= 100", "no argument 'total'"),
        ('args.amount <= "9"', "type"),
    ]:
        await page.get_by_label("Only when").fill(when)
        await button(page, "Approve and always allow").click()
        await expect(notice(page)).to_contain_text(cause)
    await page.get_by_label("Only when").fill("")
    await page.get_by_label("amount is at most").fill("100")
    await page.get_by_label('order_id is "A"').check()
    await page.get_by_label("At most this many times").fill("1")
    await button(page, "Approve and always allow").click()
    bounds = 'once, when args.order_id == "A" && args.amount >= 0 && args.amount <= 100'
    await expect(notice(page)).to_contain_text(re.compile(f"Always allowed: refund .*{bounds}"))

    larger, _ = await waiting(stack, input="101")
    await stack.ended(await stack.start("100"))
    await page.goto("/?status=settled")
    await expect(page.locator(".row").first).to_contain_text("a grant from ana")
    await page.locator(".row a").first.click()
    await expect(notice(page)).to_contain_text("Approved by a grant from ana")

    await stack.approve(larger, grant={"scope": "agent"})
    await page.goto("/grants")
    await button(page, "Revoke").click()
    await expect(page.locator(".grant .status")).to_have_text(["Revoked", "Spent"])
    await expect(page.locator(".grant")).to_contain_text(["ana allowed", "ana allowed"])
    assert request["id"] in await page.content()


async def test_a_mailed_link_tells_what_it_decided_however_often_it_is_tapped(sayso, shop, visit):
    release = Flag()

    @tool
    async def pay() -> str:
        await release.wait()
        raise ValueError("The bank said no.")

    stack = await sayso(shop.agent(call("pay"), tools=[pay]))
    request, _ = await waiting(stack)
    data = {"request_id": request["id"], "revision": 1, "voter": "ben"}
    path = f"/decide/{await stack.ledger.links.create('decide', data, 600)}"
    page, other = await visit(stack, path, by=None), await visit(stack, path, by=None)
    await button(page, "Approve").click(click_count=2, delay=40)
    await expect(page.locator("main")).to_contain_text("The call is running")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Approved by ben")
    release.set()
    await expect(page.locator("main")).to_contain_text("but the call failed")
    await other.get_by_label("Or reject it").fill("On second thoughts")
    await button(other, "Reject").click()
    await expect(other.locator("main")).to_contain_text(
        re.compile("Approved by ben.*On second thoughts.*used to approve", re.S)
    )
    await eventually(lambda: stack.events(request["run_id"], "run.completed"))
