"""One request, and deciding it."""

from itertools import islice
from typing import Any

from fastapi import Response

from sayso.core.arguments import fields
from sayso.core.errors import Fault, Invalid, SaysoError
from sayso.core.requests.decisions import Action
from sayso.core.requests.state import Request
from sayso.core.runs.run import ToolInfo
from sayso.core.wording import statements
from sayso.core.wording.statements import Statement
from sayso.policy import bounds
from sayso.web import decisions
from sayso.web.forms import PostedForm
from sayso.web.progress import movable_seats, progress
from sayso.web.routing import PageContext, PageDep, address, page_router, redirect

router = page_router()

_STEPS = 12
_QUEUE = 20
_BOUNDS = 8


@router.get("/requests/{id}")
async def show(ctx: PageDep, id: str) -> Response:
    request = await ctx.request(id)
    notice = await decisions.follow_up(ctx, id)
    if notice:
        # Read again, so that the page is never older than its notice.
        request = await ctx.request(id)
    return await request_page(ctx, request, notice)


@router.post("/requests/{id}")
async def decide(ctx: PageDep, id: str) -> Response:
    request = await ctx.request(id)
    try:
        action, body = _decision(ctx, request)
        to = await decisions.send_one(ctx, id, action, **body)
    except SaysoError as error:
        request = await ctx.request(id)
        notice = statements.of_refusal(error, ctx.person.name)
        return await request_page(ctx, request, notice, error)
    return redirect(to)


async def request_page(
    ctx: PageContext, request: Request, notice: Statement | None, error: SaysoError | None = None
) -> Response:
    queue = (await ctx.runtime.ledger.inbox.waiting(ctx.person, ctx.now, limit=_QUEUE)).items
    others = [other for other in queue if other.id != request.id]
    later = [o for o in others if (o.expires_at, o.id) > (request.expires_at, request.id)]
    # `seen` is the revision on the reader's screen. A live update warns of a newer revision, and
    # never swaps the arguments.
    seen = ctx.query.get("seen", str(request.revision))
    ledger = ctx.runtime.ledger
    steps = await ledger.visible_events.for_viewer(
        ctx.person, await ledger.inbox.steps_before(request, _STEPS)
    )
    return await ctx.render(
        "request.html",
        error.status if error else 200,
        faulty=[fault.field for fault in error.faults] if error else [],
        ended=statements.of_request(request),
        waiting=len(queue) if len(queue) < _QUEUE else None,
        request=request,
        notice=notice,
        changed=seen != str(request.revision),
        live=address(f"/requests/{request.id}", seen=seen, sent=ctx.query.get("sent")),
        can=ctx.can(request),
        rules=progress(request, ctx.runtime.config, ctx.runtime.roster, ctx.now),
        movable=movable_seats(request, ctx.person, ctx.runtime.roster, ctx.now),
        form=request.form and PostedForm(ctx, request.form, error),
        tool=tool_of(ctx, request),
        steps=[step for step in steps if step.data.get("text", "") != request.last_words],
        history=await ledger.visible_events.for_viewer(
            ctx.person, await ledger.inbox.history(request)
        ),
        boundable=list(islice(bounds.boundable(request.arguments or {}), _BOUNDS)),
        queue=queue,
        unjudged=(await ctx.queued(request)).get(request.id, []),
        following=next(iter(later + others), None),
        preceding=next((other for other in reversed(others) if other not in later), None),
    )


def tool_of(ctx: PageContext, request: Request) -> ToolInfo | None:
    """Find the tool as a worker published it. MCP and external tools have no such entry."""
    is_ours = request.run_id and not request.server
    agent = ctx.runtime.processes.agents.get(request.agent) if is_ours else None
    tools = agent.tools if agent else ()
    return next((tool for tool in tools if tool.name == request.tool), None)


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
        case "reassign":
            return "reassign", {"to": given("to"), "from": given("from"), "reason": given("note")}
        case "reply" if request.form:
            return "reply", {"value": PostedForm(ctx, request.form).value()}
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
                parts.append(bounds.at_most(name, fields.number(limit)))
            except Invalid as error:
                raise Invalid.of(Fault("number", name, str(error))) from None
    if written := ctx.typed("when").strip():
        parts.append(f"({written})" if parts else written)
    return " && ".join(parts) or None
