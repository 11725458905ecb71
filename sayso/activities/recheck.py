"""The checks just before a tool runs. The policy, the tool and the world may all have changed.

The checks write nothing, so `sayso preflight` makes them too.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime

from sayso.activities.assessment import for_reviewers, with_facts, with_preview
from sayso.activities.call_tools import context_for_running
from sayso.activities.fitting import Fit, Misfit, fit
from sayso.activities.tool_contexts import tool_context
from sayso.agents.mcp.server import ServerDown
from sayso.agents.serving import ServedAgent
from sayso.agents.tools.base import BaseTool, Bound, ToolContext
from sayso.core.calls import outcomes
from sayso.core.calls.budgets import overdrawn
from sayso.core.calls.outcomes import CallOutcome
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Call, Verdict, asks_for_more
from sayso.core.people.roster import Roster
from sayso.core.requests.recount import recount
from sayso.core.requests.state import RequestState
from sayso.ledger import Ledger
from sayso.ledger.calls.budgets import Overdrawn
from sayso.ledger.calls.open_calls import CallState

_TOOL_CHANGED = "Its tool has changed, and a stricter rule applies."


@dataclass(frozen=True)
class Ready:
    """A call that has passed every check, with all that its tool is given."""

    bound: Bound
    ctx: ToolContext
    charged: Subject | None
    """The subject with the charges to take from budgets, or None if there are none."""


@dataclass(frozen=True)
class AskAgain:
    """People must be asked about the call from the start, as it is in `subject`."""

    subject: Subject
    cause: str


@dataclass(frozen=True)
class Recounted:
    """The votes stand, but a stricter rule needs more. `state` is the request, pending again."""

    state: RequestState


Checked = Ready | CallOutcome | AskAgain | Recounted


@dataclass(frozen=True)
class Present:
    """The ledger, the policy and the people that a call is checked against."""

    ledger: Ledger
    assess: Callable[[Call], Verdict]
    roster: Roster
    now: Callable[[], Awaitable[datetime]]


class Recheck:
    def __init__(
        self, present: Present, agent: ServedAgent, stored: CallState, subject: Subject
    ) -> None:
        self._present, self._agent, self._stored = present, agent, stored
        self._approval = stored.approval.state if stored.approval else None
        self.subject = subject
        """The call. `run` replaces this if a deploy has changed the call's tool."""
        self.verdict: Verdict | None = None
        """The present policy's verdict, once `run` has come that far."""

    async def run(self, *, is_claimed: bool = False, now: bool = True) -> Checked | Misfit:
        """Check a call again. A `CallOutcome` means that the call must end instead of running.

        `is_claimed` says that the call was claimed as it was stored. `now` is as for `tool_of`.
        """
        try:
            found = await fit(
                self._present.ledger, self._agent, self._stored, self.subject, now=now
            )
        except ServerDown as error:
            return outcomes.unreachable(str(error))
        if isinstance(found, Misfit):
            return found
        is_updated, self.subject = found.subject.call != self.subject.call, found.subject
        return await self._judge(found, is_claimed, is_updated)

    async def _judge(self, found: Fit, is_claimed: bool, is_updated: bool) -> Checked:
        seen, tool, approval = found.subject, found.bound.tool, self._approval
        assert seen.call and seen.verdict
        call = seen.call.but(read_only=tool.read_only, requires_approval=tool.requires_approval)
        verdict = before = self._present.assess(call)
        # Look up the facts and the preview again only if the tool has not started. Once it has, its
        # own effects may have changed them.
        unstarted, fresh = not (self._stored.execution or is_claimed), seen
        if unstarted and tool.has_facts:
            call, failure = await with_facts(call, seen.sent, tool, self._first_context())
            verdict = self._present.assess(call)
            fresh = seen.but(call=call, verdict=verdict).with_facts(failure)
        self.verdict = verdict
        if verdict.effect == "deny":
            return outcomes.denied(verdict.reason)
        # Both verdicts come from the current policy, so only changed facts can make them differ.
        if asks_for_more(before, verdict):
            return await self._ask(fresh, tool, "Its facts have changed.")
        if verdict.effect == "ask" and approval is None:
            if not unstarted:
                return outcomes.POLICY_NOW_ASKS
            cause = _TOOL_CHANGED if is_updated else "The policy has changed."
            return await self._ask(fresh.but(verdict=verdict), tool, cause)
        if unstarted and seen.preview_digest and tool.has_preview and not found.answers:
            previewed = await with_preview(fresh, tool, self._first_context())
            if previewed.preview_digest != seen.preview_digest:
                previewed = previewed.but(verdict=verdict if verdict.terms else seen.verdict)
                return AskAgain(previewed, "Its preview has changed.")
        reopened = await self._recounted(verdict) if unstarted else None
        # Whoever is asked now must see the name or the argument that made the rule apply.
        if unstarted and is_updated and (reopened or _asks_others(seen.verdict, verdict)):
            return await self._ask(fresh.but(verdict=verdict), tool, _TOOL_CHANGED)
        if reopened:
            return Recounted(reopened)
        ctx = context_for_running(self._present.ledger, self._agent, self._stored, call)
        ctx = replace(ctx, answers=found.answers)
        if found.answers or is_claimed or not (charged := seen.charged(verdict)):
            return Ready(found.bound, ctx, None)
        charged = charged.but(call=fresh.call, shown=fresh.shown, secrets=fresh.secrets)
        return Ready(found.bound, ctx, charged)

    async def over_budget(self, ready: Ready, over: Overdrawn) -> AskAgain | CallOutcome:
        assert ready.charged
        subject = overdrawn(ready.charged, over.shortfalls)
        assert subject.verdict
        if subject.verdict.effect != "ask":
            return outcomes.denied(subject.verdict.reason)
        return await self._ask(subject, ready.bound.tool, "It no longer fits its budget.")

    async def _recounted(self, verdict: Verdict) -> RequestState | None:
        """Return an approved request as pending again, if its votes no longer meet the rules."""
        if (approval := self._approval) is None or approval.pending:
            return None
        state = recount(approval, verdict.terms, self._present.roster, await self._present.now())
        return state if state.pending else None

    async def _ask(self, subject: Subject, tool: BaseTool, cause: str) -> AskAgain:
        return AskAgain(await for_reviewers(subject, tool, self._first_context()), cause)

    def _first_context(self) -> ToolContext:
        """Rebuild the `ctx` that the call was first assessed with.

        With a different `ctx`, the facts or the preview could differ although nothing has changed.
        """
        call, run_id = self.subject.call, self._stored.row.run_id
        assert call and run_id
        return tool_context(self._present.ledger, self._agent, run_id, call)


def _asks_others(before: Verdict, after: Verdict) -> bool:
    """Tell whether an unchanged rule now has other approvers, which it takes from the call."""
    asked = {terms.fingerprint: terms.approvers for terms in before.terms}
    return any(asked.get(t.fingerprint, t.approvers) != t.approvers for t in after.terms)
