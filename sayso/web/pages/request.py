"""One request, and deciding it."""

from itertools import islice
from typing import Any

from fastapi import Response
from starlette.datastructures import QueryParams

from sayso.core.arguments import spellings
from sayso.core.arguments.fields import ABSENT
from sayso.core.arguments.form_values import faults
from sayso.core.base import JsonObject
from sayso.core.errors import Fault, Invalid, SaysoError
from sayso.core.requests.decisions import Action
from sayso.core.requests.state import Request
from sayso.core.runs.run import Page, ToolInfo
from sayso.core.runs.transcript import Message
from sayso.core.wording import statements
from sayso.core.wording.statements import Statement
from sayso.policy import bounds
from sayso.services.evidence import conversation_before, conversation_of, sent_since
from sayso.services.refusals import out_of_date
from sayso.web import decisions
from sayso.web.forms import Draft, page_of
from sayso.web.places import Place
from sayso.web.progress import movable_seats, progress
from sayso.web.routing import PageContext, PageDep, page_router, redirect

router = page_router()

_STEPS = 12
_BOUNDS = 8
_LATEST_MESSAGES, _MESSAGES = 12, 100


@router.post("/requests/{id}")
async def decide(ctx: PageDep, id: str) -> Response:
    request = await ctx.request(id)
    if request.pending and ("add" in ctx.form or "tab" in ctx.form):
        return await decisions.send_back(ctx, request, None)
    try:
        action, body = _decision(ctx, request)
        if action != "reassign":
            body["note"] = ctx.typed("private").strip() or None
        return await decisions.send_one(ctx, request, action, **body)
    except SaysoError as error:
        request = await ctx.request(id)
        # A mistake in a form no longer matters once the request is settled.
        is_moot = isinstance(error, Invalid) and not request.pending
        return await decisions.send_back(ctx, request, out_of_date(request) if is_moot else error)


@router.get("/requests/{id}")
async def show(ctx: PageDep, id: str) -> Response:
    # The decision is looked up first, so that the page is never older than its notice.
    notice, refusal = await decisions.follow_up(ctx, id)
    request = await ctx.request_to_show(id)
    place, here = Place.of(ctx).at(request), f"/requests/{id}"
    if decisions.has_decided_since(ctx, request):
        return redirect(place.link(here))
    if notice and notice.kind != "queued":
        ctx = ctx.with_form(QueryParams())
    refusal, was_edit = refusal or ctx.refusal, "arguments" in ctx.form
    draft, mistakes = _draft(ctx, request.form, refusal) if request.form else (None, None)
    if mistakes:
        notice = mistakes
    elif refusal and was_edit:
        notice = statements.of_refusal(refusal, ctx.person.name, labels={})
    elif refusal:
        notice = statements.of_refusal(refusal, ctx.person.name)
    # `seen` is the revision on the reader's screen. A live update warns of a newer revision, and
    # never swaps the arguments.
    seen = ctx.query.get("seen", str(request.revision))
    # A queued decision's page goes on following it, with what was typed.
    followed = {name: ctx.query.get(name) for name in ("sent", "typed") if "sent" in ctx.query}
    ledger = ctx.runtime.ledger
    steps = await ledger.visible_events.for_viewer(
        ctx.person, await ledger.inbox.steps_before(request, _STEPS)
    )
    return await ctx.render(
        "request.html",
        ctx.refusal.status if ctx.refusal else 200,
        faulty=[fault.field for fault in refusal.faults] if refusal and not was_edit else [],
        ended=statements.of_request(request),
        request=request,
        notice=notice,
        changed=seen != str(request.revision),
        live=place.link(here, seen=seen if request.pending else None, **followed),
        edit_again=refusal and was_edit and place.link(f"{here}/edit", **followed),
        can=ctx.can(request),
        rules=progress(request, ctx.runtime.config, ctx.runtime.roster, ctx.now),
        movable=movable_seats(request, ctx.person, ctx.runtime.roster, ctx.now),
        draft=draft,
        draft_page=page_of(ctx, request.revision),
        tool=tool_of(ctx, request),
        since=(await sent_since(ctx.runtime, ctx.person, request))[: -_MESSAGES - 1 : -1],
        said=await _latest_messages(ctx, request),
        steps=[step for step in steps if step.data.get("text", "") != request.last_words],
        history=await ledger.visible_events.for_viewer(
            ctx.person, await ledger.inbox.history(request)
        ),
        boundable=list(islice(bounds.boundable(request.arguments or {}), _BOUNDS)),
        unjudged=(await ctx.queued(request)).get(request.id, []),
        place=place,
        around=await place.neighbours(ctx),
    )


