"""Copying a suggested rule from the overview into the config file of a running Sayso."""

import asyncio

from playwright.async_api import expect

from sayso.cli.commands.setup.policy import check
from sayso.ledger.queries.precedents import Precedents
from tests.support.pages import is_sound
from tests.support.precedents import paste, yes
from tests.support.stack import eventually

CONFIG = """\
people:
    ana: {admin: true}
services:
    backend: {agents: [bot]}
rules:  # Money first
    -   name: refunds
        tool: refund
        effect: ask
        approvers: [ana]
    -   {name: large, tool: refund, when: args.amount > 1000, effect: ask, approvers: [ana]}
"""
PAST = [yes("refund", amount=n) for n in (2001, *(10 + n * 37 % 90 for n in range(70)))]


async def status(stack, amount):
    body = {"agent": "bot", "tool": "refund", "arguments": {"amount": amount}}
    return (await stack.post("/v1/requests", "backend", **body)).json()["status"]


async def test_the_copied_rule_works_when_pasted_where_the_page_says(
    sayso, visit, tmp_path, monkeypatch
):
    async def latest(_):
        return PAST

    monkeypatch.setattr(Precedents, "latest", latest)
    (file := tmp_path / "sayso.yaml").write_text(CONFIG)
    stack = await sayso(files={"api": file, "worker": file})
    clipboard = ["clipboard-read", "clipboard-write"]
    page = await visit(stack, "/overview", permissions=clipboard)
    # An event redraws the figures, and with them the button.
    assert await status(stack, 50) == "pending"
    await expect(page.locator(".figure").first).to_contain_text("1 pending")
    await page.get_by_role("button", name="Copy bot-refund-usual").click()
    await expect(page.locator("#suggested").get_by_role("status")).to_have_text("Copied.")
    await is_sound(page)
    copied = await page.evaluate("navigator.clipboard.readText()")

    plain = await visit(stack, "/overview", permissions=clipboard, java_script_enabled=False)
    await expect(plain.locator("#suggested button")).to_be_hidden()
    await plain.locator("#suggested pre").click()
    assert (await plain.evaluate("getSelection().toString()")).rstrip() == copied.rstrip()

    paste(copied, await page.locator("#suggested .change .hint").first.inner_text())
    await asyncio.to_thread(check, config_path=file, strict=True)
    await expect(page.locator("#suggested")).to_have_count(0)
    await eventually(lambda: len(stack.heard) == 2)
    assert [await status(stack, n) for n in (50, 999, 2001)] == ["approved", "pending", "pending"]
