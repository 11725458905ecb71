"""Where a conversation's page scrolls to, with and without scripts."""

from playwright.async_api import expect

from sayso import Agent
from sayso.agents.scripted import scripted
from sayso.core.runs import timeline
from tests.support.pages import PHONE, button, is_sound, notice, waiting
from tests.support.shop import REFUND


async def test_the_newest_run_is_in_view_and_an_open_tab_follows_it(sayso, visit):
    stack = await sayso(Agent("talker", scripted(lambda seen: f"Answer {seen.step}")))
    runs = [None]
    for n in range(4):
        runs.append((await stack.ended(await stack.start(f"Task {n}", continues=runs[-1])))["id"])
    path = f"/runs/{runs[1]}"
    watching = await visit(stack, path, viewport=PHONE)
    plain = await visit(stack, path, viewport=PHONE, java_script_enabled=False)
    for page in (watching, plain):
        await expect(page.locator(".result").last).to_be_in_viewport()
        await expect(page.locator(".result").first).not_to_be_in_viewport()

    await plain.get_by_label("Follow up").fill("Task 4")
    await button(plain, "Start the follow-up").click()
    await expect(watching.locator(".result", has_text="Answer 4")).to_be_in_viewport()
    await watching.get_by_label("Follow up").fill("Task 5")
    await button(watching, "Start the follow-up").click()
    await expect(watching.locator(".result", has_text="Answer 5")).to_be_in_viewport()
    await is_sound(watching)

    await plain.goto("/runs?q=%22task+0%22")
    await plain.get_by_role("link", name="Task 0").click()
    await expect(plain.locator(".task").first).to_be_in_viewport()


async def test_a_message_to_a_long_run_is_confirmed_in_view(sayso, shop, visit):
    stack = await sayso(shop.agent(REFUND))
    run = (await waiting(stack))[0]["run_id"]
    with stack.ledger.db.writing() as tx:
        for n in range(500):
            tx.emit(timeline.model_said(n, f"Step {n}"), run)
    page = await visit(stack, f"/runs/{run}", viewport=PHONE)
    await page.get_by_label("Send a message").fill("Hurry")
    await button(page, "Send").click()
    await expect(notice(page)).to_contain_text("Message sent")
    await expect(notice(page)).to_be_in_viewport()
    await expect(page.get_by_text("ana told the agent: Hurry")).to_be_in_viewport()
    await expect(page.get_by_label("Send a message")).to_have_value("")
    await page.get_by_role("link", name="Earlier events").click()
    await expect(page.get_by_text("Step 400", exact=True)).to_be_in_viewport()
