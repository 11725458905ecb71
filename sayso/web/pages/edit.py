"""Editing a call: the person edits fields or JSON, checks the difference, and approves with it."""

from typing import Any

from fastapi import Response
from starlette.datastructures import QueryParams

from sayso.core.arguments.changes import changes, merged, with_defaults
from sayso.core.arguments.rebuilding import still_omitted
from sayso.core.base import JsonObject
from sayso.core.errors import Conflict, SaysoError
from sayso.core.json.exact import write_json
from sayso.core.requests.revisions import arguments_at
from sayso.core.requests.state import Request
from sayso.core.wording import statements
from sayso.core.wording.differences import described
from sayso.core.wording.statements import Statement
from sayso.core.wording.text import listed
from sayso.services.refusals import out_of_date
from sayso.web import decisions
from sayso.web.forms import Draft, object_in, page_of
from sayso.web.pages.request import tool_of
from sayso.web.places import Place
from sayso.web.routing import PageContext, PageDep, page_router, redirect

router = page_router()

_MEND = "Mend what is marked below."
_MOST_CLASHES = 10


@router.post("/requests/{id}/edit")
async def proceed(ctx: PageDep, id: str) -> Response:
    """Send the edit if its last button was pressed. `show` acts on any other button."""
    request, refusal = await ctx.request(id), None
    if ctx.typed("step") == "send":
        try:
            # Approve with exactly the JSON whose difference the page showed.
            edit = {"arguments": object_in(ctx.typed("arguments"))}
            comment, note = (ctx.typed(name).strip() or None for name in ("comment", "private"))
            return await decisions.send_one(
                ctx, request, "approve", comment=comment, note=note, **edit
            )
        except SaysoError as error:
            request, refusal = await ctx.request(id), error
    if (can := ctx.can(request)).edit:
        return await decisions.send_back(ctx, request, refusal, "/edit")
    refusal = refusal or (Conflict(can.why_not) if request.pending else out_of_date(request))
    draft = await _posted(ctx, request, decisions.revision_in(ctx))
    unsent = QueryParams(
        unsent=draft.unsent(), comment=ctx.typed("comment"), private=ctx.typed("private")
    )
    return await decisions.send_back(ctx.with_form(unsent), request, refusal)


@router.get("/requests/{id}/edit")
async def show(ctx: PageDep, id: str) -> Response:
    request = await ctx.request_to_show(id)
    is_spent, restored = decisions.has_decided_since(ctx, request), ctx.query.get("draft", "")
    if not ctx.can(request).edit or (is_spent and not restored):
        return redirect(Place.of(ctx).link(f"/requests/{id}"))
    if is_spent or ("typed" in ctx.query and not ctx.form):
        ctx, restored = ctx.with_form(QueryParams()), ""
    # A restored draft is shown on the revision that it was typed on, until it is next posted.
    known = {str(number): number for number in range(1, request.revision + 1)}
    latest = known.get(restored, request.revision)
    revision = decisions.revision_in(ctx) if ctx.form else latest
    draft = await _posted(ctx, request, revision)
    refusal = ctx.refusal or (await decisions.follow_up(ctx, id))[1]

    async def page(
        notice: Statement | None = None, status: int = 200, check: Any = None
    ) -> Response:
        place = Place.of(ctx).at(request)
        values: JsonObject = {"request": request, "draft": draft, "revision": revision}
        values["version"], values["page"] = page_of(ctx, revision)
        return await ctx.render(
            "edit.html", status, notice=notice, place=place, check=check, **values
        )

    if revision != latest:
        typed = draft.read()
        # An unreadable edit stays on its old revision, and is merged once it has been corrected.
        if draft.is_faulty:
            return await page(Statement("refused", "This edit cannot be read", _MEND), 422)
        theirs = arguments_at(latest, request.arguments or {}, request.revisions)
        both, clashes = merged(draft.original, typed, theirs)
        as_json, revision = draft.json is not None, latest
        draft = Draft(draft.schema, theirs, draft.zone)
        draft.show(both, as_json=as_json)
        return await page(_overtaken(clashes), 409)
    if refusal:
        notice = statements.of_refusal(refusal, ctx.person.name, labels={})
        if refusal.faults:
            draft.mark(refusal.faults)
        return await page(notice, refusal.status)
    draft.rearrange(ctx)
    edited = draft.read() if ctx.typed("step") == "check" else None
    if draft.is_faulty:
        return await page(Statement("refused", "This edit cannot be read", _MEND), 422)
    if revision != request.revision:
        advice = "Review your changes to join them with the new revision."
        return await page(Statement("refused", "This request has changed since your draft", advice))
    if edited is None or restored:
        return await page()
    if not (made := with_defaults(changes(draft.original, edited), draft.schema)):
        advice = "Change a value, or go back and approve it."
        return await page(Statement("refused", "Nothing has changed", advice), 422)
    return await page(check=(described(made, edited), write_json(edited), _edited(request, edited)))


def _edited(request: Request, arguments: JsonObject) -> Request:
    omitted = still_omitted(request.omitted, request.arguments or {}, arguments)
    # The old preview describes the old call, and only a worker can make a new one.
    return request.model_copy(
        update={"arguments": arguments, "omitted": omitted, "preview": None, "guesses": None}
    )


def _overtaken(clashes: list[str]) -> Statement:
    """Make the notice for a request that someone else edited during this edit."""
    detail = "Yours was not sent. The form has the new revision, with only your own changes made."
    if clashes:
        more = [f"{len(clashes) - _MOST_CLASHES:,} more"] * bool(clashes[_MOST_CLASHES:])
        named = listed(clashes[:_MOST_CLASHES] + more, "and")
        detail += f" You both changed {named}: yours would replace theirs."
    return Statement("refused", "This request changed. Look again", detail)


async def _posted(ctx: PageContext, request: Request, revision: int) -> Draft:
    """Read the edit in progress, on the revision that it began from."""
    if request.erased_at:
        schema = None
    elif request.run_id and not request.server:
        tool = tool_of(ctx, request)
        schema = tool.parameters if tool else None
    else:
        # The subject holds real secrets. Nothing but the schema may be taken from it.
        schema = (await ctx.runtime.ledger.values.subject(request.subject)).parameters
    original = arguments_at(revision, request.arguments or {}, request.revisions)
    return Draft.posted(ctx, schema, original)
