"""Storing how a tool's execution ended: with a result, with a question, or in doubt."""

import asyncio
from dataclasses import dataclass

from sayso.activities.assessment import request_spec
from sayso.activities.base import retry_outages
from sayso.agents import form_classes
from sayso.agents.base_tool import BaseTool
from sayso.agents.tools import Ask
from sayso.core import endings, ids
from sayso.core.endings import Result
from sayso.core.errors import Invalid
from sayso.core.executed import CallEnded, Executed, ToolAsked
from sayso.core.masking import Masked
from sayso.core.messages import ExecuteInput
from sayso.core.names import LATE_RESULT_SIGNAL
from sayso.core.subjects import Subject
from sayso.core.text import shorten, union
from sayso.runtime.runtime import Runtime


@dataclass(frozen=True)
class Execution:
    """One run of a tool. A tool that asks questions has one more for each answer."""

    input: ExecuteInput
    subject: Subject

    @property
    def key(self) -> tuple[str, str]:
        """The execution's id and the call's."""
        input = self.input
        return ids.execution_id(input.call_id, len(input.questions)), input.call_id

    def masked(self, text: str) -> Masked:
        return shorten(self.subject.scrub(text[:20_000]), 2000)


class ToolResults:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.ledger = runtime.ledger

    async def store_result(self, job: Execution, result: Result) -> Executed:
        start = shorten(job.masked(result.shown or result.ending.observation), 120)
        ended = CallEnded(status=result.ending.status, result=start)
        return await self._commit(job, ended, result)

    async def store_question(self, job: Execution, tool: BaseTool, ask: Ask) -> Executed:
        """Store a tool's question. One that cannot be asked as it is meant fails the call."""
        subject = job.subject.with_question(ask.question, ask.schema)
        terms = self.runtime.config.policy.question_terms()
        try:
            subject.check_choices(ask.choices)
            if ask.to:
                self.runtime.roster.check_approvers(ask.to)
                terms = terms.but(approvers=tuple(ask.to))
            if isinstance(ask.form, type):
                subject = subject.but(form_class=form_classes.name_of(ask.form, tool))
        except Invalid as error:
            return await self.store_unasked(job, error)
        asking = request_spec(subject, terms, choices=ask.choices, multiple=ask.multiple)
        return await self._commit(job, ToolAsked(asking=asking), subject)

    async def store_unasked(self, job: Execution, error: Exception) -> Executed:
        """Fail a call whose question is unfit. A tool asks before it acts, so it did nothing."""
        failed = endings.failed(f"Its question could not be asked. {error}", harmless=True)
        return await self.store_result(job, Result(failed))

    async def mark_unknown(self, job: Execution, cause: str) -> Executed:
        """Record that the outcome is unknown, with a question for the call's approvers."""
        subject = job.subject.with_question(
            f"{job.subject.summary} started, but {cause}, so its outcome is unknown. "
            f"It will not be run again. Did it take effect? (Idempotency key: {job.key[0]})"
        )
        terms = self.runtime.config.policy.question_terms()
        approval = job.input.approval and await self.ledger.requests.state(job.input.approval)
        if approval and approval.rules:
            named = [rule.approvers for rule in approval.rules]
            holders = (rule.reassigned.values() for rule in approval.rules)
            people = None if None in named else union(*filter(None, named), *holders)
            channels = union(terms.notify, *(rule.notify for rule in approval.rules))
            delegation = all(rule.delegation for rule in approval.rules)
            terms = terms.but(approvers=people, notify=channels, delegation=delegation)
        question, executions = request_spec(subject, terms), self.ledger.executions
        return await retry_outages(lambda: executions.mark_unknown(*job.key, subject, question))

    async def _commit(
        self, job: Execution, executed: Executed, outcome: Result | Subject
    ) -> Executed:
        saving = retry_outages(lambda: self.ledger.executions.finish(*job.key, executed, outcome))
        # The tool's timeout may fall while its result is on the way in, and must not stop that.
        stored = await asyncio.shield(saving)
        if stored.doubt:
            await retry_outages(lambda: self._signal_late_result(job.input))
        return stored

    async def _signal_late_result(self, input: ExecuteInput) -> None:
        """Tell the workflow by signal, since it has stopped waiting for this attempt's result."""
        question = ids.outcome_question_id(input.call_id, len(input.questions))
        await self.runtime.temporal.signal_if_open(input.run_id, LATE_RESULT_SIGNAL, question)
