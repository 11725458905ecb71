"""Editing a call: the person edits a form or JSON, checks the diff, and approves with the edit."""

from dataclasses import dataclass, field

from fastapi import Response

from sayso.core.arguments import fields
from sayso.core.arguments.rebuilding import still_omitted
from sayso.core.base import JsonObject
from sayso.core.errors import Invalid, SaysoError
from sayso.core.json.exact import write_json
from sayso.core.json.strict import parse_object
from sayso.core.requests.revisions import arguments_at, changes, merged
from sayso.core.requests.state import Request
from sayso.core.wording import statements
from sayso.core.wording.statements import Statement
from sayso.core.wording.text import listed, visible_json
from sayso.web import decisions
from sayso.web.pages.request import request_page, tool_of
from sayso.web.routing import PageContext, PageDep, page_router, redirect

router = page_router()

_JSON = "json"


@dataclass
class Draft:
    """An edit in progress. `texts` has a text for each field, or a single text under `json`."""

    revision: int
    original: JsonObject
    """The masked arguments of that revision, which may not be the latest."""
    form: list[fields.Field]
    texts: dict[str, str] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    clashes: list[str] = field(default_factory=list)
    """The arguments that both this edit and a later revision have changed."""

    @property
    def is_json(self) -> bool:
        return _JSON in self.texts

    def write(self, arguments: JsonObject, *, as_form: bool) -> None:
        """Fill the form, or fall back to JSON if it cannot hold exactly these arguments."""
        self.texts = fields.texts_for(self.form, arguments)
        fits = as_form and self.form and (read_back := self.read()) is not None
        if not fits or changes(arguments, read_back or {}):
            self.texts, self.faults = {_JSON: visible_json(arguments, 2)}, {}

    def read(self) -> JsonObject | None:
        """Return the typed arguments, or None if some cannot be read. `faults` then says which."""
        if not self.is_json:
            edited, self.faults = fields.apply(self.form, self.original, self.texts)
            return None if self.faults else edited
        try:
            return _object(self.texts[_JSON])
        except Invalid as error:
            self.faults = {_JSON: str(error)}
            return None


@router.get("/requests/{id}/edit")
async def begin(ctx: PageDep, id: str) -> Response:
    request = await ctx.request(id)
    if not ctx.can(request).edit:
        return redirect(f"/requests/{id}")
    draft = await _draft(ctx, request, request.revision)
    draft.write(draft.original, as_form=True)
    return await _page(ctx, request, draft)


@router.post("/requests/{id}/edit")
async def proceed(ctx: PageDep, id: str) -> Response:
    request = await ctx.request(id)
    step = ctx.typed("step")
    if step == "send":
        return await _send(ctx, request)
    draft = await _posted(ctx, request)
    if decisions.revision_in(ctx) != request.revision == draft.revision:
        return await _page(ctx, request, draft, _overtaken(draft), 409)
    if step == "back":
        return await _page(ctx, request, draft)
    edited = draft.read()
    if edited is None:
        notice = Statement("refused", "This edit cannot be read", "Mend what is marked below.")
        return await _page(ctx, request, draft, notice, 422)
    if step in ("form", "json"):
        draft.write(edited, as_form=step == "form")
        unfit = Statement("refused", "The form cannot hold these changes", "Carry on in JSON.")
        return await _page(ctx, request, draft, unfit if draft.is_json and step == "form" else None)
    if changes(draft.original, edited):
        return await _page(ctx, request, draft, edited=edited)
    advice = "Change a value, or go back and approve it."
    notice = Statement("refused", "Nothing has changed", advice)
    return await _page(ctx, request, draft, notice, 422)


async def _send(ctx: PageContext, request: Request) -> Response:
    """Approve with exactly the JSON whose diff the review page showed."""
    edit = {"arguments": _object(ctx.typed("arguments"))}
    comment = ctx.typed("comment").strip() or None
    try:
        to = await decisions.send_one(ctx, request.id, "approve", comment=comment, **edit)
    except SaysoError as error:
        request = await ctx.request(request.id)
        notice = statements.of_refusal(error, ctx.person.name)
        if not ctx.can(request).edit:
            return await request_page(ctx, request, notice, error)
        draft = await _posted(ctx, request)
        notice = _overtaken(draft) if error.code == "stale" else notice
        if error.code == "invalid":
            marked = fields.marked(error.faults, draft.form)
            draft.faults = {_JSON: str(error)} if draft.is_json else marked
        return await _page(ctx, request, draft, notice, error.status)
    return redirect(to)


def _overtaken(draft: Draft) -> Statement:
    """Make the notice for a request that someone else edited during this edit."""
    detail = (
        "Nothing was sent. The form has the new revision, with only your own changes made to it."
    )
    if draft.clashes:
        detail += f" You both changed {listed(draft.clashes, 'and')}: yours would replace theirs."
    return Statement("refused", "This request changed. Look again", detail)


def _object(text: str) -> JsonObject:
    return parse_object(text, "This text")


async def _draft(ctx: PageContext, request: Request, revision: int) -> Draft:
    if request.run_id and not request.server:
        tool = tool_of(ctx, request)
        schema = tool.parameters if tool else None
    else:
        # The subject holds real secrets. Nothing but the schema may be taken from it.
        schema = (await ctx.runtime.ledger.values.subject(request.subject)).parameters
    original = arguments_at(revision, request.arguments or {}, request.revisions)
    form = fields.fields_for(original, schema) if len(original) <= fields.MOST_FIELDS else []
    return Draft(revision, original, form if len(form) <= fields.MOST_FIELDS else [])


async def _posted(ctx: PageContext, request: Request) -> Draft:
    """Read the posted edit. If the request has a newer revision, merge the edit into that."""
    draft = await _draft(ctx, request, decisions.revision_in(ctx))
    if _JSON in ctx.form:
        draft.texts = {_JSON: ctx.typed(_JSON)}
    elif "arguments" in ctx.form:
        draft.write(_object(ctx.typed("arguments")), as_form=True)
    else:
        draft.texts = fields.texts_for(draft.form, draft.original)
        draft.texts |= {name: ctx.typed(name) for name in draft.texts if name in ctx.form}
    # An unreadable edit stays on its old revision, and is merged once it has been corrected.
    if draft.revision == request.revision or (typed := draft.read()) is None:
        return draft
    latest = await _draft(ctx, request, request.revision)
    both, latest.clashes = merged(draft.original, typed, latest.original)
    latest.write(both, as_form=not draft.is_json)
    return latest


async def _page(
    ctx: PageContext,
    request: Request,
    draft: Draft,
    notice: Statement | None = None,
    status: int = 200,
    edited: JsonObject | None = None,
) -> Response:
    """Render the form or, given `edited`, the page on which to check it."""
    review = None
    if edited is not None:
        omitted = still_omitted(request.omitted, draft.original, edited)
        # The old preview describes the old call, and only a worker can make a new one.
        after = request.model_copy(
            update={"arguments": edited, "omitted": omitted, "preview": None}
        )
        review = changes(draft.original, edited), write_json(edited), after
    return await ctx.render(
        "edit.html", status, request=request, draft=draft, notice=notice, review=review
    )
