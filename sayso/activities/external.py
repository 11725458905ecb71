"""The activity of an external request: opening it, following it, and claiming its approval."""

from typing import Any

from temporalio import activity

from sayso.activities.base import Activities, activity_named, expected_failure, workflow_id
from sayso.core.base import validated
from sayso.core.calls.budgets import overdrawn
from sayso.core.calls.external import Approved, NewRequest, first_state, outcome_of
from sayso.core.calls.external_claims import UNCLAIMABLE
from sayso.core.errors import Invalid, TooLarge
from sayso.core.ids import external_request_id
from sayso.core.requests.state import RequestState
from sayso.core.wire.activity_payloads import ExternalResult, ExternalStep
from sayso.core.wire.external_outcome import Outcome
from sayso.core.wire.names import Activity
from sayso.core.wire.steps import Wait
from sayso.core.wire.workflow_inputs import ExternalInput
from sayso.ledger.calls.budgets import Overdrawn

_TRIES_TO_FIND = 10


class External(Activities):
    @activity_named(Activity.CHECK_EXTERNAL)
    async def check(self, step: ExternalStep) -> ExternalResult:
        """Open the request unless it exists, and return what it waits for or its outcome."""
        id, start = external_request_id(workflow_id()) or "", step.start
        has_body = bool(start.body_ref) or start.body is not None
        request = await self.ledger.requests.get(id) if has_body or start.claimant else None
        if request and request.opened_by and start.claimant:
            taken = f"The id {id!r} belongs to a request that was opened through the API."
            raise expected_failure(taken, (), final=True)
        if has_body and not request:
            await self._open(id, start.but(opened_by=None) if start.claimant else start)
        while True:
            found = await self.ledger.external.catch_up(id, step.cancel_reason)
            if found is None:  # Another worker may have the right ledger.
                lost = f"The ledger at {self.ledger.db.place} has no request {id}."
                raise expected_failure(lost, (), final=activity.info().attempt >= _TRIES_TO_FIND)
            if isinstance(found, Wait):
                await self.show_to_deputies(found)
                return ExternalResult(wait=found, display=self.display)
            if (outcome := await self._outcome(found, start.claimant)) is not None:
                await self.trace_wait(id)
                return ExternalResult(status=found.status, outcome=outcome, display=self.display)

    async def _open(self, id: str, start: ExternalInput) -> None:
        runtime = self.runtime
        try:
            if start.body_ref:
                new = NewRequest.model_validate(await self.ledger.values.get(start.body_ref))
            else:
                new = await self._checked(start)
            subject = runtime.assess_external(new, start.started_by, start.opened_by)
        except (Invalid, TooLarge) as error:
            raise expected_failure(str(error), (), final=True) from None
        question, now = runtime.config.policy.question_terms(new.timeout), await runtime.now()
        while True:
            state = first_state(id, new, subject, question, start.started_by, now)
            try:
                return await self.ledger.external.open(state, subject, start.opened_by, self.meets)
            except Overdrawn as over:
                subject = overdrawn(subject, over.shortfalls)

    async def _checked(self, start: ExternalInput) -> NewRequest:
        """Validate what a user's workflow sent, since that has not passed through the API."""
        new = validated(NewRequest, start.body)
        new.check_sizes()
        if start.started_by is not None:
            # If the starter's name were misspelt, the real starter could approve their own call.
            (await self.runtime.people.fresh()).check_on_behalf_of(start.started_by)
        return new

    async def _outcome(self, request: RequestState, claimant: str | None) -> Outcome | None:
        """Make the workflow's result. None means that a stricter rule has reopened the request."""
        id, outcome = request.id, None if request.status == "approved" else outcome_of(request)
        status: Any = outcome.status if outcome else "approved"
        if claimant is None:
            # The request was opened through the API, where its caller reads the details.
            return Outcome(request_id=id, status=status)
        if outcome:
            message = "" if status == "answered" else outcome.observation
            answer = {"answer": request.answer, "value": request.parsed_answer}
            return Outcome(request_id=id, status=status, message=message, **answer)
        claimed = await self.ledger.external.claim_for_workflow(
            id, claimant, await self.runtime.today()
        )
        if isinstance(claimed, Approved):
            return Outcome(status="approved", **dict(claimed))
        if claimed.code == "unapproved":
            return None
        return Outcome(request_id=id, status=UNCLAIMABLE[claimed.code], message=str(claimed))
