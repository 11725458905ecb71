"""Handling Slack's clicks and modal submissions, whether they came by HTTP or by Socket Mode.

Slack waits only 3 s for an acknowledgement, and the `trigger_id` that opens a modal also expires
after 3 s. So Sayso acknowledges first, and reports the outcome afterwards in a message that only
the clicker sees.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from sayso.channels import slack_blocks
from sayso.channels.base import ChannelError
from sayso.channels.slack import Slack
from sayso.channels.slack_blocks import FIELD, Target
from sayso.core.base import JsonObject
from sayso.core.errors import Conflict, Forbidden, Invalid, NotFound, SaysoError, Unavailable
from sayso.core.ids import derive
from sayso.core.limits import MAX_NOTE_CHARS
from sayso.core.people.principals import Principal
from sayso.core.requests.decisions import Approval, Body, Rejection, Reply
from sayso.core.wording import statements
from sayso.core.wording.text import shorten, well_formed
from sayso.runtime.runtime import Runtime
from sayso.services import request_reads
from sayso.services.decisions import Decided, decide, with_its_call
from sayso.services.refusals import out_of_date

log = logging.getLogger(__name__)

_SUBMIT_SECONDS = 1.5
_READ_SECONDS = 1


@dataclass(frozen=True)
class Acknowledgement:
    """What to answer Slack at once, and the work that follows."""

    body: JsonObject | None = None
    then: Callable[[], Awaitable[None]] | None = None
    """To be run once Slack has the acknowledgement."""


def slack_channels(runtime: Runtime) -> dict[str, Slack]:
    channels = runtime.config.channels
    return {name: channel for name, channel in channels.items() if isinstance(channel, Slack)}


async def receive(runtime: Runtime, channels: Mapping[str, Slack], payload: Any) -> Acknowledgement:
    """Handle a click or a submission. `channels` are those of the Slack app that sent it."""
    try:
        click = _Click(runtime, channels, payload)
    except (LookupError, TypeError, ValueError, AttributeError):
        return Acknowledgement()  # The app may have other uses, whose payloads are not ours.
    if not click.submitted:
        return Acknowledgement(then=click.press)
    deciding = asyncio.create_task(click.decide())
    await asyncio.wait([deciding], timeout=_SUBMIT_SECONDS)
    if deciding.done() and (outcome := deciding.result()).may_retry:
        # The modal stays open, with what was typed.
        errors = {FIELD: shorten(outcome.text, 500)}
        return Acknowledgement({"response_action": "errors", "errors": errors})
    return Acknowledgement(then=lambda: click.report(deciding))


@dataclass(frozen=True)
class _Outcome:
    text: str
    may_retry: bool = False
    decided: Decided | None = None


class _Click:
    """One click or submission. The constructor raises if the payload is not from Sayso's cards."""

    def __init__(self, runtime: Runtime, channels: Mapping[str, Slack], payload: Any) -> None:
        self.submitted = {"view_submission": True, "block_actions": False}[payload["type"]]
        self._typed, self._choice, self._choices = "", 0, list[int]()
        if self.submitted:
            view = payload["view"]
            action, self._event = view["callback_id"], str(view["id"])
            self._target = Target.model_validate_json(view["private_metadata"])
            field = view["state"]["values"][FIELD][FIELD]
            self._typed = well_formed(field.get("value") or "").strip()
            self._choice = int((field.get("selected_option") or {}).get("value", 0))
            self._choices = [int(each["value"]) for each in field.get("selected_options") or ()]
        else:
            button = payload["actions"][0]
            action, self._event = button["action_id"], str(payload["trigger_id"])
            target = Target.model_validate_json(button["value"])
            self._target = target.but(conversation=str(payload["channel"]["id"]))
        if action not in ("reject", "reply") and (action != "approve" or self.submitted):
            raise ValueError(action)
        self._runtime, self._action, self._user = runtime, str(action), str(payload["user"]["id"])
        self._slack = channels.get(self._target.channel) or next(iter(channels.values()))

    async def press(self) -> None:
        if self._action == "approve":
            await self.report(self.decide())
            return
        try:
            await self._open_modal(self._voter())
        except (Forbidden, Conflict) as error:
            await self._tell_privately(str(statements.of_refusal(error)))
        except ChannelError as error:
            log.warning("A Slack modal did not open. %s", error)
            await self._tell_privately("The form did not open, and nothing changed. Click again.")

    async def decide(self) -> _Outcome:
        voter = None
        try:
            voter = self._voter()
            body = await self._body()
            # The id is derived from the event, so an event that is delivered twice counts once.
            same = [self._event, self._typed, self._choices or self._choice]
            id = derive("dec", "slack", self._runtime.ledger.values.ref(same))
            body = body.but(revision=self._target.revision, decision_id=id)
            decided = await decide(self._runtime, self._target.request_id, voter, body, "slack")
        except SaysoError as error:
            if isinstance(error, Unavailable):
                log.warning("A decision from Slack was not confirmed. %s", error)
            text = str(statements.of_refusal(error, voter.name if voter else None, signed_in=False))
            return _Outcome(text, may_retry=isinstance(error, Invalid | Unavailable))
        return _Outcome("", decided=decided)

    async def report(self, deciding: Awaitable[_Outcome]) -> None:
        outcome = await deciding
        if outcome.decided:
            decided = await with_its_call(self._runtime, outcome.decided)
            await self._tell_privately(str(decided.statement(results=False)))
        else:
            unsent = f"\n\nYou wrote:\n{self._typed}" if self._typed else ""
            await self._tell_privately(outcome.text + unsent)

    def _voter(self) -> Principal:
        """Find who clicked. Slack's signature proves who they are, but not that they may decide."""
        for person in self._runtime.roster.people.values():
            if person.slack == self._user:
                return person
        raise Forbidden(
            "You are not among Sayso's people. "
            f"An admin can add `slack: {self._user}` to your entry in the config."
        )

    async def _body(self) -> Body:
        if len(self._typed) > MAX_NOTE_CHARS:
            raise Invalid(f"The text is over the limit of {MAX_NOTE_CHARS:,} characters.")
        if self._action == "approve":
            return Approval()
        if self._action == "reject":
            return Rejection(reason=self._typed or None)
        choice = partial(request_reads.choice, self._runtime, self._target.request_id)
        if self._choices:
            return Reply(value=[await choice(number) for number in self._choices])
        if not self._choice:
            return Reply(answer=self._typed)
        return Reply(answer=await choice(self._choice))

    async def _open_modal(self, voter: Principal) -> None:
        request = None
        with suppress(TimeoutError, Unavailable, NotFound):
            async with asyncio.timeout(_READ_SECONDS):
                request = await request_reads.find_request(
                    self._runtime, voter, self._target.request_id
                )
        if request and (not request.pending or request.revision != self._target.revision):
            raise out_of_date(request)  # Better now than after they have typed.
        view = slack_blocks.modal(self._action, self._target, request)
        await self._slack.call("views.open", trigger_id=self._event, view=view)

    async def _tell_privately(self, text: str) -> None:
        where: JsonObject = {"channel": self._target.conversation, "user": self._user}
        try:
            await self._slack.call("chat.postEphemeral", **where, **slack_blocks.aside(text))
        except ChannelError as error:
            log.warning("A Slack user was not told the outcome of their click. %s", error)
