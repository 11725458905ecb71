"""Getting a decision on one pre-tool event, and turning it into the reply for the client."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from sayso.client.connection import Connection
from sayso.core.errors import ConfigError, Conflict, NotFound, SaysoError, Unavailable
from sayso.core.json.exact import write_json
from sayso.hooks import edits, projects
from sayso.hooks.api import POLL_SECONDS, Api
from sayso.hooks.coding_agents import CodingAgent, Json
from sayso.hooks.events import Event, read_event
from sayso.hooks.transcripts import task_and_last_words
from sayso.hooks.withdrawing import Watchdog

# Short, because a quick "Sayso is down" is better than every call hanging for minutes.
_OPEN_SECONDS = 3


@dataclass(frozen=True)
class Refusal:
    reason: str


@dataclass
class Asking:
    """Gets a decision on one tool call, by opening an external request and waiting for it.

    `ask` runs on a background thread, so that the main thread can refuse the call at `deadline`.
    """

    client: CodingAgent
    agent: str
    on_behalf_of: str | None
    seconds: float
    connect: Callable[[], Connection]
    project: Path | None = None
    """The project's folder. If it is given, calls from outside that folder are not gated."""
    skip_prompt: bool = False
    """Whether a call that no person approved also skips the client's own prompt."""

    def __post_init__(self) -> None:
        self.id = self._claim_id = f"req_{os.urandom(12).hex()}"
        self.deadline = time.monotonic() + self.seconds
        self._api: Api | None = None
        self._watchdog: Watchdog | None = None
        self._claimed = False

    def ask(self, source: BinaryIO) -> str | Refusal:
        """Wait for a decision. Return the text for standard output, or a `Refusal`.

        Any exception blocks the call too.
        """
        if (event := self._event_to_gate(source)) is None:
            return self.client.no_objection
        api = self._api = Api(self.connect())
        require_service(api, _OPEN_SECONDS)
        caller = json.dumps([api.connection.url, self.agent, self.on_behalf_of])
        if earlier := edits.take(caller, event):
            with suppress(Conflict, NotFound):  # The approval is spent or too old: ask again.
                request = api.call(f"requests/{earlier}", patience=_OPEN_SECONDS)
                return self._claim(api, request, event)
        request = self._open(api, event)
        try:
            return self._claim_once_approved(api, request, event)
        except Conflict as error:
            if error.code != "edited":
                return Refusal(str(error))
            edited = replace(event, arguments=error.extra["arguments"])
        edits.remember(caller, edited, self.id)
        return Refusal(
            "A reviewer edited this call, so it was not run. The edited call is approved, once: "
            f"call the tool again with exactly these arguments. {_as_text(edited.arguments)}"
        )

    def _claim_once_approved(self, api: Api, request: Json, event: Event) -> str | Refusal:
        while request["status"] in ("pending", "approved"):
            if request["status"] == "approved":
                try:
                    return self._claim(api, request, event)
                except Conflict as error:
                    if error.code != "unapproved":  # "unapproved": a stricter rule has reopened it.
                        raise
            request = api.call(f"requests/{self.id}?wait={POLL_SECONDS}", patience=self.seconds)
        return Refusal(_why_not(request))

    def _event_to_gate(self, source: BinaryIO) -> Event | None:
        """Read the event, or return None if the call is outside the project and so is not gated.

        A call is inside if the client started in the project, or if the call's own folder is there.
        """
        project = self.project
        if project is None or projects.is_in(project, self.client.starting_folder()):
            return read_event(self.client, source)
        with suppress(SaysoError):
            event = read_event(self.client, source)
            return event if projects.is_in(project, event.folder or os.curdir) else None
        while source.read(1 << 20):  # A client treats unread input as a failure of the hook.
            pass
        return None

    def _open(self, api: Api, event: Event) -> Json:
        """Open the external request.

        The first try has `may_ask: false` and no text from the transcript. The task and the model's
        last words are sent in a second try, only if the call must wait for approval.
        """
        is_command = event.folder and "command" in event.arguments
        body = {
            "id": self.id,
            "agent": self.agent,
            "tool": event.tool,
            "arguments": event.arguments,
            "session": event.session,
            "on_behalf_of": self.on_behalf_of,
            "context": event.context(self.client.starting_folder()) or None,
            "preview": f"The agent is working in {event.folder}" if is_command else None,
            "timeout": self.seconds,
            "claim": True,
            "claim_id": self._claim_id,
        }
        self._watchdog = Watchdog(api, self.id)
        try:
            return api.call("requests", body | {"may_ask": False}, patience=_OPEN_SECONDS)
        except Conflict as error:
            if error.code != "would_ask":
                raise
        body |= task_and_last_words(event.transcript)
        return api.call("requests", body, patience=_OPEN_SECONDS)

    def _claim(self, api: Api, request: Json, event: Event) -> str:
        """Claim the approval, which must be for exactly these arguments, and return the reply."""
        if request.get("claimed") is not True:
            claim = {"claim_id": self._claim_id, "arguments": event.arguments}
            api.call(f"requests/{request['id']}/claim", claim, patience=self.seconds)
        self.id, self._claimed = request["id"], True
        if people := _people_who_approved(request):
            return self.client.allow(f"Approved by {', '.join(people)} in Sayso.")
        if self.skip_prompt:
            return self.client.allow("Allowed by Sayso.")
        return self.client.no_objection

    def finish(self, *, replied: bool) -> None:
        """Report the outcome, or withdraw the request if the hook gave no reply. Never raises."""
        if self._api is None:
            return
        try:
            if self._claimed:
                unsent = {"error": "The hook was stopped before it could answer its agent."}
                outcome: Json = {"handed_over": True} if replied else unsent
                self._api.call(f"requests/{self.id}/outcome", outcome, patience=0)
            elif self._watchdog and not replied:
                self._api.call(f"requests/{self.id}/withdraw", {}, patience=0)
        except (Unavailable, NotFound):
            if not self._claimed:  # The request may still open, so let the watchdog withdraw it.
                return
        except SaysoError:
            pass
        if self._watchdog:
            self._watchdog.dismiss()


def require_service(api: Api, patience: float) -> None:
    """Raise `ConfigError` unless the hook's token belongs to a service.

    The coding agent can read whatever the hook can. With a person's token, it could approve its own
    calls.
    """
    holder = api.call("me", patience=patience)
    if holder.get("role") != "service":
        raise ConfigError(
            f"The hook has the token of {holder.get('name')}, who can approve, and the agent could "
            "read it. Give the hook a service's token with --token-file, and unset SAYSO_TOKEN."
        )


def _people_who_approved(request: Json) -> list[str]:
    """List the people whose vote or grant counted towards the request's present revision."""
    return sorted(
        {
            vote["by"]
            for vote in request["decisions"]
            if vote["action"] == "approve"
            and vote["role"] in ("person", "grant")
            and vote["revision"] == request["revision"]
            and (vote["rules"] or not request["rules"])
        }
    )


def _as_text(arguments: Json) -> str:
    return write_json(arguments, ensure_ascii=False)


def _why_not(request: Json) -> str:
    # Slow to import, so only a call that is refused pays for it.
    from sayso.core.calls.external import refusal_of
    from sayso.core.requests.state import Request

    return str(refusal_of(Request.model_validate(request)))
