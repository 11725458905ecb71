"""Taking one turn: asking the model, storing its reply, and deciding whether to retry a failure."""

import asyncio
import logging
import time
from functools import cached_property

from pydantic_ai.messages import ModelMessage, ModelResponse
from temporalio.exceptions import ApplicationError

from sayso.activities.adopted import AdoptedTurn
from sayso.activities.base import Activities, expected_failure
from sayso.activities.compaction.compactor import Asking, Compactor
from sayso.activities.compaction.view import View
from sayso.activities.conversation import Conversation
from sayso.activities.drafts import DraftWriter, may_show_early
from sayso.activities.limits import check_limits
from sayso.activities.model_retries import Tries
from sayso.activities.proposals import Reader, TurnReader
from sayso.activities.tool_contexts import tool_context
from sayso.agents.adopted.agent import AdoptedAgent
from sayso.agents.models.asking import ask_model
from sayso.agents.models.failures import ContextFull, ModelFailure, UnusableReply
from sayso.agents.models.files import attached, secrets_in
from sayso.agents.models.words import Words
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
_MOST_WAITS_FOR_A_SUMMARY = 3


class Model(Activities):
    @cached_property
    def _compactor(self) -> Compactor:
        return Compactor(self.ledger)

    @cached_property
    def _drafts(self) -> DraftWriter:
        return DraftWriter(self.ledger)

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
        await check_limits(self, run_id, served.agent, run, past)
        above = tuple(ancestor.agent for ancestor in reversed(run.above))
        masked = MaskedSubject(
            agent=position.agent, context=mask(run.context)[0] or None, above=above, files=run.files
        )
        about = Subject(shown=masked, secrets=past.secrets, key=self.ledger.values.digest_key)
        about = about.with_secrets([*run.secrets, *last.edited_secrets])
        news = [call.news for call in run.late if call.news]
        for file in run.unread_files:
            about = about.with_secrets(await asyncio.to_thread(secrets_in, *file))
        prompt = past.prompt(last.results, [*last.unanswered, *news, *run.unread.values()])
        prompt.parts = [*prompt.parts, *(attached(*file) for file in run.unread_files)]
        turn: TurnReader
        agent = served.agent
        try:
            async with asyncio.timeout(_REPLY_SECONDS):
                box = await served.toolbox()
                with self._drafts.draft(run_id, run.step, about.secrets) as draft:
                    words = draft if may_show_early(agent, box.tools.values()) else None
                    if isinstance(agent, AdoptedAgent):
                        turn = await AdoptedTurn.take(
                            self.runtime, position, run, served, about, past, last, prompt, words
                        )
                        response = turn.response(past, prompt)
                    else:
                        ctx = tool_context(self.ledger, served, run_id, run)
                        asking = await _asking(served, box, ctx, run.step, about, words)
                        view = View([*past.messages, prompt], past.compaction)
                        response, new = await self._compactor.ask(asking, view)
                        turn = TurnReader(
                            self.runtime, position, run, served, box.tools, about, compaction=new
                        )
        except TimeoutError:
            raise ModelFailure(f"The model gave no reply in {_REPLY_SECONDS} s.", True) from None
        except ModelFailure as error:  # A provider's complaint may quote the conversation.
            error.args = (scrub(f"{error}{_why_not_compacted(error, served)}", about.secrets),)
            raise
        return await turn.record(past, prompt, response, reader)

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


def _why_not_compacted(error: ModelFailure, served: ServedAgent) -> str:
    if isinstance(error, ContextFull) and isinstance(served.agent, AdoptedAgent):
        return " An adopted agent keeps its own history, so trim or summarise it in its framework."
    is_off = isinstance(error, ContextFull) and not served.agent.compaction
    return " The agent has `compaction=False`." if is_off else ""


async def _asking(
    served: ServedAgent,
    box: Toolbox,
    ctx: ToolContext,
    step: int,
    about: Subject,
    words: Words | None,
) -> Asking:
    for clash in box.clashes:  # The server has changed its tools since the worker started.
        log.warning("%s Until then the second is left out.", clash)
    told = await served.instructions(ctx)
    told = "\n\n".join(filter(None, [told, *box.outages]))

    async def send(messages: list[ModelMessage]) -> ModelResponse:
        with tracing.chat(served.agent, ctx.run_id) as span:
            try:
                response = await ask_model(served.agent, messages, told, box.tools, words)
            except ModelFailure:
                if words:
                    words.restart()
                raise
            tracing.note_reply(span, response)
        return response

    can_wait = Tries.so_far(step).failures < _MOST_WAITS_FOR_A_SUMMARY
    return Asking(served.agent, ctx.run_id, step, told, box.tools, about.secrets, can_wait, send)
