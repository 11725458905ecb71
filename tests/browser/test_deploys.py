"""A request whose call no worker can run, as a reviewer meets it."""

from playwright.async_api import expect

from tests.support.deploys import Versions, Workers
from tests.support.pages import waiting


async def test_a_reviewer_is_warned_until_a_worker_can_run_the_call(sayso, visit, monkeypatch):
    monkeypatch.setattr("sayso.runtime.live.processes._REFRESH_SECONDS", 0.2)
    versions, workers = Versions(), Workers()
    stack = await sayso(versions.old)
    await waiting(stack, input="A1")
    await stack.stop_worker()
    page = await visit(stack)
    try:
        await workers.start(stack, versions.without)
        await expect(page.locator(".row .tag")).to_have_text("Cannot run")
        await page.locator(".row a").click()
        warning = page.locator(".notice.failed")
        await expect(warning).to_contain_text("The agent support has no tool refund.")
        await workers.start(stack, versions.new)
        await expect(warning).to_have_count(0)
    finally:
        await workers.close()
