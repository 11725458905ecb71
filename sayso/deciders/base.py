"""The base class of deciders, and their three answers: `Approve`, `Reject` and `Pass`."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import ConfigDict, Field, ValidationError

from sayso.core.base import Input, M, explain
from sayso.core.errors import Invalid
from sayso.core.json.strict import RepeatedKey, parse_json
from sayso.core.requests.state import Request
from sayso.core.wording.durations import Duration

PEOPLE = "people"
TimeLimit = Annotated[Duration, Field(le=600)]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Answer:
    reason: str = ""
    confidence: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str):
            raise TypeError(f"`reason` must be text, not {type(self.reason).__name__}")
        if self.confidence is not None and not 0 <= self.confidence <= 1:
            raise ValueError(f"`confidence` must be from 0 to 1, not {self.confidence!r}")

    def __bool__(self) -> bool:
        # Otherwise `if await judge(...)(request):` would read a rejection as a yes.
        raise TypeError("a verdict is not true or false; use isinstance(verdict, Approve)")


class Approve(_Answer):
    """Approve for the rule that names this decider. Any other rule must still be met."""

    verdict: ClassVar[Literal["approve"]] = "approve"


class Reject(_Answer):
    """Reject the request. The model is told the reason."""

    verdict: ClassVar[Literal["reject"]] = "reject"


class Pass(_Answer):
    """Leave the request to the decider's fallback, or to people if it has none."""

    verdict: ClassVar[Literal["pass"]] = "pass"


Ruling = Approve | Reject | Pass


class DeciderFailure(Exception):
    """A decider reached no answer. The text goes on the timeline, so it must hold no secret."""


class Decider(Input):
    """The base of every type of decider. Its fields are the keys under `deciders:` in the config.

    A type of decider implements `decide`. Callers await the decider itself with a request, which
    applies the time limit and turns any failure into `Pass` or `Reject`.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    fallback: str | None = Field(None, min_length=1)
    """Who takes over when the decider is unsure or fails: another decider, or `people`. Left out,
    the request is then rejected.
    """
    timeout: TimeLimit = 30
    """How long the decider may take before it counts as failed. At most 10 minutes."""

    async def decide(self, request: Request) -> Ruling:
        raise NotImplementedError

    async def __call__(self, request: Request) -> Ruling:
        # In its own task, so that the time limit holds even if the code ignores cancellation.
        task = asyncio.create_task(self._checked(request))
        try:
            done = await self._ends_in_time(task)
        finally:
            task.cancel()
        if not done:
            return self.unsure(f"The decider gave no verdict within {self.timeout:g} s.")
        return task.result()

    def unsure(self, reason: str, confidence: float | None = None) -> Reject | Pass:
        """Answer for a decider that is unsure or has failed: pass to a fallback, or else reject."""
        return (Pass if self.fallback else Reject)(reason, confidence)

    async def _ends_in_time(self, task: asyncio.Task[Ruling]) -> bool:
        return bool((await asyncio.wait([task], timeout=self.timeout))[0])

    async def _checked(self, request: Request) -> Ruling:
        try:
            # A copy, so that no decider changes what the next one reads.
            ruling: object = await self.decide(request.model_copy(deep=True))
        except DeciderFailure as failure:
            return self.unsure(str(failure))
        except Exception as error:
            _log.exception("A decider failed on request %s", request.id)
            return self.unsure(f"The decider failed with {type(error).__name__}: {error}")
        if isinstance(ruling, Approve | Reject | Pass):
            return ruling
        kind = f"the class {ruling.__name__}" if isinstance(ruling, type) else type(ruling).__name__
        return self.unsure(f"The decider returned {kind}, not Approve(), Reject() or Pass().")


def read_answer(who: str, text: str | bytes, shape: type[M]) -> M:
    """Parse a model's or a webhook's JSON strictly, or raise `DeciderFailure`.

    A reply that repeats a key could be read in two ways, so it is refused.
    """
    try:
        if isinstance(value := parse_json(text, "The reply"), dict):
            return shape.model_validate(value, strict=True)
        fault = "it is not a JSON object"
    except ValidationError as error:
        fault = explain(error)
    except Invalid as error:
        fault = "it repeats a key" if isinstance(error, RepeatedKey) else "it is not JSON"
    raise DeciderFailure(f"The {who}'s reply is not a verdict: {fault}.")
