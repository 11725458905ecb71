"""The steps of a lone request: assessing its call, and spending its approval for a workflow."""

from pydantic import ValidationError

from sayso.activities.assessing import asking
from sayso.activities.base import Activities, expected, step
from sayso.core.base import explain
from sayso.core.errors import Invalid, TooLarge
from sayso.core.limits import check_json
from sayso.core.outside import (
    ASSESS_STEP,
    SPEND_STEP,
    UNCLAIMABLE,
    Approved,
    Assessed,
    LoneInput,
    NewRequest,
    Outcome,
    SpendInput,
)
from sayso.core.text import did_you_mean
from sayso.ledger.outside import LoneCalls


class Outside(Activities):
    @step(ASSESS_STEP)
    async def assess_outside(self, start: LoneInput) -> Assessed:
        if start.body_ref:
            new = NewRequest.model_validate(await self.ledger.values.get(start.body_ref))
        else:
            new = self._checked(start)
        subject = new.subject(start.started_by, self.runtime.fleet.assess)
        await self.ledger.values.put(subject)
        if subject.verdict:
            terms = subject.verdict.terms
        else:
            terms = (self.runtime.config.policy.question_terms(new.timeout),)
        return Assessed.of(subject, asking(subject, *terms, choices=new.choices) if terms else None)

    def _checked(self, start: LoneInput) -> NewRequest:
        """What a user's workflow sends has not passed through the API."""
        try:
            new = NewRequest.model_validate(start.body)
            check_json(new.arguments)
        except ValidationError as error:
            raise expected(explain(error), final=True) from None
        except (Invalid, TooLarge) as error:
            raise expected(str(error), final=True) from None
        # A misspelt starter could approve their own call.
        name, people = start.started_by, self.runtime.config.people
        if name is not None and name not in people:
            fault = f"on_behalf_of: {name!r} is not among the config's people."
            raise expected(fault + did_you_mean(name, people), final=True)
        return new

    @step(SPEND_STEP)
    async def spend_approval(self, spending: SpendInput) -> Outcome:
        id, fleet = spending.request_id, self.runtime.fleet
        await fleet.refresh()
        claimed = await LoneCalls(self.ledger.db).hand_over(id, spending.claimant, fleet.assess)
        if isinstance(claimed, Approved):
            return Outcome(status="approved", **dict(claimed))
        status = UNCLAIMABLE[claimed.extra["code"]]
        return Outcome(request_id=id, status=status, message=str(claimed))
