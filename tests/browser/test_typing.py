"""Edits, hints and typed text while colleagues act, and the pages around them."""

import re

from playwright.async_api import expect

from sayso import Agent, tool
from sayso.agents.scripted import call, scripted
from tests.support.pages import PHONE, button, notice, waiting
from tests.support.shop import REFUND

TWO = {"tool": "refund", "effect": "ask", "approvers": ["finance"], "quorum": 2}


async def test_the_hint_stays_true_while_a_comment_is_typed(sayso, shop, visit):
    stack = await sayso(shop.agent(REFUND), rules=[TWO])
    request, path = await waiting(stack)
    page = await visit(stack, path, "ben")
    await expect(page.locator("#decide")).to_contain_text("It will need more before it runs")
    await page.get_by_label("Comment").press_sequentially("Half a wo")
    await stack.approve(request, "cy")
    await expect(page.locator("#weight")).to_have_text(re.compile("^Yours is the last vote"))
    await page.keyboard.type("rd")
    await expect(page.get_by_label("Comment")).to_have_value("Half a word")
    await page.goto(f"/review?id={request['id']}")
    await expect(page.locator("main")).to_contain_text("so far by cy. Yours is the last vote")


async def test_a_draft_names_its_clash_with_an_edit_and_strays_to_no_other_batch(
    sayso, shop, visit
):
    stack = await sayso(shop.agent(REFUND), rules=[TWO])
    (request, path), (other, _) = await waiting(stack), await waiting(stack)
    page = await visit(stack, f"{path}/edit", "ben")
    await page.get_by_label("amount").fill("299")
    await page.get_by_label("order_id").fill("B2")
    await stack.approve(request, "cy", arguments={"order_id": "A1", "amount": 49})
    await page.goto(f"{path}/edit")
    await expect(page.get_by_label("order_id")).to_have_value("B2")
    await button(page, "Review changes").click()
    await expect(notice(page)).to_contain_text("You both changed amount")

    await page.goto(f"/review?id={request['id']}")
    await page.get_by_label("Comment or reason").fill("Fraud")
    await page.goto(f"/review?id={other['id']}")
    await expect(page.get_by_label("Comment or reason")).to_have_value("")


async def test_a_comment_stays_when_its_rule_is_met_by_someone_else(sayso, shop, visit):
    rules = [TWO | {"quorum": 1}, TWO | {"quorum": 1, "approvers": ["dee"]}]
    stack = await sayso(shop.agent(REFUND), rules=rules)
    request, path = await waiting(stack)
    page = await visit(stack, path, "ben")
    await page.get_by_label("Comment").fill("Mind the fee")
    await stack.approve(request, "cy")
    await expect(button(page, "Approve")).to_have_count(0)
    await expect(page.get_by_label("Comment")).to_have_value("Mind the fee")


async def test_an_edit_that_moves_a_call_to_another_team_says_who_must_approve(sayso, shop, visit):
    @tool(preview=lambda amount: f"Pays {amount:g}.")
    def pay(amount: float) -> str: ...

    small = {"tool": "pay", "when": "args.amount < 500", "effect": "ask", "approvers": ["ben"]}
    large = {"tool": "pay", "when": "args.amount >= 500", "effect": "ask", "approvers": ["dee"]}
    stack = await sayso(shop.agent(call("pay", amount=128), tools=[pay]), rules=[small, large])
    _, path = await waiting(stack)
    page = await visit(stack, f"{path}/edit", "ben")
    await page.get_by_label("amount").fill("128")
    await button(page, "Review changes").click()
    await expect(notice(page)).to_contain_text("Nothing has changed")
    await page.get_by_label("amount").fill("900")
    await button(page, "Review changes").click()
    await expect(button(page, "Approve with these changes")).to_be_visible()
    await expect(page.locator("main")).not_to_contain_text("Pays 128")
    await button(page, "Approve with these changes").click()
    await expect(notice(page)).to_contain_text("was not counted. It now needs 1 from dee")
    await expect(page.locator("#history")).not_to_contain_text("approved")


async def test_the_second_of_two_edits_changes_only_what_it_touched(sayso, shop, visit):
    stack = await sayso(
        shop.agent(REFUND), rules=[{"tool": "refund", "effect": "ask", "quorum": 4}]
    )
    request, path = await waiting(stack)
    form, as_json = [await visit(stack, f"{path}/edit", name) for name in ("ben", "cy")]
    await button(as_json, "Edit as JSON").click()
    await stack.approve(request, "dee", arguments={"order_id": "A1", "amount": 49})

    await form.get_by_label("order_id").fill("B2")
    await button(form, "Review changes").click()
    await expect(notice(form)).to_contain_text("only your own changes")
    await expect(form.get_by_label("amount")).to_have_value("49.0")
    await button(form, "Review changes").click()
    await stack.approve(request, "dee", arguments={"order_id": "A1", "amount": 48}, revision=2)
    await button(form, "Approve with these changes").click()
    await button(form, "Review changes").click()
    await expect(form.locator("form .changes code")).to_have_text(["order_id:"])
    await button(form, "Approve with these changes").click()
    await expect(notice(form)).to_contain_text("Vote counted")
    assert (await stack.request(request))["arguments"] == {"order_id": "B2", "amount": 48}

    text = as_json.get_by_label("Arguments, as JSON")
    await text.fill('{"order_id": "C3", "amount": 300')
    await button(as_json, "Review changes").click()
    await text.fill('{"order_id": "C3", "amount": 300}')
    await button(as_json, "Review changes").click()
    await expect(text).to_have_value(re.compile(r'"C3",\s+"amount": 48'))


