"""Choosing what to set aside, what to summarise and what to cut, so that a prompt fits."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from sayso.activities.compaction.preface import list_of_calls, with_words
from sayso.activities.compaction.sizes import CHARS_PER_TOKEN, largest, tokens_of, within
from sayso.activities.compaction.summaries import Summariser
from sayso.activities.compaction.view import View
from sayso.agents.models.failures import ContextFull, ModelFailure, UnusableReply
from sayso.agents.models.files import file_count
from sayso.core.masking.masks import scrub
from sayso.core.runs.compaction import Compaction, PastCall
from sayso.core.wording.text import shorten

# These are shares of the room. A compaction aims to leave `_TARGET` in use, so that many turns pass
# before the next one.
_TARGET = 0.6
_RECENT = 0.2
_NOT_WORTH_A_SUMMARY = 0.3
_LONGEST_REPLY = 0.4
_EARLIEST, _LATEST, _CALLS, _SUMMARY = 0.13, 0.04, 0.1, 0.1
# The preface stops growing with the room here, since few models write a longer summary well.
_MOST_ROOM_FOR_PREFACE = 40_000
_FEWEST_OLD_CHARS = 200
_FEWEST_CHARS = 40
_MOST_SUMMARIES = 12
_SMALLEST_SUMMARISER = 500
_MOST_CALLS = 300


@dataclass(frozen=True)
class Shortener:
    summariser: Summariser
    past_calls: Callable[[int, int], Awaitable[tuple[list[PastCall], dict[str, int]]]]
    """Takes how many turns are shown, and the most calls to list."""
    secrets: Sequence[str]
    can_wait: bool
    """Whether an outage of the summariser fails the turn, which is then retried."""

    async def fit(self, view: View, room: float, whole_room: float) -> View:
        """Shorten a view to `room` tokens. `whole_room` is the room without the agent's tools."""
        view = await asyncio.to_thread(_with_old_set_aside, view, room)
        if (hidden := await asyncio.to_thread(_turns_to_leave_out, view, room)) is not None:
            scale = min(room, _MOST_ROOM_FOR_PREFACE)
            view = await self._leave_out(view, hidden, scale)
            view = await self._summarise(view, whole_room, scale * _SUMMARY)
            view = await asyncio.to_thread(_with_old_set_aside, view, room)
        return await asyncio.to_thread(_cut_to_fit, view, room)

    async def _leave_out(self, view: View, hidden: int, scale: float) -> View:
        how = _how(view)
        leaving = view.stored[2 * how.hidden : 2 * hidden]
        how = with_words(how, leaving, scale * _EARLIEST, scale * _LATEST)
        most = min(int(scale * _CALLS / 4) + 1, _MOST_CALLS)
        calls, totals = await self.past_calls(view.turns - hidden, most)
        listed = list_of_calls(calls, totals, scale * _CALLS)
        return View(view.stored, how.but(hidden=hidden, calls=listed))

    async def _summarise(self, view: View, room: float, tokens: float) -> View:
        """Bring the hidden turns into the summary. Any that are left wait for the next one."""
        how, stored, room = _how(view).but(fault=None), view.stored, room - tokens
        for _ in range(_MOST_SUMMARIES):
            if not how.hidden:
                break
            try:
                waiting = stored[: 2 * how.hidden + 1]
                summary, count = await self.summariser.extend(how.summary, waiting, room, tokens)
            except ModelFailure as error:
                if error.retryable and self.can_wait and not isinstance(error, UnusableReply):
                    raise
                if error.usage:
                    await self.summariser.charge(error.usage)
                how = how.but(fault=shorten(scrub(str(error), self.secrets), 300))
                if isinstance(error, ContextFull) and (room := room / 2) >= _SMALLEST_SUMMARISER:
                    continue
                break
            stored = stored[2 * count :]
            how = how.but(summary=summary, summarised=how.summarised + count, fault=None)
            how = how.but(turns=how.turns - count, hidden=how.hidden - count)
        return View(stored, how.but(summary=within(how.summary, 2 * tokens)))


def _how(view: View) -> Compaction:
    return view.compaction or Compaction()


def _with_old_set_aside(view: View, room: float) -> View:
    """Set aside the results and files of all but the latest turns, no further than is needed."""
    old, left = view.turns, room * _RECENT - tokens_of(view.stored[-1:])
    while old > _how(view).hidden:
        if (left := left - tokens_of(view.stored[2 * old - 2 : 2 * old])) < 0:
            break
        old -= 1

    def with_chars(chars: int) -> View:
        return view.but(old=old, old_chars=chars, most_chars=None)

    most = int(room * CHARS_PER_TOKEN)
    return with_chars(
        largest(_FEWEST_OLD_CHARS, most, lambda n: with_chars(n).tokens <= room * _TARGET)
    )


def _turns_to_leave_out(view: View, room: float) -> int | None:
    """Count the oldest turns to summarise, or return None if no summary is needed."""

    def size(kept: int) -> int:
        return tokens_of(view.but(hidden=view.turns - kept).shown[:-1])

    shown = view.turns - _how(view).hidden
    # The preface was written for a larger window, and must be written again.
    has_shrunk = view.tokens - tokens_of(view.shown) > room * _TARGET
    is_small = view.tokens <= room * _TARGET or size(shown) <= room * _NOT_WORTH_A_SUMMARY
    if is_small and not has_shrunk:
        return None
    # The new prompt answers the last reply, so that is kept unless it would fill the window.
    least = int(shown > 0 and tokens_of(view.stored[-2:-1]) <= room * _LONGEST_REPLY)
    kept = largest(least, shown, lambda kept: size(kept) <= room * _RECENT)
    return view.turns - kept if kept < shown or has_shrunk else None


def _cut_to_fit(view: View, room: float) -> View:
    """Cut the longest texts, and then leave files out, if the view is still too large."""
    if view.tokens <= room:
        return view
    shortest = view.but(most_chars=_FEWEST_CHARS)
    if (files := file_count(view.messages)) and shortest.tokens > room * _TARGET:
        most = largest(0, files, lambda n: shortest.but(most_files=n).tokens <= room * _TARGET)
        view = view.but(most_files=most)
    most = int(room * CHARS_PER_TOKEN)
    chars = largest(_FEWEST_CHARS, most, lambda n: view.but(most_chars=n).tokens <= room)
    return view.but(most_chars=chars)
