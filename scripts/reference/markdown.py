"""Writing Markdown. Each function returns one block or one piece of a line."""

import re
from collections.abc import Iterable, Sequence

from sayso.core.wording.text import listed

_CODE_SPAN = re.compile(r"(`[^`]*`)")
# Options, environment variables and Sayso's file names, which help texts write without backticks.
_BARE_CODE = re.compile(r"(?<![\w-])--[a-z][a-z-]*|\b[A-Z]+(?:_[A-Z]+)+\b|\bsayso\.yaml|\B\.sayso")


def document(title: str, purpose: str, source: str, blocks: Iterable[str]) -> str:
    """Join a page's blocks, under a note that the page is generated from `source`."""
    note = f"> `make reference` generates this page from {source}. Edit those, not this page."
    return "\n\n".join(filter(None, [f"# {title}", note, purpose, *blocks])) + "\n"


def prose(text: str) -> str:
    """Turn a docstring or a help text into Markdown, with each paragraph or item on one line."""
    pieces = _CODE_SPAN.split(re.sub(r"(?<!\n)\n(?!\n|- ) *", " ", text.strip()))
    for index in range(0, len(pieces), 2):
        escaped = re.sub(r"[*<$]", r"\\\g<0>", pieces[index])
        pieces[index] = _BARE_CODE.sub(r"`\g<0>`", escaped)
    return "".join(pieces)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Make a table without the columns that are empty in every row, or "" if there is no row."""
    rows = list(rows)
    kept = [column for column in range(len(head)) if any(row[column] for row in rows)]

    def line(cells: Sequence[str]) -> str:
        texts = (" ".join(cells[column].split()).replace("|", r"\|") for column in kept)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(head), "|---" * len(kept) + "|", *map(line, rows)]) if rows else ""


def code(value: object) -> str:
    return f"`{value}`"


def either(options: Iterable[str]) -> str:
    """Write "a, b or c", naming each option once."""
    return listed(dict.fromkeys(options))


def bounds(least: float | None, most: float | None) -> str:
    """Write a number's range, or "" if it has none."""
    if least is not None and most is not None:
        return f"{least:,.0f} to {most:,.0f}"
    if most is not None:
        return f"at most {most:,.0f}"
    return "" if least is None else f"at least {least:,.0f}"


def link(label: str, heading: str, page: str = "") -> str:
    """Link to a heading, by the anchor that GitHub gives it."""
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[{label}]({page}#{anchor})"
