"""Editing a call: a form or JSON, then the difference, then the approval that carries it."""

import json
from dataclasses import dataclass, field

from fastapi import Response

from sayso.api.inbox import fields, sending
from sayso.api.inbox.changes import Change, changes
from sayso.api.inbox.formatting import as_json
from sayso.api.inbox.pages.request import request_page, tool_of
from sayso.api.inbox.sending import Notice
from sayso.api.inbox.standing import actions
from sayso.api.inbox.visits import Visit, VisitDep, page_router, redirect
from sayso.core.base import JsonObject
from sayso.core.errors import Conflict, Invalid, SaysoError
from sayso.core.requests import Request

router = page_router()

_JSON = "json"


@dataclass
class Draft:
    """What has been typed: a text for each field, or one text under `json`."""

    shown: JsonObject
    form: list[fields.Field]
    texts: dict[str, str] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)

    @property
    def is_json(self) -> bool:
        return _JSON in self.texts

    def write(self, arguments: JsonObject, *, as_form: bool) -> None:
        """Falls back to JSON if the form cannot hold exactly these arguments."""
        self.texts = fields.texts_for(self.form, arguments)
        fits = as_form and self.form and (held := self.read()) is not None
        if not fits or any(changes(arguments, held or {})):
            self.texts, self.faults = {_JSON: as_json(arguments, 2)}, {}

    def read(self) -> JsonObject | None:
        """None if something cannot be read; `faults` then says what."""
        if not self.is_json:
            edited, self.faults = fields.apply(self.form, self.shown, self.texts)
            return None if self.faults else edited
        try:
            return _object(self.texts[_JSON])
        except Invalid as error:
            self.faults = {_JSON: str(error)}
            return None


@router.get("/requests/{id}/edit")
async def begin(visit: VisitDep, id: str) -> Response:
    request = await visit.api.request(id, visit.person)
    if not actions(request, visit.person, visit.now).edit:
        return redirect(f"/requests/{id}")
    draft = await _draft(visit, request)
    draft.write(draft.shown, as_form=True)
    return await _page(visit, request, draft)


@router.post("/requests/{id}/edit")
async def proceed(visit: VisitDep, id: str) -> Response:
    request = await visit.api.request(id, visit.person)
    step = visit.typed("step")
    if step == "send":
        return await _send(visit, request)
    draft = await _posted(visit, request)
    if visit.typed("revision") != str(request.revision):
        stale = Conflict("This request changed.", code="stale")
        return await _page(visit, request, draft, sending.refused(visit, stale, request), 409)
    if step == "back":
        return await _page(visit, request, draft)
    edited = draft.read()
    if edited is None:
        notice = Notice("refused", "This edit cannot be read", "Mend what is marked below.")
        return await _page(visit, request, draft, notice, 422)
    if step in ("form", "json"):
        draft.write(edited, as_form=step == "form")
        unfit = Notice("refused", "The form cannot hold these changes", "Carry on in JSON.")
        return await _page(
            visit, request, draft, unfit if draft.is_json and step == "form" else None
        )
    if difference := list(changes(draft.shown, edited)):
        return await _page(visit, request, draft, review=(difference, json.dumps(edited)))
    notice = Notice("refused", "Nothing has changed", "Change a value, or go back and approve it.")
    return await _page(visit, request, draft, notice, 422)


async def _send(visit: Visit, request: Request) -> Response:
    """The arguments come back as the JSON whose difference was shown, and go on unchanged."""
    edit = {"arguments": _object(visit.typed("arguments"))}
    comment = visit.typed("comment").strip() or None
    try:
        seen = visit.typed("revision")
        sent = await sending.send(visit, request.id, "approve", seen, comment=comment, **edit)
    except SaysoError as error:
        request = await visit.api.request(request.id, visit.person)
        notice = sending.refused(visit, error, request)
        if not actions(request, visit.person, visit.now).edit:
            return await request_page(visit, request, notice, error.status)
        draft = await _posted(visit, request)
        if error.extra.get("code") == "invalid":
            marked = fields.faults_in(str(error), draft.form)
            draft.faults = {_JSON: str(error)} if draft.is_json else marked
        return await _page(visit, request, draft, notice, error.status)
    return redirect(sent.address)


def _object(text: str) -> JsonObject:
    if not isinstance(value := fields.parse(text), dict):
        raise Invalid("The arguments must be one JSON object, in braces.")
    return value


async def _draft(visit: Visit, request: Request) -> Draft:
    if request.run_id:
        tool = tool_of(visit, request)
        schema = tool.parameters if tool else None
    else:
        # The subject holds real secrets. Nothing but the schema may be taken from it.
        schema = (await visit.api.ledger.values.subject(request.subject)).parameters
    shown = request.arguments or {}
    form = fields.fields_for(shown, schema) if len(shown) <= fields.MOST_FIELDS else []
    return Draft(shown, form if len(form) <= fields.MOST_FIELDS else [])


async def _posted(visit: Visit, request: Request) -> Draft:
    draft = await _draft(visit, request)
    if _JSON in visit.form:
        draft.texts = {_JSON: visit.typed(_JSON)}
    elif "arguments" in visit.form:
        draft.write(_object(visit.typed("arguments")), as_form=True)
    else:
        draft.texts = fields.texts_for(draft.form, draft.shown)
        draft.texts |= {name: visit.typed(name) for name in draft.texts if name in visit.form}
    return draft


async def _page(
    visit: Visit,
    request: Request,
    draft: Draft,
    notice: Notice | None = None,
    status: int = 200,
    review: tuple[list[Change], str] | None = None,
) -> Response:
    return await visit.page(
        "edit.html", status, request=request, draft=draft, notice=notice, review=review
    )
