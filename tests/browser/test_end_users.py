"""A run's words as they are written, and a customer's request on a phone."""

from playwright.async_api import expect

from sayso import Agent
from tests.support.flag import Flag
from tests.support.pages import PHONE, button, is_sound, notice
from tests.support.pausing import pausing
from tests.support.shop import REFUND
from tests.support.stack import eventually
from tests.support.uploads import SERVICES, png, uploaded


async def test_words_stream_into_a_runs_page_and_many_tabs_starve_none(sayso, visit):
    go_on = Flag()
    stack = await sayso(
        Agent("talker", pausing("<b>One</b> \u202e two and so on. ", go_on, "End."))
    )
    path = f"/runs/{await stack.start()}"
    page = await visit(stack, path, viewport=PHONE)
    for _ in range(2):
        await expect(page.locator("#writing")).to_contain_text(r"<b>One</b> \u202e two")
        assert (await page.locator("#writing").inner_text()).count("One") == 1
        await page.reload()
    await is_sound(page)
    tabs = [await page.context.new_page() for _ in range(6)]
    for tab in tabs:
        await tab.goto(path)
    go_on.set()
    for tab in (page, tabs[-1]):
        await expect(tab.locator(".result")).to_contain_text("End.")
        await expect(tab.locator("#writing")).to_be_hidden()


async def test_a_reviewer_sees_the_receipt_and_the_conversation_and_leaves_a_note(
    sayso, shop, visit
):
    rules = [{"tool": "refund", "effect": "ask", "approvers": ["finance"]}]
    agent = shop.agent("Shall I refund it?", REFUND)
    stack, c1 = (
        await sayso(agent, rules=rules, services=SERVICES),
        {"by": "backend", "end_user": "c1"},
    )
    script = b"<script>document.title = 'owned'</script>"
    files = [
        await uploaded(stack, *f, **c1) for f in [("receipt.png", png(900, 600)), ("a.md", script)]
    ]
    first = await stack.ended(await stack.start("My lamp broke.", files=files, **c1))
    request = await stack.pending(await stack.start("yes please", continues=first["id"], **c1))
    page = await visit(stack, f"/requests/{request['id']}", by="ben", viewport=PHONE)
    await eventually(
        lambda: page.locator("#subject img").evaluate("img => img.naturalWidth == 900")
    )
    await expect(page.get_by_label("The conversation")).to_contain_text("My lamp broke.")
    await page.get_by_text("Reject…").click()
    await page.get_by_label("Reason").fill("Too old.")
    await page.locator("#private-of-reject summary").click()
    await expect(page.locator("#private-reject")).to_be_focused()
    await page.keyboard.type("Third claim.")
    await page.reload()
    await expect(page.locator("#private-reject")).to_be_visible()
    await is_sound(page)
    await button(page, "Reject").click()
    await expect(notice(page)).to_contain_text("Rejected by ben")
    await expect(page.locator("#private-notes")).to_contain_text("ben, who rejected: Third claim.")
    await page.goto(f"/files/{files[1]}")
    assert await page.locator("body").inner_text() == script.decode()
