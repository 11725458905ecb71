"""The inbox in real Chromium."""

import asyncio
import re
from typing import Literal

from axe_playwright_python.base import AXE_SCRIPT
from playwright.async_api import expect
from pydantic import Field

from sayso import tool
from sayso.agents.scripted import call
from tests.support.oidc_server import OidcServer
from tests.support.pages import PHONE, button, notice, waiting
from tests.support.shop import REFUND, told

HOSTILE = "<script>alert(1)</script><img src=x> \x1b[2K \u202e " + "x" * 6000 + "\nrm -rf /"
VIOLATIONS = "axe.run({resultTypes: ['violations']}).then(results => results.violations)"


async def test_a_provider_signs_a_person_in_where_they_were_going(sayso, shop, visit):
    async with OidcServer() as provider:
        people = {"ana": {"email": "Ana@example.com", "admin": True}}
        stack = await sayso(shop.agent(REFUND), people=people, oidc=provider.options)
        provider.redirect_uri = f"{stack.url}/sign-in/oidc/callback"
        _, path = await waiting(stack)
        page = await visit(stack, path, by=None)
        await page.get_by_role("link", name="Continue with Example ID").click()
        await button(page, "Allow").click()
        await expect(page).to_have_url(path)
    await expect(page.get_by_role("heading", level=1)).to_have_text("support wants to call refund")
    assert await page.evaluate("document.cookie") == "sayso_zone=UTC"
    await button(page, "Sign out").click()
    await expect(page).to_have_url("/sign-in")


async def test_a_link_signs_in_and_an_approval_runs_without_scripts(sayso, shop, visit):
    stack = await sayso(shop.agent(["It came broken.", REFUND]))
    request, _ = await waiting(stack, input="Refund order A1")
    link = await stack.ledger.links.create("sign-in", {"name": "ben"}, 600)
    page = await visit(stack, f"/sign-in/link/{link}", by=None, java_script_enabled=False)
    await button(page, "Sign in as ben").click()
    await expect(page).to_have_title("(1) Inbox · Sayso")
    await page.get_by_role("link", name="order_id A1").click()
    await expect(page.locator(".why")).to_contain_text(re.compile("order A1.*came broken", re.S))
    await page.get_by_label("Comment").fill("Fine")
    await button(page, "Approve").click()
    await expect(notice(page)).to_contain_text("Approved by ben")
    await stack.ended(request["run_id"])
    (decision,) = (await stack.request(request))["decisions"]
    assert (decision["by"], decision["via"], decision["comment"]) == ("ben", "inbox", "Fine")
    assert shop.refunds == [300]


async def test_an_edit_keeps_what_was_typed_and_what_was_not_touched(sayso, shop, visit):
    paid = []

    @tool(secret=["pin"])
    def pay(
        pin: int,
        note: str,
        raw: str,
        account: int,
        rate: float,
        speed: Literal["slow", "fast"],
        amount: float = Field(le=500),
    ) -> str:
        paid.append([pin, note, raw, account, rate, speed, amount])
        return "Paid."

    kept = {"pin": 4321, "note": "\nOne \n\tTwo\n", "raw": "a\r\nb\0", "account": 2**70 + 1}
    kept |= {"rate": 0.1 + 0.2}
    stack = await sayso(shop.agent(call("pay", **kept, speed="slow", amount=300), tools=[pay]))
    request, path = await waiting(stack)
    page = await visit(stack, f"{path}/edit")
    assert "4321" not in await page.content()
    amount = page.get_by_label("amount")
    await page.get_by_label("speed").select_option("fast")
    await amount.fill("lots")
    await button(page, "Review changes").click()
    await expect(amount).to_have_accessible_description(re.compile("Write a number"))
    await expect(amount).to_have_value("lots")

    await amount.fill("900")
    await button(page, "Review changes").click()
    await button(page, "Approve with these changes").click()
    await expect(amount).to_have_attribute("aria-invalid", "true")
    await expect(amount).to_have_accessible_description(re.compile("less than or equal to 500"))
    await expect(amount).to_have_value("900")

    await button(page, "Edit as JSON").click()
    text = page.get_by_label("Arguments, as JSON")
    await text.fill((await text.input_value()).replace('"amount": 900', '"amount": 120'))
    await button(page, "Review changes").click()
    await expect(page.locator("del")).to_have_text(['"slow"', "300.0"])
    await expect(page.locator("ins")).to_have_text(['"fast"', "120"])
    assert paid == []
    await button(page, "Approve with these changes").click()
    await expect(notice(page)).to_contain_text("Approved by ana")
    await stack.ended(request["run_id"])
    assert paid == [[*kept.values(), "fast", 120]]


