"""Judging a model's final answer, for an agent that has an `output_type`."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai.messages import ModelResponse

from sayso.agents.models.replies import arguments_of
from sayso.agents.outputs import ANSWER_TOOL, TOO_EARLY, OutputType
from sayso.agents.user_code import invoke
from sayso.core.errors import Invalid, TooLarge
from sayso.core.masking.masks import Masked, mask_value, scrub
from sayso.core.wording.text import shorten, well_formed
from sayso.ledger.runs.turns import Feedback

_CHECK_SECONDS = 30
_NOT_PROSE = f"call {ANSWER_TOOL} if you have that tool, or else reply with the JSON alone"


@dataclass(frozen=True)
class Answer:
    feedback: Feedback | None = None
    fault: Masked | None = None
    result: Any = None
    output: Masked | None = None
    """The result as text. It is set only if the answer is valid."""


async def judge(
    shape: OutputType, response: ModelResponse, secrets: Sequence[str], public: Sequence[str]
) -> Answer:
    """Validate and mask the typed answer in a reply, if the reply has one.

    An answer in the same turn as other calls is ignored, because it could report as done something
    that nobody has approved yet.
    """
    calls = response.tool_calls
    if calls and all(call.tool_name != ANSWER_TOOL for call in calls):
        return Answer()
    if len(calls) > 1:
        return Answer(Feedback(text=TOO_EARLY))
    try:
        given = arguments_of(calls[0]) if calls else well_formed(response.text or "")
        async with asyncio.timeout(_CHECK_SECONDS):
            valid = await invoke("the validators of an output type", shape.read, given)
    except (Invalid, TooLarge) as error:
        fault = shorten(scrub(well_formed(str(error)), secrets), 2000)
        how = f"call {ANSWER_TOOL} again" if calls else _NOT_PROSE
        told = f"Your answer is not valid. {fault.rstrip('.')}. Mend it, and {how}."
        return Answer(Feedback(text=told, is_fault=True), fault)
    result, text = mask_value(valid, secrets, public)
    return Answer(Feedback(text="The answer was taken."), None, result, text)
