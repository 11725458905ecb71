"""The life of one call, from policy's verdict to its ending."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime

from temporalio import workflow
from temporalio.exceptions import ActivityError
from temporalio.exceptions import CancelledError as ActivityCancelled

from sayso.core import calls as endings
from sayso.core import ids
from sayso.core.calls import CallStatus, Ending
from sayso.core.messages import Asking, CloseInput, Executed, ExecuteInput, PlannedCall, Step
from sayso.core.requests import RequestState
from sayso.workflows.gate import Gate
from sayso.workflows.handover import Handover

LATE_RESULT = "the tool reported back"
_MOST_REOPENINGS = 5
# The activity enforces the tool's own timeout. This covers its retries and waits for the ledger.
_TIMEOUT_FACTOR, _TIMEOUT_MARGIN = 3, 600


class CallLife:
    def __init__(self, gate: Gate, call: PlannedCall, started_by: str | None) -> None:
        self.call = call
        self.status: CallStatus = "open"
        self.requests: list[RequestState] = []
        """Each of its requests, as it was settled."""
        self._gate = gate
        self._started_by = started_by

    @property
    def gated(self) -> bool:
        """Whether later calls of the turn depend on it. An invalid call might have been gated."""
        plan = self.call.plan
        return plan != "allow" and not (plan == "invalid" and self.call.read_only)

    async def live(self, earlier: Sequence["CallLife"], rejected_before: str | None) -> None:
        call = self.call
        if call.plan == "invalid":
            self.status = "invalid"
        elif call.plan == "deny":
            self.status = "denied"
        elif call.asking and call.plan == "question":
            await self._end(endings.replied(await self._ask("question", call.asking)))
        elif rejected_before:
            await self._end(endings.repeated(rejected_before))
        else:
            await self._approve_and_run(earlier)

    async def _approve_and_run(self, earlier: Sequence["CallLife"]) -> None:
        approval = await self._ask("approval", self.call.asking) if self.call.asking else None
        for reopenings in range(_MOST_REOPENINGS + 1):
            if approval and approval.status != "approved":
                return await self._end(endings.refused(approval))
            if blocker := await self._blocker(earlier, approval):
                reason = f"{blocker.call.tool}, earlier in this turn, ended as {blocker.status}."
                return await self._end(endings.skipped(reason))
            changed = await self._run(approval)
            if changed is None or approval is None:
                return None
            if reopenings == _MOST_REOPENINGS:
                break
            held = self._gate.hold(approval, self.call.summary, changed=changed.asking)
            approval = self._settled(await held)
        return await self._end(endings.skipped("its preview kept changing after each approval."))

    async def _blocker(
        self, earlier: Sequence["CallLife"], approval: RequestState | None
    ) -> "CallLife | None":
        """A call that no person looked at must not overtake, or outlive, one that needed a yes."""
        free = _voted_at(approval) or self.call.read_only
        before = [] if free else [life for life in earlier if life.gated]
        if before:
            await workflow.wait_condition(lambda: all(life.status != "open" for life in before))
        return next((life for life in before if life.status not in ("succeeded", "answered")), None)

    async def _run(self, approval: RequestState | None) -> Executed | None:
        """Run the tool to the call's end. Returns only a finding that the call has changed."""
        order = ExecuteInput(
            run_id=workflow.info().workflow_id,
            call_id=self.call.id,
            subject=approval.subject if approval else self.call.subject,
            approval=approval.id if approval else None,
            approved_by=tuple(dict.fromkeys(v.by for v in approval.approvals)) if approval else (),
            voted_at=_voted_at(approval),
        )
        while self.status == "open":
            handover = self._gate.handover(order.approval)
            result = await (self._hand_over(order, handover) if handover else self._execute(order))
            doubt = f"outcome {len(order.questions)}"
            if result and result.doubt:
                self._gate.withdraw(ids.request_id(self.call.id, doubt), LATE_RESULT)
                await self._ask(doubt, result.doubt)
            if result is None:
                await self._end(endings.cancelled(self._gate.closed))
            elif result.status == "changed":
                return result
            elif result.status == "asked":
                assert result.asking
                question = await self._ask(f"question {len(order.questions)}", result.asking)
                order = order.but(questions=(*order.questions, question.id))
                if question.status != "answered":
                    await self._end(endings.replied(question))
            elif result.asking:
                question = await self._ask(doubt, result.asking)
                if question.status != "cancelled" or question.reason != LATE_RESULT:
                    await self._end(endings.unknown(question))
            else:
                self.status = result.status
        return None

    async def _hand_over(self, order: ExecuteInput, handover: Handover) -> Executed | None:
        """Execute with an approval that is not saved yet. Nothing follows until it is."""
        order = order.but(unsaved=handover.saving)
        result = await self._execute(order, lambda: handover.stands is False)
        handover.claimed = result is not None and result.status != "changed"
        await workflow.wait_condition(lambda: handover.stands is not None)
        return result if handover.stands else Executed(status="changed")

    async def _execute(
        self, order: ExecuteInput, needless: Callable[[], bool] = lambda: False
    ) -> Executed | None:
        """None if it was stopped first. A tool with effects that has begun is waited for."""
        if self._gate.closed:
            return None
        ways = workflow.ActivityCancellationType
        work = self._gate.steps.perform(
            Step.EXECUTE,
            order,
            Executed,
            self.call.summary if order.subject == self.call.subject else self.call.tool,
            self.call.timeout * _TIMEOUT_FACTOR + _TIMEOUT_MARGIN,
            cancellation_type=(
                ways.TRY_CANCEL if self.call.read_only else ways.WAIT_CANCELLATION_COMPLETED
            ),
        )
        try:
            return await self._gate.unless_closed(work, needless)
        except (ActivityError, ActivityCancelled, asyncio.CancelledError):
            if not (self._gate.closed or needless()):
                raise
            return None

    async def _ask(self, purpose: str, asking: Asking) -> RequestState:
        where = {"run_id": workflow.info().workflow_id, "call_id": self.call.id}
        id = ids.request_id(self.call.id, purpose)
        hasty = asking.kind == "approval"
        held = self._gate.ask(id, asking, hasty=hasty, started_by=self._started_by, **where)
        return self._settled(await held)

    def _settled(self, request: RequestState) -> RequestState:
        self.requests.append(request)
        if request.stop_run:
            self._gate.close(f"stopped because request {request.id} was {request.outcome}")
        return request

    async def _end(self, ending: Ending) -> None:
        closing = CloseInput(call_id=self.call.id, ending=ending)
        self.status = await self._gate.steps.record(Step.CLOSE_CALL, closing, str)


def _voted_at(approval: RequestState | None) -> datetime | None:
    """When a person last said yes, if one did."""
    votes = approval.approvals if approval else ()
    return max((vote.at for vote in votes if vote.role in ("person", "channel")), default=None)
