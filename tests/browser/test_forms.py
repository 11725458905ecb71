"""Edits and forms as people fill them in on a phone, with scripts and without."""

import re
from datetime import date

import pytest
from playwright.async_api import expect
from pydantic import BaseModel, SecretStr

from sayso import tool
from sayso.agents.scripted import call
from tests.support.orders import Address, buyer, order, travel_clerk
from tests.support.pages import SMALL_PHONE, button, is_sound, notice, waiting
from tests.support.shop import REFUND

TWO = {"tool": "place_order", "effect": "ask", "approvers": ["finance"], "quorum": 2}


@pytest.mark.parametrize("scripts", [True, False])
async def test_three_taps_untick_three_lines_and_back_never_sends_again(sayso, visit, scripts):
    placed = []
    stack = await sayso(buyer(40, placed))
    request, path = await waiting(stack)
    page = await visit(stack, path, viewport=SMALL_PHONE, java_script_enabled=scripts)
    await page.get_by_role("link", name="Edit the arguments").click()
    for at in (3, 20, 39):
        await page.get_by_label(f"Keep lines.{at}", exact=True).uncheck()
    await page.get_by_label("express").check()
    await page.get_by_label("deliver").fill("2027-02-01")
    await button(page, "Add ship_to").click()
    await expect(page.get_by_label("street")).to_be_focused()
    await page.get_by_label("street").fill("1 High St")
    await page.get_by_label("street").press("Enter")
    await expect(page.get_by_label("city")).to_have_accessible_description("It needs a value.")
    await page.get_by_label("city").fill("Oslo")
    await button(page, "Review changes").click()
    await button(page, "Keep editing").click()
    await expect(page.get_by_label("Keep lines.20", exact=True)).not_to_be_checked()
    await button(page, "Review changes").click()
    await expect(page.get_by_role("heading", name="6 changes")).to_be_visible()
    await button(page, "Approve with these changes").click()
    await expect(notice(page)).to_contain_text("Approved by ana, after an edit")
    await stack.ended(request["run_id"])

    (got,) = placed
    kept = [f"S-{n} 19.90" for n in range(40) if n not in (3, 20, 39)]
    assert [f"{line.sku} {line.price}" for line in got.pop("lines")] == kept
    address = Address(street="1 High St", city="Oslo")
    assert got == {"express": True, "deliver": date(2027, 2, 1), "ship_to": address}
    for _ in range(2):
        await page.go_back()
        await expect(notice(page)).to_contain_text("Approved by ana, after an edit")


async def test_a_form_that_a_late_worker_refuses_comes_back_as_it_was_typed(sayso, visit):
    stack = await sayso(travel_clerk())
    request, path = await waiting(stack)
    await stack.stop_worker()
    await stack.runtime.processes.refresh()
    phone = {"viewport": SMALL_PHONE, "has_touch": True, "is_mobile": True}
    page = await visit(stack, path, timezone_id="Asia/Tokyo", **phone)
    await page.reload()  # The first page told the server the time zone.
    await page.get_by_label("Purpose").fill("   ")
    await page.get_by_label("Leaves").fill("2027-01-31")
    await page.get_by_label("Budget").fill(".50 ")
    await page.get_by_label("Change the sign").first.click()
    for guest in ("Maya", "Lena"):
        await button(page, "Add an item to Guests").click()
        await page.keyboard.type(guest)
    await page.get_by_label("Car", exact=True).check()
    await page.get_by_label("Call At").fill("2027-01-30T09:30")
    await page.get_by_label("Nights").fill("")
    await page.reload()
    await expect(page.locator(".draft")).to_be_visible()
    await button(page, "Send the form").click()
    await expect(page.locator(".fault")).to_have_text(["It needs a value."] * 2)
    await is_sound(page)

    await page.get_by_label("Purpose").fill("Audit")
    await page.get_by_label("No", exact=True).check()
    await button(page, "Send the form").click()
    await expect(notice(page)).to_contain_text("Queued, not decided")
    await expect(page.locator(".unsent")).to_contain_text("Maya")
    await stack.start_worker()
    await expect(page.get_by_label("Leaves")).to_have_accessible_description("Choose a weekday.")
    await page.get_by_label("Leaves").fill("2027-02-01")
    await button(page, "Send the form").click()
    await expect(notice(page)).to_contain_text("Answered by ana")
    assert (await stack.request(request))["value"] == {
        "purpose": "Audit",
        "leaves": "2027-02-01",
        "budget": -0.5,
        "guests": ["Maya", "Lena"],
        "needs": ["Car"],
        "insured": False,
        "nights": 5,
        "call_at": "2027-01-30T09:30:00+09:00",
    }
    assert "Maya" not in await page.evaluate("JSON.stringify(sessionStorage)")


