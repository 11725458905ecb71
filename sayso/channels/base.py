"""The base class of channels, and the notice that a channel is given to send."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import ConfigDict, field_validator

from sayso.core.base import Input, JsonObject
from sayso.core.people.end_users import END_USER
from sayso.core.people.principals import Principal
from sayso.core.requests.notices import NoticeKind
from sayso.core.requests.state import Request
from sayso.core.runs.run import Run


class ChannelError(Exception):
    """A notice was not delivered. The text goes on the timeline, so it must hold no secret."""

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
    """One notice for one channel, with the request in its present state."""

    id: str
    """The same on every retry."""
    kind: NoticeKind | Literal["test"]
    channel: str
    request: Request
    url: str
    """The request's page in the inbox."""
    people: Sequence[Principal]
    """Those who have yet to vote or, once the request is settled, everyone who was asked."""
    receipt: JsonObject
    """What earlier tries at this notice stored with `keep`."""
    receipts: Sequence[JsonObject]
    """The receipts of every notice about this request in this channel, oldest first."""
    keep: Callable[[JsonObject], Awaitable[None]]
    """Store this notice's receipt at once, so that a retry need not repeat what was done."""
    link: Callable[[Principal], Awaitable[str]]
    """Make a secret, single-use URL at which the given voter can decide this revision.

    The voter is a person or, for a webhook with `can_decide`, the channel itself.
    """

    @property
    def waits_only_for_end_user(self) -> bool:
        """Whether staff can do nothing about the request, so that a notice would be noise."""
        unmet = self.request.unmet if self.request.pending else ()
        return bool(unmet) and all(rule.approvers == (END_USER,) for rule in unmet)


class Channel(Input):
    """The base of every type of channel. Its fields are the keys under `channels:` in the config.

    A type of channel implements `send`, and `amend` if it can change what it has sent. Each tries
    once and raises `ChannelError` on failure. The caller retries, and writes the timeline.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    votes_as_itself: ClassVar[bool] = False
    """Whether a channel of this type may have `can_decide`."""
    amends: ClassVar[bool] = False
    """Whether to call `amend` after each vote, and as the call starts and ends."""
    tells_runs: ClassVar[bool] = False
    """Whether this type implements `send_run`, and so may be named in `runs.notify`."""
    can_decide: bool = False
    """Let the receiver decide: each notice of a pending request gets a `callback_url`. The vote is
    recorded under the channel's name. It counts for rules that name the channel in `approvers`, and
    for rules of quorum 1 that name no approvers.
    """

    async def send(self, message: Message) -> str | None:
        """Send a notice, and return words for the timeline, such as "mailed ana".

        Return None if there was nothing to send.
        """
        raise NotImplementedError

    async def send_run(self, id: str, run: Run, url: str) -> str | None:
        """Send a notice that a run has ended. Otherwise like `send`.

        `id` is the same on every retry.
        """
        raise ChannelError("This channel tells only of requests.", permanent=True)

    async def amend(self, message: Message) -> None:
        """Update what was sent earlier, so that it agrees with `message.request`.

        This is called after every `send`, and again if the request changed meanwhile.
        """

    @field_validator("can_decide")
    @classmethod
    def _has_a_vote(cls, can_decide: bool) -> bool:
        if can_decide and not cls.votes_as_itself:
            raise ValueError(
                "only a webhook votes as a channel; here people vote as themselves, so leave it out"
            )
        return can_decide