@router.get("/requests/{id}/conversation")
async def show_conversation(ctx: PageDep, id: str) -> Response:
    request, before = await ctx.request(id), ctx.query.get("before")
    said = await conversation_of(ctx.runtime, ctx.person, request, _MESSAGES, before)
    return await ctx.render("evidence.html", request=request, said=said, place=Place.of(ctx))


async def _latest_messages(ctx: PageContext, request: Request) -> Page[Message] | None:
    """Read the end of the conversation, unless the task and the steps already say all of it."""
    if "seen" in ctx.query:  # A live update never replaces the conversation.
        return None
    said = await conversation_before(ctx.runtime, ctx.person, request, _LATEST_MESSAGES)
    return said if said.next_cursor or sum(each.role == "user" for each in said) > 1 else None


def _draft(
    ctx: PageContext, form: JsonObject, refusal: SaysoError | None
) -> tuple[Draft, Statement | None]:
    """Make the answer to a form as it was last posted, and a notice if it has mistakes."""
    draft = Draft.posted(ctx, form, ABSENT)
    draft.rearrange(ctx)
    is_refused = isinstance(refusal, Invalid) and ctx.typed("action") == "reply"
    unplaced = draft.mark(refusal.faults) if refusal and is_refused else []
    detail = " ".join(["Mend what is marked below.", *(fault.message for fault in unplaced)])
    return draft, Statement("refused", "The form was not sent", detail) if draft.is_faulty else None


def _answer(ctx: PageContext, form: JsonObject) -> JsonObject:
    """Read the answer to a form, or raise `Invalid` with all its faults at once."""
    draft = Draft.posted(ctx, form, ABSENT)
    value = draft.read()
    if draft.is_faulty:
        # The page finds the unreadable fields again by itself.
        raise Invalid("The form has mistakes.", faults=faults(form, value), code="invalid")
    return value


def tool_of(ctx: PageContext, request: Request) -> ToolInfo | None:
    """Find the tool as a worker published it. MCP and external tools have no such entry."""
    is_ours = request.run_id and not request.server
    return ctx.runtime.processes.tool(request.agent, request.tool) if is_ours else None


def _decision(ctx: PageContext, request: Request) -> tuple[Action, dict[str, Any]]:
    def given(name: str) -> str | None:
        return ctx.typed(name).strip() or None

    match ctx.form.get("action"):
        case "approve":
            return "approve", {"comment": given("comment")}
        case "allow":
            uses = given("uses")
            grant = {
                "scope": ctx.typed("scope"),
                "for": given("for") if ctx.typed("scope") == "agent" else None,
                "uses": int(uses) if uses and uses.isdecimal() and len(uses) < 20 else uses,
                "when": _condition(ctx, request),
            }
            return "approve", {"grant": grant, "comment": given("comment")}
        case "reject":
            return "reject", {"reason": given("reason"), "stop_run": "stop_run" in ctx.form}
        case "reassign" if not given("to"):
            raise Invalid.of(Fault("missing", "to", "Name the person to hand it to."))
        case "reassign":
            return "reassign", {"to": given("to"), "from": given("from"), "reason": given("note")}
        case "reply" if request.form:
            return "reply", {"value": _answer(ctx, request.form)}
        case "reply" if request.multiple:
            numbered = enumerate(request.choices or ())
            return "reply", {"value": [c for n, c in numbered if f"choice {n}" in ctx.form]}
        case "reply":
            # The form posts a choice's index, because a browser would rewrite newlines in its text.
            choices = {str(n): choice for n, choice in enumerate(request.choices or ())}
            return "reply", {"answer": choices.get(ctx.typed("choice"), ctx.typed("answer"))}
    raise Invalid("The form names no action. Open the page again.")


def _condition(ctx: PageContext, request: Request) -> str | None:
    """Join the form's simple bounds and its written condition into one."""
    parts = []
    for name, value in bounds.boundable(request.arguments or {}):
        if f"same {name}" in ctx.form:
            parts.append(bounds.exactly(name, value))
        if limit := ctx.typed(f"most {name}").strip():
            try:
                parts.append(bounds.at_most(name, spellings.number(limit)))
            except Invalid as error:
                raise Invalid.of(Fault("number", name, str(error))) from None
    if written := ctx.typed("when").strip():
        parts.append(f"({written})" if parts else written)
    return " && ".join(parts) or None
