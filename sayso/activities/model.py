"""A turn: the model speaks, and policy assesses each call that it makes."""

import asyncio
import logging
from collections.abc import Mapping
from datetime import timedelta

from pydantic_ai.messages import ModelRequest, ModelResponse, ToolCallPart, UserPromptPart
from temporalio import activity
from temporalio.exceptions import ApplicationError

from sayso.activities.assessing import asking, assess
from sayso.activities.base import Activities, expected, persist, step
from sayso.activities.conversation import TOO_MANY_CALLS, Conversation, Conversations, stored_form
from sayso.activities.pace import Pace
from sayso.agents.agent import Agent
from sayso.agents.models import ModelFailure, ask_model
from sayso.agents.tools import ToolContext, ask_human
from sayso.core import calls as endings
from sayso.core import ids
from sayso.core.base import JsonObject
from sayso.core.calls import Ending, Subject
from sayso.core.errors import Invalid, TooLarge, Unavailable
from sayso.core.limits import MAX_CALLS_PER_TURN
from sayso.core.masking import scrub
from sayso.core.messages import PlannedCall, Step, Turn, TurnInput
from sayso.core.requests import Shown
from sayso.core.text import describe, did_you_mean, shorten, visible, well_formed
from sayso.ledger.turns import Entry
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

# With the workflow's backoff, about a quarter of an hour.
_MOST_ATTEMPTS = 20
_LONGEST_PAUSE = timedelta(hours=1).total_seconds()
_CONTEXT_CHARS = 2000


