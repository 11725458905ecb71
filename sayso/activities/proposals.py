"""Reading a model's reply into a turn: each call validated and assessed, or the final answer."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from pydantic_ai.messages import ModelRequest, ModelResponse, ToolCallPart

from sayso.activities.answers import Answer, judge
from sayso.activities.assessment import assess, for_reviewers
from sayso.activities.base import retry_outages
from sayso.activities.conversation import TOO_MANY_CALLS, Conversation, stored_form
from sayso.activities.tool_contexts import tool_context
from sayso.agents.models.replies import arguments_of, size_of, usage_of
from sayso.agents.outputs import ANSWER_TOOL
from sayso.agents.serving import ServedAgent
from sayso.agents.tools.base import BaseTool, ToolContext
from sayso.agents.tools.functions import ask_human
from sayso.core import ids
from sayso.core.calls import outcomes
from sayso.core.calls.budgets import overdrawn
from sayso.core.calls.outcomes import CallOutcome
from sayso.core.calls.subjects import Subject
from sayso.core.errors import Invalid, TooLarge
from sayso.core.limits import MAX_CALLS_PER_TURN, TASK_CHARS
from sayso.core.masking.masks import Masked, scrub
from sayso.core.runs.compaction import Compaction
from sayso.core.runs.run import Usage
from sayso.core.runs.turns import PlannedCall, Turn, request_spec
from sayso.core.wire.activity_payloads import Position
from sayso.core.wording.text import did_you_mean, shorten, union, visible, well_formed
from sayso.ledger.calls.budgets import Overdrawn
from sayso.ledger.calls.executions import Owner
from sayso.ledger.runs.turns import Added, Feedback, NewTurn, Progress, TurnEntry
from sayso.runtime.granting import meeting
from sayso.runtime.runtime import Runtime

Reader = Callable[[int], Owner | None]
"""Asks whether the turn's activity has room to execute the turn's calls itself.

The argument is the number of calls. If there is room, the result is the `Owner` in whose name to
claim them, which happens only if they are all simple reads. With None, each call gets an activity
of its own.
"""
_T = TypeVar("_T")
_LONG_CHARS = 20_000
_NOT_FINAL = "That was passed on, but is not final. Answer again once all your calls have ended."


@dataclass(frozen=True)
class _Proposal:
    """One tool call of the model's, read and assessed."""

    subject: Subject
    tool: BaseTool | None = None
    outcome: CallOutcome | None = None
    """Set if the call is invalid or denied, and so has already ended."""
    choices: list[str] | None = None
    multiple: bool = False


