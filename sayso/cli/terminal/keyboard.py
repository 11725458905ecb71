"""Reading a line from the person at the terminal, in a way that can be cancelled."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Iterable

from prompt_toolkit import PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.application.current import set_app
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output

from sayso.cli.terminal.printing import Printer
from sayso.core.errors import ConfigError

_QUIET_SECONDS = 0.3


def is_there() -> bool:
    """Tell whether this process is in the foreground of a terminal, and so can prompt."""
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
        return False
    try:
        # A background job that touched the terminal would be suspended, with all that it serves.
        return os.name != "posix" or os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:  # It is not the controlling terminal, so job control does not apply.
        return True


def require() -> None:
    """Raise `ConfigError` unless there is a terminal to prompt on."""
    if not is_there():
        raise ConfigError(
            "There is no terminal to prompt on. Use `sayso requests`, and then `sayso approve`, "
            "`sayso reject` or `sayso reply`."
        )


class Terminal:
    """Prompts on standard input and standard error, so that standard output can be piped."""

    def __init__(self) -> None:
        require()
        self.printer = Printer(err=True)
        self._input = create_input(sys.stdin)
        self._output = create_output(sys.stderr)
        if isinstance(self._output, Vt100_Output):
            # Asking for the cursor's position would stall on a terminal that never answers.
            self._output.enable_cpr = False

    async def forget_keys(self) -> None:
        """Discard keys until the typing pauses, so that earlier keys cannot answer a new prompt."""
        clear_typeahead(self._input)
        with self._input.raw_mode():
            while True:
                await asyncio.sleep(_QUIET_SECONDS)
                keys = self._input.read_keys() + self._input.flush_keys()
                if any(key.data == "\x03" for key in keys):
                    signal.raise_signal(signal.SIGINT)
                if not keys:
                    return

    async def read(self, prompt: str | Callable[[], str], text: str = "") -> str | None:
        """Read a line that starts out as `text`, or return None on Esc or Ctrl-D."""
        return await _read(self.session(prompt, "escape"), text)

    def session(self, prompt: AnyFormattedText, *back_keys: str) -> PromptSession[str | None]:
        """Make a prompt that gives None on one of `back_keys`, or on Ctrl-D in an empty line."""
        keys = KeyBindings()

        @keys.add("c-d", filter=Condition(lambda: not session.default_buffer.text))
        def back(event: KeyPressEvent) -> None:
            event.app.exit(result=None)

        @keys.add("c-c")
        def interrupt(event: KeyPressEvent) -> None:
            # In raw mode Ctrl-C sends no signal. Raise it, so that the command's own handler runs.
            signal.raise_signal(signal.SIGINT)

        for key in back_keys:
            keys.add(key)(back)
        session = PromptSession[str | None](
            prompt, key_bindings=keys, refresh_interval=1, input=self._input, output=self._output
        )
        # How long Esc waits to see whether it begins an arrow or an Alt key.
        session.app.ttimeoutlen = session.app.timeoutlen = 0.1
        return session

    async def interject(self, lines: Iterable[str]) -> None:
        """Print above the line that is being typed."""
        async with in_terminal():
            self.printer.write(lines)


class ChatLine:
    """A line that stays open for typing while other output comes. `above` is redrawn over it."""

    def __init__(self, terminal: Terminal, above: Callable[[], list[str]]) -> None:
        self._terminal = terminal
        self._session = terminal.session(lambda: ANSI("\n".join([*above(), "> "])))
        self._session.app.erase_when_done = True
        self._reading: asyncio.Task[str | None] | None = None
        self.text = ""
        """What the line starts out as when it next opens."""

    def reading(self) -> asyncio.Task[str | None]:
        """Open the line unless it is open. The task ends when the person sends it or leaves."""
        self._reading = self._reading or asyncio.create_task(_read(self._session, self.text))
        return self._reading

    def take(self) -> str | None:
        """Return what was sent, once `reading` is done."""
        done, self._reading, self.text = self.reading(), None, ""
        return done.result()

    async def put_aside(self) -> None:
        """Close the line, and keep what has been typed in it."""
        if reading := self._reading:
            self._reading, self.text = None, self._session.default_buffer.text
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)

    async def print_above(self, lines: list[str]) -> None:
        if lines:
            with set_app(self._session.app):
                await self._terminal.interject(lines)
        self._session.app.invalidate()


async def _read(session: PromptSession[str | None], text: str) -> str | None:
    try:
        return await session.prompt_async(
            default=text, handle_sigint=False, set_exception_handler=False
        )
    except EOFError:
        raise ConfigError("The terminal has closed. Nothing more was decided.") from None
