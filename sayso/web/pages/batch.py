"""Deciding several requests at once: a page that shows each in full, then a page of results."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from fastapi import Response

from sayso.core.errors import Invalid, SaysoError, TooLarge, Unavailable
from sayso.core.requests.decisions import Action
from sayso.core.requests.state import Request
from sayso.core.wording import statements
from sayso.core.wording.statements import Statement
from sayso.services.decisions import Decided, look_up
from sayso.services.refusals import out_of_date
from sayso.web import decisions
from sayso.web.places import Place
from sayso.web.routing import PageContext, PageDep, page_router, redirect

router = page_router()

MOST_TICKED = 50
_ACTIONS: dict[str, tuple[Action, str]] = {
    "approve": ("approve", "comment"),
    "reject": ("reject", "reason"),
}
_EXCEPTIONS_FIRST = ("failed", "refused", "queued", "working", "accepted", "ended")


@dataclass(frozen=True)
class Result:
    request: Request
    statement: Statement
    label: str
    """A word or two, such as "queued". The page's heading counts the results by label."""


@router.get("/review")
async def review(ctx: PageDep) -> Response:
    requests = [await ctx.request_to_show(id) for id in _chosen(ctx.query.getlist("id"))]
    # `seen` has the revisions on the reader's screen, which a live update never swaps.
    seen = ctx.query.getlist("seen") or [f"{each.id} {each.revision}" for each in requests]
    rows = [(each, ctx.can(each), f"{each.id} {each.revision}" not in seen) for each in requests]
    place, ids = Place.of(ctx), [request.id for request in requests]
    return await ctx.render(
        "review.html",
        ctx.refusal.status if ctx.refusal else 200,
        rows=rows,
        notice=ctx.refusal and statements.of_refusal(ctx.refusal),
        place=place,
        action=place.link("/review", id=ids),
        live=place.link("/review", id=ids, seen=seen),
    )


@router.post("/review")
async def decide(ctx: PageDep) -> Response:
    if ctx.typed("action") not in _ACTIONS:
        raise Invalid("The form names no action. Open the page again.")
    action, field = _ACTIONS[ctx.typed("action")]
    ids = [(await ctx.request(id)).id for id in _chosen(ctx.form.getlist("id"))]
    if not ids:
        to = Place.of(ctx).link("/review", id=ctx.query.getlist("id"))
        return await ctx.send_back(Invalid("Nothing was ticked."), to)
    note = {field: ctx.typed("note").strip() or None, "note": ctx.typed("private").strip() or None}
    seen = {id: decisions.revision_in(ctx, f"revision {id}") for id in ids}
    sent = decisions.decision_id(ctx, action, note)
    # The ledger keeps no receipt for a refused decision, so the ids of the requests that failed are
    # passed to the results page in its URL.
    failures: dict[str, list[str]] = {"refused": [], "unconfirmed": []}

    async def one(id: str) -> None:
        try:
            await decisions.send(ctx, id, action, revision=seen[id], decision_id=sent, **note)
        except SaysoError as error:
            failures["unconfirmed" if error.status == 503 else "refused"].append(id)

    await asyncio.gather(*map(one, ids))
    proof = decisions.signed(ctx, sent, "batch")
    return redirect(Place.of(ctx).link("/results", sent=proof, id=ids, **failures))


@router.get("/results")
async def results(ctx: PageDep) -> Response:
    if not (sent := decisions.sent_id(ctx, "batch")):
        return redirect("/?status=settled")
    requests = [await ctx.request_to_show(id) for id in _chosen(ctx.query.getlist("id"))]
    rows = [await _result(ctx, request, sent) for request in requests]
    rows.sort(key=lambda row: _EXCEPTIONS_FIRST.index(row.statement.kind))
    tally = Counter(row.label for row in rows)
    whole = not (ctx.query.get("refused") or ctx.query.get("unconfirmed"))
    return await ctx.render(
        "results.html", rows=rows, tally=tally, whole=whole, place=Place.of(ctx)
    )


async def _result(ctx: PageContext, request: Request, sent: str) -> Result:
    try:
        decided = await look_up(ctx.runtime, request.id, ctx.person, sent)
    except decisions.REFUSALS as error:
        refusal = (error.code == "unrecorded" and _early_refusal(ctx, request)) or error
    else:
        return Result(decided.request, decided.statement(), _label(decided))
    label = "not confirmed" if isinstance(refusal, Unavailable) else "not accepted"
    return Result(request, statements.of_refusal(refusal, ctx.person.name), label)


def _early_refusal(ctx: PageContext, request: Request) -> SaysoError | None:
    if request.id in ctx.query.getlist("unconfirmed"):
        return Unavailable("The ledger was unreachable")
    if request.id not in ctx.query.getlist("refused"):
        return None
    why_not = ctx.can(request).why_not
    return Invalid(why_not) if why_not and request.revision == 1 else out_of_date(request)


def _label(decided: Decided) -> str:
    request, vote = decided.request, decided.vote
    if not decided.confirmed:
        return "queued"
    if request.pending:
        return "asked again" if vote and vote.revision != request.revision else "waiting for others"
    call = request.call_status if request.status == "approved" else None
    return statements.CALL_LABELS.get(call or "", request.status).lower()


def _chosen(ids: Iterable[str]) -> list[str]:
    chosen = list(dict.fromkeys(ids))
    if len(chosen) > MOST_TICKED:
        raise TooLarge(
            f"{len(chosen)} requests are selected, and the limit is {MOST_TICKED} at once."
        )
    return chosen
