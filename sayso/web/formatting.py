"""The filters that templates use to show values, text and times."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from markupsafe import Markup, escape

from sayso.core.json.exact import write_json
from sayso.core.requests.state import MaskedSubject
from sayso.core.runs.run import Event
from sayso.core.wording.durations import format_duration
from sayso.core.wording.invisible_characters import replace_invisible
from sayso.core.wording.layouts import COMMAND_KEYS
from sayso.core.wording.text import shorten, visible

_LOOKS_LIKE_JSON = re.compile(
    r'true|false|null|-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?|[\[{"].*[\]}"]'
)
_ALIGNED = re.compile(r"^[-+|@ \t]|   |\t", re.MULTILINE)
_MOST_LAID_OUT = 200


def text(value: str) -> Markup:
    """Escape untrusted text, and spell out and highlight each invisible character."""
    return marked(str(escape(value)))


def marked(html: str) -> Markup:
    return Markup(replace_invisible(html, lambda char: f"<mark>{visible(char)}</mark>"))


def message(words: str) -> Markup:
    """Escape one of Sayso's own messages, and render its backticked spans as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(text(words))))


def is_long(value: str) -> bool:
    """Tell whether text would push what follows it off a phone's screen."""
    return len(value) > 600 or value.count("\n") > 10


def percent(share: float) -> str:
    """Round a share to a whole percentage, but never round up to 100% or down to 0%."""
    whole = int(share * 100 + 0.5)
    return f"{min(max(whole, 1), 99) if 0 < share < 1 else whole}%"


def is_prose(value: Any) -> bool:
    """Tell whether a value is a string that can be shown without quotes.

    A string that looks like other JSON needs them, or "500" would be mistaken for a number.
    """
    if not isinstance(value, str) or not value or value.strip(" ") != value:
        return False
    return not value.isspace() and not _LOOKS_LIKE_JSON.fullmatch(value)


def is_small(value: Any, depth: int = 3) -> bool:
    """Tell whether a dict or list is small enough to show as rows, rather than as JSON."""
    level, count = [value], 0
    for _ in range(depth + 1):
        nested = [item for item in level if isinstance(item, dict | list)]
        level = [v for item in nested for v in (item.values() if isinstance(item, dict) else item)]
        count += len(level)
    return not level and count <= _MOST_LAID_OUT


def brief(value: Any, limit: int = 80) -> str:
    """Shorten a value to one line, for a list."""
    line = value[: limit + 1] if is_prose(value) else write_json(value, ensure_ascii=False)
    return shorten(line, limit).replace("\n", " ")


def sketch(value: Any) -> str:
    """Shorten an object to its first values, which tell it from the other items of its list."""
    first = islice(value.items(), 6)
    return " · ".join(f"{shorten(name, 20)} {brief(item, 40)}" for name, item in first)


def gist(request: MaskedSubject) -> list[tuple[str, str]]:
    """Return short (name, value) pairs that identify a request in a list. They omit detail."""
    # A command says more about itself than its preview does.
    is_command = not set(COMMAND_KEYS).isdisjoint(request.arguments or ())
    preview = None if is_command or is_aligned(request.preview or "") else request.preview
    if words := request.question or preview:
        return [("", brief(words, 200))]
    first = islice((request.arguments or {}).items(), 6)
    return [(shorten(name, 40), brief(value, 60)) for name, value in first]


def is_aligned(value: str) -> bool:
    """Tell whether text is laid out by column, as a diff or a table is."""
    return _ALIGNED.search(value) is not None


def condensed(events: Sequence[Event]) -> Iterator[Event]:
    """Leave out the events that repeat what the page already shows."""
    for before, event, after in zip([None, *events], events, [*events[1:], None], strict=False):
        data = event.data
        if event.kind == "call.assessed":
            repeats = data.get("effect") == "ask" and not data.get("errors")
        elif event.kind == "call.started":
            repeats = after is not None and after.data.get("call_id") == data.get("call_id")
        elif event.kind == "model.said":  # The last words are the run's output.
            repeats = after is not None and after.kind == "run.completed"
        else:
            decided = before is not None and before.kind == "decision.accepted"
            repeats = decided and event.kind in ("request.answered", "request.rejected")
        if not repeats:
            yield event


def span(seconds: float) -> str:
    """Write a duration coarsely, so that a page does not go stale between refreshes."""
    if seconds < 60:
        return "under 1m"
    unit = 3600 if seconds >= 86400 else 60
    return format_duration(seconds // unit * unit)


def ago(at: datetime, now: datetime) -> str | None:
    """Say how long ago something happened, or return None if its date says that better.

    `now` is in the viewer's time zone. "1d ago" could be yesterday or the day before.
    """
    seconds, local = (now - at).total_seconds(), at.astimezone(now.tzinfo)
    if seconds < 3600 or local.date() == now.date():
        return "just now" if seconds < 60 else f"{span(seconds).split()[0]} ago"
    return None


def clock(at: datetime, now: datetime) -> str:
    """Write a time in the time zone of `now`. Scripts then rewrite it in the viewer's language."""
    local = at.astimezone(now.tzinfo)
    return local.strftime(f"%d %b{'' if local.year == now.year else ' %Y'}, %H:%M %Z")


def finalize(value: Any) -> Any:
    """Make invisible characters visible. Jinja calls this on every value that it prints."""
    return visible(value) if type(value) is str else value
