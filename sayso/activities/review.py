"""What a pending request may need done: checking an edit or a form, and consulting a decider."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial

from sayso.activities.assessment import assess, for_reviewers
from sayso.activities.base import Activities, activity_named, workflow_id
from sayso.agents import form_classes
from sayso.agents.mcp_server import ServerDown
from sayso.core import forms
from sayso.core.base import JsonObject
from sayso.core.budgets import overdrawn
from sayso.core.errors import Invalid, NotFound, SaysoError, TooLarge
from sayso.core.form_values import check_answer
from sayso.core.ids import same_json
from sayso.core.limits import check_json
from sayso.core.masking import Masked, scrub
from sayso.core.messages import (
    ConsultInput,
    EditAccepted,
    EditChecked,
    EditInput,
    EditRefused,
    FormInput,
)
from sayso.core.names import Activity
from sayso.core.rebuilding import still_omitted
from sayso.core.requests import Opinion
from sayso.core.schemas import Schema
from sayso.core.subjects import Subject
from sayso.core.text import shorten
from sayso.core.unmasking import unmask
from sayso.deciders.consult import consult

_HINTS = {
    "missing": " (An edit replaces all the arguments.)",
    "unstable": " Reject the call, and say what you want instead.",
    "ambiguous": " Reject the call, and say what you want instead.",
}
_STALE_FACTS = "Its caller gave them for the call as it was before the edit."

log = logging.getLogger(__name__)


class Review(Activities):
    @activity_named(Activity.CHECK_EDIT)
    async def check_edit(self, edit: EditInput) -> EditChecked:
        """Put edited arguments through the tool's validation and the policy, like the first."""
        before = await self.ledger.values.owned_subject(edit.subject, workflow_id())
        ref = edit.arguments_ref
        try:
            arguments = await self.ledger.values.get(ref) if ref else edit.arguments or {}
            after = await self._edited(before, arguments, edit.in_run)
        except (Invalid, NotFound, TooLarge) as error:
            hints = (_HINTS[fault.kind] for fault in error.faults if fault.kind in _HINTS)
            return _refused(error, before.secrets, next(hints, ""))
        if after.is_same_call(before):
            return EditAccepted(subject=edit.subject)
        assert after.verdict
        if after.verdict.effect == "deny":
            denial = f"Policy denies the edited call: {after.verdict.reason}"
            return EditRefused(fault=scrub(denial, after.secrets))
        ref = await self.ledger.values.put(after, workflow_id())
        return EditAccepted(subject=ref, summary=after.summary, terms=after.verdict.terms)

    async def _edited(self, before: Subject, edited: JsonObject, in_run: bool) -> Subject:
        call = before.call
        assert call
        check_json(edited)
        edited = unmask(edited, before.shown.arguments or {}, call.arguments, before.public_keys)
        if same_json(edited, call.arguments):
            return before
        before = before.but(
            key=self.ledger.values.digest_key
        )  # Release 0.1.0 stored subjects without.
        if not in_run:  # An external tool is known only by the schema that its caller gave.
            schema = Schema(call.tool, before.parameters or {})
            if fault := schema.fault(edited, before=call.arguments):
                raise Invalid.of(fault)
            left_out = still_omitted(before.shown.omitted, call.arguments, edited)
            # Its caller's facts and preview were of another call, and cannot be made again here.
            stale = bool(call.facts) or call.facts_failed
            call = call.but(arguments=edited, facts={}, facts_failed=stale)
            after = before.with_call(call, self.runtime.assess(call), omitted=left_out)
            after = after.without_preview().with_facts(_STALE_FACTS if stale else None)
            return await self._within_budget(after, None)
        agent = self.agent(call.agent)
        try:
            tool = await agent.tool(call.server, call.tool)
        except ServerDown as error:
            raise Invalid(f"The edit could not be checked. {error}") from None
        if tool is None:
            raise Invalid(f"The agent {call.agent} has lost its tool {call.tool}.")
        reading = await tool.checking(tool.edit, call.arguments, before.sent, edited)
        run_id = workflow_id()
        context = partial(agent.context, run_id, call.started_by, call.context)
        after = await assess(self.runtime, before, tool, reading, context(), call.context)
        if after.charges:
            return await for_reviewers(await self._within_budget(after, run_id), tool, context())
        return after

    async def _within_budget(self, edited: Subject, run_id: str | None) -> Subject:
        """Return the edited call, made to ask if it overdraws a budget. Nothing is charged yet."""
        if not edited.charges:
            return edited
        found = await self.ledger.budgets.shortfalls(edited, run_id, await self.runtime.now())
        return overdrawn(edited, found) if found else edited

    @activity_named(Activity.CHECK_FORM)
    async def check_form(self, reply: FormInput) -> EditRefused | None:
        """Put a form's answer through its schema, and then through its class's own validators."""
        subject = await self.ledger.values.owned_subject(reply.subject, workflow_id())
        call, name = subject.call, subject.form_class
        assert subject.shown.form
        try:
            await asyncio.to_thread(check_answer, subject.shown.form, reply.answer)
            tool = call and name and self.agent(call.agent).agent.tools.get(call.tool)
            if tool and name and (form := form_classes.find(name, tool)):
                await tool.checking(forms.filled_in, form, reply.answer)
        except Invalid as error:
            if error.__cause__:
                log.error("A validator of the form %s failed.", name, exc_info=error.__cause__)
            return _refused(error, subject.secrets)
        return None

    @activity_named(Activity.CONSULT_DECIDER)
    async def consult_decider(self, asking: ConsultInput) -> list[Opinion]:
        """Ask a decider and its fallbacks in turn. They see the request with secrets masked."""
        request = await self.ledger.requests.get(asking.request_id)
        assert request
        await self.note_delay(request.run_id, request.id)
        secrets = (await self.ledger.values.subject(request.subject)).secrets
        opinions = await consult(asking.decider, request, self.runtime.config.deciders)
        return [opinion.but(reason=scrub(opinion.reason, secrets)) for opinion in opinions]


def _refused(error: SaysoError, secrets: Sequence[str], hint: str = "") -> EditRefused:
    fields: dict[Masked, Masked] = {}
    for fault in error.faults[:20]:
        field, message = (shorten(scrub(t, secrets), 400) for t in (fault.field, fault.message))
        fields.setdefault(field, message)
    text = scrub(shorten(scrub(str(error), secrets), 2000) + hint, ())
    return EditRefused(fault=text, fields=fields)
