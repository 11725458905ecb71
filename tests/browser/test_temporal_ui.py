"""Temporal's own UI, reading an encrypted run through the API's codec routes."""

from playwright.async_api import expect
from temporalio.client import Client

from sayso.ledger.db.crypto_keys import new_key
from tests.support.histories import until_asleep
from tests.support.servers import TemporalServer
from tests.support.shop import REFUND


async def test_an_admin_reads_an_encrypted_run(sayso, shop, browser, tmp_path):
    with TemporalServer(tmp_path / "temporal", ui=True) as server:
        settings = {"encryption_keys": new_key(), "temporal_ui_url": server.ui_url}
        client = await Client.connect(server.address)
        stack = await sayso(shop.agent(REFUND), on=client, settings=settings)
        await stack.pending(run := await stack.start("Refund the cracked kettle."))
        await until_asleep(client.get_workflow_handle(run))
        # Not `visit`, which would hold Temporal's scripts to the standard of the inbox's.
        page = await browser.new_page()
        session = await stack.ledger.links.create("session", {"name": "ana"}, 600)
        cookie = {"name": "sayso_session", "value": session, "url": stack.url}
        await page.context.add_cookies([cookie])
        await page.goto(f"{stack.url}/runs/{run}")
        # The UI would load a picture from its makers' site.
        await page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
        await page.get_by_role("link", name="Workflow in Temporal").click()
        await expect(page.get_by_text("encryption-key-id").first).to_be_visible()
        await expect(page.get_by_text("input_ref")).to_have_count(0)

        await page.get_by_test_id("data-encoder-status").click()
        await page.get_by_text("Use my browser setting").click()
        await page.locator("#data-encoder-endpoint-input").fill(f"{stack.url}/codec")
        await page.get_by_text("Include cross-origin credentials").click()
        await page.get_by_role("button", name="Apply").click()
        await page.reload()
        await expect(page.get_by_text("input_ref").first).to_be_visible()
        await page.get_by_text("User Metadata").click()
        await expect(page.get_by_role("heading", name="Current Details")).to_be_visible()
        details = page.locator("iframe").nth(1).content_frame
        await expect(details.get_by_text('refund(order_id="A1"')).to_be_visible()
        await page.close()
        await stack.close()
