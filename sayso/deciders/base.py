"""What a decider is, and the three things that it can say."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import Field

from sayso.core.base import Input
from sayso.core.durations import Duration
from sayso.core.requests import Request

PEOPLE = "people"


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
    """A decider's options, as written under `deciders:`. Await it with a request."""

    fallback: str | None = Field(None, min_length=1)
    """Who takes over when it passes or fails: another decider, or `people`."""
    timeout: Duration = Field(30, le=600)

    async def __call__(self, request: Request) -> Ruling:
        raise NotImplementedError

    def unsure(self, reason: str, confidence: float | None = None) -> Reject | Pass:
        """What doubt or failure comes to: the fallback if there is one, and otherwise no."""
        return (Pass if self.fallback else Reject)(reason, confidence)
