"""One request, and deciding it."""

from typing import Any

from fastapi import Response

from sayso.api.inbox import sending, standing
from sayso.api.inbox.sending import Notice
from sayso.api.inbox.visits import Visit, VisitDep, address, page_router, redirect
from sayso.core.decisions import Action
from sayso.core.errors import Invalid, SaysoError
from sayso.core.requests import Request
from sayso.core.runs import ToolInfo

router = page_router()

_STEPS = 12
_QUEUE = 20


@router.get("/requests/{id}")
async def show(visit: VisitDep, id: str) -> Response:
    request = await visit.api.request(id, visit.person)
    notice = await sending.follow_up(visit, id)
    if notice:
        # Read again, so that the page is never older than its notice.
        request = await visit.api.request(id, visit.person)
    return await request_page(visit, request, notice)


@router.post("/requests/{id}")
async def decide(visit: VisitDep, id: str) -> Response:
    request = await visit.api.request(id, visit.person)
    try:
        action, fields = _decision(visit, request)
        sent = await sending.send(visit, id, action, visit.typed("revision"), **fields)
    except SaysoError as error:
        request = await visit.api.request(id, visit.person)
        notice = sending.refused(visit, error, request)
        return await request_page(visit, request, notice, error.status)
    return redirect(sent.address)


async def request_page(
    visit: Visit, request: Request, notice: Notice | None, status: int = 200
) -> Response:
    queue = (await visit.inbox.waiting(visit.person, visit.now, limit=_QUEUE)).items
    others = [other for other in queue if other.id != request.id]
    later = [o for o in others if (o.expires_at, o.id) > (request.expires_at, request.id)]
    # A live page says which revision it shows, since its arguments never change under the reader.
    seen = visit.query.get("seen", str(request.revision))
    steps = await visit.inbox.steps_before(request, _STEPS)
    return await visit.page(
        "request.html",
        status,
        waiting=len(queue) if len(queue) < _QUEUE else None,
        request=request,
        notice=notice,
        changed=seen != str(request.revision),
        live=address(f"/requests/{request.id}", seen=seen, sent=visit.query.get("sent")),
        can=standing.actions(request, visit.person, visit.now),
        rules=standing.progress(request, visit.api.runtime.config, visit.now),
        tool=tool_of(visit, request),
        steps=[step for step in steps if step.data.get("text", "") != request.last_words],
        history=await visit.inbox.history(request),
        queue=queue,
        following=next(iter(later + others), None),
        preceding=next((other for other in reversed(others) if other not in later), None),
    )


def tool_of(visit: Visit, request: Request) -> ToolInfo | None:
    """As a worker published it. An outside caller's tool of the same name is another tool."""
    agent = visit.api.runtime.fleet.agents.get(request.agent) if request.run_id else None
    return (
        next((tool for tool in agent.tools if tool.name == request.tool), None) if agent else None
    )


def _decision(visit: Visit, request: Request) -> tuple[Action, dict[str, Any]]:
    def given(name: str) -> str | None:
        return visit.typed(name).strip() or None

    match visit.form.get("action"):
        case "approve":
            return "approve", {"comment": given("comment")}
        case "allow":
            uses = given("uses")
            grant = {
                "scope": visit.typed("scope"),
                "for": given("for") if visit.typed("scope") == "agent" else None,
                "uses": int(uses) if uses and uses.isdecimal() and len(uses) < 20 else uses,
                "when": given("when"),
            }
            return "approve", {"grant": grant, "comment": given("comment")}
        case "reject":
            return "reject", {"reason": given("reason"), "stop_run": "stop_run" in visit.form}
        case "reply":
            # A choice travels as its position, because a browser would rewrite its newlines.
            choices = {str(n): choice for n, choice in enumerate(request.choices or ())}
            return "reply", {"answer": choices.get(visit.typed("choice"), visit.typed("answer"))}
    raise Invalid("The form names no action. Open the page again.")
