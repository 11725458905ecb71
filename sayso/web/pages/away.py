"""The page where a person names a deputy for an absence, or ends the absence."""

from functools import partial

from fastapi import Response

from sayso.core.base import validated
from sayso.core.errors import Forbidden, Invalid
from sayso.core.people.absences import in_words, last_day
from sayso.core.people.principals import NewAway
from sayso.core.wording.statements import Statement
from sayso.services import away
from sayso.web.routing import PageDep, page_router, redirect

router = page_router()


@router.post("/away")
async def change(ctx: PageDep) -> Response:
    try:
        if ctx.typed("action") == "end":
            await away.come_back(ctx.runtime, ctx.person)
        else:
            to, day = (ctx.typed(key).strip() for key in ("to", "until"))
            new = validated(NewAway, {"to": to, "until": f"{day}[{ctx.zone}]"})
            await away.go_away(ctx.runtime, ctx.person, new)
    except (Forbidden, Invalid) as error:
        return await ctx.send_back(error)
    return redirect("/away")


@router.get("/away")
async def show(ctx: PageDep) -> Response:
    error = ctx.refusal
    faults = error.faults if error else ()
    said = " ".join(fault.message for fault in faults) or str(error)
    mine, policy = ctx.person.away, ctx.runtime.config.policy
    asking = (*map(policy.terms_of, policy.rules), policy.question_terms())
    return await ctx.render(
        "away.html",
        error.status if error else 200,
        notice=error and Statement("refused", "Nothing changed", said),
        faulty=[fault.field for fault in faults],
        in_words=partial(in_words, zone=ctx.zone),
        last_day=mine and last_day(mine.until, ctx.zone),
        in_person=any(terms and not terms.delegation for terms in asking),
    )
