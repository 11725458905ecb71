"""Grants, which are standing approvals: what a grant covers, and when it ends."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal

from sayso.core.base import Record
from sayso.core.calls import sessions
from sayso.core.calls.verdicts import Terms
from sayso.core.ids import derive
from sayso.core.people.principals import Principal
from sayso.core.requests.decisions import Decision
from sayso.core.requests.seats import Starters, may_vote
from sayso.core.requests.state import MaskedSubject, RequestState
from sayso.core.wording.durations import format_duration

AGENT_SCOPE_SECONDS = 86400


class Grant(Record):
    """A standing approval ("always allow") for one agent's tool, with its limits."""

    id: str
    by: str
    request_id: str
    agent: str
    server: str | None = None
    tool: str
    scope: Literal["run", "agent"]
    run_id: str | None = None
    session: str | None = None
    rules: dict[str, str]
    """The rules that it meets, each with its fingerprint when the grant was given."""
    when: str | None = None
    uses: int | None = None
    used: int = 0
    created_at: datetime
    expires_at: datetime | None = None
    """Counted from the request's approval. A session's grant lasts 24 hours by default."""
    status: Literal["active", "spent", "expired", "revoked", "lapsed"] = "active"
    fault: str | None = None
    """Why it has lapsed."""

    @property
    def bounds(self) -> str:
        """The limits in plain words, as in "refund by support in this run, 3 times"."""
        words = [f"{self.tool}{f' on {self.server}' if self.server else ''} by {self.agent}"]
        where = f"session {self.session}" if self.session else f"run {self.run_id}"
        words[0] += f" in {where}" if self.scope == "run" else " in any run"
        if self.expires_at:
            seconds = (self.expires_at - self.created_at).total_seconds()
            words.append(f"for {format_duration(seconds)}")
        if self.uses:
            words.append("once" if self.uses == 1 else f"{self.uses} times")
        if self.when:
            words.append(f"when {self.when}")
        return ", ".join(words)

    def as_of(self, now: datetime, used: int, *, revoked: bool, run_ended: bool) -> "Grant":
        """Return the grant with its present count of uses and its status."""
        grant = self.but(used=used)
        if revoked:
            return grant.but(status="revoked")
        if self.uses and used >= self.uses:
            return grant.but(status="spent")
        over = run_ended or (self.expires_at and self.expires_at <= now)
        return grant.but(status="expired" if over else "active")

    def vote(self, rules: tuple[str, ...], at: datetime) -> Decision:
        """Return the decision by which one use of this grant meets `rules`."""
        return Decision(
            id=self.id, action="approve", by=self.by, role="grant", via="grant", at=at, rules=rules
        )


def grant_id(state: RequestState, vote: Decision) -> str:
    return derive("grant", state.id, vote.by, vote.id)


def given(state: RequestState, masked: MaskedSubject) -> list[Grant]:
    """List the grants that came with a request's votes. Only an approved request gives any."""
    grants, start = [], state.settled_at
    if state.status != "approved" or start is None:
        return []
    for vote in state.approvals:
        if vote.grant is None:
            continue
        rules = {r.name: r.fingerprint for r in state.rules if r.grantable and r.name in vote.rules}
        terms = vote.grant
        session = state.session if terms.scope == "run" else None
        lasts = terms.lasts or (AGENT_SCOPE_SECONDS if terms.scope == "agent" else None)
        lasts = lasts or (sessions.LASTS_SECONDS if session else None)
        if rules and masked.tool:
            grant = Grant(
                id=grant_id(state, vote),
                by=vote.by,
                request_id=state.id,
                agent=masked.agent,
                server=masked.server,
                tool=masked.tool,
                scope=terms.scope,
                run_id=state.run_id if terms.scope == "run" else None,
                session=session,
                rules=rules,
                when=terms.when,
                uses=terms.uses,
                created_at=start,
                expires_at=start + timedelta(seconds=lasts) if lasts else None,
            )
            grants.append(grant)
    return grants


def rules_met(
    grant: Grant, giver: Principal | None, rules: Iterable[Terms], starters: Starters = ()
) -> tuple[str, ...]:
    """Return the names of the `rules` that a grant meets.

    A grant meets a rule only if the rule has not changed since the grant was given, the rule allows
    grants, and the `giver` could still vote on it.
    """
    return tuple(
        rule.name
        for rule in rules
        if giver is not None
        and grant.rules.get(rule.name) == rule.fingerprint
        and rule.grantable
        and may_vote(rule, giver, starters)
    )
