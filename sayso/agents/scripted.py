"""A model that follows a script, for demos, tests and benchmarks. It needs no key."""

import asyncio
import copy
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    ModelResponseStreamEvent,
    PartDeltaEvent,
    TextPart,
    TextPartDelta,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from sayso.agents.models.failures import ModelFailure
from sayso.core.base import JsonObject


@dataclass(frozen=True, init=False)
class call:
    """One tool call in a script, as in `call("refund", order_id="A1", amount=30)`.

    An agent with an `output_type` answers with `call("final_result", ...)`.
    """

    tool: str
    arguments: JsonObject | str

    def __init__(self, tool: str, /, **arguments: Any) -> None:
        object.__setattr__(self, "tool", tool)
        object.__setattr__(self, "arguments", arguments)

    @classmethod
    def raw(cls, tool: str, text: str) -> "call":
        """Make a call whose argument text is sent as it is, valid JSON or not."""
        made = cls(tool)
        object.__setattr__(made, "arguments", text)
        return made


@dataclass(frozen=True)
class Seen:
    """The conversation so far. A scripted turn that is a function gets this as its argument."""

    input: str
    """The input of the run, or of the first run if this is a follow-up."""
    step: int
    """The number of this turn, from 0. A follow-up counts on from where the earlier run ended."""
    results: list[str]
    """The results of the previous turn's calls, in order, as the model reads them."""
    messages: list[str] = field(default_factory=list)
    """What people have said since `input`: messages to the run, and follow-ups' inputs."""
    instructions: str = ""
    """The agent's instructions for this turn."""


Said = str | call | Sequence[str | call]
Turn = Said | Callable[[Seen], "Turn"]


def scripted(*turns: Turn, pace: float = 0) -> Model:
    """Make a model that plays the given turns in order.

    A turn is text (the final answer), a `call`, a list of calls and text, or a function that takes
    a `Seen` and returns any of these. If the last turn is a function, it repeats. Otherwise a run
    that outlasts the script fails.

    The model keeps no state: it picks the turn by counting the replies in the conversation. So one
    script serves many runs, and survives a worker's restart.

    With a `pace`, text is streamed word by word, with that many seconds between words.
    """
    return _Scripted(turns, pace)


class _Scripted(Model):
    def __init__(self, turns: Sequence[Turn], pace: float) -> None:
        super().__init__()
        self._turns, self._pace = turns, pace

    @property
    def model_name(self) -> str:
        return "scripted"

    @property
    def system(self) -> str:
        return "scripted"

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        step = sum(isinstance(message, ModelResponse) for message in messages)
        if step >= len(self._turns) and not (self._turns and callable(self._turns[-1])):
            raise ModelFailure(
                f"The scripted model has {len(self._turns)} turns and was asked for turn "
                f"{step + 1}. End the script with a final answer: text, or for an agent with an "
                '`output_type`, a valid call("final_result", ...).'
            )
        turn = self._turns[min(step, len(self._turns) - 1)]
        while callable(turn):
            turn = turn(_seen(messages, step, model_request_parameters))
        said = turn if isinstance(turn, list | tuple) else [turn]
        parts = [_part(each, f"call_{step}_{place}") for place, each in enumerate(said)]
        usage = RequestUsage(input_tokens=_tokens(messages[-1].parts), output_tokens=_tokens(parts))
        return ModelResponse(parts=parts, usage=usage, model_name="scripted")

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: object = None,
    ) -> AsyncIterator[StreamedResponse]:
        reply = await self.request(messages, model_settings, model_request_parameters)
        stream = _Paced(reply, model_request_parameters=model_request_parameters)
        stream.pace = self._pace
        yield stream


class _Paced(CompletedStreamedResponse):
    pace: float

    async def _get_event_iterator(self) -> AsyncIterator[ModelResponseStreamEvent]:
        for index, part in enumerate(self.response.parts):
            if self.pace and isinstance(part, TextPart):
                first, *others = re.split(r"(?<=\s)(?=\S)", part.content)
                yield self._parts_manager.handle_part(vendor_part_id=None, part=TextPart(first))
                for word in others:
                    await asyncio.sleep(self.pace)
                    yield PartDeltaEvent(index=index, delta=TextPartDelta(word))
            else:
                yield self._parts_manager.handle_part(vendor_part_id=None, part=part)


def _seen(messages: list[ModelMessage], step: int, parameters: ModelRequestParameters) -> Seen:
    parts = (part for message in messages for part in message.parts)
    prompts = [_text(part) for part in parts if isinstance(part, UserPromptPart)] or [""]
    results: list[str] = []
    for message in reversed(messages):
        if isinstance(message, ModelResponse):
            break
        returned = [part for part in message.parts if isinstance(part, ToolReturnPart)]
        results[:0] = [part.model_response_str() for part in returned]
    instructions = "\n\n".join(part.content for part in parameters.instruction_parts or ())
    return Seen(prompts[0], step, results, prompts[1:], instructions)


def _text(part: UserPromptPart) -> str:
    """Give a prompt's words. An attached file is there as the line that names it."""
    items = [part.content] if isinstance(part.content, str) else part.content
    return "\n\n".join(item for item in items if isinstance(item, str))


def _tokens(parts: Sequence[object]) -> int:
    """Count a token for each four characters, so that a test can reach a `token_limit`."""
    return sum(
        len(str(getattr(p, "content", None) or getattr(p, "args", ""))) // 4 + 1 for p in parts
    )


def _part(said: object, call_id: str) -> TextPart | ToolCallPart:
    if isinstance(said, str):
        return TextPart(said)
    if isinstance(said, call):
        return ToolCallPart(said.tool, copy.copy(said.arguments), call_id)
    raise ModelFailure(f"A scripted turn is text, a call(...) or a list of those, not {said!r}.")
