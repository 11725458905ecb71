"""Handing a notice to its channel, and recording whether it was delivered."""

import asyncio
import logging
import random
import traceback
from collections.abc import Iterable

from sayso.activities.base import Activities, activity_named, expected_failure, retry_outages
from sayso.channels.base import ChannelError, Message
from sayso.core.base import JsonObject
from sayso.core.errors import Unavailable
from sayso.core.masking.masks import scrub
from sayso.core.people.members import folded
from sayso.core.people.principals import Principal
from sayso.core.requests.notices import Notice
from sayso.core.requests.permissions import eligible_rules, open_rules
from sayso.core.requests.state import Request
from sayso.core.wire.names import Activity
from sayso.core.wording.durations import format_duration
from sayso.core.wording.text import shorten, visible
from sayso.ledger.events.deliveries import DeliveryStatus
from sayso.runtime.runtime import Runtime

log = logging.getLogger(__name__)

PAUSES = (1, 5, 30, 120, 600, 1800, 3600, 7200, 14400)
"""The seconds between tries. Sayso gives up if the try after the last pause fails."""
_LONGEST_PAUSE = 86400
_SILENCE_SECONDS = 120
# An e-mailed link or a callback link outlives its request, so that whoever uses it late is told the
# outcome.
_LINK_GRACE_SECONDS = 30 * 86400
_NEWS = {
    "opened": "the request",
    "reminded": "a reminder",
    "escalated": "the escalation",
    "delegated": "a stand-in",
    "settled": "the outcome",
    "updated": "a change",
    "ended": "the run's end",
}


class Notify(Activities):
    @activity_named(Activity.DELIVER_NOTICE)
    async def deliver(self, notice: Notice) -> DeliveryStatus:
        """Make one attempt to deliver a notice.

        A failure that is worth retrying raises. The last failure returns "failed" instead, since no
        caller is waiting to handle an error.
        """
        deliveries = self.ledger.deliveries
        earlier = await deliveries.get(notice)
        if earlier and earlier.status != "retrying":
            return earlier.status
        run_id, request_id = notice.run_id, notice.request_id or None
        if request_id:
            if (request := await self.ledger.requests.get(request_id)) is None:
                return "skipped"
            run_id = request.run_id
        await self.note_delay(run_id, request_id)
        number = (earlier.attempts if earlier else 0) + 1
        news = f"{notice.channel} of {_NEWS[notice.kind]}"

        attempt = _Attempt(self.runtime, notice)

        async def record(status: DeliveryStatus, text: str) -> DeliveryStatus:
            summary = scrub(text, attempt.secrets)
            # Retry through an outage, because a new attempt would send the message again.
            await retry_outages(lambda: deliveries.record(notice, number, status, summary))
            return status

        try:
            done = await attempt.make()
        except ChannelError as failure:
            pause = _pause(failure, number)
            cause = shorten(visible(scrub(str(failure), attempt.secrets)), 1000)
            sequel = f"Trying again in {format_duration(pause)}." if pause else "Giving up."
            summary = f"Could not tell {news}. {cause} {sequel}"
            log.warning("%s", summary, extra={"run_id": run_id, "request_id": request_id})
            if pause is None:
                return await record("failed", summary)
            await record("retrying", summary)
            raise expected_failure(summary, attempt.secrets, wait=pause) from None
        return await record("sent" if done else "skipped", f"Told {news}: {done}")


