"""An external request's activities: opening it, claiming its approval and recording a report."""

from typing import Any

from temporalio import activity
from temporalio.service import RPCError

from sayso.activities.base import Activities, activity_named, expected_failure, workflow_id
from sayso.core.base import validated
from sayso.core.calls.budgets import overdrawn
from sayso.core.calls.external import Approved, NewRequest, Report, first_state, outcome_of
from sayso.core.calls.external_claims import UNCLAIMABLE, for_model
from sayso.core.errors import Conflict, Invalid, TooLarge
from sayso.core.ids import external_request_id
from sayso.core.requests.state import RequestState
from sayso.core.wire.activity_payloads import ExternalResult, ExternalStep
from sayso.core.wire.external_outcome import Outcome, ReportStep
from sayso.core.wire.names import Activity
from sayso.core.wire.steps import Wait
from sayso.core.wire.workflow_inputs import ExternalInput
from sayso.ledger.calls.budgets import Overdrawn
from sayso.runtime import reports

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

    @activity_named(Activity.RECORD_REPORT)
    async def record_report(self, step: ReportStep) -> None:
        id = step.request_id
        request = await self.ledger.requests.state(id)
        if not (request and await self._got_the_call(step.workflow_id, step.run_id, id)):
            stranger = (
                f"This workflow did not get the call of request {id}, so it cannot report it."
            )
            raise expected_failure(stranger, (), final=True)
        try:
            await reports.record(self.ledger, request, validated(Report, step.report))
        except (Conflict, Invalid) as error:
            raise expected_failure(str(error), (), final=True) from None

    async def _got_the_call(self, workflow: str, run_id: str, request_id: str) -> bool:
        """Tell whether this workflow claimed the call, perhaps before a reset or continue-as-new.

        A workflow that was only started again under the same id has another first run.
        """
        claimant = await self.ledger.external.claimant(request_id)
        if claimant in (None, run_id):
            return claimant is not None
        try:
            async with self.runtime.temporal.calling() as client:
                runs = [client.get_workflow_handle(workflow, run_id=r) for r in (claimant, run_id)]
                then, now = [(await run.describe()).raw_info.first_run_id for run in runs]
        except RPCError:  # The claimant is not a run of this workflow.
            return False
        return bool(then) and then == now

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
        refused = Outcome(request_id=id, status=UNCLAIMABLE[claimed.code], message=str(claimed))
        if "result" in claimed.extra:
            own = await self.runtime.temporal.describe(workflow_id())
            if await self._got_the_call(own.parent_id or "", own.parent_run_id or "", id):
                result = claimed.extra["result"]
                return refused.but(message=for_model(claimed), has_result=True, result=result)
        return refused
