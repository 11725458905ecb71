"""A run's page and a form, as a person meets them."""

from playwright.async_api import expect

from sayso import Agent
from sayso.agents.scripted import call, scripted
from tests.support.forms import CODE, PICK, clerk
from tests.support.pages import PHONE, button, is_sound, notice


async def test_a_starter_steers_fills_in_a_sub_agents_form_and_follows_up(sayso, visit):
    def answer(seen):
        return call("final_result", response={"heard": " ".join(seen.messages)})

    model = scripted(call("clerk", task="Code INV-7"), answer)
    stack = await sayso(Agent("boss", model, tools=[clerk(CODE, PICK)], output_type=dict[str, str]))
    context = {"tenant": "<b>acme</b>", "api_key": "hunter2-9"}
    run = await stack.start("Pay INV-7", by="backend", on_behalf_of="dee", context=context)
    await stack.pending(run)
    page = await visit(stack, f"/runs/{run}", by="dee", viewport=PHONE)
    await expect(page.locator("#run-details")).to_contain_text("<b>acme</b>")
    assert "hunter2" not in await page.content()
    await page.get_by_label("Send a message").fill("Hurry")
    await button(page, "Send").click()
    await expect(page.locator("#run-details")).to_contain_text("Hurry")
    await is_sound(page)

    await page.get_by_role("link", name="Code this invoice").first.click()
    await page.get_by_label("Account").select_option("Software")
    await page.get_by_label("Cost Centre").fill("12o")
    await button(page, "Send the form").click()
    await expect(page.locator("[aria-invalid]")).to_have_count(2)
    await is_sound(page)
    await page.get_by_label("Cost Centre").fill("666")
    await page.get_by_label("Due").fill("2027-01-31")
    await button(page, "Send the form").click()
    await expect(page.locator(".fault")).to_contain_text("that centre is closed")
    await page.get_by_label("Cost Centre").fill("120")
    await button(page, "Send the form").click()
    await expect(notice(page)).to_contain_text("Answered")
    await is_sound(page)

    picking = await stack.pending(run, multiple=True)
    assert (
        "Software 120 Jan 31"
        in (await stack.event(picking["run_id"], "call.succeeded"))["data"]["result"]
    )
    await page.goto(f"/requests/{picking['id']}")
    await page.get_by_label("Blue").check()
    await page.get_by_label("Red").check()
    await is_sound(page)
    await button(page, "Send reply").click()
    assert (await stack.request(picking, wait=30))["value"] == ["Red", "Blue"]

    await stack.ended(run)
    await page.goto(f"/runs/{run}")
    await expect(page.locator(".facts")).to_contain_text("5 model requests")
    await expect(page.locator(".result")).to_contain_text("Hurry")
    await is_sound(page)
    await page.get_by_label("Follow up").fill("Thanks")
    await button(page, "Start the follow-up").click()
    await expect(page.locator(".result")).to_contain_text(["Hurry", "Hurry Thanks"])

    stranger = await visit(stack, f"/runs/{picking['run_id']}", by="ben")
    await expect(stranger.locator("textarea")).to_have_count(0)


async def test_a_message_that_is_typed_as_the_run_ends_is_kept_and_not_sent(sayso, visit):
    stack = await sayso(clerk(PICK))
    request = await stack.pending(run := await stack.start())
    page = await visit(stack, f"/runs/{run}")
    await page.get_by_label("Send a message").fill("One more thing")
    await stack.reply(request, None, value=["Red"])
    await expect(page.get_by_label("Follow up")).to_have_value("One more thing")
    assert await stack.events(run, "message") == []
