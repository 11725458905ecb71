"""Deciding several requests at once. Each is shown whole first, and each gets its own result."""

import asyncio
from collections.abc import Iterable

from fastapi import Response

from sayso.core import outcomes
from sayso.core.errors import Invalid, SaysoError, TooLarge
from sayso.core.outcomes import Statement
from sayso.core.requests import Request
from sayso.web import decisions
from sayso.web.routing import PageContext, PageDep, page_router

router = page_router()

_MOST = 50


@router.get("/review")
async def review(ctx: PageDep) -> Response:
    requests = await _requests(ctx, ctx.query.getlist("id"))
    rows = [(request, ctx.can(request)) for request in requests]
    return await ctx.render("review.html", rows=rows)


@router.post("/review")
async def decide(ctx: PageDep) -> Response:
    action, note = ctx.typed("action"), ctx.typed("note").strip() or None
    if action not in ("approve", "reject"):
        raise Invalid("The form names no action. Open the page again.")

    async def one(request: Request) -> tuple[Request, Statement, str]:
        seen = ctx.typed(f"revision {request.id}")
        try:
            if action == "approve":
                sent = await decisions.send(ctx, request.id, "approve", seen, comment=note)
            else:
                sent = await decisions.send(ctx, request.id, "reject", seen, reason=note)
        except SaysoError as error:
            if error.status != 503:
                request = await ctx.request(request.id)
            return request, outcomes.of_refusal(error, ctx.person.name), f"/requests/{request.id}"
        return request, *sent

    requests = await _requests(ctx, ctx.form.getlist("id"))
    return await ctx.render("results.html", rows=await asyncio.gather(*map(one, requests)))


async def _requests(ctx: PageContext, ids: Iterable[str]) -> list[Request]:
    chosen = dict.fromkeys(ids)
    if len(chosen) > _MOST:
        raise TooLarge(f"{len(chosen)} requests are selected, and the limit is {_MOST} at once.")
    return [await ctx.request(id) for id in chosen]
