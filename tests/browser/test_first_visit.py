"""The demo, with only what its pages and its terminal say."""

import asyncio
import re
import subprocess

from playwright.async_api import expect

from tests.support.pages import button
from tests.support.processes import Dev, environment


async def test_one_browser_signs_in_as_ana_then_ben_then_ana_again(browser, tmp_path):
    async def paste(line):
        options = {"cwd": tmp_path, "env": environment(), "text": True}
        return (
            await asyncio.to_thread(subprocess.check_output, line, shell=True, **options)
        ).strip()

    async def visit_as(name, link):
        await page.goto(link)
        await button(page, f"Sign in as {name}").click()
        await expect(page.locator(".who")).to_contain_text(name)
        await button(page, "Sign out").click()

    demo = await asyncio.to_thread(Dev("demo", cwd=tmp_path).start)
    page = await browser.new_page()
    try:
        links = dict(re.findall(r"^  (\w+) .*(http\S+/sign-in/link/\S+)$", demo.output, re.M))
        await visit_as("ana", links["ana"])
        await visit_as("ben", links["ben"])
        await page.goto(links["ana"])
        await expect(page.get_by_role("alert")).to_contain_text("has been used")
        command = await page.locator(".command").inner_text()
        assert command in demo.output
        await visit_as("ana", await paste(command))

        command = await page.locator("#token-hint code").inner_text()
        await page.get_by_label("Token").fill(await paste(command.replace("NAME", "cy")))
        await button(page, "Sign in").click()
        await expect(page.locator(".who")).to_contain_text("cy")
        checked = await paste(command.replace("token create NAME", "policy check"))
        assert "6 rules, no problems" in checked
    finally:
        await page.close()
        demo.kill()