@dataclass(frozen=True)
class TurnReader:
    """Turns one reply of the model into a stored turn."""

    runtime: Runtime
    position: Position
    run: Progress
    served: ServedAgent
    tools: dict[str, BaseTool]
    about: Subject
    """A template for the `Subject` of each call in the turn.

    It has what the calls share: the agent, the run's context and the secrets known so far. Each
    call's subject is a copy, with that call's tool and arguments added.
    """
    compaction: Compaction | None = field(default=None, kw_only=True)
    """The new compaction that the model was asked with, which is stored with the turn."""

    async def record(
        self, past: Conversation, prompt: ModelRequest, response: ModelResponse, reader: Reader
    ) -> tuple[Added | None, TurnEntry]:
        """Assess a reply and store it as a turn.

        If a call does not fit its budget, the call gets a new verdict and the turn is stored again.
        """
        new, meets = await self._read(past, prompt, response), meeting(self.runtime)
        storing = partial(self.runtime.ledger.turns.add, self.position, self.run.step)
        while True:
            try:
                owner = reader(len(new.turn.calls))
                return await retry_outages(partial(storing, new, meets, owner)), new.entry
            except Overdrawn as over:
                new = await self._asking_about(new, over)

    async def _asking_about(self, new: NewTurn, over: Overdrawn) -> NewTurn:
        calls, subjects = list(new.turn.calls), list(new.subjects)
        tools = {(tool.server, tool.name): tool for tool in self.tools.values()}

        async def amend(position: int) -> None:
            subject = overdrawn(subjects[position][0], over.by_call[calls[position].id])
            assert subject.call
            tool = tools[subject.call.server, subject.call.tool]
            read = _assessed(await for_reviewers(subject, tool, self._context()), tool)
            calls[position] = self._plan(position, read)
            subjects[position] = read.subject, read.outcome

        await asyncio.gather(*(amend(n) for n, call in enumerate(calls) if call.id in over.by_call))
        return replace(new, turn=new.turn.but(calls=tuple(calls)), subjects=subjects)

    def _tool(self, call: ToolCallPart) -> BaseTool | None:
        return self.tools.get(call.tool_name)

    def _usage(self, response: ModelResponse) -> Usage:
        return usage_of(response)

    async def _answer(self, response: ModelResponse, secrets: Sequence[str]) -> Answer | None:
        """Judge the reply as a typed answer. Returns None if the agent answers in text."""
        if (shape := self.served.agent.output) is None:
            return None
        return await judge(shape, response, secrets, self.runtime.config.public_names(ANSWER_TOOL))

    def _context(self) -> ToolContext:
        return tool_context(self.runtime.ledger, self.served, self.position.run_id, self.run)

    async def _read(
        self, past: Conversation, prompt: ModelRequest, response: ModelResponse
    ) -> NewTurn:
        shape = self.served.agent.output
        too_many = len(response.tool_calls) > MAX_CALLS_PER_TURN
        parts = [p for p in response.tool_calls if not (shape and p.tool_name == ANSWER_TOOL)]
        read = await asyncio.gather(*map(self._proposal, [] if too_many else parts))
        # A secret that is found in one call is also masked in the model's text and in every other
        # call.
        secrets = union(self.about.secrets, *(proposal.subject.secrets for proposal in read))
        public = union(*(proposal.subject.public_keys for proposal in read))
        text = response.text or ""
        said = await _sparing_the_loop(len(text), lambda: scrub(well_formed(text), secrets, public))
        task = scrub(self._task(past, prompt)[: TASK_CHARS * 10], secrets, public)
        task, words = shorten(task, TASK_CHARS), shorten(said, TASK_CHARS) or None
        size = size_of(response.parts)
        planning = partial(self._planned, read, secrets, task, words)
        subjects, calls = await _sparing_the_loop(size, planning)

        answer = Answer(output=None if response.tool_calls else said)
        if too_many:
            refused = f"[{len(response.tool_calls)} calls were refused. {TOO_MANY_CALLS}]"
            text = f"{said}\n{refused}".strip()
            said = await _sparing_the_loop(len(text), partial(scrub, text, ()))
        elif self.run.waiting and not response.tool_calls and self.served.agent.output:
            pass  # These are words for someone who waits, and no attempt at the typed answer.
        elif typed := await self._answer(response, secrets):
            answer = typed
            said = said if response.tool_calls else answer.output or said
            if self.run.waiting and answer.output and answer.feedback:
                said, answer = answer.output, replace(answer, feedback=Feedback(text=_NOT_FINAL))
        output = answer.output
        turn = Turn(calls=tuple(calls), final=output is not None, said=shorten(said, 300))
        stored_before = () if self.compaction else set(past.secrets)
        new_secrets = [secret for secret in secrets if secret not in stored_before]
        storing = partial(stored_form, prompt, response)
        stored = await _sparing_the_loop(size, storing)
        entry = TurnEntry(stored, new_secrets, answer.feedback, compaction=self.compaction)
        outcome = answer.fault, output, answer.result
        new = NewTurn(
            turn, entry, self._usage(response), said, subjects, [*self.run.unread], *outcome
        )
        files = [file.id for file, _ in self.run.unread_files]
        told = [call.id for call in self.run.late if call.news]
        return replace(new, files=files, waiting=self.run.waiting, told=told)

    def _planned(
        self, read: Sequence[_Proposal], secrets: Sequence[str], task: Masked, words: Masked | None
    ) -> tuple[list[tuple[Subject, CallOutcome | None]], list[PlannedCall]]:
        subjects, calls = [], []
        for position, proposal in enumerate(read):
            masked = proposal.subject.shown.but(task=task, last_words=words)
            subject = proposal.subject.but(shown=masked).with_secrets(secrets)
            subjects.append((subject, proposal.outcome))
            calls.append(self._plan(position, replace(proposal, subject=subject)))
        return subjects, calls

    def _task(self, past: Conversation, prompt: ModelRequest) -> str:
        """Return the run's input, which reviewers see as the agent's task.

        The conversation's unmasked copy is preferred, so that the caller can mask it and leave
        readable the fields that a tool declares public. In `run.input` those fields are masked too.
        A follow-up has to use `run.input`, because its conversation starts with an earlier run's
        input. So does a run whose first turns have been summarised.
        """
        if self.run.continues or (past.compaction and past.compaction.summarised):
            return self.run.input
        return str(getattr((past.messages[0] if past.messages else prompt).parts[0], "content", ""))

    async def _proposal(self, part: ToolCallPart) -> _Proposal:
        name, tool = visible(part.tool_name[:100]), self._tool(part)
        if tool:
            about = self.about.but(shown=self.about.shown.but(tool=tool.name, server=tool.server))
        else:
            about = self.about.with_made_up_tool(name)
        try:
            if tool is None:
                hint = did_you_mean(name, self.tools)
                raise Invalid(f"There is no tool {name!r}.{hint} Tools: {', '.join(self.tools)}.")
            # Any arguments count, or a reworded copy could be approved beside the first.
            if not {tool.name, *tool.aliases}.isdisjoint(self.run.waiting.values()):
                raise Invalid(f"An earlier call to {name} still waits. It must end first.")
            if tool is ask_human:
                asked = tool.validate(arguments_of(part))
                if asked["multiple"] and not asked["choices"]:
                    raise Invalid("`multiple` needs `choices`.")
                about.check_choices(asked["choices"])
                question = about.with_question(asked["question"])
                return _Proposal(question, None, None, asked["choices"], asked["multiple"])
            arguments = await _sparing_the_loop(size_of([part]), partial(arguments_of, part))
            reading, ctx = await tool.checked_read(arguments), self._context()
            subject = await assess(self.runtime, about, tool, reading, ctx, self.run.context)
        except (Invalid, TooLarge) as error:
            return _Proposal(
                about, None if tool is ask_human else tool, outcomes.invalid(str(error))
            )
        return _assessed(subject, tool)

    def _plan(self, position: int, read: _Proposal) -> PlannedCall:
        """Describe a call for its turn, without its arguments."""
        subject, tool = read.subject, read.tool
        verdict = subject.verdict
        call = PlannedCall(
            id=ids.call_id(self.position.run_id, self.run.step, position, subject.public_digest),
            summary=subject.summary,
            plan=verdict.effect if verdict else "invalid" if read.outcome else "question",
            read_only=bool(tool and tool.read_only),
            timeout=tool.timeout if tool else 0,
        )
        if call.plan == "question":
            policy = self.runtime.config.policy
            terms = policy.end_user_terms() if self.run.end_user else policy.question_terms()
            asking = request_spec(subject, terms, choices=read.choices, multiple=read.multiple)
            return call.but(asking=asking)
        return call


async def _sparing_the_loop(chars: int, work: Callable[[], _T]) -> _T:
    """Run `work` in a thread if its text, of `chars` characters, is long, and otherwise directly.

    Masking a megabyte can take half a second, which would stall the event loop.
    """
    return await asyncio.to_thread(work) if chars > _LONG_CHARS else work()


def _assessed(subject: Subject, tool: BaseTool) -> _Proposal:
    assert subject.verdict
    denied = subject.verdict.effect == "deny"
    return _Proposal(subject, tool, outcomes.denied(subject.verdict.reason) if denied else None)
