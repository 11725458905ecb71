"""The checks just before a tool runs. The policy, the tool and the world may all have changed."""

from dataclasses import dataclass, replace
from typing import Any

from sayso.activities.assessment import for_reviewers, with_facts, with_preview
from sayso.activities.call_tools import tool_of
from sayso.agents.mcp.server import ServerDown
from sayso.agents.serving import ServedAgent
from sayso.agents.tools import form_classes
from sayso.agents.tools.base import BaseTool, Bound, ToolContext
from sayso.core.arguments import forms
from sayso.core.calls import outcomes
from sayso.core.calls.budgets import overdrawn
from sayso.core.calls.outcomes import CallOutcome
from sayso.core.calls.subjects import Subject
from sayso.core.calls.verdicts import Verdict, asks_for_more
from sayso.core.errors import Invalid
from sayso.core.requests.recount import recount
from sayso.core.requests.state import RequestState
from sayso.core.wire.activity_payloads import CallResult
from sayso.ledger.calls.budgets import Overdrawn
from sayso.ledger.calls.claims import Job
from sayso.runtime.runtime import Runtime


@dataclass(frozen=True)
class Ready:
    """A call that has passed every check, with all that its tool is given."""

    bound: Bound
    ctx: ToolContext
    charged: Subject | None
    """The subject with the charges to take from budgets, or None if there are none."""


class Recheck:
    def __init__(self, runtime: Runtime, job: Job, agent: ServedAgent) -> None:
        assert job.subject.call
        self._runtime, self._ledger, self._job, self._agent = runtime, runtime.ledger, job, agent
        self._call = job.subject.call

    async def run(self) -> Ready | CallOutcome | CallResult:
        """Check a call again just before it runs.

        Returns `Ready` if the call may run, a `CallOutcome` if it must end instead, or a
        `CallResult` if people are being asked about it.
        """
        job, seen = self._job, self._job.subject
        try:
            tool = await tool_of(self._ledger, self._agent, job.call.row.id, self._call, now=True)
        except ServerDown as error:
            return outcomes.unreachable(str(error))
        if tool is None:
            return outcomes.skipped(
                f"the agent has lost its tool {self._call.tool} since the call."
            )
        call = self._call.but(read_only=tool.read_only, requires_approval=tool.requires_approval)
        verdict = before = self._runtime.assess(call)
        # Look up the facts and the preview again only if the tool has not started. Once it has, its
        # own effects may have changed them.
        unstarted, fresh = not (job.call.execution or job.owner), seen
        if unstarted and tool.has_facts:
            call, failure = await with_facts(call, seen.sent, tool, self._first_context())
            verdict = self._runtime.assess(call)
            fresh = seen.but(call=call, verdict=verdict).with_facts(failure)
        if verdict.effect == "deny":
            return outcomes.denied(verdict.reason)
        # Both verdicts come from the current policy, so only changed facts can make them differ.
        if asks_for_more(before, verdict):
            return await self._ask(fresh, tool, "Its facts have changed.")
        if verdict.effect == "ask" and job.approval is None:
            if not unstarted:
                return outcomes.POLICY_NOW_ASKS
            return await self._ask(fresh.but(verdict=verdict), tool, "The policy has changed.")
        try:
            bound = await tool.checked_bind(call.arguments, seen.sent)
            answers = [await self._answer(question, tool) for question in job.call.answered]
        except Invalid as error:
            return outcomes.skipped(str(error))
        if unstarted and seen.preview_digest and tool.has_preview and not answers:
            previewed = await with_preview(fresh, tool, self._first_context())
            if previewed.preview_digest != seen.preview_digest:
                previewed = previewed.but(verdict=verdict if verdict.terms else seen.verdict)
                return await self._ask_as_it_is(previewed, "Its preview has changed.")
        if unstarted and (reopened := await self._recounted(verdict)):
            return await self._ledger.claims.recount(job, reopened)
        ctx = replace(
            self._first_context(),
            approved_by=list(job.approval.approved_by if job.approval else ()),
            idempotency_key=job.call.execution_id,
            answers=answers,
        )
        if answers or job.owner or not (charged := seen.charged(verdict)):
            return Ready(bound, ctx, None)
        charged = charged.but(call=fresh.call, shown=fresh.shown, secrets=fresh.secrets)
        return Ready(bound, ctx, charged)

    async def over_budget(self, ready: Ready, over: Overdrawn) -> CallResult | CallOutcome:
        assert ready.charged
        subject = overdrawn(ready.charged, over.shortfalls)
        assert subject.verdict
        if subject.verdict.effect != "ask":
            return outcomes.denied(subject.verdict.reason)
        return await self._ask(subject, ready.bound.tool, "It no longer fits its budget.")

    async def _recounted(self, verdict: Verdict) -> RequestState | None:
        """Return the call's request as pending again if its votes do not meet the current rules."""
        if (approval := self._job.approval) is None:
            return None
        state = recount(approval, verdict.terms, self._runtime.roster, await self._runtime.now())
        return state if state.pending else None

    async def _ask(self, subject: Subject, tool: BaseTool, cause: str) -> CallResult:
        previewed = await for_reviewers(subject, tool, self._first_context())
        return await self._ask_as_it_is(previewed, cause)

    async def _ask_as_it_is(self, subject: Subject, cause: str) -> CallResult:
        # If a reviewer's edit made policy allow the call, its verdict names no approvers. Ask
        # whoever answers questions instead.
        terms = subject.verdict.terms if subject.verdict else ()
        terms = terms or (self._runtime.config.policy.question_terms(),)
        roster = self._runtime.roster
        return await self._ledger.claims.ask_again(self._job, subject, terms, roster, cause)

    def _first_context(self) -> ToolContext:
        """Rebuild the `ctx` that the call was first assessed with.

        With a different `ctx`, the facts or the preview could differ although nothing has changed.
        """
        call = self._call
        return self._agent.context(self._job.position.run_id, call.started_by, call.context)

    async def _answer(self, question: RequestState, tool: BaseTool) -> Any:
        """Return an answer as the tool asked for it. Raises `Invalid` if its form has changed."""
        assert question.answer
        name = (
            question.has_form and (await self._ledger.values.subject(question.subject)).form_class
        )
        if not name:
            return question.parsed_answer
        try:
            if (form := form_classes.find(name, tool)) is None:
                raise Invalid(f"There is no {name}.")
            return await tool.checking(forms.filled_in, form, question.answer)
        except Invalid as error:
            raise Invalid(f"its form has changed since it asked. Call it again. {error}") from None