async def test_a_restored_draft_says_so_and_can_be_discarded(sayso, visit):
    stack = await sayso(buyer(2))
    _, path = await waiting(stack)
    page = await visit(stack, f"{path}/edit")
    await expect(page.locator(".draft")).to_have_count(0)
    await page.get_by_label("qty").first.fill("0")
    await page.get_by_label("Keep lines.1").uncheck()
    await button(page, "Review changes").click()
    await button(page, "Approve with these changes").click()
    await expect(page.get_by_label("qty").first).to_have_attribute("aria-invalid", "true")
    await expect(page.locator(".draft")).to_have_count(0)

    await page.goto(f"{path}/edit")
    await expect(page.locator(".draft")).to_contain_text("This is your unsent draft")
    await expect(page.get_by_label("qty").first).to_have_value("0")
    await expect(page.get_by_label("Keep lines.1")).not_to_be_checked()
    await expect(page.locator("summary", has_text="S-0").get_by_text("Changed")).to_be_visible()
    await button(page, "Discard it").click()
    await expect(page.locator(".draft")).to_have_count(0)
    await expect(page.get_by_label("qty").first).to_have_value("1")


async def test_the_latest_typing_wins_across_tabs_a_new_sign_in_and_a_colleagues_edit(
    sayso, shop, visit
):
    stack = await sayso(
        shop.agent(REFUND), rules=[{"tool": "refund", "effect": "ask", "quorum": 3}]
    )
    request, path = await waiting(stack)
    page = await visit(stack, f"{path}/edit", "ben")
    amount, as_json = page.get_by_label("amount"), page.get_by_label("Arguments, as JSON")
    await amount.fill("999")
    await button(page, "Edit as JSON").click()
    await as_json.fill('{"order_id": "From JSON", "amount": 300.0}')
    await button(page, "Edit in a form").click()
    await expect(amount).to_have_value("300.0")
    await expect(page.locator(".draft")).to_have_count(0)
    await amount.fill("7")

    await stack.approve(request, "cy", arguments={"order_id": "A1", "amount": 49})
    session = await stack.ledger.links.create("session", {"name": "ben"}, 600)
    await page.context.add_cookies([{"name": "sayso_session", "value": session, "url": stack.url}])
    await page.goto(f"{path}/edit")
    await expect(notice(page)).to_contain_text("This request has changed since your draft")
    await expect(page.locator(".draft")).to_be_visible()
    await expect(page.get_by_label("order_id")).to_have_value("From JSON")
    await expect(amount).to_have_value("7")
    await button(page, "Review changes").click()
    await expect(notice(page)).to_contain_text("You both changed amount")
    await button(page, "Review changes").click()
    await button(page, "Approve with these changes").click()
    await expect(notice(page)).to_contain_text("Vote counted")
    await page.goto(f"{path}/edit")
    await expect(amount).to_have_value("7.0")
    await expect(page.locator(".draft")).to_have_count(0)


async def test_a_secret_in_a_new_row_is_not_kept_or_repeated(sayso, shop, visit):
    class Host(BaseModel):
        name: str
        pin: SecretStr

    @tool
    def connect(hosts: list[Host]) -> None: ...

    stack = await sayso(shop.agent(call("connect", hosts=[]), tools=[connect]))
    _, path = await waiting(stack)
    page = await visit(stack, f"{path}/edit")
    await button(page, "Add an item to hosts").click()
    await page.get_by_label("name").fill("vault")
    await page.get_by_label("pin").fill("hunter2")
    stored = await page.evaluate("JSON.stringify(sessionStorage)")
    await stack.ledger.links.revoke("ana")
    await button(page, "Review changes").click()
    await expect(page.locator(".unsent p")).to_have_text(["vault"])
    assert ("vault" in stored, "hunter2" in stored) == (True, False)


async def test_a_second_approver_sees_the_change_first_and_its_words_marked(sayso, visit):
    stack = await sayso(buyer(60), rules=[TWO])
    request, path = await waiting(stack)
    edit = (await stack.request(request))["arguments"]
    edit["lines"][41]["qty"] = 7
    edit["terms"] = order(0)["terms"].replace("5 says that payment is", "5 says that nothing is")
    await stack.approve(request, "ben", arguments=edit)
    page = await visit(stack, path, "cy", viewport=SMALL_PHONE)
    first = page.locator(".changes > li > p").first
    await expect(first).to_have_text("lines.41.qty: 1 → 7")
    await expect(first).to_be_in_viewport()
    await expect(page.locator(".diff strong")).to_have_text(["payment", "nothing"])
    await expect(page.locator(".revision")).not_to_contain_text(re.compile("Clause (1|9) "))
    for address in (path, f"{path}/edit", f"/review?id={request['id']}"):
        await page.goto(address)
        await is_sound(page)
        await page.evaluate("document.documentElement.style.fontSize = '200%'")
        assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address
