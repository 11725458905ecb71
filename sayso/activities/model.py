"""Taking one turn: asking the model, storing its reply, and deciding whether to retry a failure."""

import asyncio
import logging
import time
from typing import NoReturn

from pydantic_ai.messages import ModelMessage, ModelResponse
from temporalio.exceptions import ApplicationError

from sayso.activities.adopted import AdoptedTurn
from sayso.activities.base import Activities, expected_failure
from sayso.activities.conversation import Conversation
from sayso.activities.model_retries import Tries
from sayso.activities.proposals import Reader, TurnReader
from sayso.activities.tool_contexts import tool_context
from sayso.agents.adopted.agent import AdoptedAgent
from sayso.agents.agent import Agent
from sayso.agents.models.asking import ask_model
from sayso.agents.models.failures import ModelFailure, UnusableReply
from sayso.agents.models.files import attached
from sayso.agents.serving import ServedAgent, Toolbox
from sayso.agents.tools.base import ToolContext
from sayso.core.calls.subjects import Subject
from sayso.core.errors import Erased, Unavailable
from sayso.core.masking.masks import mask, scrub
from sayso.core.requests.state import MaskedSubject
from sayso.core.wire.activity_payloads import LedgerBehind, Position
from sayso.core.wording.text import describe
from sayso.ledger.runs.turns import Added, Past, Progress, TurnEntry
from sayso.runtime.telemetry import tracing

log = logging.getLogger(__name__)

# Shorter than the activity's timeout, so that a model that hangs counts as a failed try.
_REPLY_SECONDS = 3000
_MOST_WRONG_ANSWERS = 5


class Model(Activities):
    async def take_turn(
        self, position: Position, run: Progress, past: Conversation, last: Past, reader: Reader
    ) -> tuple[Added | None, TurnEntry]:
        """Send the model the results and messages in `last`, and store its reply as a turn."""
        began, tries = time.monotonic(), Tries.so_far(run.step)
        tries.report()
        try:
            return await self._take_turn(position, run, past, last, reader)
        except (Unavailable, Erased, LedgerBehind):
            raise
        except Exception as error:
            seconds = time.monotonic() - began
            raise await self._failure(position.run_id, error, tries, seconds) from None

    async def _take_turn(
        self, position: Position, run: Progress, past: Conversation, last: Past, reader: Reader
    ) -> tuple[Added | None, TurnEntry]:
        run_id, served = position.run_id, self.agent(position.agent)
        self._check_limits(served.agent, run, past)
        above = tuple(ancestor.agent for ancestor in reversed(run.above))
        masked = MaskedSubject(
            agent=position.agent, context=mask(run.context)[0] or None, above=above, files=run.files
        )
        about = Subject(shown=masked, secrets=past.secrets, key=self.ledger.values.digest_key)
        about = about.with_secrets([*run.secrets, *last.edited_secrets])
        prompt = past.prompt(last.results, [*last.unanswered, *run.unread.values()])
        prompt.parts = [*prompt.parts, *(attached(*file) for file in run.unread_files)]
        turn: TurnReader
        try:
            async with asyncio.timeout(_REPLY_SECONDS):
                if isinstance(served.agent, AdoptedAgent):
                    turn = await AdoptedTurn.take(
                        self.runtime, position, run, served, about, past, last, prompt
                    )
                    response = turn.response(past, prompt)
                else:
                    box = await served.toolbox()
                    ctx = tool_context(self.ledger, served, run_id, run)
                    response = await _ask(served, box, ctx, [*past.messages, prompt])
                    turn = TurnReader(self.runtime, position, run, served, box.tools, about)
        except TimeoutError:
            raise ModelFailure(f"The model gave no reply in {_REPLY_SECONDS} s.", True) from None
        except ModelFailure as error:  # A provider's complaint may quote the conversation.
            error.args = (scrub(str(error), about.secrets),)
            raise
        return await turn.record(past, prompt, response, reader)

    def _check_limits(self, agent: Agent, run: Progress, past: Conversation) -> None:
        def fail(why: str) -> NoReturn:
            raise expected_failure(why, (), final=True)

        # Each message allows one more turn, so that this limit never leaves a message unread.
        if run.step >= agent.max_steps + run.messages:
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

    async def _failure(
        self, run_id: str, error: Exception, tries: Tries, seconds: float
    ) -> ApplicationError:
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
        unusable = isinstance(error, UnusableReply)
        if why := tries.why_give_up(unusable=unusable):
            return expected_failure(f"{why} {message}", (), final=True)
        await self.ledger.runs.note_retry(run_id, scrub(message, ()))
        pause = tries.pause(retry_after)
        tries.record(seconds + pause, unusable=unusable)
        return expected_failure(message, (), wait=pause)


async def _ask(
    served: ServedAgent, box: Toolbox, ctx: ToolContext, messages: list[ModelMessage]
) -> ModelResponse:
    for clash in box.clashes:  # The server has changed its tools since the worker started.
        log.warning("%s Until then the second is left out.", clash)
    told = await served.instructions(ctx)
    told = "\n\n".join(filter(None, [told, *box.outages]))
    with tracing.chat(served.agent, ctx.run_id) as span:
        response = await ask_model(served.agent, messages, told, box.tools)
        tracing.note_reply(span, response)
    return response
