"""The interactive prompt that shows one request and takes a decision on it."""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from sayso.cli.terminal import arguments, reports, request_cards
from sayso.cli.terminal.form import FormDialogue
from sayso.cli.terminal.keyboard import Terminal
from sayso.client import Client, Decided
from sayso.core.arguments.changes import changes
from sayso.core.base import JsonObject
from sayso.core.errors import Conflict, Fault, Forbidden, Invalid, TooLarge, Unavailable
from sayso.core.ids import same_json
from sayso.core.people.principals import Principal
from sayso.core.requests.decisions import GrantTerms
from sayso.core.requests.state import Request
from sayso.core.wording import statements
from sayso.core.wording.differences import described
from sayso.core.wording.text import listed

# The length of each long poll. It returns early only if the request is settled, so edits and votes
# appear up to this much later.
_POLL_SECONDS = 0.5
_IN_RUN, _IN_SESSION = "for the rest of this run", "in this session, for 24 hours"
_GRANTS = {
    _IN_RUN: {"scope": "run"},
    _IN_SESSION: {"scope": "run"},
    "in any run, for 1 hour": {"scope": "agent", "for": "1h"},
    "in any run, for 24 hours": {"scope": "agent", "for": "24h"},
}

# Each way of deciding returns False if the person backs out of it.
Action = Callable[[], Awaitable[bool]]


class _Overtaken(Exception):
    """The request was settled or changed while the person was looking at it."""


