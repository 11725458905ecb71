"""What someone typed into a form that could not be taken, to give back to them."""

import re

from fastapi import Request
from starlette.datastructures import QueryParams

_TYPED = re.compile(r"answer|reason|comment|note|input|when|json|arguments|f[0-9a-f]{12}")


async def typed_in(request: Request) -> list[str]:
    """Another site's form gets nothing back, or it could put its own words on our pages."""
    if request.method != "POST" or not is_ours(request):
        return []
    form = QueryParams(await request.body())
    texts = (text for name, text in form.multi_items() if _TYPED.fullmatch(name) and text.strip())
    return [text.replace("\r\n", "\n") for text in dict.fromkeys(texts)]


def is_ours(request: Request) -> bool:
    return request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
