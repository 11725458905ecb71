"""Taking a turn: the model speaks, and policy assesses each call that it makes."""

import asyncio
import logging
import re
import time
from collections.abc import Mapping
from functools import partial
from typing import NoReturn

from temporalio.exceptions import ApplicationError

from sayso.activities.base import (
    Activities,
    activity_named,
    expected_failure,
    run_has_ended,
)
from sayso.activities.conversation import (
    Conversation,
    conversation_cache,
)
from sayso.activities.model_retries import Tries
from sayso.activities.proposals import TurnReader
from sayso.agents.agent import Agent
from sayso.agents.model_failures import ModelFailure, UnusableReply
from sayso.agents.models import ask_model
from sayso.agents.serving import ServedAgent
from sayso.core import timeline
from sayso.core.errors import Erased, Invalid, TooLarge, Unavailable
from sayso.core.ids import ID_PATTERN
from sayso.core.limits import check_context
from sayso.core.masking import mask, scrub
from sayso.core.messages import RunInput, Turn, TurnInput
from sayso.core.names import Activity
from sayso.core.requests import Shown
from sayso.core.subjects import Subject
from sayso.core.text import describe, did_you_mean
from sayso.ledger.turns import Past, Progress
from sayso.runtime import tracing
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

# This is within the activity's own hour, so that a model that hangs counts as a failed try.
_REPLY_SECONDS = 3000
_MOST_WRONG_ANSWERS = 5
# How long a cancel may take to reach its workflow. After that the turn fails instead.
_CANCEL_SECONDS = 10


