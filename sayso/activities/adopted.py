"""An adopted agent's turn: running its framework to the next stop, and storing that as a turn."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.usage import RequestUsage

from sayso.activities.answers import Answer
from sayso.activities.conversation import STATE_CHANGE, Conversation
from sayso.activities.live_session import live
from sayso.activities.proposals import Reader, TurnReader
from sayso.activities.tool_contexts import tool_context
from sayso.agents.adopted import contract
from sayso.agents.adopted.agent import AdoptedAgent
from sayso.agents.adopted.messages import message_of
from sayso.agents.adopted.session import Session, Stop
from sayso.agents.adopted.tools import StoppedTool
from sayso.agents.models.failures import FilesRefused, ModelFailure
from sayso.agents.models.files import without_files
from sayso.agents.models.usage import with_usage
from sayso.agents.models.words import Words
from sayso.agents.outputs import ANSWER_TOOL
from sayso.agents.serving import ServedAgent
from sayso.agents.tools.base import BaseTool
from sayso.agents.user_code import invoke
from sayso.core.base import JsonObject
from sayso.core.calls.subjects import Subject
from sayso.core.json.converting import Converter
from sayso.core.json.deltas import delta
from sayso.core.limits import MAX_BYTES
from sayso.core.masking.masks import mask_value
from sayso.core.runs.run import Usage
from sayso.core.wire.activity_payloads import Position
from sayso.ledger.runs.turns import Added, Observation, Past, Progress, TurnEntry
from sayso.runtime.runtime import Runtime


@dataclass(frozen=True)
class AdoptedTurn(TurnReader):
    """A framework's stop, read as a model's reply. Its `tools` are keyed by their calls."""

    stop: Stop

    @classmethod
    async def take(
        cls,
        runtime: Runtime,
        position: Position,
        run: Progress,
        served: ServedAgent,
        about: Subject,
        past: Conversation,
        last: Past,
        prompt: ModelRequest,
        words: Words | None = None,
    ) -> Self:
        """Give the framework the last turn's results and any messages, and await its next stop."""
        agent, held = served.agent, live.get()
        assert isinstance(agent, AdoptedAgent)
        if past.messages and (past.saved or {}).get("framework") != agent.adoption.kind:
            raise ModelFailure(
                f"The conversation began before {agent.name} became this kind of agent, so it has "
                "no state to go on from. Deploy the earlier agent, or start a new conversation.",
                retryable=bool(run.step),
            )
        late = [call.observation for call in run.late if call.news]
        if late or not (held.session and held.next_step == run.step):
            await held.close()
            ctx = tool_context(runtime.ledger, served, position.run_id, run)
            held.session = Session(
                agent.adoption, ctx, past.saved, changes_in([*last.ended, *late])
            )
        held.next_step, keys = None, past.saved["calls"] if past.saved else ()
        texts = [str(part.content) for part in prompt.parts if isinstance(part, ToolReturnPart)]
        unread = [message_of(part) for part in prompt.parts if isinstance(part, UserPromptPart)]
        results = last.results or [None] * len(keys)  # A turn with too many calls stores none.
        answers = dict(zip(keys, map(_answer, texts, results), strict=True))
        try:
            stop = await held.session.advance(answers, unread, words)
        except FilesRefused as refusal:
            [bare] = without_files([prompt])
            if bare is prompt:
                raise
            if refusal.usage:
                await runtime.ledger.runs.charge(position.run_id, refusal.usage)
            # Otherwise each follow-up would send the same files, and fail too.
            assert isinstance(bare, ModelRequest)
            return await cls.take(runtime, position, run, served, about, past, last, bare, words)
        tools: dict[str, BaseTool] = {
            f"call_{len(past.messages)}_{place}": StoppedTool(held.session, call)
            for place, call in enumerate(stop.calls)
        }
        return cls(runtime, position, run, served, tools, about, stop)

    def response(self, past: Conversation, prompt: ModelRequest) -> ModelResponse:
        """Write the turn as Sayso's own agents have theirs, for the transcript and the timeline."""
        stop, said = self.stop, list(self.stop.said)
        if not stop.calls:  # The answer is the output, whatever the model said on the way to it.
            said = [stop.output] if isinstance(stop.output, str) else []
        calls = (
            ToolCallPart(call.tool.name, call.arguments, id)
            for id, call in zip(self.tools, stop.calls, strict=True)
        )
        change = {STATE_CHANGE: json.dumps(delta(past.saved, stop.saved))}
        used = RequestUsage(
            input_tokens=stop.usage.input_tokens, output_tokens=stop.usage.output_tokens
        )
        response = ModelResponse([*map(TextPart, said), *calls], usage=used, metadata=change)
        if stop.usage.requests:
            response = with_usage(response, [*past.messages, prompt], ModelRequestParameters())
        return response

    async def record(
        self, past: Conversation, prompt: ModelRequest, response: ModelResponse, reader: Reader
    ) -> tuple[Added | None, TurnEntry]:
        added, entry = await super().record(past, prompt, response, reader)
        if added and self.stop.calls:
            held = live.get()
            held.next_step = self.run.step + 1
            held.tools = dict(zip((c.id for c in added.calls), self.tools.values(), strict=False))
        return added, replace(entry, parsed=[prompt, response])

    def _tool(self, call: ToolCallPart) -> BaseTool | None:
        return self.tools[call.tool_call_id]

    def _usage(self, response: ModelResponse) -> Usage:
        used = response.usage  # It has estimates for counts that the provider left out.
        return self.stop.usage.but(input_tokens=used.input_tokens, output_tokens=used.output_tokens)

    async def _answer(self, response: ModelResponse, secrets: Sequence[str]) -> Answer | None:
        output = self.stop.output
        if self.stop.calls or isinstance(output, str):
            return None
        converter = Converter(MAX_BYTES)
        value = await invoke(f"the output of {self.position.agent}", converter.convert, output)
        if converter.is_cut:
            raise ModelFailure(f"The agent's output is over the limit of {MAX_BYTES >> 20} MiB.")
        result, text = mask_value(value, secrets, self.runtime.config.public_names(ANSWER_TOOL))
        return Answer(result=result, output=text)


def changes_in(results: Sequence[Observation]) -> list[JsonObject]:
    """List how the calls with these results changed the agent's `deps`."""
    return [saved["deps"] for result in results if (saved := _saved(result))]


def _saved(result: Observation) -> Any:
    return json.loads(result[-1]["saved"]) if isinstance(result, list) else None


def _answer(text: str, result: Observation) -> contract.Answer:
    if not isinstance(result, list):
        return contract.Answer(text)
    return contract.Answer(text, True, _saved(result)["result"], result[-1]["note"])
