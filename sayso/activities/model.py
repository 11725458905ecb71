"""Taking a turn: the model speaks, and policy assesses each call that it makes."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pydantic_ai.messages import ModelRequest, ModelResponse, ToolCallPart, UserPromptPart
from temporalio.exceptions import ApplicationError

from sayso.activities.assessment import assess, request_spec
from sayso.activities.base import (
    Activities,
    activity_named,
    expected_failure,
    retry_outages,
    run_has_ended,
)
from sayso.activities.conversation import (
    TOO_MANY_CALLS,
    Conversation,
    conversation_cache,
    stored_form,
)
from sayso.activities.model_retries import Tries
from sayso.agents.agent import Agent
from sayso.agents.model_failures import ModelFailure, UnusableReply
from sayso.agents.model_replies import arguments_of
from sayso.agents.models import ask_model
from sayso.agents.tools import ToolContext, ask_human
from sayso.core import endings, ids, timeline
from sayso.core.endings import Ending
from sayso.core.errors import Invalid, TooLarge, Unavailable
from sayso.core.limits import MAX_CALLS_PER_TURN
from sayso.core.masking import Masked, scrub
from sayso.core.messages import PlannedCall, Turn, TurnInput
from sayso.core.names import Activity
from sayso.core.requests import Shown
from sayso.core.subjects import Subject
from sayso.core.text import describe, did_you_mean, shorten, union, visible, well_formed
from sayso.ledger.turns import Entry
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

# This is within the activity's own hour, so that a model that hangs counts as a failed try.
_REPLY_SECONDS = 3000
_ANSWER_CHARS = 50_000
_CONTEXT_CHARS = 2000

Exchange = tuple[ModelRequest, ModelResponse]


@dataclass(frozen=True)
class _Proposal:
    """One tool call of the model's, read and assessed."""

    subject: Subject
    ending: Ending | None = None
    """Set if the call is invalid or denied, and so is over already."""
    choices: list[str] | None = None