class _Attempt:
    """One attempt to deliver one notice.

    `secrets` collects the secrets in the e-mailed links and callback links that the attempt
    creates, so that they can be masked in errors and on the timeline.
    """

    def __init__(self, runtime: Runtime, notice: Notice) -> None:
        self.secrets: list[str] = []
        self._runtime = runtime
        self._deliveries = runtime.ledger.deliveries
        self._notice = notice
        self._limit = asyncio.timeout(_SILENCE_SECONDS)

    async def make(self) -> str | None:
        """Send the notice. Raises `ChannelError`, or `Unavailable` if the ledger is at fault."""
        try:
            async with self._limit:
                return await self._send_and_amend()
        except (ChannelError, Unavailable):
            raise
        except Exception as error:
            if self._limit.expired():
                raise ChannelError(f"It made no progress in {_SILENCE_SECONDS} s.") from None
            # The error's own text may quote a URL or a token.
            name, place = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
            log.error("Channel %s failed with %s:\n%s", self._notice.channel, name, place)
            raise ChannelError(f"It failed with {name}; the worker's log says where.") from None

    async def _send_and_amend(self) -> str | None:
        channel = self._runtime.config.channels.get(self._notice.channel)
        if channel is None:
            raise ChannelError("This worker's config has no such channel.")
        if run_id := self._notice.run_id:
            run = await self._runtime.ledger.runs.get(run_id)
            url = self._runtime.settings.link(f"/runs/{run_id}")
            # A run that has been reset since gets another notice when it ends again.
            return await channel.send_run(self._notice.id, run, url) if run and run.ended else None
        message = await self._message()
        is_news = _is_news(self._notice, message.request) and (
            message.people or not self._notice.to
        )
        done = await channel.send(message) if is_news else None
        # Amend the posted message until the request stops changing. Other notices may be amending
        # it at the same time. Each one rereads the request after it writes, so the last write shows
        # the current state.
        amended_to = None
        while (message := await self._message()).request != amended_to:
            await channel.amend(message)
            amended_to = message.request
        return done

    async def _message(self) -> Message:
        notice, runtime = self._notice, self._runtime
        # Read the receipts before the request, so that no receipt is for a newer revision than the
        # request that the channel is given.
        deliveries = await self._deliveries.for_channel(notice)
        request = await runtime.ledger.requests.get(notice.request_id)
        assert request is not None
        people = _audience(request, (await runtime.people.fresh()).people.values())
        return Message(
            id=notice.id,
            kind=notice.kind,
            channel=notice.channel,
            request=request,
            url=runtime.settings.request_link(request.id),
            people=[person for person in people if notice.to in (None, person.name)],
            receipt=deliveries[notice.id].receipt if notice.id in deliveries else {},
            receipts=[delivery.receipt for delivery in deliveries.values() if delivery.receipt],
            keep=self._keep,
            link=lambda voter: self._link(request, voter),
        )

    async def _keep(self, receipt: JsonObject) -> None:
        self._limit.reschedule(None)
        await retry_outages(lambda: self._deliveries.keep(self._notice, receipt))
        self._limit.reschedule(asyncio.get_running_loop().time() + _SILENCE_SECONDS)

    async def _link(self, request: Request, voter: Principal) -> str:
        purpose = "callbacks" if voter.role == "channel" else "decide"
        data = {"request_id": request.id, "revision": request.revision, "voter": voter.name}
        data["sent_to"] = folded(voter.email or "")
        longest = max(rule.deadline for rule in request.rules) - request.opened_at
        lasts = longest.total_seconds() + _LINK_GRACE_SECONDS
        secret = await self._runtime.ledger.links.create(purpose, data, lasts)
        self.secrets.append(secret)
        return self._runtime.settings.link(f"/{purpose}/{secret}")


def _is_news(notice: Notice, request: Request) -> bool:
    """Tell whether a notice is still worth sending, as the request stands now."""
    if notice.kind == "updated":
        return False
    if request.revision != notice.revision or request.pending == (notice.kind == "settled"):
        return False
    rules = [rule for rule in request.unmet if notice.channel in rule.notify]
    if notice.kind == "reminded":
        # Skip a reminder if the rule has escalated since the reminder fell due, or at the same
        # time.
        return any(
            rule.reminded * rule.remind_every
            > (rule.escalate[rule.escalated - 1].after if rule.escalated else 0)
            for rule in rules
            if rule.remind_every
        )
    return notice.kind != "escalated" or bool(rules)


def _audience(request: Request, people: Iterable[Principal]) -> list[Principal]:
    """List the people whose vote is needed or, for a settled request, everyone who was asked."""
    rules = open_rules if request.pending else eligible_rules
    return [person for person in people if rules(request, person)]


def _pause(failure: ChannelError, attempt: int) -> float | None:
    """Return the seconds until the next try, or None to give up.

    A permanent failure ends the tries at once. Examples are a mail server's 5xx, a 400 or 401 from
    `token_url`, and Slack's `not_in_channel`. `Retry-After` can lengthen a pause, up to a day.
    """
    if failure.permanent or attempt > len(PAUSES):
        return None
    least = max(PAUSES[attempt - 1], min(failure.retry_after or 0, _LONGEST_PAUSE))
    # Add jitter, or a burst that hit a rate limit would hit it again.
    return least * random.uniform(1, 1.5)
