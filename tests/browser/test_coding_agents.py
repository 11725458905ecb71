"""A coding agent's calls, and the rules suggested for them, as a person meets them."""

import asyncio
import json

from playwright.async_api import expect
from ruamel.yaml import YAML

from sayso.channels import wording
from sayso.cli.commands.setup.policy_suggest import suggest
from sayso.cli.terminal import request_cards
from sayso.cli.terminal.printing import Printer
from sayso.core.requests.state import Request
from tests.support.pages import PHONE, is_sound, notice


async def opened(stack, tool, **arguments):
    body = {"agent": "claude", "tool": tool, "arguments": arguments, "session": "s<1>"}
    return (await stack.post("/v1/requests", "backend", **body)).json()


async def test_a_command_and_an_edit_are_laid_out_and_a_session_gets_a_grant(sayso, visit):
    stack = await sayso()
    command = await opened(stack, "Bash", command="ls <b>\nrm \u202ea", description="Look")
    page = await visit(stack, f"/requests/{command['id']}", viewport=PHONE)
    await expect(page.locator(".source li")).to_have_count(2)
    await expect(page.locator(".source li").first).to_have_text("ls <b>")
    await expect(page.locator(".source mark")).to_have_count(1)
    await expect(page.locator(".arguments")).to_contain_text("Look")
    await is_sound(page)

    edit = await opened(stack, "Edit", file_path="a.py", old_string="x\ny", new_string="x\nz")
    await page.goto(f"/requests/{edit['id']}")
    await expect(page.locator("#subject del")).to_have_text("−y")
    await expect(page.locator("#subject ins")).to_have_text("+z")
    await page.get_by_text("Always allow").first.click()
    await expect(page.get_by_label("in this session")).to_be_checked()
    await is_sound(page)
    await page.locator("form:has([name=scope]) button").last.click()
    await expect(notice(page)).to_contain_text("in session s<1>")

    request = Request.model_validate(edit)
    assert ("Edit", "  x\n- y\n+ z") in wording.parts(request)
    card = "\n".join(request_cards.request_card(Printer(), request))
    assert "│ - y" in card and "a.py" in card and "s<1>" in card


async def test_suggested_rules_are_for_admins_on_the_overview_and_on_a_terminal(
    sayso, visit, database_url, capsys, monkeypatch, tmp_path
):
    stack = await sayso(database_url=database_url)
    for number in range(5):
        await stack.approve(await opened(stack, "Bash", command=f"cat a{number}"))
    page = await visit(stack, "/overview")
    await expect(page.locator("#suggested pre")).to_contain_text("args.command.onlyReads()")
    await expect(page.locator("#suggested")).to_contain_text("saved 5 of 5 prompts")
    await expect(page.get_by_role("link", name="1 suggested rule")).to_be_visible()
    await is_sound(page)
    others = await visit(stack, "/overview", by="ben")
    await expect(others.locator("#suggested")).to_have_count(0)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SAYSO_DATABASE_URL", database_url)
    capsys.readouterr()
    await asyncio.to_thread(suggest)
    (rule,) = YAML(typ="safe").load(capsys.readouterr().out)["rules"]
    assert rule["when"] == "args.command.onlyReads()"

    # An edit counts against the call as it was proposed, though it ends in an approval.
    await stack.approve(
        await opened(stack, "Bash", command="cat .env"), arguments={"command": "ls"}
    )
    await asyncio.to_thread(suggest, as_json=True)
    found = json.loads(capsys.readouterr().out)
    assert found["suggestions"] == [] and "rejected or edited" in found["passed_over"][0]["why"]
    await page.reload()
    await expect(page.locator("#suggested")).to_have_count(0)
