"""Showing a model's words in a terminal while they are being written."""

from collections.abc import Iterator
from contextlib import contextmanager

from sayso.cli.terminal.printing import Printer
from sayso.core.runs.stream import ResetEvent, TextEvent

_SPARE_LINES = 3


class Draft:
    """The words so far of one turn, behind the bar that keeps them from passing for Sayso's."""

    def __init__(self, printer: Printer, label: str) -> None:
        self._printer, self._label = printer, label
        self._text, self._taken = "", 0
        self._has_begun = False
        self.step: int | None = None

    def add(self, event: TextEvent) -> None:
        self.step, self._text = event.step, self._text + event.text

    def lines(self) -> list[str]:
        """Lay out the words that have not been taken."""
        label = "" if self._has_begun else self._label
        # The newline keeps an empty last line, for which `quote` would return nothing.
        laid_out = self._printer.quote(label, f"{self._text}\n")[:-1]
        return [] if self.step is None else laid_out[self._taken :]

    def take_whole_lines(self) -> list[str]:
        """Return the lines that further words cannot change, and leave only the last."""
        whole = self.lines()[:-1]
        if "\n" in self._text:  # Earlier paragraphs need never be laid out again.
            self._text, self._has_begun, self._taken = self._text.rpartition("\n")[2], True, 0
            self._taken = len(self.lines()) - 1
        else:
            self._taken += len(whole)
        return whole

    def take_all(self) -> list[str]:
        """Return the remaining lines, and be ready for another turn."""
        rest = self.lines() if self._text else []
        self._text, self._taken, self._has_begun, self.step = "", 0, False, None
        return rest


class LiveWords:
    """The newest turn's words, redrawn below other output. They leave nothing behind."""

    def __init__(self, printer: Printer) -> None:
        self._printer, self._draft = printer, Draft(printer, "Agent")
        self._lines: list[str] = []
        self._drawn, self._hidden, self._first_step = 0, 0, 0

    def take(self, event: TextEvent | ResetEvent) -> None:
        if event.step < self._first_step:
            return
        if isinstance(event, ResetEvent) or event.step != self._draft.step:
            self._forget()
        if isinstance(event, TextEvent):
            self._draft.add(event)
            self._lines += self._draft.take_whole_lines()
        self._redraw()

    def drop(self, step: int) -> None:
        """Stop showing the turns up to `step`, whose words are printed for good elsewhere."""
        self._first_step = step + 1
        if self._draft.step is not None and self._draft.step <= step:
            self._forget()
            self._redraw()

    def close(self) -> None:
        self._hidden += 1
        self._redraw()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the words off the screen while something else is printed or typed."""
        self.close()
        try:
            yield
        finally:
            self._hidden -= 1
            self._redraw()

    def _forget(self) -> None:
        self._draft.take_all()
        self._lines = []

    def _redraw(self) -> None:
        size = self._printer.size
        # The cursor cannot go back to lines that have scrolled off, so show only the last ones.
        room = max(size.lines - _SPARE_LINES, 1) if size else 0
        is_shown = room and not self._hidden
        lines = [*self._lines[-room:], *self._draft.lines()][-room:] if is_shown else []
        self._printer.replace(self._drawn, lines)
        self._drawn = len(lines)
