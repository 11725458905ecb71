"""When to ask a model again, and when to give up.

A turn is retried for 15 minutes, or until 5 replies were unusable. The run then fails, and
resetting its workflow revives it.

The same 15 minutes apply if workers are up but none serves the run's agent. So a run that is
started from Temporal for such an agent does not fail at once, which leaves time for a deploy.
"""

from temporalio import activity

from sayso.activities.base import heartbeat_details
from sayso.core.base import Record
from sayso.core.wording.durations import format_duration

_PATIENCE_SECONDS = 900
_MOST_UNUSABLE_REPLIES = 5
_LONGEST_BACKOFF = 60
_LONGEST_PAUSE = 3600


class Tries(Record):
    """One turn's failures so far, carried between activity attempts in heartbeat details.

    Temporal's own attempt count and clock are not used, because they would include outages of the
    ledger, and time with no worker.
    """

    step: int
    doing: str = "asking the model"
    """For whoever looks at the activity in the Temporal UI."""
    failures: int = 0
    unusable_replies: int = 0
    seconds: float = 0
    """The time spent in those tries, and in the pauses after them."""

    @classmethod
    def so_far(cls, step: int) -> "Tries":
        details = heartbeat_details.get()
        last = cls.model_validate(details[0]) if details else None
        return last if last and last.step == step else cls(step=step)

    def report(self) -> None:
        """Put this record in the details of the activity's next heartbeats."""
        heartbeat_details.get()[:] = [self]

    def why_give_up(self, *, unusable: bool) -> str | None:
        """Return the reason to give up after the latest failure, or None to try again."""
        if unusable and self.unusable_replies + 1 >= _MOST_UNUSABLE_REPLIES:
            return f"Gave up after {_MOST_UNUSABLE_REPLIES} unusable replies."
        if self.seconds >= _PATIENCE_SECONDS:
            return f"Gave up after {format_duration(round(self.seconds))}."
        return None

    def pause(self, retry_after: float | None) -> float:
        backoff: float = min(2**self.failures, _LONGEST_BACKOFF)
        return max(backoff, min(retry_after or 0, _LONGEST_PAUSE))

    def record(self, seconds: float, *, unusable: bool) -> None:
        """Record one more failure for the next attempt. Await nothing after calling this."""
        failures, replies = self.failures + 1, self.unusable_replies + unusable
        self.but(
            failures=failures, unusable_replies=replies, seconds=self.seconds + seconds
        ).report()
        activity.heartbeat(*heartbeat_details.get())
