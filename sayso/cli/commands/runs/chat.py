"""`sayso chat`: a conversation in the terminal."""

import asyncio
import shlex
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from sayso.cli.api_session import Session, through_outages
from sayso.cli.options import As, Context, DevDir, Files
from sayso.cli.terminal import keyboard, request_cards
from sayso.cli.terminal.drafts import Draft
from sayso.cli.terminal.message_cards import message_lines
from sayso.cli.terminal.prompt import Prompt
from sayso.client import Client
from sayso.core.errors import ConfigError, Invalid, NotFound, SaysoError, Unavailable
from sayso.core.json.strict import parse_object
from sayso.core.people.end_users import acting_for
from sayso.core.people.principals import Principal
from sayso.core.runs.attachments import Attachment
from sayso.core.runs.chat import question_in_words
from sayso.core.runs.run import Run
from sayso.core.runs.stream import (
    CallEvent,
    EndEvent,
    RequestEvent,
    ResetEvent,
    StreamEvent,
    TextEvent,
)
from sayso.core.runs.transcript import Message
from sayso.core.wording.statements import CALL_LABELS, still_needs
from sayso.core.wording.values import in_words

Send = Callable[..., Awaitable[Message]]

_RECALLED = 30


def chat(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="The agent's name.")],
    id: Annotated[
        str | None,
        typer.Option(
            "--id",
            metavar="ID",
            help="The conversation to go on with: its id, or that of one of its runs. An unknown "
            "id begins a conversation.",
        ),
    ] = None,
    files: Files = None,
    context: Context = None,
    end_user: Annotated[
        str | None,
        typer.Option(metavar="ID", help="For a service with `end_users`: chat as this customer."),
    ] = None,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Hold a conversation with an agent, and decide its requests that wait for you.

    You can type at any time, even while the agent writes or a request waits for someone else. Files
    go with your first message. Ctrl-D leaves, and cancels nothing. It needs a terminal.
    """
    if not keyboard.is_there():
        raise ConfigError("There is no terminal to chat on. Use `sayso run`, with --continue.")
    session, id = Session(name, data_dir), id or f"chat_{uuid.uuid4().hex[:12]}"
    run_context = None if context is None else parse_object(context, "--context")
    whose = ["--end-user", shlex.quote(end_user)] if end_user else []
    resume = session.command("chat", shlex.quote(agent), "--id", id, *whose)

    async def talk(client: Client) -> None:
        me = acting_for(await client.me(), end_user, "--end-user")
        send = partial(client.send_message, id, agent=agent, context=run_context, end_user=end_user)
        await _Chat(client, me, id, send, session).run(files or (), resume)

    session.run(talk)


class _Chat:
    """Prints what happens above a line at which the person can always type."""

    def __init__(
        self, client: Client, me: Principal, id: str, send: Send, session: Session
    ) -> None:
        self._client, self._me, self._id, self._session = client, me, id, session
        self._send_message, self._terminal = send, keyboard.Terminal()
        self._printer = self._terminal.printer
        self._draft = Draft(self._printer, "Agent")
        self._line = keyboard.ChatLine(self._terminal, self._draft.lines)
        self._files: list[Attachment] = []
        self._runs: list[str] = []
        self._events: asyncio.Queue[StreamEvent] = asyncio.Queue()
        self._unfollowed: asyncio.Queue[str] = asyncio.Queue()
        self._printed: set[object] = set()
        """The steps and calls of the open run that were printed as history."""
        self._waiting: dict[str, int] = {}
        """The revision of each request that was prompted for, or said to wait."""

    async def run(self, paths: Sequence[Path], resume: str) -> None:
        end_user = self._me.end_user
        self._files = [await self._client.upload(path, end_user=end_user) for path in paths]
        self._printer.say(f"Conversation {self._id}. Ctrl-D leaves it.", "dim")
        with suppress(NotFound):
            await self._recall()
        following = asyncio.create_task(self._follow())
        try:
            while await self._turn(following):
                pass
        finally:
            following.cancel()
            await self._line.put_aside()
            self._printer.write(self._draft.take_all())
            if self._runs:
                self._printer.say("To go on with this conversation:")
                self._printer.write([f"  {resume}"])

    async def _recall(self) -> None:
        """Print the end of an earlier conversation, and follow its last run if that is open."""
        read = partial(self._client.conversation, self._id, end_user=self._me.end_user)
        run = await self._client.get_run((await read(limit=1)).items[0].run_id)
        # These are read before the messages, so a turn that ends in between is not lost.
        events = [] if run.ended else await self._client.run_events(run)
        self._printed = {e.data.get("step") for e in events if e.kind == "model.said"}
        self._printed |= {e.data.get("call_id") for e in events if "result" in e.data}
        page = await read(limit=_RECALLED)
        if page.next_cursor:
            self._printer.say(f"Earlier: {self._session.command('transcript', run.id)}", "dim")
        for message in reversed(page.items):
            if message.role != "tool":
                self._printer.write(message_lines(self._printer, message.but(calls=())))
        self._add_run(run.id, is_open=not run.ended)

    def _add_run(self, id: str, *, is_open: bool = True) -> None:
        if id not in self._runs:
            self._runs.append(id)
            if is_open:
                self._unfollowed.put_nowait(id)

    async def _follow(self) -> None:
        """Queue the events of each run in turn."""
        while id := await self._unfollowed.get():
            await through_outages(partial(self._queue_events, id))

    async def _queue_events(self, run_id: str) -> None:
        async for event in self._client.stream(run_id, end_user=self._me.end_user):
            self._events.put_nowait(event)

    async def _turn(self, following: asyncio.Task[None]) -> bool:
        """Deal with the next event or typed line. Return False once the person leaves."""
        typing, hearing = self._line.reading(), asyncio.create_task(self._events.get())
        try:
            await asyncio.wait([typing, hearing, following], return_when=asyncio.FIRST_COMPLETED)
        finally:
            hearing.cancel()
        if following.done():
            following.result()
        if typing.done():
            if (text := self._line.take()) is None:
                return False
            if text.strip():
                await self._send(text)
        if hearing.done() and not hearing.cancelled():
            await self._show(hearing.result())
        return True

    async def _send(self, text: str) -> None:
        self._printer.write(self._draft.take_all())
        id = f"msg_{uuid.uuid4().hex[:20]}"
        try:
            message = await through_outages(
                partial(self._send_message, text, id=id, files=self._files)
            )
        except SaysoError as error:
            if not self._runs and isinstance(error, Invalid | NotFound):
                raise  # The agent or the id is wrong, which typing cannot mend.
            self._printer.say(f"Not sent. {error}", "red")
            self._line.text = text
            return
        self._files = []
        self._printer.write(message_lines(self._printer, message.but(read=True)))
        self._add_run(message.run_id)

    async def _show(self, event: StreamEvent) -> None:
        draft, printer = self._draft, self._printer
        match event:
            case TextEvent(step=step) if step not in self._printed:
                lines = draft.take_all() if step != draft.step else []
                draft.add(event)
                await self._line.print_above(lines + draft.take_whole_lines())
            case ResetEvent():
                again = printer.field("", "The agent writes this again.", "yellow")
                await self._line.print_above(draft.take_all() + again)
            case CallEvent(id=id, status=status) if id not in self._printed:
                is_news = status not in ("waiting", "running", "asking") and status in CALL_LABELS
                words = f"{event.tool}: {CALL_LABELS[status].lower()}" if is_news else None
                await self._line.print_above(draft.take_all() + printer.field("Call", words, "dim"))
            case RequestEvent():
                await self._attend(event)
            case EndEvent(run=run):
                self._printed.clear()
                await self._line.print_above(draft.take_all() + self._ending(run))

    def _ending(self, run: Run) -> list[str]:
        if run.status != "completed":
            ended = self._printer.field("Run", run.status, "red")
            return ended + self._printer.quote("", run.error)
        result = None if run.result is None else in_words(run.output or "", between="\n")
        return self._printer.quote("Result", result)

    async def _attend(self, event: RequestEvent) -> None:
        """Prompt for a request that waits for this person, or else say how it stands."""
        request, printer = event.request, self._printer
        revision = request.revision if request else 1
        if not event.pending:
            if self._waiting.pop(event.id, None):
                status = request_cards.status(request) if request else "decided"
                await self._line.print_above(
                    self._draft.take_all() + printer.field("Request", status)
                )
            return
        is_held = request and all(rule.awaits_decider for rule in request.unmet)
        if is_held or self._waiting.get(event.id) == revision:
            return
        self._waiting[event.id] = revision
        await self._line.print_above(self._draft.take_all())
        is_awaited = request and request_cards.can(request, self._me).awaited
        if request and is_awaited and self._me.end_user and request.question and not request.form:
            await self._line.print_above(printer.quote("Agent", question_in_words(request)))
        elif request and is_awaited:
            await self._line.put_aside()
            # The prompt watches the request as the client reads it, and not as an end user would.
            with suppress(Unavailable):
                request = await self._client.get_request(request)
            if (
                request.pending
                and await Prompt(self._terminal, self._client, self._me, request).run()
            ):
                del self._waiting[event.id]
            printer.say()
        else:
            needs = still_needs(request) if request else "staff"
            await self._line.print_above(printer.field("Request", f"waits for {needs}", "yellow"))
