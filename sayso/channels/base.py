"""What a channel is, and what it is handed."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import ConfigDict, field_validator

from sayso.core.base import Input, JsonObject
from sayso.core.people.principals import Principal
from sayso.core.requests.notices import NoticeKind
from sayso.core.requests.state import Request
from sayso.core.runs.run import Run


class ChannelError(Exception):
    """A message did not get through. The text goes on the timeline, so it must hold no secret."""

    def __init__(
        self, message: str, *, permanent: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.permanent = permanent
        """Trying again cannot help."""
        self.retry_after = retry_after
        """The seconds that the other side asked us to wait."""


@dataclass(frozen=True)
class Message:
    """One piece of news for one channel, with the request as it stands now."""

    id: str
    """The same on every retry."""
    kind: NoticeKind | Literal["test"]
    channel: str
    request: Request
    url: str
    """The request's page in the inbox."""
    people: Sequence[Principal]
    """Those whose vote is awaited or, once it is settled, everyone who was asked."""
    receipt: JsonObject
    """What earlier tries of this message kept."""
    receipts: Sequence[JsonObject]
    """What every message about this request kept in this channel, oldest first."""
    keep: Callable[[JsonObject], Awaitable[None]]
    """Store this message's receipt at once, so that a retry need not repeat what was done."""
    link: Callable[[Principal], Awaitable[str]]
    """Make a secret URL at which one person, or this channel, can decide this revision once."""


class Channel(Input):
    """A channel's options, as written under `channels:`.

    A type of channel implements `send`, and `amend` if it can change what it has sent. Both try
    once and raise `ChannelError`: retries and the timeline are the caller's.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    votes_as_itself: ClassVar[bool] = False
    amends: ClassVar[bool] = False
    """Whether to call `amend` after each vote, and as the call starts and ends."""
    tells_runs: ClassVar[bool] = False
    """Whether it has `send_run`, and so may be named in `runs.notify`."""
    can_decide: bool = False

    async def send(self, message: Message) -> str | None:
        """Say what was done, as in "mailed ana". None means that there was nothing to do."""
        raise NotImplementedError

    async def send_run(self, id: str, run: Run, url: str) -> str | None:
        """Tell of a run's end, as `send` tells of a request. `id` is the same on every retry."""
        raise ChannelError("This channel tells only of requests.", permanent=True)

    async def amend(self, message: Message) -> None:
        """Make what was sent earlier agree with `message.request`.

        It follows every `send`, and comes again if the request changed meanwhile.
        """

    @field_validator("can_decide")
    @classmethod
    def _has_a_vote(cls, can_decide: bool) -> bool:
        if can_decide and not cls.votes_as_itself:
            raise ValueError(
                "only a webhook votes as a channel; here people vote as themselves, so leave it out"
            )
        return can_decide
