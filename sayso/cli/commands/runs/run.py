"""`sayso run`: start a run, follow its timeline, and prompt for its requests."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import zip_longest
from typing import Annotated

import typer

from sayso.cli.api_session import Session, Status, through_outages
from sayso.cli.options import As, Context, DevDir, Files, Json
from sayso.cli.terminal import keyboard, request_cards, run_cards
from sayso.cli.terminal.drafts import LiveWords
from sayso.cli.terminal.printing import Printer, Tone, print_json
from sayso.cli.terminal.prompt import Prompt
from sayso.client import Client
from sayso.core.errors import SaysoError, Unavailable
from sayso.core.json.strict import parse_object
from sayso.core.requests.state import Request
from sayso.core.runs.run import Run
from sayso.core.runs.stream import ResetEvent, TextEvent
from sayso.core.wording.statements import still_needs
from sayso.core.wording.text import visible

_POLL_SECONDS = 20
_STATUS = {"failed": Status.FAILED, "cancelled": Status.CANCELLED}


def run(
    agent: Annotated[
        str, typer.Argument(metavar="AGENT", help="The agent's name. Leave it out with --continue.")
    ],
    input: Annotated[
        str | None, typer.Argument(metavar="INPUT", help="What the agent is to do.")
    ] = None,
    files: Files = None,
    context: Context = None,
    continues: Annotated[
        str | None,
        typer.Option(
            "--continue",
            metavar="RUN",
            help="Follow up this run, which has ended, and go on from its conversation. A second "
            "follow-up of one run starts a separate branch.",
        ),
    ] = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Print the run's id, and do not follow it.")
    ] = False,
    id: Annotated[
        str | None,
        typer.Option(
            "--id",
            metavar="ID",
            help="The run's id. The same command again follows that run, and starts no other.",
        ),
    ] = None,
    as_json: Json = False,
    name: As = None,
    data_dir: DevDir = None,
) -> None:
    """Start a run and follow it, prompting for its requests as `sayso review` does.

    The timeline and the prompts go to standard error, and only the run's output to standard output.
    With --json, the run is printed in place of its output or id. A terminal also shows the agent's
    words as they are written. Ctrl-C leaves the run going, and an outage of the API is waited out.

    Without a terminal, the command names each request and waits while people decide elsewhere,
    which can take until the request's deadline.
    """
    if input is None and not continues:
        raise typer.BadParameter("give the agent's name, and then what it is to do.")
    named, task = (None, agent) if input is None else (agent, input)
    run_context = None if context is None else parse_object(context, "--context")
    session = Session(name, data_dir)

    async def start(client: Client) -> Run:
        try:
            started = await client.start_run(
                named, task, id=id, context=run_context, continues=continues, files=files or ()
            )
        except Unavailable as error:
            raise Unavailable(
                f"{str(error).rstrip('.')}. To try again, and be sure of one run only, "
                f"add: --id {error.extra['id']}"
            ) from None
        if continues:
            await _note_if_branched(client, continues, started.id)
        return started if detach else await _Follower(session, client, started.id).follow()

    last = session.run(start)
    if as_json:
        print_json(last)
    elif detach:
        typer.echo(last.id)
    elif last.output is not None:
        typer.echo(visible(last.output))
    raise typer.Exit(Status.DONE if detach else _STATUS.get(last.status, Status.DONE))


async def _note_if_branched(client: Client, earlier: str, id: str) -> None:
    with suppress(Unavailable):  # The run has started, so an outage must not hide its id.
        follow_ups = [e for e in await client.run_events(earlier) if e.kind == "run.continued"]
        if follow_ups and follow_ups[0].data.get("follow_up_id") != id:
            note = f"{earlier} had been followed up already, so this starts a separate branch."
            Printer(err=True).say(note, "yellow")


class _Follower:
    """Prints a run's timeline as it grows, and prompts for the requests that wait for this user."""

    def __init__(self, session: Session, client: Client, id: str) -> None:
        self._session, self._client, self._id = session, client, id
        self._printer = Printer(err=True)
        self._terminal = keyboard.Terminal() if keyboard.is_there() else None
        self._words = LiveWords(self._printer)
        self._after = 0
        self._prompted: set[tuple[str, int]] = set()
        self._announced: set[tuple[str, int]] = set()

    async def follow(self) -> Run:
        self._printer.say(f"Run {self._id}", "bold")
        try:
            async with self._streaming():
                while not (run := await through_outages(self._step, self._warn)).ended:
                    pass
        except asyncio.CancelledError:
            self._printer.say("\nThe run goes on without this terminal. To look at it, or end it:")
            commands = (self._session.command(verb, self._id) for verb in ("show", "cancel"))
            self._printer.write(f"  {command}" for command in commands)
            raise
        return run

    @asynccontextmanager
    async def _streaming(self) -> AsyncIterator[None]:
        """Show the agent's words as they come, if this is the foreground of a capable terminal."""

        async def show() -> None:
            # The timeline reports any fault, and has the words in the end.
            with suppress(SaysoError):
                async for event in self._client.stream(self._id):
                    if isinstance(event, TextEvent | ResetEvent):
                        self._words.take(event)

        can_redraw = self._terminal and os.environ.get("TERM") != "dumb"
        showing = asyncio.create_task(show()) if can_redraw else None
        try:
            yield
        finally:
            self._words.close()
            if showing:
                showing.cancel()

    def _warn(self, text: str, tone: Tone) -> None:
        with self._words.hidden():
            self._printer.say(text, tone)

    async def _step(self) -> Run:
        # The timeline is read last, so that a request's events are printed before its prompt.
        run, pending = await self._client.get_run(self._id), []
        if not run.ended:
            page = await self._client.list_requests(status="pending", run_id=self._id, limit=500)
            pending = sorted(page.items, key=lambda request: request.created_at)
        before = self._after
        await self._print_events()
        # A new event may be later than the reads above, so read again before waiting.
        if not (run.ended or await self._attend(pending) or self._after > before):
            await self._client.run_events(self._id, after=self._after, wait=_POLL_SECONDS)
        return run

    async def _print_events(self) -> None:
        events = await self._client.run_events(self._id, after=self._after)
        for event, following in zip_longest(events, events[1:]):
            self._after = event.id
            # The model's last words are the run's output, which is printed whole at the end.
            is_output = following is None or following.kind == "run.completed"
            if not (event.kind == "model.said" and is_output):
                with self._words.hidden():
                    if event.kind == "model.said" and "step" in event.data:
                        self._words.drop(event.data["step"])
                    self._printer.write(run_cards.event_lines(self._printer, event))

    async def _attend(self, pending: list[Request]) -> bool:
        """Prompt for pending requests, or name them. Return whether there was a prompt."""
        if not pending:
            return False
        me = await self._client.me()
        for request in pending:
            key = request.id, request.revision
            if key in self._prompted or all(rule.awaits_decider for rule in request.unmet):
                continue
            if self._terminal and request_cards.can(request, me).awaited:
                self._prompted.add(key)
                with self._words.hidden():
                    await Prompt(self._terminal, self._client, me, request).run()
                    self._printer.say()
                return True
            if key not in self._announced:
                self._announced.add(key)
                why = (
                    "There is no terminal to prompt on. "
                    if request_cards.can(request, me).awaited
                    else ""
                )
                with self._words.hidden():
                    self._printer.say(f"{why}Waiting for {still_needs(request)}:", "yellow")
                    self._printer.write([f"  {self._session.command('show', request.id)}"])
        return False
