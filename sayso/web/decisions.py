"""Sending the decision in a posted form, and looking up its status on the next page."""

from typing import Any

from fastapi import Response

from sayso.core.base import validated
from sayso.core.errors import Conflict, Forbidden, Invalid, NotFound, SaysoError
from sayso.core.ids import derive
from sayso.core.requests.decisions import BODIES, Action
from sayso.core.requests.state import Request
from sayso.core.wording.statements import Statement
from sayso.services.decisions import Decided, decide, look_up
from sayso.web import cookies
from sayso.web.places import Place
from sayso.web.routing import PageContext, redirect

REFUSALS = (Conflict, Forbidden, Invalid, NotFound)


def decision_id(ctx: PageContext, *content: Any) -> str:
    """Derive an id from the form's nonce and content, so that sending it twice decides once."""
    if not ctx.form.get("nonce"):
        raise Invalid("The form is incomplete. Open the page again.")
    return derive("dec", ctx.form["nonce"], *content)


def revision_in(ctx: PageContext, field: str = "revision") -> int:
    """Read the revision that the form's page showed."""
    seen = ctx.typed(field)
    if not (seen.isascii() and seen.isdigit() and len(seen) < 10):
        raise Invalid("The form is incomplete. Open the page again.")
    return int(seen)


async def send(ctx: PageContext, request_id: str, action: Action, **fields: Any) -> Decided:
    """Send a decision, or raise what the JSON API would answer."""
    body = validated(BODIES[action], fields, code="invalid")
    return await decide(ctx.runtime, request_id, ctx.person, body, "inbox")


async def send_one(ctx: PageContext, request: Request, action: Action, **fields: Any) -> Response:
    """Send the decision from one request's form, and redirect to the decision's status."""
    revision, place = revision_in(ctx), Place.of(ctx).at(request)
    id = decision_id(ctx, request.id, action, revision, fields)
    decided = await send(ctx, request.id, action, revision=revision, decision_id=id, **fields)
    to = place.link(f"/requests/{request.id}", sent=signed(ctx, id, request.id))
    # A worker may yet refuse a queued decision, and the page then needs what was typed.
    return redirect(to) if decided.confirmed else await ctx.send_back(None, to)


async def send_back(
    ctx: PageContext, request: Request, refusal: SaysoError | None, page: str = ""
) -> Response:
    """Redirect to the request's page, or its `page` of "/edit", with the posted form in it."""
    place, path = Place.of(ctx).at(request), f"/requests/{request.id}{page}"
    return await ctx.send_back(refusal, place.link(path, votes=str(len(request.decisions))))


def has_decided_since(ctx: PageContext, request: Request) -> bool:
    """Tell whether a form from `send_back` is spent, as it is when Back returns to it."""
    votes = ctx.query.get("votes", "")
    later = request.decisions[int(votes[:9]) :] if votes.isdecimal() else ()
    return any(each.by == ctx.person.name for each in later)


def signed(ctx: PageContext, id: str, about: str) -> str:
    """Sign a decision's id, so that a forged URL cannot show a decision that was never sent."""
    return f"{id}.{cookies.sign(ctx.secret, f'{about} {id}')}"


def sent_id(ctx: PageContext, about: str) -> str | None:
    """Return the decision's id from the URL's `sent` parameter, if its signature is valid."""
    given = ctx.query.get("sent", "")
    id = given.partition(".")[0]
    return id if cookies.same(given, signed(ctx, id, about)) else None


async def follow_up(
    ctx: PageContext, request_id: str
) -> tuple[Statement | None, SaysoError | None]:
    """Look up the decision that the URL's `sent` parameter names: its status, or its refusal."""
    if not (id := sent_id(ctx, request_id)):
        return None, None
    try:
        return (await look_up(ctx.runtime, request_id, ctx.person, id)).statement(), None
    except REFUSALS as error:
        return None, error
