"""Laying text out for a terminal or a pipe. Nothing is read as markup, and no id is cut."""

import os
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Any, Literal

import typer
from rich.cells import cell_len, chop_cells

from sayso.core.base import jsonable
from sayso.core.json.exact import write_json
from sayso.core.wording.invisible_characters import JOINER, NON_JOINER
from sayso.core.wording.text import visible

Tone = Literal["bold", "dim", "green", "yellow", "red"]

_LABEL = 12
_NARROWEST = 20
_SHORTEST_SUMMARY = 36


class Printer:
    """Standard output, or standard error. Lines are wrapped and coloured only on a terminal."""

    def __init__(self, *, err: bool = False) -> None:
        self._stream = sys.stderr if err else sys.stdout

    @property
    def size(self) -> os.terminal_size | None:
        if not self._stream.isatty():
            return None
        size = os.get_terminal_size(self._stream.fileno())
        return size if size.columns else os.terminal_size((80, 24))

    def write(self, lines: Iterable[str]) -> None:
        """Print lines that the methods below have made."""
        typer.echo("".join(f"{line}\n" for line in lines), self._stream, nl=False)

    def replace(self, count: int, lines: Sequence[str]) -> None:
        """Print lines in place of the last `count` lines on a terminal."""
        if count or lines:
            back = f"\r\x1b[{count}A" if count else ""
            drawn = "".join(f"\x1b[2K{line}\n" for line in lines)
            typer.echo(f"{back}{drawn}\x1b[J", self._stream, nl=False)

    def say(self, text: str = "", tone: Tone | None = None) -> None:
        self.write(self.text(text, tone))

    def text(self, text: str, tone: Tone | None = None, lead: str = "") -> list[str]:
        """Wrap prose between words. `lead` starts the first line, and the rest are indented."""
        room = self._room(len(lead))
        lines = [part for line in _safe_lines(text) for part in _between_words(line, room)]
        leads = [self.paint(lead, "dim"), *[" " * len(lead)] * (len(lines) - 1)]
        return [start + self.paint(line, tone) for start, line in zip(leads, lines, strict=True)]

    def field(self, label: str, text: str | None, tone: Tone | None = None) -> list[str]:
        """Lay out a label with its text beside it, or nothing if there is no text."""
        return self.text(text, tone, f"  {label}".ljust(_LABEL)) if text else []

    def quote(
        self, label: str, text: str | None, tone: Tone | None = None, *, exact: bool = False
    ) -> list[str]:
        """Put an agent's or tool's words behind a bar, so that they cannot pass for Sayso's.

        With `exact`, every space is kept, and a dotted bar marks a line that was only wrapped.
        """
        lines, room = [], self._room(_LABEL + 2)
        for line in _safe_lines(text) if text else ():
            parts = chop(line, room) if exact and room else _between_words(line, room)
            for index, part in enumerate(parts or [""]):
                lead = f"  {label}".ljust(_LABEL) + ("┆ " if exact and index else "│ ")
                lines.append(self.paint(lead, "dim") + self.paint(part, tone))
                label = ""
        return lines

    def table(self, head: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
        """Lay out a table. Only the last column is cut, or moved to a line of its own."""
        cells = [[" ".join(visible(cell).split()) for cell in row] for row in (head, *rows)]
        *widths, longest = (max(map(width, column)) for column in zip(*cells, strict=True))
        room = self.size and self.size.columns - sum(widths) - 2 * len(widths)
        lines = []
        for index, (*fixed, last) in enumerate(cells):
            line = "".join(map(_pad, fixed, (column + 2 for column in widths)))
            if room is None or room >= min(longest, _SHORTEST_SUMMARY):
                parts = [line + _cut(last, room)]
            else:
                parts = [line, f"  {_cut(last, self._room(2))}"]
            lines += [self.paint(part.rstrip(), None if index else "bold") for part in parts]
        return lines

    def paint(self, text: str, tone: Tone | None) -> str:
        if not (text and tone and self._stream.isatty()) or os.environ.get("NO_COLOR"):
            return text
        if tone in ("bold", "dim"):
            return typer.style(text, bold=tone == "bold" or None, dim=tone == "dim" or None)
        return typer.style(text, fg=tone)

    def _room(self, indent: int) -> int | None:
        size = self.size
        return max(size.columns - indent, _NARROWEST) if size else None


def print_json(value: Any) -> None:
    """Print JSON in ASCII, which is exact for a program and harmless on a terminal."""
    typer.echo(write_json(jsonable(value), indent=2))


def say(*lines: str) -> None:
    """Print lines as they are, with no wrapping or colour."""
    for line in lines:
        typer.echo(visible(line))


def moment(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def _safe_lines(text: str) -> list[str]:
    return visible(text).expandtabs(4).split("\n")


def _between_words(line: str, room: int | None) -> list[str]:
    if room is None or width(line) <= room:
        return [line]
    lines: list[str] = []
    for word in line.split(" "):
        if lines and width(lines[-1]) + 1 + width(word) <= room:
            lines[-1] += f" {word}"
        else:
            lines += chop(word, room) or [""]
    return lines


def _cut(text: str, room: int | None) -> str:
    return text if room is None or width(text) <= room else chop(text, room - 1)[0] + "…"


def _pad(text: str, room: int) -> str:
    return text + " " * (room - width(text))


def width(text: str) -> int:
    """Measure text in a terminal's cells."""
    return cell_len(_unjoined(text))


def chop(text: str, room: int) -> list[str]:
    """Cut text into pieces that are at most `room` cells wide."""
    ends = accumulate(map(len, chop_cells(_unjoined(text), room)), initial=0)
    return [text[start:end] for start, end in pairwise(ends)]


def _unjoined(text: str) -> str:
    # Rich measures the character after a zero-width joiner as having no width, but a terminal may
    # draw it. The line would then overflow and continue at the left margin, outside the quote bar,
    # where an agent's words could pass for Sayso's.
    return text.replace(JOINER, NON_JOINER)
