"""What a pending request may need done: checking an edit, and consulting a decider."""

from collections.abc import Sequence

from temporalio import activity

from sayso.activities.assessment import assess
from sayso.activities.base import Activities, activity_named
from sayso.agents.tools import ToolContext
from sayso.core.base import JsonObject
from sayso.core.errors import Fault, Invalid, NotFound, SaysoError, TooLarge
from sayso.core.ids import same_json
from sayso.core.limits import check_json
from sayso.core.masking import Masked, scrub, unmask
from sayso.core.messages import ConsultInput, EditAccepted, EditChecked, EditInput, EditRefused
from sayso.core.names import Activity
from sayso.core.requests import Opinion
from sayso.core.schemas import Schema
from sayso.core.subjects import Subject
from sayso.core.text import shorten
from sayso.deciders.chain import consult

_UNSTABLE = (
    "the tool changes this value each time that it validates it, so an edit would not run as "
    "written. Reject the call, and say what you want instead."
)


class Review(Activities):
    @activity_named(Activity.CHECK_EDIT)
    async def check_edit(self, edit: EditInput) -> EditChecked:
        """Put edited arguments through the tool's validation and the policy, like the first."""
        before, ref = await self.ledger.values.subject(edit.subject), edit.arguments_ref
        try:
            arguments = await self.ledger.values.get(ref) if ref else edit.arguments or {}
            after = await self._edited(before, arguments, edit.in_run)
        except (Invalid, NotFound, TooLarge) as error:
            return _refused(error, before.secrets)
        if after.digest == before.digest:
            return EditAccepted(subject=edit.subject)
        assert after.verdict
        if after.verdict.effect == "deny":
            denial = f"Policy denies the edited call: {after.verdict.reason}"
            return EditRefused(fault=scrub(denial, after.secrets))
        ref = await self.ledger.values.put(after)
        return EditAccepted(subject=ref, summary=after.summary, terms=after.verdict.terms)

    async def _edited(self, before: Subject, edited: JsonObject, in_run: bool) -> Subject:
        call = before.call
        assert call
        check_json(edited)
        raw = unmask(edited, before.shown.arguments or {}, call.arguments)
        if before.raw and same_json(raw, call.arguments):
            return before  # Validating it a second time could change it.
        if not in_run:  # An external tool is known only by the schema that its caller gave.
            if fault := Schema(call.tool, before.parameters or {}).fault(raw):
                raise Invalid.of(fault)
            call = call.but(arguments=raw)
            return before.with_call(call, self.runtime.processes.assess(call))
        tool = self.agent(call.agent).tools.get(call.tool)
        if tool is None:
            raise Invalid(f"The agent {call.agent} has lost its tool {call.tool}.")
        ctx = ToolContext(activity.info().workflow_id or "", call.started_by)
        after = await assess(self.runtime.processes, before, tool, raw, ctx)
        assert after.call
        # The editor's vote counts for the result, so it must be what they saw and wrote.
        first, again = after.call.arguments, tool.validate(after.call.arguments)
        if shifting := [key for key in again if not same_json(again[key], first[key])]:
            raise Invalid.of(Fault("unstable", shifting[0], _UNSTABLE))
        return after

    @activity_named(Activity.CONSULT_DECIDER)
    async def consult_decider(self, asking: ConsultInput) -> list[Opinion]:
        """Ask a decider and its fallbacks in turn. They see the request with secrets masked."""
        request = await self.ledger.requests.get(asking.request_id)
        assert request
        secrets = (await self.ledger.values.subject(request.subject)).secrets
        opinions = await consult(asking.decider, request, self.runtime.config.deciders)
        return [opinion.but(reason=scrub(opinion.reason, secrets)) for opinion in opinions]


def _refused(error: SaysoError, secrets: Sequence[str]) -> EditRefused:
    missing = any(fault.kind == "missing" for fault in error.faults)
    hint = " (An edit replaces all the arguments.)" if missing else ""
    fields: dict[Masked, Masked] = {}
    for fault in error.faults[:20]:
        field, message = (shorten(scrub(t, secrets), 400) for t in (fault.field, fault.message))
        fields.setdefault(field, message)
    text = scrub(shorten(scrub(str(error), secrets), 2000) + hint, ())
    return EditRefused(fault=text, fields=fields)
