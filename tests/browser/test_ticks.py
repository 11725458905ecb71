"""A click decides exactly what was seen and chosen, after Back, a reload or paging.

These also run in Firefox, with `--firefox`, so they use little of Playwright.
"""

import json
from contextlib import suppress

import pytest
from playwright.async_api import Error

from sayso.agents.scripted import call
from tests.support.pages import waiting
from tests.support.stack import eventually

TICKED = "[...document.querySelectorAll('[name=id]:checked')].map(box => box.value)"
APPROVE = "button[value=approve]"


@pytest.fixture
def refunds(sayso, shop):
    """A stack on which refunds of 1, 2 and so on are waiting, and their requests."""

    async def start(count, **config):
        turn = [call("refund", order_id="A", amount=n + 1) for n in range(count)]
        stack = await sayso(shop.agent(turn), **config)
        run = await stack.start()

        async def opened():
            page = await stack.read("/v1/requests", run_id=run, status="pending", limit=100)
            return len(page["items"]) == count and page["items"]

        return stack, await eventually(opened)

    return start


async def until(page, condition):
    async def holds():
        with suppress(Error):  # One page may be replacing another.
            return await page.evaluate(f"document.readyState == 'complete' && ({condition})")

    await eventually(holds)


def says(text):
    return f"document.querySelector('main').innerText.includes({json.dumps(text)})"


def ids(*requests):
    return [request["id"] for request in requests]


async def approve_the_batch(page, stack, shop, *wanted):
    await until(page, says("Approve those ticked"))
    assert sorted(await page.evaluate(TICKED)) == sorted(ids(*wanted))
    await page.click(APPROVE)
    await until(page, says(f"{len(wanted)} done"))
    assert sorted(shop.refunds) == sorted(request["arguments"]["amount"] for request in wanted)


async def test_ticks_stay_with_their_requests_when_a_row_above_goes(refunds, tab, shop):
    stack, rows = await refunds(5)
    page = await tab(stack)
    for request in rows[1:3]:
        await page.click(f"#pick-{request['id']}")
    await page.click(f"#to-{rows[1]['id']}")
    await until(page, says("Your decision"))
    await stack.reject(rows[0], "ben")
    await page.go_back()
    await until(page, "document.querySelectorAll('.row').length == 4")
    assert await page.evaluate(TICKED) == ids(*rows[1:3])
    await page.reload()
    assert await page.evaluate(TICKED) == ids(*rows[1:3])
    await page.click("#review")
    await approve_the_batch(page, stack, shop, *rows[1:3])

    await page.goto(stack.url)
    assert await page.evaluate("document.querySelector('#review').disabled")


async def test_a_tick_taken_off_on_the_review_page_stays_off(refunds, tab, shop):
    stack, rows = await refunds(4)
    page = await tab(stack)
    await page.goto(f"{stack.url}/review?id=" + "&id=".join(ids(*rows)))
    await page.click(f"[value={rows[2]['id']}]")
    await page.type("#note", "All fine")
    await page.click(f"#of-{rows[1]['id']} a")
    await until(page, says("Your decision"))
    await stack.reject(rows[0], "ben")
    await page.go_back()
    await until(page, says("Left out"))
    await approve_the_batch(page, stack, shop, rows[1], rows[3])
    assert (await stack.request(rows[3]))["decisions"][0]["comment"] == "All fine"


async def test_a_tick_does_not_pass_to_a_later_revision(refunds, tab):
    stack, rows = await refunds(2, rules=[{"tool": "refund", "effect": "ask", "quorum": 2}])
    page = await tab(stack)
    await page.click("#pick-all")
    await page.click("#review")
    await page.click(f"#of-{rows[0]['id']} a")
    await until(page, says("Your decision"))
    await stack.approve(rows[1], "ben", arguments={"order_id": "A", "amount": 9000})
    await page.go_back()
    await until(page, says("ben edited the call"))
    assert await page.evaluate(TICKED) == ids(rows[0])
    await page.go_back()
    await until(page, says("Edited"))
    assert await page.evaluate(TICKED) == ids(rows[0])

    await page.click(f"#pick-{rows[1]['id']}")
    await page.click("#review")
    await until(page, says("Approve those ticked"))
    assert await page.evaluate(TICKED) == ids(*rows)


async def test_ticks_last_from_one_page_to_the_next(refunds, tab, shop):
    stack, rows = await refunds(52)
    page = await tab(stack)
    await page.click(f"#pick-{rows[3]['id']}")
    await page.click("[rel=next]")
    await until(page, says("1 not on this page"))
    await page.click(f"#pick-{rows[51]['id']}")
    await page.go_back()
    await until(page, "document.querySelectorAll('.row').length == 50")
    assert await page.evaluate(TICKED) == ids(rows[3])
    await page.click("#review")
    await approve_the_batch(page, stack, shop, rows[3], rows[51])


async def test_a_comment_comes_back_on_its_own_request_and_goes_once_it_is_sent(refunds, tab):
    stack, (first, second) = await refunds(2)
    page, comment = await tab(stack), "document.querySelector('#comment').value"
    await page.click(f"#to-{first['id']}")
    await until(page, says("Your decision"))
    await page.type("#comment", "Checked")
    await page.goto(f"{stack.url}/requests/{second['id']}")
    assert await page.evaluate(comment) == ""
    await page.go_back()
    await until(page, f"{comment} == 'Checked'")
    await page.click("button.approve")
    await until(page, says("Approved by ana"))
    assert (await stack.request(first))["decisions"][0]["comment"] == "Checked"
    assert "Checked" not in await page.evaluate("JSON.stringify(sessionStorage)")


async def test_without_scripts_back_loses_the_ticks_and_never_moves_them(refunds, visit):
    stack, rows = await refunds(4)
    page = await visit(stack, java_script_enabled=False)
    await page.check(f"#pick-{rows[1]['id']}")
    await page.click(f"#to-{rows[1]['id']}")
    await stack.reject(rows[0], "ben")
    await page.go_back()
    assert [await box.is_checked() for box in await page.locator("[name=id]").all()] == [False] * 3


async def test_the_second_half_of_a_double_click_does_not_approve_on_the_next_page(
    sayso, shop, visit
):
    stack = await sayso(shop.agent(call("refund", order_id="A", amount=300)))
    request, path = await waiting(stack)
    page = await visit(stack, f"{path}/edit")
    await page.get_by_label("amount").fill("5")
    await page.click(".buttons [value=check]")
    await page.hover("[value=send]")
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    assert await page.locator("[aria-busy]").count() == 0
    await page.dblclick("[value=send]")
    await until(page, says("Approved by ana"))
    await stack.ended(request["run_id"])
    assert shop.refunds == [5]
