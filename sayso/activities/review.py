"""Running users' code for a pending request: checking an edit or a form, or asking a decider."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from sayso.activities.assessment import assess, for_reviewers
from sayso.activities.base import activity_named, workflow_id
from sayso.activities.call_tools import tool_of
from sayso.activities.fitting import Misfit, agent_is_gone, fit
from sayso.activities.passing import Passing
from sayso.activities.tool_contexts import tool_context
from sayso.agents.mcp.server import ServerDown
from sayso.agents.tools import form_classes
from sayso.core.arguments import forms
from sayso.core.arguments.form_values import check_answer
from sayso.core.arguments.kept_types import require_kept_types
from sayso.core.arguments.rebuilding import still_omitted
from sayso.core.arguments.schemas import Schema
from sayso.core.base import JsonObject
from sayso.core.calls.budgets import overdrawn
from sayso.core.calls.subjects import Subject
from sayso.core.errors import Invalid, TooLarge
from sayso.core.ids import derive, same_json
from sayso.core.limits import check_json
from sayso.core.masking.masks import scrub
from sayso.core.masking.unmasking import unmask
from sayso.core.requests import machine
from sayso.core.requests.decisions import Approval, Refusal, Reply, Sent
from sayso.core.requests.state import Opinion, Request, RequestState
from sayso.core.wire.activity_payloads import ChoreInput
from sayso.core.wire.names import Activity
from sayso.deciders.consult import consult
from sayso.runtime.deciding import count, refusal_of

_HINTS = {
    "missing": " (An edit replaces all the arguments.)",
    "unstable": " Reject the call, and say what you want instead.",
    "ambiguous": " Reject the call, and say what you want instead.",
}
_STALE_FACTS = "Its caller gave them for the call as it was before the edit."

log = logging.getLogger(__name__)


class Review(Passing):
    @activity_named(Activity.REVIEW_REQUEST)
    async def review(self, input: ChoreInput) -> None:
        """Ask a decider for its opinion, or judge the request's queued decisions in their order."""
        chore, decisions = input.chore, self.ledger.decisions
        if chore.decider:
            request = await self.ledger.requests.get(chore.request_id)
            if not (request and machine.wants_opinion(request, chore.rule, chore.revision)):
                return None
            opinions = await self._opinions(request, chore.decider, input.failure)
            return await decisions.advise(chore, opinions)
        while sent := await decisions.first_queued(chore.request_id):
            if input.failure:
                return await decisions.judge_queued(sent, partial(_unchecked, input.failure))
            await decisions.judge_queued(sent, await self._judge_of(sent))
        return None

    async def _judge_of(self, sent: Sent) -> Callable[[RequestState, Sent], RequestState | Refusal]:
        """Run users' code on a decision, and return the function that judges it under the lock."""
        roster, body = await self.runtime.people.fresh(), sent.body
        plainly = partial(count, roster)
        seen = await self.ledger.requests.state(sent.request_id)
        assert seen
        if isinstance(refusal := plainly(seen, sent, may_edit=True), Refusal):
            return lambda state, sent: refusal
        before = after = await self.ledger.values.subject(seen.subject)
        try:
            if isinstance(body, Reply) and before.shown.form:
                await self._check_form(
                    before, body.text, partial(self._leave_to_another, sent, seen)
                )
            elif isinstance(body, Approval) and body.arguments is not None:
                after = await self._edited(before, body.arguments, seen)
        except (Invalid, TooLarge) as error:
            await self._leave_to_another(sent, seen)
            hints = (_HINTS[fault.kind] for fault in error.faults if fault.kind in _HINTS)
            hint = next(hints, "") if isinstance(body, Approval) else ""
            invalid = refusal_of(error, before.secrets, hint)
            return lambda state, sent: invalid
        if after is before or after.is_same_call(before):
            return plainly
        assert after.verdict
        if after.verdict.errors:  # A rule may be about a parameter that only a newer tool has.
            await self._leave_to_another(sent, seen)
        if after.verdict.effect == "deny":
            denial = scrub(f"Policy denies the edited call: {after.verdict.reason}", after.secrets)
            return lambda state, sent: Refusal(code="invalid", message=denial)
        (ref,), voter = await self.ledger.values.put(workflow_id(), after), sent.voter
        decision, terms = sent.decision(), after.verdict.terms
        return lambda state, sent: (
            machine.check(state, decision, voter)
            or machine.edit(state, decision, voter, ref, terms, roster)
        )

    async def _leave_to_another(self, sent: Sent, seen: RequestState) -> None:
        """Raise if a decision that fails here may pass with another version of the tool."""
        if not seen.run_id or not (waiting := await self.ledger.waiting.get(seen.call_id)):
            return
        call, subject, _ = waiting
        fits = (agent := self.agents.get(subject.shown.agent)) is not None
        with suppress(ServerDown):
            if agent and isinstance(await fit(self.ledger, agent, call, subject), Misfit):
                fits = False
        await self.leave_decision(call.row, derive("dec", sent.by, sent.id), subject, fits=fits)

    async def _edited(self, before: Subject, edited: JsonObject, seen: RequestState) -> Subject:
        call = before.call
        assert call
        check_json(edited)
        edited = unmask(edited, before.shown.arguments or {}, call.arguments, before.public_keys)
        if same_json(edited, call.arguments):
            return before
        # Release 0.1.0 stored subjects without a key.
        before = before.but(key=self.ledger.values.digest_key)
        if not seen.run_id:  # An external tool is known only by the schema that its caller gave.
            schema = Schema(call.tool, before.parameters or {})
            if fault := schema.fault(edited, before=call.arguments):
                raise Invalid.of(fault)
            require_kept_types(call.arguments, edited, before.parameters)
            left_out = still_omitted(before.shown.omitted, call.arguments, edited)
            # The caller's facts and preview describe the unedited call, and Sayso cannot recompute
            # them.
            stale = bool(call.facts) or call.facts_failed
            call = call.but(arguments=edited, facts={}, facts_failed=stale)
            after = before.with_call(call, self.runtime.assess(call), omitted=left_out)
            after = after.without_preview().with_facts(_STALE_FACTS if stale else None)
            return await self._within_budget(after, None)
        if (agent := self.agents.get(call.agent)) is None:
            raise Invalid(f"The edit could not be checked. {agent_is_gone(before).cause}")
        try:
            waiting = await self.ledger.waiting.get(seen.call_id)
            tool = await tool_of(self.ledger, agent, waiting.call, call) if waiting else None
        except ServerDown as error:
            raise Invalid(f"The edit could not be checked. {error}") from None
        if tool is None:
            raise Invalid(f"The edit could not be checked, because no worker has {call.tool}.")
        reading = await tool.checking(tool.edit, call.arguments, before.sent, edited)
        run_id = workflow_id()
        context = partial(tool_context, self.ledger, agent, run_id, call)
        after = await assess(self.runtime, before, tool, reading, context(), call.context)
        if after.charges:
            return await for_reviewers(await self._within_budget(after, run_id), tool, context())
        return after

    async def _within_budget(self, edited: Subject, run_id: str | None) -> Subject:
        """Return the edited call, with a new verdict if it is over budget. Nothing is charged."""
        if not edited.charges:
            return edited
        found = await self.ledger.budgets.shortfalls(edited, run_id, await self.runtime.now())
        return overdrawn(edited, found) if found else edited

    async def _check_form(
        self, subject: Subject, answer: str, leave: Callable[[], Awaitable[None]]
    ) -> None:
        """Put a form's answer through its schema, and then through its class's own validators.

        If no worker has the class's tool, the validators run when one does, before the tool.
        """
        call, name = subject.call, subject.form_class
        assert subject.shown.form
        await asyncio.to_thread(check_answer, subject.shown.form, answer)
        agent = self.agents.get(subject.shown.agent)
        tool = call and agent and agent.agent.tools.get(call.tool)
        if name and not tool:
            await leave()
        if tool and name and (form := form_classes.find(name, tool)):
            try:
                await tool.checking(forms.filled_in, form, answer)
            except Invalid as error:
                if error.__cause__:
                    log.error("A validator of the form %s failed.", name, exc_info=error.__cause__)
                raise

    async def _opinions(self, request: Request, decider: str, failure: str | None) -> list[Opinion]:
        """Ask a decider and its fallbacks in turn. They see the request with secrets masked."""
        if failure:
            reason = scrub(f"It could not be consulted: {failure}", ())
            return [Opinion(decider=decider, verdict="pass", reason=reason)]
        await self.note_delay(request.run_id, request.id)
        secrets = (await self.ledger.values.subject(request.subject)).secrets
        opinions = await consult(decider, request, self.runtime.config.deciders)
        return [opinion.but(reason=scrub(opinion.reason, secrets)) for opinion in opinions]


def _unchecked(failure: str, state: RequestState, sent: Sent) -> Refusal:
    what = "form" if sent.action == "reply" else "edit"
    return Refusal(code="invalid", message=scrub(f"The {what} could not be checked: {failure}", ()))
