"""From a pre-tool event to the reply that its client obeys."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from sayso.client.connection import Connection
from sayso.core.errors import Conflict, Invalid, NotFound, SaysoError, Unavailable
from sayso.hooks.api import POLL_SECONDS, Api
from sayso.hooks.clients import CodingAgent, Json
from sayso.hooks.transcripts import task_and_last_words
from sayso.hooks.withdrawing import Watchdog

# An agent whose every call hung for minutes would be worse than one told that Sayso is down.
_OPEN_SECONDS = 3


@dataclass
class Asking:
    """One call's request. One thread runs `ask`, and another may give up on it."""

    client: CodingAgent
    agent: str
    on_behalf_of: str | None
    seconds: float
    connect: Callable[[], Connection]

    def __post_init__(self) -> None:
        self.id = f"req_{os.urandom(12).hex()}"
        self.deadline = time.monotonic() + self.seconds
        self._opened: tuple[Api, Watchdog] | None = None
        self._outcome: Json | None = None

    def ask(self, event: bytes) -> Json | None:
        """Wait for the call's say-so, and return the reply. Any error means "no"."""
        body, api = self._body(event), Api(self.connect())
        self._opened = api, Watchdog(api, self.id)
        request = api.call("", body, patience=_OPEN_SECONDS)
        while request["status"] == "pending":
            request = api.call(f"/{self.id}?wait={POLL_SECONDS}", patience=self.seconds)
        if request["status"] != "approved":
            return self.client.deny(_refusal(request))
        before = after = body["arguments"]
        by: list[str] = []
        if request.get("claimed") is not True:
            try:
                claim = api.call(f"/{self.id}/claim", {"claim_id": self.id}, patience=self.seconds)
            except Conflict as error:
                return self.client.deny(str(error))
            after, by = claim["arguments"] if claim["edited"] else before, claim["approved_by"]
        return self._permit(before, after, ", ".join(by))

    def _permit(self, before: Json, after: Json, by: str) -> Json | None:
        self._outcome = {"handed_over": True}
        if after is before:
            return self.client.allow(f"Approved by {by} in Sayso." if by else "Allowed by Sayso.")
        note = f"{by or 'A reviewer'} changed the arguments of this call to {json.dumps(after)}."
        if self.client.takes_edit(before, after):
            return self.client.edit(after, note)
        cause = f"{self.client.name} cannot apply that edit, so nothing was run."
        self._outcome = {"error": cause}
        return self.client.deny(f"{note} {cause} Make the call again with those arguments.")

    def finish(self, *, replied: bool) -> None:
        """Tell Sayso how it ended, and withdraw a request that got no reply. This never raises."""
        if self._opened is None:
            return
        api, watchdog = self._opened
        if self._outcome:
            watchdog.dismiss()
            unsent = {"error": "The hook was stopped before it could answer its agent."}
            with suppress(SaysoError):
                api.call(f"/{self.id}/outcome", self._outcome if replied else unsent, patience=0)
            return
        try:
            if not replied:
                api.call(f"/{self.id}/withdraw", {}, patience=0)
        except (Unavailable, NotFound):
            if api.may_have_reached:  # The request may yet open, so the watchdog goes on trying.
                return
        except SaysoError:
            pass
        watchdog.dismiss()

    def _body(self, text: bytes) -> Json:
        try:
            event = json.loads(text)
        except ValueError as error:
            raise Invalid(f"Standard input is not a JSON event: {error}.") from None
        name = event.get("hook_event_name") if isinstance(event, dict) else None
        if name != self.client.event:
            raise Invalid(
                f"`sayso hook {self.client.word}` answers {self.client.event} events, "
                f"and this event's `hook_event_name` is {json.dumps(name)[:100]}."
            )
        tool, arguments, folder = event.get("tool_name"), event.get("tool_input"), event.get("cwd")
        if not (isinstance(tool, str) and isinstance(arguments, dict)):
            raise Invalid("The event needs a `tool_name`, and an object as its `tool_input`.")
        body = {
            "id": self.id,
            "agent": self.agent,
            "tool": tool,
            "arguments": arguments,
            "session": event.get("session_id") or None,
            "on_behalf_of": self.on_behalf_of,
            "preview": f"The agent is working in {folder}"
            if folder and "command" in arguments
            else None,
            "timeout": self.seconds,
            "claim": True,
            "claim_id": self.id,
        }
        return body | task_and_last_words(event.get("transcript_path"))


def _refusal(request: Json) -> str:
    # Slow to import, so only a call that is refused pays for it.
    from sayso.core.external import refusal_of
    from sayso.core.requests import Request

    return str(refusal_of(Request.model_validate(request)))
