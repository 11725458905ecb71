"""Facts, budgets, going away and reassigning, as people meet them."""

from datetime import UTC, datetime, timedelta

from playwright.async_api import expect

from tests.support.pages import PHONE, button, is_sound, notice
from tests.support.payments import POLICY, task


async def test_a_person_goes_away_a_deputy_decides_and_an_admin_reassigns(sayso, books, visit):
    books.vendors["acme"] = {"owner": "ben", "note": "<b>new</b>"}
    stack = await sayso(books.agent, **POLICY)
    large = await stack.pending(await stack.start(task(900)))
    over = await stack.pending(await stack.start(task(70, 40)))
    cy, ben = await visit(stack, by="cy"), await visit(stack, "/away", by="ben", viewport=PHONE)
    await ben.get_by_label("Deputy").fill("ben")
    await ben.get_by_label("Your last day away").fill(
        str((datetime.now(UTC) + timedelta(2)).date())
    )
    await button(ben, "Go away").click()
    await expect(ben.locator("[role=alert]")).to_contain_text("You cannot be your own deputy")
    await ben.get_by_label("Deputy").fill("cy")
    await button(ben, "Go away").click()
    await expect(button(ben, "I am back")).to_be_visible()
    await is_sound(ben)

    await expect(cy.locator("#deputies")).to_contain_text("You stand in for ben")
    await cy.locator(f"#to-{large['id']}").click()
    await expect(cy.locator(".looked-up")).to_contain_text("<b>new</b>")
    await expect(cy.locator("#weight")).to_contain_text("You decide for ben")
    await button(cy, "Approve").click()
    await expect(notice(cy)).to_contain_text("Approved by cy (for ben)")

    ana = await visit(stack, f"/requests/{over['id']}")
    await expect(ana.locator("#rules")).to_contain_text("had 30 left of 100 in any 1d")
    await ana.get_by_text("Reassign…").click()
    await expect(ana.get_by_label("Whose seat")).to_be_focused()
    await ana.get_by_label("Hand it to").fill("ana")
    await button(ana, "Reassign").click()
    await expect(ana.locator("[role=alert]")).to_contain_text("You cannot hand a seat to yourself")
    await is_sound(ana)
    await ana.get_by_label("Hand it to").fill("cy")
    await button(ana, "Reassign").click()
    await expect(notice(ana)).to_contain_text("cy now decides in place of dee")
    await ana.goto("/overview")
    await expect(ana.locator("#budgets")).to_contain_text("70 of 100 in any 1d")
    await expect(ana.locator("#changes")).to_contain_text("ben is away until")
    await is_sound(ana)
