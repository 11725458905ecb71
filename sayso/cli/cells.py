"""Measuring and cutting text in a terminal's cells."""

from itertools import accumulate, pairwise

from rich.cells import cell_len, chop_cells

from sayso.core.hidden import JOINER, NON_JOINER


def width(text: str) -> int:
    return cell_len(_unjoined(text))


def chop(text: str, room: int) -> list[str]:
    """Cut text into pieces that are at most `room` cells wide."""
    ends = accumulate(map(len, chop_cells(_unjoined(text), room)), initial=0)
    return [text[start:end] for start, end in pairwise(ends)]


def _unjoined(text: str) -> str:
    # Rich gives whatever follows a joiner no width, but a terminal may draw it. A line that ran
    # over the edge would go on at the margin, where an agent's words could pass for Sayso's.
    return text.replace(JOINER, NON_JOINER)
