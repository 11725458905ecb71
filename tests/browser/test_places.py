"""A reviewer keeps their place, and learns beside the buttons that those are out of date."""

import re
from datetime import timedelta

from playwright.async_api import expect

from sayso.agents.scripted import call
from tests.support.pages import PHONE, button, notice, waiting
from tests.support.shop import REFUND
from tests.support.stack import save_state


async def press(page, *keys):
    """The last key leads to another page."""
    async with page.expect_event("load"):
        for key in keys:
            await page.keyboard.press(key)


async def test_keys_buttons_and_back_stay_in_a_search(sayso, shop, visit):
    stack = await sayso(shop.agent(lambda seen: call("refund", order_id=seen.input, amount=1)))
    names = ["Okafor 1", "Stranger", "Okafor 2", "Okafor 3", "Okafor 4"]
    ids = {name: (await waiting(stack, input=name))[0]["id"] for name in names}
    page = await visit(stack, "/?q=okafor", viewport=PHONE)
    subject = page.locator("#subject")

    await press(page, "j", "j", "Enter")
    await page.go_back()
    await expect(page.locator(f"#to-{ids['Okafor 2']}")).to_be_focused()
    await press(page, "k", "Enter")
    await press(page, "a", "Enter")
    await press(page, "j")
    await expect(subject).to_contain_text("Okafor 2")

    await page.get_by_label("Comment").fill("looks ok")
    await press(page, "Escape", "r", *"Duplicate", "Enter")
    assert (await stack.request({"id": ids["Okafor 2"]}))["reason"] == "Duplicate"
    await page.get_by_role("link", name="Next request").first.click()
    await expect(subject).to_contain_text("Okafor 3")
    await press(page, "a", "Enter")
    await press(page, "u")
    await expect(page.get_by_role("searchbox")).to_have_value("okafor")
    await expect(page.locator(f"#to-{ids['Okafor 4']}")).to_be_focused()


async def test_a_colleagues_decision_is_told_beside_every_set_of_buttons(sayso, shop, visit):
    stack = await sayso(shop.agent(REFUND))
    (request, path), (other, _) = await waiting(stack), await waiting(stack)
    one, edit = await visit(stack, path), await visit(stack, f"{path}/edit")
    batch = await visit(stack, f"/review?id={request['id']}&id={other['id']}")
    await one.get_by_label("Comment").fill("Half a thought")
    await edit.get_by_label("amount").fill("5")
    await button(edit, "Review changes").click()

    await stack.reject(request, "ben")
    for page, name in [(one, "Approve"), (edit, "Approve with these changes")]:
        await expect(page.locator("#closed")).to_have_text("It is already rejected by ben.")
        await expect(button(page, name)).to_be_disabled()
    await expect(batch.locator("#closed")).to_contain_text("1 of these can no longer be decided")
    await expect(batch.get_by_role("checkbox")).to_have_count(1)
    await stack.reject(other, "ben")
    await expect(button(batch, "Approve those ticked")).to_be_disabled()
    await expect(batch.locator("main .left")).to_have_count(0)

    await button(edit, "Keep editing").click()
    await expect(notice(edit)).to_contain_text("Someone else decided first")
    await expect(edit.locator(".unsent")).to_contain_text("amount: 300.0 → 5")


async def test_a_deadline_closes_the_buttons_with_no_worker_to_announce_it(sayso, shop, visit):
    stack = await sayso(shop.agent(REFUND))
    request, path = await waiting(stack)
    await stack.stop_worker()
    page = await visit(stack, path)
    await page.get_by_label("Comment").fill("Nearly")
    state = await stack.ledger.requests.state(request["id"])
    soon = await stack.runtime.now() + timedelta(seconds=1)
    rules = tuple(rule.but(deadline=soon) for rule in state.rules)
    save_state(stack.ledger, state.but(rules=rules, expires_at=soon))
    await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    # Sooner than the page's own poll.
    await expect(page.locator("#closed")).to_have_text(re.compile("has passed"), timeout=20_000)
    await expect(button(page, "Approve")).to_be_disabled()


async def test_sending_one_form_discards_no_other_draft(sayso, shop, visit):
    stack = await sayso(shop.agent(REFUND))
    runs = [(await waiting(stack))[0]["run_id"] for _ in range(2)]
    page = await visit(stack, f"/runs/{runs[0]}")
    await page.get_by_label("Send a message").fill("For later")
    await page.goto(f"/runs/{runs[1]}")
    await page.get_by_label("Send a message").fill("Hurry")
    await button(page, "Send").click()
    await expect(page.locator(".timeline")).to_contain_text("Hurry")
    await expect(page.get_by_label("Send a message")).to_have_value("")
    await page.goto(f"/runs/{runs[0]}")
    await expect(page.get_by_label("Send a message")).to_have_value("For later")
