"""Short ways to the parts of a page, and to a request that waits."""

PHONE = {"width": 360, "height": 740}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def notice(page):
    return page.locator(".notice").first


async def waiting(stack, **options):
    request = await stack.pending(await stack.start(**options))
    return request, f"/requests/{request['id']}"