async def test_a_typo_beside_a_secret_is_mended_and_an_item_removed(sayso, shop, visit):
    sent = []

    @tool
    def post(body: str, hooks: list[dict[str, str]]) -> None:
        sent.append((body, hooks))

    body = "Helo, see https://shop.example/r?token=t0ps3cret now"
    hooks = [{"url": f"https://{n}.example", "token": n * 8} for n in "ab"]
    stack = await sayso(shop.agent(call("post", body=body, hooks=hooks), tools=[post]))
    request, path = await waiting(stack)
    page = await visit(stack, f"{path}/edit")
    shown = request["arguments"]["body"]
    await page.get_by_label("body").fill(f"{shown}!")
    await page.reload()
    await expect(page.get_by_label("body")).to_have_value(f"{shown}!")
    await page.get_by_label("Keep hooks.0").uncheck()
    await page.get_by_label("body").fill(shown.replace("shop.", "mine."))
    await button(page, "Review changes").click()
    await button(page, "Approve with these changes").click()
    await expect(page.get_by_label("body")).to_have_accessible_description(re.compile("masked"))
    await page.get_by_label("body").fill(shown.replace("Helo", "Hello"))
    await button(page, "Review changes").click()
    await button(page, "Approve with these changes").click()
    await stack.ended(request["run_id"])
    assert sent == [(body.replace("Helo", "Hello"), hooks[1:])]


async def test_a_task_outlasts_the_end_of_a_sign_in(sayso, shop, visit):
    stack = await sayso(shop.agent())
    page = await visit(stack, "/runs", viewport=PHONE)
    await page.get_by_label("Task").fill("Refund A1\nplease")
    await stack.ledger.links.revoke("ana")
    await stack.start()
    await expect(page.locator("#signed-out")).to_be_visible()
    assert {each["name"] for each in await page.context.cookies()} == {
        "sayso_session",
        "sayso_zone",
    }
    await button(page, "Start").click()
    await expect(page.locator(".unsent")).to_contain_text("Refund A1")
    await page.get_by_label("Token").fill(await stack.token("ana"))
    await button(page, "Sign in").click()
    await expect(page.get_by_label("Task")).to_have_value("Refund A1\nplease")
    await button(page, "Start").click()
    await expect(page.locator(".timeline")).to_contain_text("Run completed")
    await page.goto("/sign-in?next=/runs")
    await expect(page.get_by_label("Task")).to_have_value("")


async def test_on_a_phone_the_form_and_the_result_are_on_the_first_screen(sayso, visit):
    stack = await sayso(Agent("support", scripted("## Done\n\n- Paid **once**")))
    runs = [await stack.start("A long story. " * 500) for _ in range(8)]
    await stack.ended(runs[0])
    page = await visit(stack, "/runs", viewport=PHONE)
    await expect(button(page, "Start")).to_be_in_viewport()
    await page.goto(f"/runs/{runs[0]}")
    result = page.locator(".preview .markdown li strong")
    await expect(result).to_have_text("once")
    await expect(result).to_be_in_viewport()


async def test_the_focus_moves_on_when_its_row_settles_and_the_overview_follows(sayso, shop, visit):
    stack = await sayso(shop.agent(REFUND))
    requests = [(await waiting(stack))[0] for _ in range(3)]
    page, overview = await visit(stack), await visit(stack, "/overview")
    await expect(overview.locator(".figure").first).to_have_text("3 pending now")
    await page.locator(f"#pick-{requests[1]['id']}").focus()
    await stack.reject(requests[1], "ben")
    await expect(page.locator(f"#to-{requests[2]['id']}")).to_be_focused()
    await expect(overview.locator(".figure").first).to_have_text("2 pending now")


async def test_the_apis_reference_needs_no_other_site_and_no_sign_in(sayso, shop, visit):
    stack = await sayso(shop.agent())
    page, loaded = await visit(stack, "/sign-in", by=None), []
    page.on("request", lambda request: loaded.append(request.url))
    await page.goto("/docs")
    await page.get_by_text("POST /v1/requests/{id}/approve").click()
    await page.get_by_role("link", name="Approval", exact=True).click()
    await expect(page.locator("#schema-Approval")).to_contain_text("comment")
    assert loaded and all(url.startswith(stack.url) for url in loaded)
    for path in (await stack.http.get("/openapi.json")).json()["paths"]:
        assert path in await page.content()
