"""What the chat protocols share: taking an end user's message or verdicts, and telling the reply.

A browser sends its whole copy of the chat each time. Only a new last message and the verdicts are
taken from that copy. The history and the calls' arguments come from the ledger.
"""

import re
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from sayso.core.base import JsonObject, validated
from sayso.core.errors import Conflict, Forbidden, Invalid, NotFound
from sayso.core.ids import CHAT_ID_PATTERN, derive, same_json
from sayso.core.limits import MAX_FILES
from sayso.core.people.principals import Principal
from sayso.core.requests import decisions
from sayso.core.requests.readers import awaits_end_user
from sayso.core.runs.chat import Approval, Exchange, Part, Pause, Status, Teller
from sayso.core.runs.erasure import was_erased
from sayso.core.runs.run import Run
from sayso.core.runs.stream import EndEvent
from sayso.core.runs.transcript import ConversationMessage
from sayso.runtime.runtime import Runtime
from sayso.services import conversation_messages, files
from sayso.services.decisions import decide
from sayso.services.request_reads import find_request
from sayso.services.runs import get_run
from sayso.services.streams import CaughtUp, Heard, Place, Reader, Viewer, follow


@dataclass(frozen=True)
class NewFile:
    name: str
    media_type: str | None
    data: bytes


@dataclass(frozen=True)
class Verdict:
    """An end user's yes or no to the `Approval` that has the id `approval_id`."""

    approval_id: str
    approved: bool
    reason: str | None = None
    arguments: JsonObject | None = None
    """The arguments that the end user means, if their client says."""


@dataclass(frozen=True)
class History:
    exchanges: list[Exchange]
    pause: Pause
    """How the last run stands. Its status is `running` if more words are on their way."""
    last_run_id: str
    earlier: str | None
    """The run before the first exchange, if there is one."""


@dataclass(frozen=True)
class Start:
    """Where in a run a reply starts: after a message, or else after an event."""

    run_id: str
    message_id: str | None = None
    after: int = 0
    shown: Collection[str] = ()
    """The ids of the approvals that the reader shows without an outcome."""
    decided: Sequence[Approval] = field(default_factory=list)


