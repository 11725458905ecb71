"""Revealing a value that was masked by a guess, in real Chromium."""

from playwright.async_api import expect

from tests.api.test_reveals import DEPLOY, WORD, deploy
from tests.support.pages import SMALL_PHONE, button, is_sound, notice, waiting


async def test_values_appear_in_place_and_leave_nothing_behind(sayso, shop, visit):
    stack = await sayso(shop.agent(DEPLOY, tools=[deploy]))
    request, path = await waiting(stack)
    page = await visit(stack, path, viewport=SMALL_PHONE)
    await page.get_by_label("Comment").fill("Checked")
    await button(page, "Reveal").click()
    await expect(page.locator("#subject")).to_contain_text(WORD)
    await expect(page.locator("#history")).to_contain_text("ana revealed what was masked")
    await expect(page.get_by_label("Comment")).to_have_value("Checked")
    await expect(page).to_have_url(path)
    await is_sound(page)
    assert WORD not in await page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    await page.goto(f"/review?id={request['id']}")
    await page.go_back()
    assert WORD not in await page.content()
    await page.go_forward()
    await button(page, "Reveal").click()
    await expect(page.locator(".subject")).to_contain_text(WORD)


async def test_without_scripts_values_open_once_in_a_tab_and_the_form_is_kept(sayso, shop, visit):
    stack = await sayso(shop.agent(DEPLOY, tools=[deploy]))
    request, path = await waiting(stack)
    page = await visit(stack, java_script_enabled=False)
    for address in f"/review?id={request['id']}", path:
        await page.goto(address)
        await page.get_by_label("Comment").fill("Checked")
        async with page.context.expect_page() as opening:
            await button(page, "Reveal").click()
        tab = await opening.value
        await expect(tab.locator("main")).to_contain_text(WORD)
        await tab.reload()
        await expect(tab.locator("main")).to_contain_text("shown only once")
        await expect(page.get_by_label("Comment")).to_have_value("Checked")
    await page.get_by_label("Comment").press("Enter")
    await expect(notice(page)).to_contain_text("Approved by ana")