async def test_a_rejection_on_a_phone_gives_its_reason_and_stops_the_run(sayso, shop, visit):
    stack = await sayso(shop.agent(REFUND))
    request, path = await waiting(stack)
    page = await visit(stack, path, viewport=PHONE)
    await page.get_by_label("Comment").fill("Too much")
    await page.get_by_text("Reject…").click()
    await expect(page.get_by_label("Reason")).to_have_value("Too much")
    await page.get_by_label("Also stop the run").check()
    await button(page, "Reject").click()
    await expect(notice(page)).to_contain_text("Rejected by ana, which stopped the run.")
    assert "Too much" in (await stack.ended(request["run_id"], "cancelled"))["error"]
    assert shop.refunds == []


async def test_a_run_is_started_and_its_questions_answered(sayso, shop, visit):
    choice = call("ask_human", question="How?", choices=["By air", "By sea"])
    stack = await sayso(shop.agent([choice, call("ask_human", question="Where to?")]))
    page = await visit(stack, "/runs")
    await page.get_by_label("Task").fill("Ship it")
    await button(page, "Start").click()
    await page.locator(".row").get_by_text("How?").click()
    await expect(button(page, "By air")).to_be_visible()
    await expect(button(page, "Approve")).to_have_count(0)
    await button(page, "By sea").click()
    await page.get_by_role("link", name="Next request").click()
    await page.get_by_role("textbox", name="Answer").fill("Oslo\nNorway")
    await button(page, "Send reply").click()
    await expect(notice(page)).to_contain_text("Answered by ana")
    await page.get_by_role("link", name="run_").click()
    await expect(page.locator(".timeline")).to_contain_text("Run completed")
    assert told(await stack.ended(page.url.rpartition("/")[2])) == ["By sea", "Oslo\nNorway"]


async def test_of_two_racing_browsers_one_is_told_that_the_other_won(sayso, shop, visit):
    stack = await sayso(shop.agent(REFUND))
    request, path = await waiting(stack)
    pages = {name: await visit(stack, path, name, live=False) for name in ("ana", "ben")}
    await pages["ben"].get_by_text("Reject…").click()
    await asyncio.gather(
        button(pages["ana"], "Approve").click(), button(pages["ben"], "Reject").click()
    )
    await stack.ended(request["run_id"])
    settled = await stack.request(request)
    winner, status = settled["settled_by"], settled["status"]
    await expect(notice(pages.pop(winner))).to_contain_text(f"{status.capitalize()} by {winner}.")
    (loser,) = pages.values()
    await expect(notice(loser)).to_contain_text("Someone else decided first")
    await expect(notice(loser)).to_contain_text(f"{status} by {winner}")
    assert shop.refunds == ([300] if winner == "ana" else [])


async def test_arrivals_show_in_every_tab_without_disturbing_the_reader(sayso, shop, visit):
    stack = await sayso(shop.agent(REFUND))
    first = await visit(stack)
    await expect(first.get_by_text("Nothing is waiting for you")).to_be_visible()
    request, _ = await waiting(stack)
    await expect(first).to_have_title("(1) Inbox · Sayso")

    page = await first.context.new_page()
    await page.goto("/")
    await page.locator(f"#pick-{request['id']}").check()
    await page.get_by_role("searchbox").press_sequentially("half a wo")
    await waiting(stack)
    await expect(page.locator(".row")).to_have_count(2, timeout=20_000)  # Sooner than the poll.
    await expect(page).to_have_title("(2) Inbox · Sayso")
    await page.keyboard.type("rd")
    await expect(page.get_by_role("searchbox")).to_have_value("half a word")
    await expect(page.locator(f"#pick-{request['id']}")).to_be_checked()

    await first.close()
    await stack.reject(request)
    await expect(page.locator(".row")).to_have_count(1, timeout=20_000)


async def test_an_edit_by_someone_else_never_slips_under_the_reader(sayso, shop, visit):
    rules = [{"tool": "refund", "effect": "ask", "approvers": ["finance"], "quorum": 2}]
    stack = await sayso(shop.agent(REFUND), rules=rules)
    request, path = await waiting(stack)
    page = await visit(stack, path, "ben")
    await page.get_by_label("Comment").fill("Looks fine")
    await stack.approve(request, "cy", arguments={"order_id": "A1", "amount": 5000})
    await expect(notice(page)).to_contain_text("This request changed.")
    await expect(page.locator("#subject")).to_contain_text("300.0")
    await expect(page.get_by_label("Comment")).to_have_value("Looks fine")
    await expect(button(page, "Approve")).to_be_disabled()
    await page.get_by_role("link", name="Look again").click()
    await expect(page.locator("#subject")).to_contain_text(re.compile("cy edited.*5000", re.S))
    await expect(button(page, "Approve")).to_be_enabled()


