"""Sending the decision in a posted form, and looking up its status on the next page."""

from typing import Any

from sayso.core.base import validated
from sayso.core.errors import Conflict, Forbidden, Invalid, NotFound
from sayso.core.ids import derive
from sayso.core.requests.decisions import BODIES, Action
from sayso.core.wording import statements
from sayso.core.wording.statements import Statement
from sayso.services.decisions import decide, look_up
from sayso.web import cookies
from sayso.web.routing import PageContext, address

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


async def send(ctx: PageContext, request_id: str, action: Action, **fields: Any) -> None:
    """Send a decision, or raise what the JSON API would answer."""
    body = validated(BODIES[action], fields, code="invalid")
    await decide(ctx.runtime, request_id, ctx.person, body, "inbox")


async def send_one(ctx: PageContext, request_id: str, action: Action, **fields: Any) -> str:
    """Send the decision from one request's form. Return the URL of the decision's status."""
    revision = revision_in(ctx)
    id = decision_id(ctx, request_id, action, revision, fields)
    await send(ctx, request_id, action, revision=revision, decision_id=id, **fields)
    return address(f"/requests/{request_id}", sent=signed(ctx, id, request_id))


def signed(ctx: PageContext, id: str, about: str) -> str:
    """Sign a decision's id, so that a forged URL cannot show a decision that was never sent."""
    return f"{id}.{cookies.sign(ctx.secret, f'{about} {id}')}"


def sent_id(ctx: PageContext, about: str) -> str | None:
    """Return the decision's id from the URL's `sent` parameter, if its signature is valid."""
    given = ctx.query.get("sent", "")
    id = given.partition(".")[0]
    return id if cookies.same(given, signed(ctx, id, about)) else None


async def follow_up(ctx: PageContext, request_id: str) -> Statement | None:
    """Describe the current status of the decision that the URL's `sent` parameter names."""
    if not (id := sent_id(ctx, request_id)):
        return None
    try:
        return (await look_up(ctx.runtime, request_id, ctx.person, id)).statement()
    except REFUSALS as error:
        return statements.of_refusal(error, ctx.person.name)
