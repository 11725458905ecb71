"""What a pending request may need done: checking an edit, and consulting a decider."""

from temporalio import activity

from sayso.activities.assessing import assess
from sayso.activities.base import Activities, step
from sayso.agents.tools import ToolContext
from sayso.core.base import JsonObject
from sayso.core.calls import Subject
from sayso.core.errors import Invalid, NotFound, TooLarge
from sayso.core.ids import same_json
from sayso.core.limits import check_json
from sayso.core.masking import scrub, unmask
from sayso.core.messages import ConsultInput, Edited, EditInput, Step
from sayso.core.requests import Opinion
from sayso.core.schemas import Schema
from sayso.core.text import shorten
from sayso.deciders.chain import consult


class Review(Activities):
    @step(Step.CHECK_EDIT)
    async def check_edit(self, edit: EditInput) -> Edited:
        """New arguments pass the tool's validation and the policy, as the first ones did."""
        before = await self.ledger.values.subject(edit.subject)
        try:
            ref = edit.arguments_ref
            after = await self._edited(
                before,
                await self.ledger.values.get(ref) if ref else edit.arguments or {},
                edit.in_run,
            )
        except (Invalid, NotFound, TooLarge) as error:
            fault = shorten(scrub(str(error), before.secrets), 2000)
            whole = " (An edit replaces all the arguments.)" if "required" in fault else ""
            return Edited(fault=fault + whole)
        if after.digest == before.digest:
            return Edited(subject=edit.subject)
        assert after.verdict
        if after.verdict.effect == "deny":
            return Edited(fault=f"Policy denies the edited call: {after.verdict.reason}")
        ref = await self.ledger.values.put(after)
        return Edited(subject=ref, summary=after.summary, terms=after.verdict.terms)

    async def _edited(self, before: Subject, edited: JsonObject, in_run: bool) -> Subject:
        call = before.call
        assert call
        check_json(edited)
        raw = unmask(edited, before.shown.arguments or {}, call.arguments)
        if before.raw and same_json(raw, call.arguments):
            return before  # Validating it a second time could change it.
        if not in_run:
            if fault := Schema(call.tool, before.parameters or {}).fault(raw):
                raise Invalid(fault)
            call = call.but(arguments=raw)
            return before.with_call(call, self.runtime.fleet.assess(call))
        tool = self.agent(call.agent).tools.get(call.tool)
        if tool is None:
            raise Invalid(f"The agent {call.agent} has lost its tool {call.tool}.")
        ctx = ToolContext(activity.info().workflow_id or "", call.started_by)
        after = await assess(self.runtime.fleet, before, tool, raw, ctx)
        assert after.call
        # The editor's vote counts for the result, so it must be what they saw and wrote.
        first, again = after.call.arguments, tool.validate(after.call.arguments)
        if shifting := [key for key in again if not same_json(again[key], first[key])]:
            raise Invalid(
                f"{shifting[0]}: the tool changes this value each time that it validates it, so "
                "an edit would not run as written. Reject the call, and say what you want instead."
            )
        return after

    @step(Step.CONSULT)
    async def consult_decider(self, asking: ConsultInput) -> list[Opinion]:
        request = await self.ledger.requests.get(asking.request_id)
        assert request
        secrets = (await self.ledger.values.subject(request.subject)).secrets
        opinions = await consult(asking.decider, request, self.runtime.config.deciders)
        return [opinion.but(reason=scrub(opinion.reason, secrets)) for opinion in opinions]
