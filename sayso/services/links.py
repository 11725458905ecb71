"""Decision links: secret URLs with which a person or a channel decides without signing in.

Each link allows one voter to make one decision on one revision of one request.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from sayso.core.base import JsonObject
from sayso.core.errors import Conflict, Forbidden, NotFound, Unavailable
from sayso.core.ids import derive
from sayso.core.people.members import folded
from sayso.core.people.principals import Principal
from sayso.core.requests import machine
from sayso.core.requests.decisions import Body, action_of
from sayso.core.requests.permissions import eligible_rules
from sayso.core.requests.state import Request
from sayso.core.wording import statements
from sayso.ledger.access.tokens import Link
from sayso.runtime.runtime import Runtime
from sayso.services.decisions import Decided, DecisionIdTaken, decide, look_up
from sayso.services.refusals import out_of_date, state_of

Purpose = Literal["callbacks", "decide"]
"""The first segment of a link's path: `callbacks` for a channel, and `decide` for a person."""


@dataclass(frozen=True)
class DecisionLink:
    """A decision link that can still be used."""

    runtime: Runtime = field(repr=False)
    purpose: Purpose
    secret: str = field(repr=False)
    data: JsonObject
    voter: Principal
    request: Request

    async def use(self, body: Body, via: str) -> Decided:
        """Decide, and spend the link. A refusal or an outage leaves the link as it was."""
        # The decision's id derives from the link, so concurrent uses count as one decision.
        body = body.but(revision=self.request.revision, decision_id=_decision_id(self.secret))
        try:
            decided = await decide(self.runtime, self.request.id, self.voter, body, via)
        except DecisionIdTaken:
            request = await self.runtime.ledger.requests.get(self.request.id)
            raise _used(request or self.request) from None
        with suppress(Unavailable):
            data = {**self.data, "action": action_of(body)}
            await self.runtime.ledger.links.spend(self.purpose, self.secret, data)
        return decided


async def open_link(runtime: Runtime, purpose: Purpose, secret: str) -> DecisionLink:
    """Look up a decision link without spending it, or raise the reason why it cannot be used."""
    link, voter, request = await _find(runtime, purpose, secret)
    # An edit may have moved the request to another team. If the voter can still see the request,
    # say that it changed, rather than that they are not an approver.
    revised = request.pending and request.revision != link.data["revision"] and not link.spent
    if revised and await runtime.ledger.requests.get(request.id, voter):
        raise out_of_date(request)
    if not eligible_rules(state := machine.escalate(request, await runtime.now()), voter):
        stranger = f"{voter.name} is not an approver of this request."
        raise Forbidden(machine.why_no_seat(state, voter) or stranger, code="ineligible")
    if link.spent:
        raise _used(request)
    if not request.pending or request.revision != link.data["revision"]:
        raise out_of_date(request)
    return DecisionLink(runtime, purpose, secret, link.data, voter, request)


async def decided_by_link(runtime: Runtime, secret: str) -> tuple[str, Decided] | None:
    """Return the action that a person's decision link was used for, and that decision's effect.

    Return None if the link has not been used.
    """
    link, voter, request = await _find(runtime, "decide", secret)
    # Look for the vote too: a second click can come after the first has decided, but before the
    # link is marked as spent.
    vote = request.decision(voter.name, _decision_id(secret))
    if action := vote.action if vote else link.data.get("action"):
        return action, await look_up(runtime, request.id, voter, _decision_id(secret))
    return None


async def news_of_link(runtime: Runtime, secret: str) -> str:
    """Say what happened after a decision link was sent: a new revision, or the call's outcome."""
    _, _, request = await _find(runtime, "decide", secret)
    if request.pending and request.revisions:
        needs = statements.still_needs(request)
        return f"In that revision, {request.revisions[-1].headline}. It needs {needs}."
    return str(statements.of_call(request, results=False) or "")


def _decision_id(secret: str) -> str:
    return derive("dec", "link", secret)


async def _find(runtime: Runtime, purpose: Purpose, secret: str) -> tuple[Link, Principal, Request]:
    link = await runtime.ledger.links.find(purpose, secret)
    request = await runtime.ledger.requests.get(link.data["request_id"]) if link else None
    if link is None or request is None:
        raise NotFound("This link is unknown, expired or revoked. Check that it was copied whole.")
    name, role = link.data["voter"], "channel" if purpose == "callbacks" else "person"
    named = (await runtime.people.fresh()).named([name])
    voter = next((each for each in named if (each.name, each.role) == (name, role)), None)
    if voter is None:
        raise Forbidden(f"This link is for {name}, who can no longer decide.", code="ineligible")
    if (sent_to := link.data.get("sent_to")) and sent_to != folded(voter.email or ""):
        raise Forbidden(
            f"This link went to an address that is not {name}'s now.", code="ineligible"
        )
    return link, voter, request


def _used(request: Request) -> Conflict:
    message = f"This link has been used. The request is {request.outcome}."
    return Conflict(message, code="used", request_id=request.id, **state_of(request))