class Model(Activities):
    def __init__(self, runtime: Runtime, agents: Mapping[str, Agent]) -> None:
        super().__init__(runtime, agents)
        self._conversations = conversation_cache()

    @activity_named(Activity.TAKE_TURN)
    async def take_turn(self, order: TurnInput) -> Turn:
        """Ask the model, and store its turn. A retry or a reset gets the stored turn back."""
        began = time.monotonic()
        try:
            return await self._take_turn(order)
        except Unavailable:
            raise
        except Exception as error:
            raise await self._failure(order.run_id, error, time.monotonic() - began) from None

    async def _take_turn(self, order: TurnInput) -> Turn:
        run_id, start = order.run_id, order.start
        cached = self._conversations.pop(run_id, Conversation())
        progress = await self.ledger.turns.progress(run_id, order.step, cached.turns)
        if progress and progress.cut_short:
            await self._revive(run_id)
        if progress and progress.stored:
            return progress.stored
        if start and not progress and start.ledger not in (None, self.ledger.id):
            # Its tools would run where no reviewer, and no audit, could see them.
            raise Unavailable(
                f"The run belongs in another ledger than this worker's, {self.ledger.db.place}. "
                "Give the API and every worker the same SAYSO_DATABASE_URL or data folder."
            )
        run = start or progress
        if run is None:
            missing = f"The ledger has no run {run_id}. Do all workers use the same ledger?"
            raise expected_failure(missing, ())
        await self.note_delay(run_id)
        agent = self.agent(order.agent)
        if order.step >= agent.max_steps:
            limit = f"The agent reached max_steps ({agent.max_steps}) without a final answer."
            raise expected_failure(limit, (), final=True)

        if start:
            past = Conversation()
            text = await self.ledger.values.get(start.input_ref) if start.input_ref else start.input
            prompt = ModelRequest(parts=[UserPromptPart(text)])
        else:
            assert progress
            past = self._conversations[run_id] = cached.plus(progress.entries)
            prompt = past.results(progress.results)
        ctx = ToolContext(run_id=run_id, started_by=run.started_by)
        about = Subject(
            shown=Shown(agent=agent.name), secrets=past.secrets, key=self.ledger.values.key
        )
        about = about.with_secrets(progress.edited_secrets if progress else ())
        try:
            async with asyncio.timeout(_REPLY_SECONDS):
                response = await ask_model(agent, [*past.messages, prompt])
        except TimeoutError:
            raise ModelFailure(f"The model gave no reply in {_REPLY_SECONDS} s.", True) from None
        except ModelFailure as error:  # A provider's complaint may quote the conversation.
            error.args = (scrub(str(error), about.secrets),)
            raise
        return await self._store(order, about, ctx, past, (prompt, response))

    async def _store(
        self, order: TurnInput, about: Subject, ctx: ToolContext, past: Conversation, new: Exchange
    ) -> Turn:
        """Assess the response's calls, and commit them with the turn."""
        prompt, response = new
        agent, parts = self.agent(order.agent), response.tool_calls
        too_many = len(parts) > MAX_CALLS_PER_TURN
        readings = [self._read(agent, part, about, ctx) for part in ([] if too_many else parts)]
        read = await asyncio.gather(*readings)
        # One call's secret is masked in the model's words, and in the texts of every other call.
        secrets = union(about.secrets, *(proposal.subject.secrets for proposal in read))
        public = union(*(proposal.subject.public_keys for proposal in read))
        said = scrub(well_formed(response.text or ""), secrets, public)
        first = (past.messages[0] if past.messages else prompt).parts[0]
        task = scrub(str(getattr(first, "content", ""))[: _CONTEXT_CHARS * 10], secrets, public)
        task, words = shorten(task, _CONTEXT_CHARS), shorten(said, _CONTEXT_CHARS) or None
        subjects, calls = [], []
        for position, proposal in enumerate(read):
            shown = proposal.subject.shown.but(task=task, last_words=words)
            subject = proposal.subject.but(shown=shown).with_secrets(secrets)
            subjects.append((subject, proposal.ending))
            calls.append(self._plan(order, position, agent, replace(proposal, subject=subject)))
        version = self.runtime.config.policy.version
        brief = shorten(said, 300) if parts else _answer(order.run_id, said)
        turn = Turn(calls=tuple(calls), final=not parts, said=brief, policy_version=version)
        entry = Entry(stored_form(prompt, response), [s for s in secrets if s not in past.secrets])
        if too_many:
            said = scrub(f"{said}\n[{len(parts)} calls were refused. {TOO_MANY_CALLS}]".strip(), ())
        if turn.final:
            self._conversations.pop(order.run_id, None)
        where = (order.run_id, order.step, order.start)
        stored = await retry_outages(
            lambda: self.ledger.turns.add(*where, entry, said, turn, subjects)
        )
        if stored is None:
            raise run_has_ended()
        return stored

    async def _read(
        self, agent: Agent, part: ToolCallPart, about: Subject, ctx: ToolContext
    ) -> _Proposal:
        name = visible(part.tool_name[:100])
        about = about.but(shown=about.shown.but(tool=name))
        try:
            tool = agent.tools.get(part.tool_name)
            if tool is None:
                hint = did_you_mean(name, agent.tools)
                raise Invalid(f"There is no tool {name!r}.{hint} Tools: {', '.join(agent.tools)}.")
            if tool is ask_human:
                asked = tool.validate(arguments_of(part))
                return _Proposal(about.with_question(asked["question"]), choices=asked["choices"])
            reading = await tool.checking(tool.arguments.read, arguments_of(part))
            subject = await assess(self.runtime, about, tool, reading, ctx)
        except (Invalid, TooLarge) as error:
            return _Proposal(about, endings.invalid(str(error)))
        assert subject.verdict
        denied = subject.verdict.effect == "deny"
        return _Proposal(subject, endings.denied(subject.verdict.reason) if denied else None)

    def _plan(self, order: TurnInput, position: int, agent: Agent, read: _Proposal) -> PlannedCall:
        """Describe a call for the workflow, with references in place of its arguments."""
        subject = read.subject
        name, verdict, digest = subject.shown.tool or "", subject.verdict, subject.public_digest
        tool = agent.tools.get(name)
        call = PlannedCall(
            id=ids.call_id(order.run_id, order.step, position, digest),
            tool=name,
            summary=subject.summary,
            digest=digest,
            subject=subject.ref,
            plan=verdict.effect if verdict else "invalid" if read.ending else "question",
            reason=shorten(scrub(verdict.reason if verdict else "", subject.secrets), 200),
            read_only=bool(tool and tool.read_only and tool is not ask_human),
            timeout=tool.timeout if tool else 0,
        )
        if call.plan == "question":
            terms = self.runtime.config.policy.question_terms()
            return call.but(asking=request_spec(subject, terms, choices=read.choices))
        if verdict and verdict.effect == "ask":
            return call.but(asking=request_spec(subject, *verdict.terms))
        return call

    async def _revive(self, run_id: str) -> None:
        """Reopen an ended run after a reset. An attempt that merely outlived it is refused."""
        if await self.is_cancelled(run_id):
            raise run_has_ended()
        await self.ledger.runs.revive(run_id)

    async def _failure(self, run_id: str, error: Exception, seconds: float) -> ApplicationError:
        """Decide whether Temporal retries the turn, and say on the timeline if it will."""
        retry_after = None
        if isinstance(error, ModelFailure):
            message, final, retry_after = str(error), not error.retryable, error.retry_after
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


def _answer(run_id: str, said: Masked) -> Masked:
    """Fit the final answer into the workflow's result. The ledger keeps all of it."""
    if len(said) <= _ANSWER_CHARS:
        return said
    kept = f"the first {_ANSWER_CHARS:,} of {len(said):,} characters"
    notice = f"[Cut off: these are {kept}. GET /v1/runs/{run_id} has all of them in `output`.]"
    return scrub(f"{said[:_ANSWER_CHARS]}\n{notice}", ())
