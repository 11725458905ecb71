"""Short ways to the parts of a page, and to a request that waits."""

from axe_playwright_python.async_playwright import Axe

PHONE = {"width": 360, "height": 740}
SMALL_PHONE = {"width": 320, "height": 640}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def notice(page):
    return page.locator(".notice").first


async def waiting(stack, **options):
    request = await stack.pending(await stack.start(**options))
    return request, f"/requests/{request['id']}"


async def is_sound(page):
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    violations = (await Axe().run(page)).response["violations"]
    assert [each["id"] for each in violations if each["impact"] in ("serious", "critical")] == []