class Chat:
    """One end user's conversation with one agent."""

    def __init__(
        self, runtime: Runtime, caller: Principal, viewer: Viewer, agent: str, id: str
    ) -> None:
        """`viewer` authenticates the caller again, while a reply streams."""
        if not caller.end_user:
            raise Forbidden(
                "A chat is an end user's. Relay it with the token of a service that has "
                "`end_users: true`, and name the customer in the header Sayso-End-User."
            )
        self._runtime, self._caller, self._viewer = runtime, caller, viewer
        self._agent, self.id = agent, id

    async def last_run(self) -> Run | None:
        _, end = await conversation_messages.find(self._runtime, self._caller, self.id)
        run = end.run if end else None
        if run and run.erased_at:
            raise was_erased(run.id)
        if run and run.agent != self._agent:
            raise Invalid(f"This chat is with {run.agent!r}, and keeps its agent.")
        return run

    async def has_message(self, id: str, last: Run | None) -> bool:
        messages = self._runtime.ledger.messages
        return bool(last and (id == last.id or await messages.run_of(last.first_id or last.id, id)))

    async def last_reply(self, run: Run) -> Start:
        """Return the start of the reply to the end user's last message in a run."""
        said = await self._runtime.ledger.streams.messages_of(run)
        return Start(run.id, [each.id for each in said if each.by == self._caller.name][-1])

    async def now(self, run_id: str) -> int:
        return next((e.id for e in await self._runtime.ledger.events.latest(run_id, 1, None)), 0)

    async def say(
        self, id: str, text: str, attached: Sequence[NewFile | str], context: JsonObject | None
    ) -> Start:
        """Send a message. Each of `attached` is a file, or the id of one that has been uploaded."""
        if not re.fullmatch(CHAT_ID_PATTERN, id):
            raise Invalid("A message's id may have up to 128 letters, digits and _.:-")
        if len(attached) > MAX_FILES:
            raise Invalid(f"A message may have up to {MAX_FILES} files.")
        ids = []
        for number, file in enumerate(attached):
            if isinstance(file, NewFile):
                key = derive("file", self._caller.service, self._caller.name, self.id, id, number)
                about = file.name, file.media_type, file.data
                file = (await files.upload(self._runtime, self._caller, *about, id=key)).id
            ids.append(file)
        text = text if text.strip() or not ids else "(No words came with this attachment.)"
        fields = {"text": text, "agent": self._agent, "files": ids, "context": context}
        new = validated(ConversationMessage, fields).but(id=id)
        message, _ = await conversation_messages.send(self._runtime, self._caller, self.id, new)
        return Start(message.run_id, id)

    async def read_verdict(self, verdict: Verdict) -> Approval:
        """Find what a verdict is about. Raises `NotFound` unless that is the end user's own."""
        id, _, revision = verdict.approval_id.rpartition(".")
        if not (revision.isascii() and revision.isdigit() and 0 < len(revision) < 9):
            raise NotFound(f"There is no approval {verdict.approval_id!r}.")
        request = await find_request(self._runtime, self._caller, id)
        if verdict.arguments is not None and not same_json(verdict.arguments, request.arguments):
            raise Invalid("An end user cannot edit a call. Decline it, and ask for the change.")
        return Approval(request, int(revision))

    async def decide(self, verdict: Verdict, about: Approval) -> Approval:
        """Commit a verdict unless it comes too late, and return the approval as it then stands."""
        id = about.request.id
        if about.status == "waiting" and awaits_end_user(about.request):
            fields = {"revision": about.revision, "decision_id": derive("dec", about.id)}
            body = (
                validated(decisions.Approval, fields)
                if verdict.approved
                else validated(decisions.Rejection, fields | {"reason": verdict.reason})
            )
            with suppress(Conflict):
                await decide(self._runtime, id, self._caller, body, "api")
        return Approval(await find_request(self._runtime, self._caller, id), about.revision)

    async def reply(self, start: Start) -> AsyncGenerator[list[Part | Pause]]:
        """Yield batches of parts, up to a `Pause`. There is none if the server stops first."""
        teller = Teller(start.run_id, [*start.shown, *(each.id for each in start.decided)])
        yield [part for each in start.decided for part in teller.update(each)]
        run = await get_run(self._runtime, self._caller, start.run_id)
        awaited = start.message_id if start.message_id not in (run.message_id, run.id) else None
        after = start.after
        async with aclosing(follow(self._runtime, self._viewer, run.id, Place())) as batches:
            async for items in batches:
                parts: list[Part | Pause] = []
                for event, place in items:
                    is_past = bool(awaited) or 0 < place.after <= after
                    parts += teller.tell(event, is_past=is_past)
                    if isinstance(event, Heard) and event.message_id == awaited:
                        awaited = None
                    elif isinstance(event, CaughtUp | EndEvent):
                        awaited, after, status = None, 0, _status(event, teller)
                        if status != "running":
                            yield [*parts, teller.pause(status, place.after)]
                            return
                yield parts

    async def history(self, last: Run, runs: int) -> History:
        """Tell the stored part of the conversation, for up to this many runs that end in `last`."""
        exchanges, pause = await self._exchanges(last)
        earlier = last.continues
        for _ in range(runs - 1):
            if earlier:
                run = await get_run(self._runtime, self._caller, earlier)
                exchanges[:0], earlier = (await self._exchanges(run))[0], run.continues
        return History(exchanges, pause, last.id, earlier)

    async def wait(self, after: int, seconds: float) -> None:
        """Wait until the chat has an event later than `after`. A run's follow-up gives it one."""
        first_id, end = await conversation_messages.find(self._runtime, self._caller, self.id)
        id = end.run.id if end else first_id
        await self._runtime.watcher.until(
            id, partial(self.now, id), lambda now: now > after, seconds
        )

    async def earlier_run(self, last: Run, id: str) -> Run:
        run = await get_run(self._runtime, self._caller, id)
        if (run.first_id or run.id) != last.first_id:
            raise Invalid("cursor: it is not from this chat.")
        return run

    async def _exchanges(self, run: Run) -> tuple[list[Exchange], Pause]:
        items = await Reader(self._runtime, run.id, Place()).catch_up(self._caller)
        task, *later = await self._runtime.ledger.streams.messages_of(run)
        own = {each.id: each for each in later if each.by == self._caller.name}
        teller, exchanges = Teller(run.id), [Exchange(task)]
        for event, _ in items:
            if isinstance(event, Heard) and event.message_id in own:
                exchanges.append(Exchange(own[event.message_id]))
            exchanges[-1].parts += teller.tell(event)
        last, place = items[-1]
        return exchanges, teller.pause(_status(last, teller), place.after)


def _status(event: object, teller: Teller) -> Status:
    if isinstance(event, EndEvent):
        return cast("Status", event.run.status)
    is_quiet = isinstance(event, CaughtUp) and event.is_quiet and not teller.has_running_call
    return "waiting" if is_quiet else "running"