class Model(Activities):
    def __init__(self, runtime: Runtime, agents: Mapping[str, Agent]) -> None:
        super().__init__(runtime, agents)
        self._conversations = Conversations()
        self._pace = Pace()

    @step(Step.QUICK_TURN)
    async def take_quick_turn(self, order: TurnInput) -> Turn | None:
        """A local activity. None leaves the turn, or its retries, to an ordinary one."""
        if activity.info().attempt > 1 or not self._pace.is_quick(order.agent):
            return None
        with self._pace.slot():
            return await self.take_turn(order)

    @step(Step.TAKE_TURN)
    async def take_turn(self, order: TurnInput) -> Turn:
        """A turn is stored once: a retry or a reset gets it back without asking the model."""
        try:
            return await self._take_turn(order)
        except Unavailable:
            raise
        except Exception as error:
            raise await self._failure(order.run_id, error) from None

    async def _take_turn(self, order: TurnInput) -> Turn:
        run_id, start = order.run_id, order.start
        known = self._conversations.take(run_id)
        standing = await self.ledger.turns.standing(run_id, order.step, known.turns)
        if standing and standing.cut_short:
            await self._revive(run_id)
        if standing and standing.stored:
            return standing.stored
        if start and not standing and start.ledger not in (None, self.ledger.id):
            # Its tools would run where no reviewer, and no audit, could see them.
            raise Unavailable(
                f"The run belongs in another ledger than this worker's, {self.ledger.db.place}. "
                "Give the API and every worker the same SAYSO_DATABASE_URL or data folder."
            )
        run = start or standing
        if run is None:
            raise expected(f"The ledger has no run {run_id}. Do all workers use the same ledger?")
        agent = self.agent(order.agent)
        if order.step >= agent.max_steps:
            limit = f"The agent reached max_steps ({agent.max_steps}) without a final answer."
            raise expected(limit, final=True)

        if start:
            past = Conversation()
            text = await self.ledger.values.get(start.input_ref) if start.input_ref else start.input
            prompt = ModelRequest(parts=[UserPromptPart(text)])
        else:
            assert standing
            past = known.plus(standing.entries)
            prompt = past.results(standing.results)
            self._conversations.keep(run_id, past)
        ctx = ToolContext(run_id=run_id, started_by=run.started_by)
        about = Subject(shown=Shown(agent=agent.name), secrets=past.secrets)
        about = about.knowing(standing.edited_secrets if standing else ())
        with self._pace.timing(agent.name):
            try:
                response = await ask_model(agent, [*past.messages, prompt])
            except ModelFailure as error:  # A provider's complaint may quote the conversation.
                error.args = (scrub(str(error), about.secrets),)
                raise
            return await self._store(order, about, ctx, past, prompt, response)

    async def _store(
        self,
        order: TurnInput,
        about: Subject,
        ctx: ToolContext,
        past: Conversation,
        prompt: ModelRequest,
        response: ModelResponse,
    ) -> Turn:
        agent, parts = self.agent(order.agent), response.tool_calls
        too_many = len(parts) > MAX_CALLS_PER_TURN
        readings = [self._read(agent, part, about, ctx) for part in ([] if too_many else parts)]
        read = await asyncio.gather(*readings)
        secrets = dict.fromkeys([*about.secrets, *(s for r in read for s in r[0].secrets)])
        said = scrub(well_formed(response.text or ""), secrets)
        first = (past.messages[0] if past.messages else prompt).parts[0]
        task = scrub(str(getattr(first, "content", ""))[: _CONTEXT_CHARS * 10], secrets)
        context = {
            "task": shorten(task, _CONTEXT_CHARS),
            "last_words": shorten(said, _CONTEXT_CHARS) or None,
        }
        subjects = [(s.but(shown=s.shown.but(**context)).knowing(secrets), e) for s, e, _ in read]
        calls = tuple(
            self._plan(order, position, agent, *subjects[position], choices)
            for position, (_, _, choices) in enumerate(read)
        )
        version = self.runtime.config.policy.version
        turn = Turn(calls=calls, final=not parts, said=shorten(said, 300), policy_version=version)
        entry = Entry(stored_form(prompt, response), [s for s in secrets if s not in past.secrets])
        if too_many:
            said = f"{said}\n[{len(parts)} calls were refused. {TOO_MANY_CALLS}]".strip()
        if turn.final:
            self._conversations.take(order.run_id)
        where = (order.run_id, order.step, order.start)
        stored = await persist(lambda: self.ledger.turns.add(*where, entry, said, turn, subjects))
        if stored is None:
            raise expected("The run has ended.", final=True)
        return stored

    async def _read(
        self, agent: Agent, part: ToolCallPart, about: Subject, ctx: ToolContext
    ) -> tuple[Subject, Ending | None, list[str] | None]:
        """A call's subject, its ending if it is over already, and a question's choices."""
        name = visible(part.tool_name[:100])
        about = about.but(shown=about.shown.but(tool=name))
        try:
            tool = agent.tools.get(part.tool_name)
            if tool is None:
                hint = did_you_mean(name, agent.tools)
                raise Invalid(f"There is no tool {name!r}.{hint} Tools: {', '.join(agent.tools)}.")
            if tool is ask_human:
                asked = tool.validate(_arguments(part))
                return about.with_question(asked["question"]), None, asked["choices"]
            subject = await assess(self.runtime.fleet, about, tool, _arguments(part), ctx)
        except (Invalid, TooLarge) as error:
            return about, endings.invalid(str(error)), None
        assert subject.verdict
        denied = subject.verdict.effect == "deny"
        return subject, endings.denied(subject.verdict.reason) if denied else None, None

    def _plan(
        self,
        order: TurnInput,
        position: int,
        agent: Agent,
        subject: Subject,
        ending: Ending | None,
        choices: list[str] | None,
    ) -> PlannedCall:
        name, verdict, digest = subject.shown.tool or "", subject.verdict, subject.digest
        tool = agent.tools.get(name)
        call = PlannedCall(
            id=ids.call_id(order.run_id, order.step, position, digest),
            tool=name,
            summary=subject.summary,
            digest=digest,
            subject=subject.ref,
            plan=verdict.effect if verdict else "invalid" if ending else "question",
            reason=shorten(verdict.reason, 200) if verdict else "",
            read_only=bool(tool and tool.read_only and tool is not ask_human),
            timeout=tool.timeout if tool else 0,
        )
        if call.plan == "question":
            terms = self.runtime.config.policy.question_terms()
            return call.but(asking=asking(subject, terms, choices=choices))
        if verdict and verdict.effect == "ask":
            return call.but(asking=asking(subject, *verdict.terms))
        return call

    async def _revive(self, run_id: str) -> None:
        """An ended run takes a turn only after a reset, or from an attempt that was cut off."""
        if await self.is_cancelled(run_id):
            raise expected("The run has ended.", final=True)
        await self.ledger.runs.revive(run_id)

    async def _failure(self, run_id: str, error: Exception) -> ApplicationError:
        attempt = activity.info().attempt
        wait = None
        if isinstance(error, ModelFailure):
            message, final, wait = str(error), not error.retryable, error.retry_after
        elif isinstance(error, ApplicationError):
            message, final = error.message, error.non_retryable
        else:
            log.exception("A turn failed.")
            message, final = scrub(describe(error)), False
        if not final and attempt >= _MOST_ATTEMPTS:
            message, final = f"Gave up after {attempt} attempts. {message}", True
        if not final:
            await self.ledger.events.add("model.retrying", f"Will try again: {message}", run_id)
        return expected(message, final=final, wait=wait and min(wait, _LONGEST_PAUSE))


def _arguments(part: ToolCallPart) -> JsonObject:
    try:
        return part.args_as_dict(raise_if_invalid=True)
    except AssertionError:
        raise Invalid("The arguments must be a JSON object.") from None
    except ValueError as error:
        raise Invalid(f"The arguments are not valid JSON: {error}.") from None