async def test_a_queued_edit_reads_as_approved_only_once_it_is(sayso, shop, visit):
    stack = await sayso(shop.agent(REFUND))
    _, path = await waiting(stack)
    await stack.stop_worker()
    await stack.runtime.processes.refresh()
    page = await visit(stack, path)
    await page.goto(f"{path}/edit")
    await page.get_by_label("amount").fill("120")
    await button(page, "Review changes").click()
    await button(page, "Approve with these changes").click()
    await expect(notice(page)).to_contain_text("Queued, not decided. No worker is running")
    assert "Approved" not in await page.locator("main").inner_text()
    other = await visit(stack, by="ben")
    await other.get_by_text("Decision queued").click()
    await expect(notice(other)).to_contain_text("A decision by ana to approve is stored")
    await stack.start_worker()
    await expect(notice(page)).to_contain_text("Approved by ana")


async def test_the_keyboard_alone_decides_one_request_and_then_several(sayso, shop, visit):
    stack = await sayso(shop.agent(lambda seen: call("refund", order_id="A", amount=seen.input)))
    requests = [(await waiting(stack, input=str(n)))[0] for n in (1, 2, 3, 4)]
    page = await visit(stack, live=False)

    async def press(*keys):
        """The last key leads to another page."""
        async with page.expect_event("load"):
            for key in keys:
                await page.keyboard.press(key)

    await press("j", "Enter")
    await press("a", "Enter")
    await expect(notice(page)).to_contain_text("Approved by ana")
    await press("j")
    await press("r", "N", "o", "Enter")
    await expect(notice(page)).to_contain_text("Rejected by ana")
    await press("u")
    await press("x", "j", "x", "b")
    await expect(page.locator(".literal")).to_have_text(["3.0", "4.0"])
    await stack.reject(requests[3], "ben")
    await press("a", "Enter")
    await expect(page.locator(".notice strong")).to_have_text(
        ["Someone else decided first.", "Approved by ana."]
    )
    for request in requests:
        await stack.ended(request["run_id"])
    assert sorted(shop.refunds) == [1, 3]
    assert (await stack.request(requests[1]))["reason"] == "No"


async def test_pages_are_accessible_and_keep_hostile_text_as_text(sayso, shop, visit):
    @tool
    def burn(what: str) -> str:
        raise ValueError(what)

    def turn(seen):
        hostile = call("refund", order_id=HOSTILE, amount=1)
        return [
            f"# Plan\n\n- **{HOSTILE}**",
            call("burn", what="a") if seen.input == "Burn" else hostile,
        ]

    pair = {"tool": "burn", "effect": "ask", "quorum": 2}
    stack = await sayso(shop.agent(turn, tools=[burn]), rules=[pair])
    failed, _ = await waiting(stack, input="Burn")
    await stack.approve(failed, "ben", arguments={"what": HOSTILE})
    granted, _ = await waiting(stack)
    request, path = await waiting(stack, input=HOSTILE)
    await stack.approve(granted, grant={"scope": "agent"})
    page = await visit(stack, path)
    await expect(page.locator("#subject mark")).to_have_text(["\\x1b", "\\u202e"])
    await expect(page.locator("#subject")).to_contain_text("<script>alert(1)</script>")
    await expect(page.locator("#subject")).to_contain_text("rm -rf /")

    await page.goto(f"/review?id={failed['id']}")
    await page.get_by_role("checkbox").check()
    await button(page, "Approve those ticked").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("1 request: 1 failed")
    results = page.url

    paths = ["/", path, f"{path}/edit", f"/review?id={request['id']}", "/runs", "/grants"]
    paths += [f"/runs/{granted['run_id']}", "/overview", "/?status=settled", "/docs"]
    paths += [results, f"/requests/{failed['id']}", "/requests/none", "/sign-in?unsent=1"]
    serious = []
    for path in paths:
        if path.startswith("/sign-in"):
            await page.context.clear_cookies()
        await page.goto(path)
        assert not re.search("[\x1b\u202e]|<img src=x", await page.content()), path
        await page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        await page.evaluate(AXE_SCRIPT)
        for scheme, size in [("light", {"width": 1360, "height": 800}), ("dark", PHONE)]:
            await page.emulate_media(color_scheme=scheme)
            await page.set_viewport_size(size)
            assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
            for violation in await page.evaluate(VIOLATIONS):
                if violation["impact"] in ("serious", "critical"):
                    serious.append((path, scheme, violation["id"], violation["nodes"][0]["html"]))
    assert serious == []
