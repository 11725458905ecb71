"""A run's page, which shows the whole conversation that the run is in, and goes on from its end."""

from dataclasses import dataclass
from urllib.parse import quote

from fastapi import Response

from sayso.core.base import validated
from sayso.core.errors import Invalid, SaysoError
from sayso.core.ids import derive
from sayso.core.limits import LISTED_CHARS
from sayso.core.requests.permissions import may_manage
from sayso.core.requests.state import Request
from sayso.core.runs.conversation import Link
from sayso.core.runs.run import Event, Page, Run
from sayso.core.runs.transcript import NewMessage
from sayso.core.wording.statements import Statement
from sayso.core.wording.text import shorten
from sayso.services.conversations import conversation, follow_up, runs_of
from sayso.services.events import latest_of_run
from sayso.services.runs import cancel_run, list_runs, tell
from sayso.web.routing import PageContext, PageDep, address, page_router, redirect

router = page_router()

STARTED = "run"
"""The page's `sent` after a form has started this run. After a message, `sent` is its id."""
_RUNS = 50
_WITH_STEPS = 4
_EVENTS = 100
_SUB_RUNS = 200
_FAILURES = {"tell": "The message was not sent", "continue": "The follow-up was not started"}


@dataclass(frozen=True)
class Steps:
    """What a run did between its task and its result."""

    events: Page[Event]
    sub_runs: list[Run]
    pending: list[Request]


@router.post("/runs/{id}")
async def act(ctx: PageDep, id: str) -> Response:
    action, text = ctx.typed("action"), ctx.typed("input").strip()
    try:
        if action in _FAILURES and not text:
            raise Invalid("Write something for the agent.")
        if action == "tell":
            # The same form with the same text is one message, however often it is sent.
            sent = derive("msg", ctx.secret, ctx.typed("nonce"), id, text)
            await tell(
                ctx.runtime, ctx.person, id, validated(NewMessage, {"text": text, "id": sent})
            )
        elif action == "continue":
            count = ctx.typed("follow_ups")
            known = int(count) if count.isdecimal() and len(count) < 10 else 0
            run, _ = await follow_up(ctx.runtime, ctx.person, id, text, known)
            id, sent = run.id, STARTED
        else:
            await cancel_run(ctx.runtime, ctx.person, id)
            sent = None
    except SaysoError as error:
        return await ctx.send_back(error)
    return redirect(address(f"/runs/{id}", sent=sent, search=ctx.query.get("search")))


@router.get("/runs/{id}")
async def show(ctx: PageDep, id: str) -> Response:
    """Show the newest runs of a conversation, or those round the run that `open` names."""
    runtime, me = ctx.runtime, ctx.person
    links = await conversation(runtime, me, id)
    ids = [link.id for link in links]
    opened = ctx.query["open"] if ctx.query.get("open") in ids else ids[-1]
    stop = len(ids) - ids[::-1].index(opened) // _RUNS * _RUNS
    start = max(0, stop - _RUNS)
    runs = await runs_of(runtime, me, links[start:stop])
    last, is_newest = runs[-1], stop == len(ids)
    before = ctx.query.get("before") if opened == ctx.query.get("open") else None
    steps = {
        run.id: await _steps(ctx, run, before if run.id == opened else None)
        for run in runs
        if run.id in (id, opened, *ids[-_WITH_STEPS:]) or not run.ended
    }
    sent, confirmation = await _sent(ctx, next((run for run in runs if run.id == id), None))
    ui, namespace = runtime.settings.temporal_ui_url, quote(runtime.temporal.namespace, safe="")
    return await ctx.render(
        "run.html",
        ctx.refusal.status if ctx.refusal else 200,
        id=id,
        ids=ids,
        opened=opened,
        before=before,
        shown=[
            (link, run if run.id in steps else _in_brief(run), steps.get(run.id))
            for link, run in zip(links[start:stop], runs, strict=True)
        ],
        start=start,
        stop=stop,
        last=last,
        next_step=None if last.ended or before else _next_step(steps[last.id]),
        search=ctx.query.get("search"),
        notice=_refused(ctx) or _cancelling(last) or confirmation,
        sent=sent,
        cancellable=[run for run in runs if _composer(ctx, run) == "tell"],
        composer=_composer(ctx, last) if is_newest else "",
        end=links[-1],
        branches_off=_goes_on_unseen(links[-1]),
        above=await _nearest_above(ctx, last),
        temporal=ui and f"{ui.rstrip('/')}/namespaces/{namespace}/workflows/",
    )