class Prompt:
    def __init__(self, terminal: Terminal, client: Client, me: Principal, request: Request) -> None:
        self._terminal, self._printer = terminal, terminal.printer
        self._client, self._me, self._request = client, me, request
        self._form: FormDialogue | None = None
        self._note = ""
        self._has_settled = False

    async def run(self) -> bool:
        """Ask until the person decides or skips, or someone else changes the request.

        Return whether the person's own decision settled the request.
        """
        await self._find_guesses()
        card, size = request_cards.request_card(self._printer, self._request), self._printer.size
        self._printer.write(["", *card, ""])
        if size and len(card) + 4 > size.lines:
            self._printer.say(
                f"This is {len(card)} lines long. Scroll up to read it all.", "yellow"
            )
        if others := request_cards.can(self._request, self._me).stands_for:
            self._printer.say(f"You decide for {listed(others, 'and')}.", "yellow")
        await self._terminal.forget_keys()
        try:
            while not await self._choose():
                pass
        except _Overtaken as news:
            self._printer.say(str(news), "yellow")
        return self._has_settled

    async def _find_guesses(self) -> None:
        """Read a request with masks again, because a list leaves out its `guesses`."""
        if self._request.has_masks and self._request.guesses is None:
            with suppress(Unavailable):
                now = await self._client.get_request(self._request.id)
                if now.revision == self._request.revision:
                    self._request = self._request.but(guesses=now.guesses)

    async def _choose(self) -> bool:
        actions = self._actions()
        menu = [f"[{key}] {words}" for key, (words, _) in actions.items() if words]
        if (count := len(self._request.choices or ())) and not self._request.multiple:
            menu.insert(0, f"[1{f'-{count}' * (count > 1)}] reply with that choice")
        self._printer.say("  ".join(menu), "bold")
        typed = await self._read(
            lambda: f"({request_cards.time_left(self._request)} left) Your choice: "
        )
        key = (typed or "").strip().lower()
        if key not in actions:
            self._printer.say("Nothing was decided. Type one of these, then Enter:", "dim")
            return False
        return await actions[key][1]()

    def _actions(self) -> dict[str, tuple[str, Action]]:
        actions: dict[str, tuple[str, Action]] = {}
        if self._request.kind == "approval":
            approve = partial(self._client.approve, self._request)
            actions["y"] = "allow once", partial(self._send, approve)
            if request_cards.can(self._request, self._me).grant:
                actions["a"] = "allow always", self._grant
            actions |= {"n": ("reject", self._reject), "e": ("edit", self._edit)}
        elif self._request.form or self._request.multiple:
            fill = ("fill in the form", self._fill) if self._request.form else ("pick", self._pick)
            actions = {"r": fill, "n": ("decline", self._reject)}
        else:
            for number, choice in enumerate(self._request.choices or (), 1):
                reply = partial(self._client.reply, self._request, choice)
                actions[str(number)] = "", partial(self._send, reply)
            if not actions:
                actions["r"] = "reply", self._reply
            actions["n"] = "decline", self._reject
        if self._request.guesses:
            actions["v"] = "reveal", self._reveal
        if self._me.end_user:
            actions = {key: action for key, action in actions.items() if key not in ("a", "e")}
        else:
            actions["p"] = "note", self._take_note
        return actions | {"s": ("skip", self._skip)}

    async def _reveal(self) -> bool:
        try:
            revealed = await self._client.reveal(self._request)
        except (Conflict, Forbidden) as error:
            raise _Overtaken(str(error)) from None
        except (Invalid, Unavailable) as error:
            self._printer.say(str(error), "red")
        else:
            self._printer.write(request_cards.revealed_lines(self._printer, revealed))
            self._printer.say("The timeline records that you revealed this.", "dim")
        return False

    async def _take_note(self) -> bool:
        self._printer.say("Only approvers and admins read this, with your decision.", "dim")
        typed = await self._read("Private note: ", self._note)
        self._note = self._note if typed is None else typed.strip()
        return False

    async def _skip(self) -> bool:
        self._printer.say(f"Skipped. {self._request.id} still waits.", "dim")
        return True

    async def _reject(self) -> bool:
        is_public = self._request.end_user and not self._me.end_user
        repeats = ", and may repeat it to the customer" if is_public else ""
        self._printer.say(f"The agent is told your reason{repeats}. Esc goes back.", "dim")
        reject = partial(self._client.reject, self._request)
        return await self._write(
            "Reason: ", lambda text: self._send(partial(reject, reason=text.strip() or None))
        )

    async def _reply(self) -> bool:
        self._printer.say("Enter sends your answer. Esc goes back.", "dim")
        return await self._write(
            "Answer: ", lambda text: self._send(partial(self._client.reply, self._request, text))
        )

    async def _pick(self) -> bool:
        choices = {str(n): choice for n, choice in enumerate(self._request.choices or (), 1)}

        async def send(text: str) -> bool:
            numbers = text.replace(",", " ").split()
            if not numbers or not choices.keys() >= set(numbers):
                raise Invalid(f"Type one or more numbers from 1 to {len(choices)}, such as 1 2.")
            value = [choices[number] for number in numbers]
            return await self._send(partial(self._client.reply, self._request, value=value))

        self._printer.say(
            "Type the numbers of your choices. Enter sends them. Esc goes back.", "dim"
        )
        return await self._write("Numbers: ", send)

    async def _fill(self) -> bool:
        assert self._request.form
        self._printer.say("Enter goes to the next field. Esc goes back.", "dim")
        form = self._form = self._form or FormDialogue(
            self._printer, self._read, self._request.form
        )
        refused: list[Fault] = []
        while (value := await form.fill(refused)) is not None:
            text, refused = "\n".join(arguments.readable(value)), []
            self._printer.write(self._printer.quote("Answer", text, exact=True))
            await self._terminal.forget_keys()  # A paste must not answer the next question.
            try:
                if await self._agrees("Send it? (y, or Enter to go through it again) "):
                    return await self._send(partial(self._client.reply, self._request, value=value))
            except Invalid as error:
                self._printer.say(str(error), "red")
                refused = [Fault("invalid", **each) for each in error.extra.get("errors", ())]
        return False

    async def _grant(self) -> bool:
        request, rules = self._request, request_cards.can(self._request, self._me).grant
        tool = request_cards.tool_of(request)
        self._printer.say(
            f"Allow this call, and let {request.agent} call {tool} with any arguments, without "
            f"asking under the rule{'s' * (len(rules) > 1)} {', '.join(rules)}. "
            "Other rules still apply."
        )
        has = {_IN_RUN: request.run_id, _IN_SESSION: request.session}
        offered = [words for words in _GRANTS if has.get(words, True)]
        options = {str(number): words for number, words in enumerate(offered, 1)}
        self._printer.write(f"  [{number}] {words}" for number, words in options.items())
        typed = (await self._read("How long (Enter goes back): ") or "").strip()
        if typed not in options:
            return False
        grant = GrantTerms.model_validate(_GRANTS[options[typed]])
        return await self._send(partial(self._client.approve, request, grant=grant), grants=True)

    async def _edit(self) -> bool:
        self._printer.say("Edit the JSON. Enter shows your change first. Esc goes back.", "dim")
        return await self._write(
            "", self._confirm_edit, arguments.editable(self._request.arguments or {})
        )

    async def _confirm_edit(self, text: str) -> bool:
        edited = arguments.parse(text)
        original: JsonObject = self._request.arguments or {}
        if same_json(original, edited):
            raise Invalid("Nothing has changed. To allow it as it is, go back with Esc.")
        found = described(changes(original, edited), edited)
        self._printer.write(request_cards.difference_lines(self._printer, "Change", found))
        # A paste with further lines must not answer the next question.
        await self._terminal.forget_keys()
        if not await self._agrees("Allow it with this change? (y, or Enter to edit more) "):
            return False
        return await self._send(partial(self._client.approve, self._request, arguments=edited))

    async def _write(
        self, prompt: str, use: Callable[[str], Awaitable[bool]], text: str = ""
    ) -> bool:
        """Prompt until `use` accepts the text. After a refusal, the text is there to be edited."""
        while (typed := await self._read(prompt, text)) is not None:
            text = typed
            try:
                if await use(text):
                    return True
            except (Invalid, TooLarge) as error:
                self._printer.say(str(error), "red")
        return False

    async def _agrees(self, question: str) -> bool:
        return (await self._read(question) or "").strip().lower() in ("y", "yes")

    async def _send(self, send: Callable[..., Awaitable[Decided]], *, grants: bool = False) -> bool:
        decision_id = f"dec_{uuid.uuid4().hex}"
        while True:
            try:
                decided = await send(
                    decision_id=decision_id, note=self._note or None, end_user=self._me.end_user
                )
            except (Conflict, Forbidden) as error:
                raise _Overtaken(str(statements.of_refusal(error, self._me.name))) from None
            except Unavailable as error:
                self._printer.say(str(statements.of_refusal(error)), "red")
                if await self._agrees("Send it again? (y, or Enter to go back) "):
                    continue
                return False
            self._has_settled = not decided.request.pending
            giver, whose = self._me.name if grants else None, self._me.end_user
            await reports.report(self._printer, self._client, decided, decision_id, giver, whose)
            return True

    async def _read(self, prompt: str | Callable[[], str], text: str = "") -> str | None:
        """Read a line, or raise `_Overtaken` if the request is settled or revised meanwhile."""
        typing = asyncio.create_task(self._terminal.read(prompt, text))
        watching = asyncio.create_task(self._watch())
        try:
            await asyncio.wait([typing, watching], return_when=asyncio.FIRST_COMPLETED)
            if watching.done():
                raise _Overtaken(watching.result())
            return typing.result()
        finally:
            typing.cancel()
            watching.cancel()
            # The terminal must be back in its usual mode before anything else is printed.
            await asyncio.gather(typing, watching, return_exceptions=True)

    async def _watch(self) -> str:
        """Show votes and deciders' opinions as they come. Returns the news that ends the prompt."""
        while True:
            seen = self._request
            try:
                now = await self._client.get_request(seen.id, wait=_POLL_SECONDS)
            except Unavailable:
                await asyncio.sleep(_POLL_SECONDS)
                continue
            if not now.pending:
                call = statements.of_call(await reports.with_its_call(self._client, now))
                return f"Meanwhile, {now.id} is {request_cards.status(now)}" + (
                    f"\n{call}" if call else ""
                )
            if now.revision != seen.revision:
                cause = f": {now.revisions[-1].headline}" if now.revisions else ""
                return f"Meanwhile, {now.id} has changed{cause}."
            self._request = now
            if news := request_cards.news(self._printer, seen, now):
                await self._terminal.interject(news)