class Model(Activities):
    def __init__(self, runtime: Runtime, agents: Mapping[str, ServedAgent]) -> None:
        super().__init__(runtime, agents)
        self._conversations = conversation_cache()

    @activity_named(Activity.TAKE_TURN)
    async def take_turn(self, input: TurnInput) -> Turn:
        """Ask the model, and store its turn. A retry or a reset gets the stored turn back."""
        began = time.monotonic()
        try:
            return await self._take_turn(input)
        except (Unavailable, Erased):
            raise
        except Exception as error:
            raise await self._failure(input.run_id, error, time.monotonic() - began) from None

    async def _take_turn(self, input: TurnInput) -> Turn:
        run_id, start = input.run_id, input.start
        cached = self._conversations.pop(run_id, None)
        run = await self._progress(input, cached.turns if cached else 0)
        if run.above and await self.lost_its_parent(run_id):
            await asyncio.sleep(_CANCEL_SECONDS)
            raise expected_failure("The run that this one works for has ended.", (), final=True)
        if run.cut_short:
            await self._revive(run_id, run)
        if run.stored:
            return run.stored
        await self.note_delay(run_id)
        served = self.agent(input.agent)
        if start and start.ledger is None and not run.above and not served.info.startable:
            raise expected_failure(f"{input.agent} is served only as a sub-agent.", (), final=True)

        inherits = run.is_follow_up and not cached
        earlier = await self.ledger.turns.inherited(run_id) if inherits else Past()
        past = (cached or Conversation.inherited(earlier.entries)).plus(run.past.entries)
        self._check_limits(served.agent, input.step, run, past)
        last, texts = run.past, list(run.unread.values())
        if start:
            text = await self.ledger.values.get(start.input_ref) if start.input_ref else start.input
            last, texts = earlier, [*earlier.unanswered, text, *texts]
        else:
            self._conversations[run_id] = past
        prompt = past.prompt(last.results, texts)

        above = tuple(ancestor.agent for ancestor in reversed(run.above))
        shown = Shown(agent=input.agent, context=mask(run.context)[0] or None, above=above)
        about = Subject(shown=shown, secrets=past.secrets, key=self.ledger.values.digest_key)
        about = about.with_secrets([*run.secrets, *last.edited_secrets])
        box = await served.toolbox()
        for clash in box.clashes:  # The server has changed its tools since the worker started.
            log.warning("%s Until then the second is left out.", clash)
        try:
            told = await served.instructions(served.context(run_id, run.started_by, run.context))
            told = "\n\n".join(filter(None, [told, *box.outages]))
            with tracing.chat(served.agent, run_id) as span:
                async with asyncio.timeout(_REPLY_SECONDS):
                    messages = [*past.messages, prompt]
                    response = await ask_model(served.agent, messages, told, box.tools)
                tracing.note_reply(span, response)
        except TimeoutError:
            raise ModelFailure(f"The model gave no reply in {_REPLY_SECONDS} s.", True) from None
        except ModelFailure as error:  # A provider's complaint may quote the conversation.
            error.args = (scrub(str(error), about.secrets),)
            raise
        reader = TurnReader(self.runtime, input, run, served, box.tools, about)
        stored = await reader.record(past, prompt, response)
        if stored is None:
            raise run_has_ended()
        if stored.final:
            self._conversations.pop(run_id, None)
        return stored

    async def _progress(self, input: TurnInput, known: int) -> Progress:
        """Read how far the run has come, first recording it if nobody has."""
        read = partial(self.ledger.turns.progress, input.run_id, input.step, known)
        run, start = await read(), input.start
        if start and run and await self.ledger.runs.id_is_taken(input.run_id, start):
            raise _started_wrongly("an earlier run has its workflow id. Give each run a new one.")
        if start and start.ledger is None and not (run and run.stored):
            self._check_direct_start(input.run_id, start)
        if start and not run:
            if start.ledger not in (None, self.ledger.id):
                # Its tools would run where no reviewer, and no audit, could see them.
                raise Unavailable(
                    "The run belongs in another ledger than this worker's, "
                    f"{self.ledger.db.place}. "
                    "Give the API and every worker the same SAYSO_DATABASE_URL or data folder."
                )
            await self.ledger.runs.create(input.run_id, start)
            run = await read()
        if run is None:
            missing = f"The ledger has no run {input.run_id}. Do all workers use the same ledger?"
            raise expected_failure(missing, ())
        return run

    def _check_direct_start(self, run_id: str, start: RunInput) -> None:
        """Check what the API would have, for a run that a Schedule or another client started."""
        roster = self.runtime.roster
        try:
            if start.fault:
                raise Invalid(start.fault)
            if not re.fullmatch(ID_PATTERN, run_id):
                raise Invalid("its workflow id may have only up to 128 letters, digits and _.:-")
            check_context(start.context)
            starter = roster.principal(start.started_by or "")
            if start.started_by and not starter:
                # A misspelt starter could approve their own call.
                hint = did_you_mean(start.started_by, [*roster.people, *roster.services])
                raise Invalid(f"started_by: the config has no {start.started_by!r}.{hint}")
            if starter and not starter.may_use(start.agent):
                raise Invalid(f"started_by: {starter.name} may not use the agent {start.agent!r}.")
        except (Invalid, TooLarge) as error:
            raise _started_wrongly(str(error)) from None

    def _check_limits(self, agent: Agent, step: int, run: Progress, past: Conversation) -> None:
        def fail(why: str) -> NoReturn:
            raise expected_failure(why, (), final=True)

        # Each message brings a turn with it, so that this limit leaves none unread.
        if step >= agent.max_steps + run.messages:
            fail(f"The agent reached max_steps ({agent.max_steps}) without a final answer.")
        if past.wrong_answers >= _MOST_WRONG_ANSWERS and past.feedback and past.feedback.is_fault:
            last = past.feedback.text
            fail(f"The model gave {past.wrong_answers} invalid answers. It was last told: {last}")
        known = self.runtime.processes.agents | {n: each.info for n, each in self.agents.items()}
        for name, used in [(agent.name, run.tokens), *((a.agent, a.tokens) for a in run.above)]:
            if (limit := known[name].token_limit if name in known else None) and used > limit:
                fail(
                    f"{name} has used {used:,} tokens, which is over its token_limit of {limit:,}."
                )

    async def _revive(self, run_id: str, run: Progress) -> None:
        """Reopen an ended run after a reset. An attempt that merely outlived it is refused.

        So is a sub-agent's run, whose parent has been told how it ended.
        """
        if run.above or await self.is_cancelled(run_id):
            raise run_has_ended()
        await self.ledger.runs.revive(run_id)

    async def _failure(self, run_id: str, error: Exception, seconds: float) -> ApplicationError:
        """Decide whether Temporal retries the turn, and say on the timeline if it will."""
        retry_after = None
        if isinstance(error, ModelFailure):
            message, final, retry_after = str(error), not error.retryable, error.retry_after
            if error.usage:
                await self.ledger.runs.charge(run_id, error.usage)
        elif isinstance(error, ApplicationError):
            message, final = error.message, error.non_retryable
        else:
            log.exception("A turn failed.")
            message, final = describe(error), False
        if final:
            return expected_failure(message, (), final=True)
        tries, unusable = Tries.so_far(), isinstance(error, UnusableReply)
        if why := tries.why_give_up(unusable=unusable):
            return expected_failure(f"{why} {message}", (), final=True)
        await self.ledger.events.add(timeline.model_retrying(scrub(message, ())), run_id)
        pause = tries.pause(retry_after)
        tries.record(seconds + pause, unusable=unusable)
        return expected_failure(message, (), wait=pause)


def _started_wrongly(cause: str) -> ApplicationError:
    return expected_failure(f"The run was started wrongly: {cause}", (), final=True)
