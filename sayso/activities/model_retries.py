"""When to ask a model again, and when to give up."""

from temporalio import activity

from sayso.core.base import Record
from sayso.core.durations import format_duration

_PATIENCE_SECONDS = 900
_MOST_UNUSABLE_REPLIES = 5
_LONGEST_BACKOFF = 60
_LONGEST_PAUSE = 3600


class Tries(Record):
    """A turn's failures so far, which its activity's heartbeat details carry between attempts.

    Temporal's own count and clock would include outages of the ledger and time with no worker.
    """

    failures: int = 0
    unusable_replies: int = 0
    seconds: float = 0
    """The time spent in those tries, and in the pauses after them."""

    @classmethod
    def so_far(cls) -> "Tries":
        details = activity.info().heartbeat_details
        return cls.model_validate(details[0]) if details else cls()

    def why_give_up(self, *, unusable: bool) -> str | None:
        """Say why the failure that has just happened is the last, if it is."""
        if unusable and self.unusable_replies + 1 >= _MOST_UNUSABLE_REPLIES:
            return f"Gave up after {_MOST_UNUSABLE_REPLIES} unusable replies."
        if self.seconds >= _PATIENCE_SECONDS:
            return f"Gave up after {format_duration(round(self.seconds))}."
        return None

    def pause(self, retry_after: float | None) -> float:
        backoff: float = min(2**self.failures, _LONGEST_BACKOFF)
        return max(backoff, min(retry_after or 0, _LONGEST_PAUSE))

    def record(self, seconds: float, *, unusable: bool) -> None:
        """Leave one more failure for the next attempt to find. Await nothing after this."""
        counts = {
            "failures": self.failures + 1,
            "unusable_replies": self.unusable_replies + unusable,
        }
        activity.heartbeat(Tries(**counts, seconds=self.seconds + seconds))
