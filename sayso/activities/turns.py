"""The activity that takes a run's turns, until a call needs the workflow or the run ends.

Each turn is committed to the ledger, so a retried attempt continues from the last turn.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from temporalio import activity
from temporalio.exceptions import ApplicationError

from sayso.activities.base import Activities, activity_named
from sayso.activities.conversation import Conversation, conversation_cache
from sayso.activities.live_session import live_session
from sayso.activities.model import Model
from sayso.activities.model_retries import Tries
from sayso.activities.starting import Starting
from sayso.activities.tools import Tools
from sayso.agents.serving import ServedAgent
from sayso.core.masking.masks import scrub
from sayso.core.wire.activity_payloads import OpenCall, Position, TurnsInput, TurnsTaken
from sayso.core.wire.names import Activity
from sayso.core.wire.steps import Done, RunSubAgent, Wait, WaitForCalls
from sayso.core.wire.workflow_inputs import RunInput
from sayso.ledger.calls.claims import OnlyNews
from sayso.ledger.calls.executions import Owner
from sayso.ledger.runs.turns import Added, Past, Progress
from sayso.runtime.runtime import Runtime

# An activity starts no turn after this long, so that the slowest reply and the slowest read still
# fit its timeout.
_LAST_START_SECONDS = 300


class Turns(Activities):
    """Takes turns, and executes simple reads between them.

    If a turn's calls are all allowed, `read_only`, quick and free of budgets, they execute inside
    this activity. They still count against the slots for allowed tools. Each call gets an activity
    of its own instead if those slots are taken, or if half of the model slots are already in use by
    activities that are executing reads.
    """

    def __init__(
        self, runtime: Runtime, agents: Mapping[str, ServedAgent], tools: Tools, slots: int
    ) -> None:
        super().__init__(runtime, agents)
        self._model, self._tools = Model(runtime, agents), tools
        self._may_read = slots // 2
        """How many more activities may execute reads. Slow reads must leave slots for turns."""
        self._starting = Starting(runtime, agents)
        self._conversations = conversation_cache()

    @activity_named(Activity.TAKE_TURNS)
    async def take_turns(self, input: TurnsInput) -> TurnsTaken:
        """Take turns until a call has an effect or needs a person, or the run ends."""
        run_id = input.position.run_id
        # The cache entry is put back only on success, so a retry reads the ledger afresh.
        past = self._conversations.pop(run_id, None)
        run = await self._begin(input, past)
        async with live_session():
            taken, past = await self._take_turns(input, run, past)
        if past:
            self._conversations[run_id] = past
        await self.show_to_deputies(*(call.step for call in taken.calls))
        return taken.but(display=self.display)

    async def _take_turns(
        self, input: TurnsInput, run: Progress, past: Conversation | None
    ) -> tuple[TurnsTaken, Conversation | None]:
        position, began = input.position.but(ledger=self.ledger.id), time.monotonic()
        while True:
            if run.above and not run.outcome and await self.stop_if_orphaned(position.run_id):
                run = await self._progress(position, past)
            position = position.but(progress=run.count)
            if run.outcome or run.is_stopping:
                stopped = TurnsTaken(position=position, outcome=run.outcome, is_stopping=True)
                return stopped, past
            calls: Sequence[OpenCall] = ()
            known: Progress | None = None
            if run.waiting:
                late = [call.id for call in run.late if not call.news]
                calls = await self.ledger.steps.of_turn(position, run.step - 1, self.meets, late)
            if not run.waiting or (run.is_turn_due and _only_wait(calls, input.following)):
                past, last = await self._conversation(position.run_id, input.start, run, past)
                try:
                    added, entry = await self._model.take_turn(
                        position, run, past, last, self._reader
                    )
                except ApplicationError as error:
                    if not (run.waiting and error.non_retryable):
                        raise
                    cause = scrub(error.message, ())
                    await self.ledger.late_calls.leave_unanswered(position.run_id, cause)
                    return TurnsTaken(position=position, calls=tuple(calls)), past
                calls = added.calls if added else ()
                if added:
                    past, position = past.plus([entry]), position.but(progress=added.progress)
                    if added.outcome:
                        return TurnsTaken(position=position, outcome=added.outcome), past
                    if added.reads:
                        calls, known = await self._make_reads(added, run)
            if not all(isinstance(call.step, Done) for call in calls):
                taken = TurnsTaken(position=position, calls=tuple(calls))
                return taken.but(is_talking=_is_talking(run, calls)), past
            if activity.is_worker_shutdown() or time.monotonic() - began > _LAST_START_SECONDS:
                return TurnsTaken(position=position), past
            run = known or await self._progress(position, past)

    def _reader(self, calls: int) -> Owner | None:
        """Return an `Owner` to claim a turn's reads, or None if there is no room to run them."""
        has_room = self._may_read > 0 and 0 < calls <= self._tools.free_slots
        return self._tools.new_owner() if has_room else None

    async def _make_reads(
        self, added: Added, run: Progress
    ) -> tuple[list[OpenCall], Progress | None]:
        """Return the turn's calls once its reads have ended, and the run's progress if known."""
        Tries(step=run.step, doing=f"reading: {added.reads[0].subject.summary}").report()
        tasks = {job.call.row.id: asyncio.create_task(self._tools.read(job)) for job in added.reads}
        self._may_read -= 1
        try:
            await asyncio.gather(*tasks.values())
        finally:
            self._may_read += 1
            for task in tasks.values():
                task.cancel()
        results = {id: task.result() for id, task in tasks.items()}
        calls = [c.but(step=results[c.id].step) if c.id in results else c for c in added.calls]
        news = [result for result in results.values() if isinstance(result, OnlyNews)]
        if len(news) < len(calls) or run.counts_from is not None or run.waiting or run.late:
            return calls, None
        told, step = [each.observation for each in news], run.step + 1
        past, tokens = Past(results=told, first=step, ended=told), news[0].tokens
        return calls, replace(
            run,
            step=step,
            count=news[0].progress,
            tokens=tokens,
            past=past,
            unread={},
            unread_files=(),
        )

    async def _begin(self, input: TurnsInput, past: Conversation | None) -> Progress:
        """Read the run's progress. Record the run if it is new, and revive it after a reset."""
        position, start, run_id = input.position, input.start, input.position.run_id
        run = await self.ledger.turns.progress(position, _known(past))
        if start and start.ledger is None:
            await self._starting.require_own_id(run_id, start)
            if not (run and run.step):
                self._starting.check_direct_start(run_id, start)
        if run is None:
            assert start
            await self.ledger.runs.create(run_id, start)
        elif input.was_reset and _can_be_revived(run):
            await self.ledger.runs.revive(run_id)
            run = None
        await self.note_delay(run_id)
        return run or await self._progress(position, past)

    async def _progress(self, position: Position, past: Conversation | None) -> Progress:
        run = await self.ledger.turns.progress(position, _known(past))
        assert run
        return run

    async def _conversation(
        self, run_id: str, start: RunInput | None, run: Progress, past: Conversation | None
    ) -> tuple[Conversation, Past]:
        """Bring the cached conversation up to date with the ledger.

        Also returns what the model has not been sent yet: the last turn's results, or the run's
        input.
        """
        earlier = Past()
        if run.past.is_enough:
            past = Conversation(turns=run.past.first)
        elif past is None or run.past.first != past.turns or not run.step:
            past, earlier = await self._inherited(run_id, run.continues)
        past = replace(past.plus(run.past.entries), epoch=run.epoch)
        if run.step:
            return past, run.past
        text: str = start.input if start else run.input
        if start and start.input_ref:
            text = await self.ledger.values.get(start.input_ref)
        return past, replace(earlier, unanswered=[*earlier.unanswered, text])

    async def _inherited(self, run_id: str, continues: str | None) -> tuple[Conversation, Past]:
        """Read the conversation that a follow-up inherits, using this worker's cache if it can."""
        if continues is None:
            return Conversation(), Past()
        kept = self._conversations.pop(continues, None)
        earlier = await self.ledger.turns.inherited(run_id, _known(kept))
        before = kept if kept and earlier.first else Conversation()
        return before.plus(earlier.entries).followed_up(), earlier


def _only_wait(calls: Sequence[OpenCall], following: Sequence[str]) -> bool:
    """Tell whether some calls wait, under the workflow's timers, and no tool is about to run."""
    steps = {call.id: call.step for call in calls if not isinstance(call.step, Done)}
    waits = (isinstance(step, Wait | WaitForCalls | RunSubAgent) for step in steps.values())
    return bool(steps) and all(waits) and steps.keys() <= set(following)


def _is_talking(run: Progress, calls: Sequence[OpenCall]) -> bool:
    """Tell whether someone may want a word from the agent before all of its calls have ended."""
    has_several = len({*run.waiting, *(call.id for call in calls)}) > 1
    return run.counts_from is not None or bool(run.end_user and not run.above and has_several)


def _known(past: Conversation | None) -> tuple[int, int]:
    return (past.epoch, past.turns) if past else (0, 0)


def _can_be_revived(run: Progress) -> bool:
    """Tell whether a run failed before this reset, and so may go on.

    A sub-agent's run is never revived, because its parent has already read the result.
    """
    has_failed = run.outcome is not None and run.outcome.status == "failed"
    return has_failed and not run.above and run.failed_in != activity.info().workflow_run_id
