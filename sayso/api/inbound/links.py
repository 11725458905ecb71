"""Secret links, each good for one voter's one decision on one revision of one request."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from sayso.api.context import Api
from sayso.api.deciding import Decided, decide
from sayso.core import machine
from sayso.core.decisions import Body
from sayso.core.errors import Conflict, Forbidden, NotFound, Unavailable
from sayso.core.ids import derive
from sayso.core.people import Principal
from sayso.core.requests import Request

Purpose = Literal["callbacks", "decide"]
"""The first part of a link's path: a deciding channel's, or a person's."""


@dataclass(frozen=True)
class Ballot:
    """A link that can still be used."""

    api: Api
    purpose: Purpose
    secret: str
    voter: Principal
    request: Request

    async def cast(self, body: Body, via: str) -> Decided:
        """A refusal or an outage leaves the link as it was."""
        # One id for each link, so the workflow takes one decision even from uses that race.
        decision_id = derive("dec", "link", self.secret)
        body = body.but(revision=self.request.revision, decision_id=decision_id)
        try:
            decided = await decide(self.api, self.request.id, self.voter, body, via)
        except Conflict as conflict:
            if "code" in conflict.extra:
                raise
            raise _used(
                await self.api.ledger.requests.get(self.request.id) or self.request
            ) from None
        with suppress(Unavailable):
            await self.api.ledger.links.spend(self.purpose, self.secret)
        return decided

    def __repr__(self) -> str:
        return f"Ballot({self.voter.name}, {self.request.id})"


async def ballot(api: Api, purpose: Purpose, secret: str) -> Ballot:
    """Changes nothing. Raises the reason why the link cannot be used, if there is one."""
    link = await api.ledger.links.find(purpose, secret)
    request = await api.ledger.requests.get(link.data["request_id"]) if link else None
    if link is None or request is None:
        raise NotFound("This link is unknown or has expired. Check that it was copied whole.")
    name, role = link.data["voter"], "channel" if purpose == "callbacks" else "person"
    voter = next((v for v in api.runtime.config.voters() if (v.name, v.role) == (name, role)), None)
    if voter is None:
        raise Forbidden(f"This link is for {name}, who can no longer decide.", code="ineligible")
    present = machine.escalate(request, await api.runtime.now()) if request.pending else request
    if not machine.eligible_rules(present, name, voter.groups, role):
        raise Forbidden(f"{name} is not an approver of this request.", code="ineligible")
    if link.spent:
        raise _used(request)
    if not request.pending or request.revision != link.data["revision"]:
        raise out_of_date(request)
    return Ballot(api, purpose, secret, voter, request)


def out_of_date(request: Request) -> Conflict:
    """For a link or a button whose request has since been settled or revised."""
    if not request.pending:
        return _conflict("settled", machine.already_settled(request).message, request)
    message = f"The request has changed, and is at revision {request.revision}. Look again."
    return _conflict("stale", message, request)


def _used(request: Request) -> Conflict:
    return _conflict("used", f"This link has been used. The request is {request.outcome}.", request)


def _conflict(code: str, message: str, request: Request) -> Conflict:
    return Conflict(
        message,
        code=code,
        request_id=request.id,
        request_status=request.status,
        settled_by=request.settled_by,
        revision=request.revision,
    )