async def _steps(ctx: PageContext, run: Run, before: str | None) -> Steps:
    runtime, me = ctx.runtime, ctx.person
    events = await latest_of_run(runtime, me, run, _EVENTS, before)
    sub_runs = await list_runs(runtime, me, parent_id=run.id, limit=_SUB_RUNS)
    pending = (
        () if run.ended else await runtime.ledger.requests.list(me, run_id=run.id, status="pending")
    )
    return Steps(events, sub_runs.items[::-1], list(pending))


def _next_step(steps: Steps) -> int:
    """Return the first turn whose words the timeline does not have."""
    said = (event for event in steps.events if event.kind == "model.said")
    return max((event.data.get("step", -1) + 1 for event in said), default=0)


def _in_brief(run: Run) -> Run:
    """Cut the texts of a run that is shown without its steps, to bound the size of the page."""
    if run.output and len(run.output) > LISTED_CHARS:
        run = run.but(output=shorten(run.output, LISTED_CHARS), result=None)
    return run.but(input=shorten(run.input, LISTED_CHARS))


def _composer(ctx: PageContext, run: Run) -> str:
    """Name what the viewer's text would do to a run: "tell", "continue", or "" for nothing."""
    if not may_manage(run, ctx.person):
        return ""
    if run.ended:
        return "" if run.parent_id or run.erased_at or run.end_user else "continue"
    return "" if run.cancel_requested_by else "tell"


def _goes_on_unseen(end: Link) -> bool:
    return any(not branch.is_erased for branch in end.branches)


def _refused(ctx: PageContext) -> Statement | None:
    if not (error := ctx.refusal):
        return None
    title = _FAILURES.get(ctx.typed("action"), "The run was not cancelled")
    return Statement("refused", "Not confirmed" if error.status == 503 else title, str(error))


def _cancelling(run: Run) -> Statement | None:
    if not run.cancel_requested_by:
        return None
    asked = f"{run.cancel_requested_by} has cancelled this run, so nothing more will start."
    return Statement("queued", "A running tool has to finish", asked)


async def _sent(ctx: PageContext, run: Run | None) -> tuple[str, Statement | None]:
    """Return the path of the form whose success led here, if any, and what to say about that."""
    sent, me = ctx.query.get("sent"), ctx.person.name
    if not (sent and run):
        return "", None
    if sent == STARTED and run.started_by == me:
        return f"/runs/{run.continues}" if run.continues else "/runs", None
    is_read = await ctx.runtime.ledger.messages.is_read(run.id, sent, me)
    if is_read is None:
        return "", None
    if is_read:
        said = Statement("accepted", "Message sent", "The agent has read it.")
    elif run.ended:
        detail = "The run ended before the agent read it. A follow-up will read it."
        said = Statement("ended", "Message sent, but not read", detail)
    else:
        detail = "The agent reads it at its next turn, once nothing waits for a person."
        said = Statement("accepted", "Message sent", detail)
    return f"/runs/{run.id}", said


async def _nearest_above(ctx: PageContext, run: Run) -> Run | None:
    """Find the nearest run that a sub-agent works for and that the viewer may open."""
    runs = ctx.runtime.ledger.runs
    for ancestor in await runs.above(run.id) if run.parent_id else ():
        if found := await runs.get(ancestor.id, ctx.person):
            return found
    return None
