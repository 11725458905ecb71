"""Short activities, nearly always local, which only read or write the ledger."""

from temporalio import activity

from sayso.activities.base import Activities, activity_named
from sayso.core.runs import timeline
from sayso.core.wire.activity_payloads import CallInput, CallResult, FinishInput, RunOutcome
from sayso.core.wire.names import Activity


class LedgerSteps(Activities):
    @activity_named(Activity.CHECK_CALL)
    async def check_call(self, input: CallInput) -> CallResult:
        """Apply the due timers of a call's request, and return the call's next step."""
        result = await self.ledger.steps.of_call(input.position, input.call_id, self.meets)
        await self.trace_wait(input.after)
        await self.show_to_deputies(result.step)
        return result

    @activity_named(Activity.FINISH_RUN)
    async def finish_run(self, finish: FinishInput) -> RunOutcome | None:
        """Fail or cancel the run. Returns None while the run waits for a tool that is running."""
        id = finish.position.run_id
        if finish.start and await self.ledger.runs.id_is_taken(id, finish.start):
            # This workflow reused the id of an earlier run. If that run is still open in the
            # ledger, end it here. The reconciler cannot, because Temporal now describes only this
            # workflow under that id.
            await self.ledger.orphans.abandon(id, "cancelled", "its workflow ended in Temporal")
            await self.ledger.events.add(timeline.ID_REUSED, id)
            return RunOutcome(status=finish.status, error=finish.error)
        return await self.ledger.stopping.finish(finish, activity.info().workflow_run_id or "")
