"""What a decider is, and the three things that it can say."""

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
class _Said:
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


class Approve(_Said):
    """Meet the decider's own rule."""

    verdict: ClassVar[Literal["approve"]] = "approve"


class Reject(_Said):
    """Reject the request. The model is told the reason."""

    verdict: ClassVar[Literal["reject"]] = "reject"


class Pass(_Said):
    """Leave it to the fallback."""

    verdict: ClassVar[Literal["pass"]] = "pass"


Ruling = Approve | Reject | Pass


class DeciderFailure(Exception):
    """A decider reached no verdict. The message is fit for the timeline."""


class Decider(Input):
    """A decider's options, as written under `deciders:`. Await it with a request.

    A type of decider implements `decide`, and may raise or hang: calling it deals with both.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    fallback: str | None = Field(None, min_length=1)
    """Who takes over when it passes or fails: another decider, or `people`."""
    timeout: TimeLimit = 30

    async def decide(self, request: Request) -> Ruling:
        raise NotImplementedError

    async def __call__(self, request: Request) -> Ruling:
        # A task of its own, so that code which ignores cancellation cannot outstay the limit.
        task = asyncio.create_task(self._checked(request))
        try:
            done = await self._ends_in_time(task)
        finally:
            task.cancel()
        if not done:
            return self.unsure(f"The decider gave no verdict within {self.timeout:g} s.")
        return task.result()

    def unsure(self, reason: str, confidence: float | None = None) -> Reject | Pass:
        """Answer in doubt or failure: pass to the fallback if there is one, or else reject."""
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
    """Read a machine's answer strictly. One that could be read in two ways is no answer."""
    try:
        if isinstance(value := parse_json(text, "The reply"), dict):
            return shape.model_validate(value, strict=True)
        fault = "it is not a JSON object"
    except ValidationError as error:
        fault = explain(error)
    except Invalid as error:
        fault = "it repeats a key" if isinstance(error, RepeatedKey) else "it is not JSON"
    raise DeciderFailure(f"The {who}'s reply is not a verdict: {fault}.")
