"""Sending a form's decision, and finding out later what came of it."""

from typing import Any

from sayso.core import outcomes
from sayso.core.base import validated
from sayso.core.decisions import BODIES, Action
from sayso.core.errors import Conflict, Forbidden, Invalid, NotFound
from sayso.core.ids import derive
from sayso.core.outcomes import Statement
from sayso.services.decisions import decide, look_up
from sayso.web import cookies
from sayso.web.routing import PageContext, address


async def send(
    ctx: PageContext, request_id: str, action: Action, seen: str, **fields: Any
) -> tuple[Statement, str]:
    """Send a decision on revision `seen`, or raise what the JSON API would answer.

    Returns what came of it, and the address of a page that goes on telling how it stands.
    """
    if not (seen.isascii() and seen.isdigit() and len(seen) < 10 and ctx.form.get("nonce")):
        raise Invalid("The form is incomplete. Open the page again.")
    # The same form with the same content is one decision, however often it is sent.
    id = derive("dec", ctx.form["nonce"], request_id, action, seen, fields)
    fields |= {"revision": int(seen), "decision_id": id}
    body = validated(BODIES[action], fields, code="invalid")
    decided = await decide(ctx.runtime, request_id, ctx.person, body, "inbox")
    proof = cookies.sign(ctx.secret, f"{request_id} {id}")
    return decided.statement, address(f"/requests/{request_id}", sent=f"{id}.{proof}")


async def follow_up(ctx: PageContext, request_id: str) -> Statement | None:
    """Say how the decision that the address names stands now, as the ledger has it."""
    id, _, proof = ctx.query.get("sent", "").partition(".")
    if not cookies.same(proof, cookies.sign(ctx.secret, f"{request_id} {id}")):
        return None
    try:
        return (await look_up(ctx.runtime, request_id, ctx.person, id)).statement
    except (Conflict, Forbidden, Invalid, NotFound) as error:
        return outcomes.of_refusal(error, ctx.person.name)
