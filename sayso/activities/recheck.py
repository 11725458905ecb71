"""The checks just before a tool runs. The policy, the tool and the world may all have changed."""

from dataclasses import dataclass, replace
from typing import Any

from sayso.activities.assessment import for_reviewers, request_spec, with_facts, with_preview
from sayso.activities.tool_results import Execution
from sayso.agents import form_classes
from sayso.agents.base_tool import BaseTool, Bound, ToolContext
from sayso.agents.mcp_server import ServerDown
from sayso.agents.serving import ServedAgent
from sayso.core import endings, forms
from sayso.core.budgets import overdrawn
from sayso.core.endings import Ending
from sayso.core.erasure import was_erased
from sayso.core.errors import Invalid
from sayso.core.executed import AskAgain
from sayso.core.subjects import Subject
from sayso.core.verdicts import asks_for_more
from sayso.ledger.budgets import Overdrawn
from sayso.ledger.executions import Spending
from sayso.runtime.runtime import Runtime


@dataclass(frozen=True)
class Ready:
    """A call that has passed every check, with all that its tool is given."""

    bound: Bound
    ctx: ToolContext
    spending: Spending | None


class Recheck:
    def __init__(self, runtime: Runtime, job: Execution, agent: ServedAgent) -> None:
        self._runtime, self._ledger, self._job, self._agent = runtime, runtime.ledger, job, agent

    async def run(self) -> Ready | Ending | AskAgain:
        """Check a call again just before it runs, and say whether to run it, end it or ask."""
        job, seen = self._job, self._job.subject
        if seen.call is None:  # A workflow that was reset has taken up what erasure left.
            raise was_erased(job.input.run_id)
        try:
            tool = await self._agent.tool(seen.call.server, seen.call.tool, now=True)
        except ServerDown as error:
            return endings.unreachable(str(error))
        if tool is None:
            return endings.skipped(f"the agent has lost its tool {seen.call.tool} since the call.")
        call = seen.call.but(read_only=tool.read_only, requires_approval=tool.requires_approval)
        verdict = before = self._runtime.assess(call)
        # A tool that has started may itself have changed its facts and its preview.
        looks = tool.has_facts or seen.preview_digest is not None
        unstarted = looks and await self._ledger.executions.is_unclaimed(*job.key)
        fresh = seen
        if unstarted and tool.has_facts:
            call, failure = await with_facts(call, seen.sent, tool, self._first_context())
            verdict = self._runtime.assess(call)
            fresh = seen.but(call=call, verdict=verdict).with_facts(failure)
        if verdict.effect == "deny":
            return endings.denied(verdict.reason)
        # Both verdicts are of today's policy, so only the facts can have made the difference.
        if asks_for_more(before, verdict) and (again := await self._ask(fresh, tool)):
            return again
        if verdict.effect == "ask" and job.input.approval is None:
            return endings.POLICY_NOW_ASKS
        try:
            bound = await tool.checking(tool.bind, call.arguments, seen.sent)
            answers = [await self._answer(id, tool) for id in job.input.questions]
        except Invalid as error:
            return endings.skipped(str(error))
        if unstarted and seen.preview_digest and tool.has_preview and not job.input.questions:
            previewed = await with_preview(fresh, tool, self._first_context())
            if previewed.preview_digest != seen.preview_digest:
                previewed = previewed.but(verdict=verdict if verdict.terms else seen.verdict)
                await self._ledger.values.put(previewed, job.input.run_id)
                return self._asking(previewed)
        ctx = replace(
            self._first_context(),
            approved_by=list(job.input.approved_by),
            idempotency_key=job.key[0],
            answers=answers,
        )
        if job.input.questions or not (charged := seen.charged(verdict)):
            return Ready(bound, ctx, None)
        charged = charged.but(call=fresh.call, shown=fresh.shown, secrets=fresh.secrets)
        return Ready(bound, ctx, Spending(charged, await self._runtime.now()))

    async def over_budget(self, ready: Ready, over: Overdrawn) -> AskAgain | Ending:
        assert ready.spending
        subject = overdrawn(ready.spending.subject, over.shortfalls)
        assert subject.verdict
        asking = subject.verdict.effect == "ask" and await self._ask(subject, ready.bound.tool)
        return asking or endings.denied(subject.verdict.reason)

    async def already_asking(self) -> AskAgain:
        """Repeat what an earlier attempt decided, that this allowed call must ask after all."""
        return self._asking(await self._ledger.calls.subject(self._job.input.call_id))

    async def _ask(self, subject: Subject, tool: BaseTool) -> AskAgain | None:
        input = self._job.input
        subject = await for_reviewers(subject, tool, self._first_context())
        if input.approval:
            await self._ledger.values.put(subject, input.run_id)
            return self._asking(subject)
        # It is stored with the call, or a reset would run it once its facts had changed back.
        stored = await self._ledger.calls.ask_about(input.call_id, input.subject, subject)
        return self._asking(stored) if stored else None

    def _asking(self, subject: Subject) -> AskAgain:
        # A subject has no terms if an edit made policy allow it. Its request then exists, and the
        # stored one replaces this one, so the terms of a question serve as a placeholder.
        terms = subject.verdict.terms if subject.verdict else ()
        return AskAgain(
            asking=request_spec(subject, *terms or [self._runtime.config.policy.question_terms()])
        )

    def _first_context(self) -> ToolContext:
        """Make the `ctx` that the call was assessed with. Another could change the answers."""
        call = self._job.subject.call
        assert call
        return self._agent.context(self._job.input.run_id, call.started_by, call.context)

    async def _answer(self, question_id: str, tool: BaseTool) -> Any:
        """Return an answer as the tool asked for it. Raises `Invalid` if its form has changed."""
        question = await self._ledger.requests.state(question_id)
        assert question and question.answer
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
