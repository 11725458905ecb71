"""Storing how an execution ended: with a result, with a question, or with an unknown outcome."""

import asyncio

from sayso.activities.base import retry_outages
from sayso.agents.tools import form_classes
from sayso.agents.tools.base import BaseTool
from sayso.agents.tools.functions import Ask
from sayso.core.calls import outcomes
from sayso.core.calls.outcomes import Result
from sayso.core.calls.subjects import Subject
from sayso.core.errors import Invalid
from sayso.core.people.end_users import END_USER
from sayso.core.runs.turns import RequestSpec, request_spec
from sayso.core.wire.activity_payloads import CallResult
from sayso.core.wording.text import union
from sayso.ledger.calls.claims import Job
from sayso.runtime.runtime import Runtime


class ToolResults:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.ledger = runtime.ledger

    async def store(self, job: Job, outcome: Result | tuple[Subject, RequestSpec]) -> CallResult:
        # Shielded, because the tool's timeout may fire while its result is being stored.
        return await asyncio.shield(retry_outages(lambda: self.ledger.claims.finish(job, outcome)))

    async def store_question(self, job: Job, tool: BaseTool, ask: Ask) -> CallResult:
        """Store a tool's question. An invalid question fails the call."""
        subject = job.subject.with_question(ask.question, ask.schema)
        terms = self.runtime.config.policy.question_terms()
        try:
            subject.check_choices(ask.choices)
            if ask.to:
                assert subject.call
                known = (END_USER,) if subject.call.end_user else ()
                if END_USER in ask.to and not known:
                    raise Invalid("It is for the end user, and this run has none.")
                self.runtime.roster.check_approvers([n for n in ask.to if n not in known])
                terms = terms.but(approvers=tuple(ask.to))
            if isinstance(ask.form, type):
                subject = subject.but(form_class=form_classes.name_of(ask.form, tool))
        except Invalid as error:
            return await self.store_unasked(job, error)
        asking = request_spec(subject, terms, choices=ask.choices, multiple=ask.multiple)
        return await self.store(job, (subject, asking))

    async def store_unasked(self, job: Job, error: Exception) -> CallResult:
        """Fail a call whose question is invalid. Tools ask before acting, so it had no effect."""
        failed = outcomes.failed(f"Its question could not be asked. {error}", harmless=True)
        return await self.store(job, Result(failed))

    async def mark_unknown(self, job: Job, cause: str) -> CallResult:
        """Record that the outcome is unknown, with a question for the call's approvers."""
        subject = job.subject.with_question(
            f"{job.subject.summary} started, but {cause}, so its outcome is unknown. "
            f"It will not be run again. Did it take effect? "
            f"(Idempotency key: {job.call.execution_id})"
        )
        terms = self.runtime.config.policy.question_terms()
        if (approval := job.approval) and approval.rules:
            named = [rule.approvers for rule in approval.rules]
            holders = (rule.reassigned.values() for rule in approval.rules)
            people = None if None in named else union(*filter(None, named), *holders)
            if people:  # A customer cannot know, and their answer could cause a second payment.
                people = tuple(name for name in people if name != END_USER) or terms.approvers
            channels = union(terms.notify, *(rule.notify for rule in approval.rules))
            delegation = all(rule.delegation for rule in approval.rules)
            terms = terms.but(approvers=people, notify=channels, delegation=delegation)
        question = request_spec(subject, terms)
        return await retry_outages(lambda: self.ledger.claims.mark_unknown(job, subject, question))
