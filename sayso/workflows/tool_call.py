"""One tool call of a run, from policy's verdict to its ending."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime

from temporalio import workflow
from temporalio.exceptions import ActivityError
from temporalio.exceptions import CancelledError as ActivityCancelled

from sayso.core import endings, executed, ids
from sayso.core.endings import CallStatus, Ending
from sayso.core.lanes import Lane
from sayso.core.messages import CloseInput, ExecuteInput, PlannedCall, RequestSpec
from sayso.core.names import LATE_RESULT_REASON, Activity
from sayso.core.requests import RequestState
from sayso.core.withholding import stopped_by
from sayso.workflows.gate import Gate
from sayso.workflows.handover import Handover
from sayso.workflows.sub_runs import SubRuns

_MOST_REOPENINGS = 5
# The activity enforces the tool's own timeout. This covers its retries and waits for the ledger.
_TIMEOUT_FACTOR, _TIMEOUT_MARGIN = 3, 600


class ToolCall:
    def __init__(
        self, gate: Gate, sub_runs: SubRuns, call: PlannedCall, started_by: str | None
    ) -> None:
        self.call = call
        self.status: CallStatus = "open"
        self.requests: list[RequestState] = []
        """Each of its requests, as it was settled."""
        self._gate = gate
        self._sub_runs = sub_runs
        self._started_by = started_by
        self._asked_late = False

    @property
    def gated(self) -> bool:
        """Whether later calls of the turn depend on it. An invalid call might have been gated."""
        plan = self.call.plan
        return self._asked_late or (
            plan != "allow" and not (plan == "invalid" and self.call.read_only)
        )

    async def run(self, earlier: Sequence["ToolCall"], rejected_before: str | None) -> None:
        """Take the call to its end. `earlier` are the calls before it in the same turn."""
        call = self.call
        # The turn's activity has already recorded the end of an invalid or denied call.
        if call.plan == "invalid":
            self.status = "invalid"
        elif call.plan == "deny":
            self.status = "denied"
        elif call.asking and call.plan == "question":
            question = await self._ask(ids.request_id(call.id, "question"), call.asking)
            await self._end(endings.replied(question))
        elif rejected_before:
            await self._end(endings.repeated(rejected_before))
        else:
            await self._approve_and_run(earlier)

    async def _approve_and_run(self, earlier: Sequence["ToolCall"]) -> None:
        id = ids.request_id(self.call.id, "approval")
        approval = await self._ask(id, self.call.asking) if self.call.asking else None
        for reopenings in range(_MOST_REOPENINGS + 1):
            if approval and approval.status != "approved":
                return await self._end(endings.refused(approval))
            if blocker := await self._blocker(earlier, approval):
                reason = f"{blocker.call.tool}, earlier in this turn, ended as {blocker.status}."
                return await self._end(endings.skipped(reason))
            changed = await self._run_tool(approval)
            if changed is None:
                return None
            if reopenings == _MOST_REOPENINGS:
                break
            if approval is None:  # It was allowed, until its facts or its budget changed.
                assert changed.asking
                self._asked_late = True
                approval = await self._ask(id, changed.asking)
                continue
            # A change reopens the request. An outdated approval is read from the ledger.
            settling = self._gate.settle(approval, self.call.summary, reopen=changed.asking)
            approval = self._on_settled(await settling)
        return await self._end(
            endings.skipped("its facts or its preview kept changing after each approval.")
        )

    async def _blocker(
        self, earlier: Sequence["ToolCall"], approval: RequestState | None
    ) -> "ToolCall | None":
        """Wait for the turn's earlier gated calls, and return the first that did not succeed.

        So no confirmation is sent for a booking that was rejected. A call that only reads, or
        that a person approved, does not wait.
        """
        free = _voted_at(approval) or self.call.read_only
        before = [] if free else [call for call in earlier if call.gated]
        if before:
            await workflow.wait_condition(lambda: all(call.status != "open" for call in before))
        return next((call for call in before if call.status not in ("succeeded", "answered")), None)

    async def _run_tool(
        self, approval: RequestState | None
    ) -> executed.AskAgain | executed.ApprovalOutdated | None:
        """Run the tool until the call ends, or return why its approval no longer holds."""
        input = ExecuteInput(
            run_id=workflow.info().workflow_id,
            call_id=self.call.id,
            subject=approval.subject if approval else self.call.subject,
            approval=approval.id if approval else None,
            approved_by=approval.approved_by if approval else (),
            voted_at=_voted_at(approval),
        )
        while self.status == "open":
            handover, seed = self._gate.handover(input.approval), workflow.random_seed()
            result = await (self._hand_over(input, handover) if handover else self._execute(input))
            outcome_id = ids.outcome_question_id(self.call.id, len(input.questions))
            if result and result.doubt:
                # The result came late. The ledger may hold a pending "Did it take effect?", and
                # a request can be cancelled only by a loop that has opened it.
                self._gate.cancel(outcome_id, LATE_RESULT_REASON)
                await self._ask(outcome_id, result.doubt)
            match result:
                case None:
                    await self._end(endings.cancelled(self._gate.close_reason))
                case executed.CallEnded():
                    self.status = result.status
                    if result.stop_reason:
                        self._gate.close(result.stop_reason)
                case executed.Delegated():
                    # The next pass gets the sub-agent's result from the ledger, and runs nothing.
                    await self._sub_runs.follow(result, self.call.summary, seed)
                case executed.ToolAsked():
                    id = ids.request_id(self.call.id, f"question {len(input.questions)}")
                    question = await self._ask(id, result.asking)
                    input = input.but(questions=(*input.questions, question.id))
                    if question.status != "answered":
                        await self._end(endings.replied(question))
                case executed.OutcomeUnknown():
                    question = await self._ask(outcome_id, result.asking)
                    # After a late result, the next pass gets it from the ledger and runs nothing.
                    if (question.status, question.reason) != ("cancelled", LATE_RESULT_REASON):
                        await self._end(endings.unknown(question))
                case _:
                    return result
        return None

    async def _hand_over(self, input: ExecuteInput, handover: Handover) -> executed.Executed | None:
        """Execute with an unsaved approval, and wait until the ledger has taken or refused it."""
        input = input.but(unsaved=handover.unsaved)
        result = await self._execute(input, cancel_when=lambda: handover.accepted is False)
        handover.saved_by_tool = isinstance(
            result,
            executed.CallEnded | executed.Delegated | executed.ToolAsked | executed.OutcomeUnknown,
        )
        await workflow.wait_condition(lambda: handover.accepted is not None)
        return result if handover.accepted else executed.ApprovalOutdated()

    async def _execute(
        self, input: ExecuteInput, cancel_when: Callable[[], bool] = lambda: False
    ) -> executed.Executed | None:
        """Run the tool's activity. Return None if it was cancelled before it had a result."""
        if self._gate.close_reason:
            return None
        # A tool with effects is waited for, since abandoning it would leave its outcome unknown.
        ways = workflow.ActivityCancellationType
        way = ways.TRY_CANCEL if self.call.read_only else ways.WAIT_CANCELLATION_COMPLETED
        summary = self.call.summary if input.subject == self.call.subject else self.call.tool
        seconds = self.call.timeout * _TIMEOUT_FACTOR + _TIMEOUT_MARGIN
        lane = Lane.APPROVED_TOOL if input.approval else Lane.ALLOWED_TOOL
        work = self._gate.scheduler.activity(
            Activity.EXECUTE_TOOL,
            input,
            executed.Executed,
            lane,
            summary,
            seconds,
            cancellation_type=way,
        )
        try:
            result: executed.Executed = await self._gate.unless_closed(work, cancel_when)
        except (ActivityError, ActivityCancelled, asyncio.CancelledError):
            if not (self._gate.close_reason or cancel_when()):
                raise
            return None
        return result

    async def _ask(self, id: str, spec: RequestSpec) -> RequestState:
        where = {"run_id": workflow.info().workflow_id, "call_id": self.call.id}
        settling = self._gate.ask(
            id, spec, hand_over=spec.kind == "approval", started_by=self._started_by, **where
        )
        return self._on_settled(await settling)

    def _on_settled(self, request: RequestState) -> RequestState:
        self.requests.append(request)
        if request.stop_run:
            self._gate.close(stopped_by(request))
        return request

    async def _end(self, ending: Ending) -> None:
        closing = CloseInput(call_id=self.call.id, ending=ending)
        self.status = await self._gate.scheduler.local_activity(Activity.CLOSE_CALL, closing, str)


def _voted_at(approval: RequestState | None) -> datetime | None:
    """Return when a person last said yes. A grant or a decider does not count."""
    votes = approval.approvals if approval else ()
    return max((vote.at for vote in votes if vote.role in ("person", "channel")), default=None)
