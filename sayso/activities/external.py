"""The activities of an external request: assessing its call, and claiming its approval."""

from sayso.activities.assessment import request_spec
from sayso.activities.base import Activities, activity_named, expected_failure, workflow_id
from sayso.core.base import validated
from sayso.core.claims import UNCLAIMABLE
from sayso.core.errors import Invalid, TooLarge
from sayso.core.external import Approved, NewRequest, Outcome
from sayso.core.messages import Assessed, ExternalInput, SpendInput
from sayso.core.names import Activity


class External(Activities):
    @activity_named(Activity.ASSESS_EXTERNAL)
    async def assess(self, start: ExternalInput) -> Assessed:
        """Ask policy about the call or question, and store its subject."""
        try:
            if start.body_ref:
                new = NewRequest.model_validate(await self.ledger.values.get(start.body_ref))
            else:
                new = await self._checked(start)
            subject = self.runtime.assess_external(new, start.started_by, start.opened_by)
        except (Invalid, TooLarge) as error:
            raise expected_failure(str(error), (), final=True) from None
        await self.ledger.values.put(subject, workflow_id())
        if subject.verdict:
            terms = subject.verdict.terms
        else:
            terms = (self.runtime.config.policy.question_terms(new.timeout),)
        return Assessed.of(
            subject,
            request_spec(subject, *terms, choices=new.choices, multiple=new.multiple)
            if terms
            else None,
        )

    async def _checked(self, start: ExternalInput) -> NewRequest:
        """Validate what a user's workflow sent, since that has not passed through the API."""
        new = validated(NewRequest, start.body)
        new.check_sizes()
        if start.started_by is not None:  # A misspelt starter could approve their own call.
            (await self.runtime.people.fresh()).check_on_behalf_of(start.started_by)
        return new

    @activity_named(Activity.SPEND_APPROVAL)
    async def spend_approval(self, spending: SpendInput) -> Outcome:
        """Claim an approval for a user's workflow, under the policy as it is now."""
        id, runtime = spending.request_id, self.runtime
        await runtime.processes.refresh()
        claimed = await self.ledger.external.claim_for_workflow(
            id, spending.claimant, runtime.assess, await runtime.now()
        )
        if isinstance(claimed, Approved):
            return Outcome(status="approved", **dict(claimed))
        status = UNCLAIMABLE[claimed.code]
        return Outcome(request_id=id, status=status, message=str(claimed))
