from contextlib import AsyncExitStack

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.firefox import firefox_tab
from tests.support.programs import chromium
from tests.support.stack import eventually

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="package")
async def browser():
    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium(), args=_QUIET)
        yield browser
        await browser.close()


@pytest.fixture
async def visit(browser, stacks):
    """`page = await visit(stack, path, by="ana")`, in a browser profile of its own.

    A script error, or anything that the content security policy blocks, fails the test.
    """
    contexts, faults = [], []

    async def open_page(stack, path="/", by="ana", live=True, **options):
        context = await browser.new_context(base_url=stack.url, **options)
        contexts.append(context)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        if not live:
            await context.route("**/live.js*", lambda route: route.abort())
        if by:
            session = await stack.ledger.links.create("session", {"name": by}, 600)
            await context.add_cookies(
                [{"name": "sayso_session", "value": session, "url": stack.url}]
            )
        page = await context.new_page()
        await page.goto(path)
        return page

    yield open_page
    for context in contexts:
        await context.close()
    assert faults == []


@pytest.fixture
async def tab(request, visit, tmp_path):
    """`page = await tab(stack)` is ana's inbox: in Chromium, or with `--firefox` in Firefox."""
    async with AsyncExitStack() as browsers:

        async def open_tab(stack):
            if not request.config.getoption("--firefox"):
                return await visit(stack)
            page = await browsers.enter_async_context(firefox_tab(tmp_path / "firefox"))
            link = await stack.ledger.links.create("sign-in", {"name": "ana"}, 600)
            await page.goto(f"{stack.url}/sign-in/link/{link}")
            await page.click("button")
            await eventually(lambda: page.evaluate("document.body.dataset.person"))
            return page

        yield open_tab
