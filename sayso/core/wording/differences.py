"""Changes as reviewers read them, the same in the inbox, on a terminal, in Slack and in mail."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice, takewhile
from typing import Any, NamedTuple

from sayso.core.arguments.changes import Change, changes
from sayso.core.json.aligning import equal_runs
from sayso.core.requests.revisions import Revision
from sayso.core.wording.text import shorten, visible, visible_json

_SHORT = 60
_MOST_REMARKS, _MOST_NAMED = 3, 6
_CONTEXT_TOKENS, _CONTEXT_CHARS = 10, 50
# A token is a word, a run of spaces or one other character. An emoji sequence stays in one word,
# and each Chinese or Japanese character is a token, since those scripts have no spaces.
_TOKEN = re.compile(r"[^\x00-/:-@\[-`{-\x7f\u2e80-\u9fff]+| +|.", re.DOTALL)


class Piece(NamedTuple):
    text: str
    is_marked: bool = False
    """Whether these are the words that differ."""


class Passage(NamedTuple):
    """A part of a text before and after a change, with a few words on each side of it."""

    before: Sequence[Piece]
    after: Sequence[Piece]


@dataclass(frozen=True)
class Difference:
    """One change to read: a line, and for a long text the passages that differ."""

    label: str
    before: Sequence[Piece] = ()
    """The old value as JSON, unless there was none or `passages` show it."""
    after: Sequence[Piece] = ()
    note: str = ""
    """Words that go before the values, such as "added"."""
    passages: Sequence[Passage] = ()
    item: str = ""
    """The start of the list's item that has the change, since an index alone says little."""
    remarks: Sequence[str] = ()
    """Name the characters of a change that the eye would miss, such as a look-alike letter."""

    @property
    def hints(self) -> list[str]:
        return [*([f"in {self.item}"] if self.item else []), *self.remarks]

    def __str__(self) -> str:
        values = " → ".join(plain("", side) for side in (self.before, self.after) if side)
        return " ".join(filter(None, [f"{self.label}:", self.note, values]))


def of_revision(revision: Revision, arguments: Any = None) -> list[Difference]:
    """Describe what a revision changed. Pass its `arguments`, if known, to name changed items."""
    of_facts = (change.but(path=("facts", *change.path)) for change in revision.fact_changes)
    found = [*described(revision.changes, arguments), *described(of_facts)]
    if revision.preview_before != revision.preview_after:
        previews = revision.preview_before or "", revision.preview_after or ""
        found.append(Difference("preview", passages=_passages(word_by_word(*previews))))
    return found


def described(made: Iterable[Change], arguments: Any = None) -> list[Difference]:
    """Describe changes. A move, which is two changes, is described once."""
    finest = (each for change in made for each in _finest(change))
    return [_of(each, arguments) for each in finest if each.kind != "removed" or each.moved is None]


def lines_of(difference: Difference) -> Iterator[tuple[str, Sequence[Piece]]]:
    """Lay out a difference as lines of pieces, each with the sign "-", "+" or none."""
    yield "", [Piece(str(difference))]
    yield from (("", [Piece(f"  {hint}")]) for hint in difference.hints)
    for passage in difference.passages:
        for sign, pieces in zip("-+", passage, strict=True):
            yield from ((sign, line) for line in by_line(pieces))


def plain(sign: str, pieces: Sequence[Piece]) -> str:
    """Write a line for a place that has no colour, with «guillemets» round the marked words."""
    text = "".join(f"«{text}»" if is_marked else text for text, is_marked in pieces)
    return f"{sign} {text}" if sign else text


def by_line(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Split pieces at their newlines."""
    lines: list[list[Piece]] = [[]] if pieces else []
    for text, is_marked in pieces:
        first, *rest = text.split("\n")
        lines[-1].append(Piece(first, is_marked))
        lines += ([Piece(line, is_marked)] for line in rest)
    return [[piece for piece in line if piece.text] for line in lines]


def word_by_word(before: str, after: str) -> list[tuple[str, str, bool]]:
    """Split two texts into pairs of parts, each with whether the two differ."""
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    parts, a, b = [], 0, 0
    for start, at, size in equal_runs(old, new):
        if (a, b) != (start, at):
            parts.append(("".join(old[a:start]), "".join(new[b:at]), True))
        if same := "".join(old[start : start + size]):
            # A lone space between two changes is marked with them, so that a phrase reads as one.
            is_between = bool(parts) and start + size < len(old) and at + size < len(new)
            parts.append((same, same, same == " " and is_between))
        a, b = start + size, at + size
    groups = ((list(group), differs) for differs, group in groupby(parts, lambda part: part[2]))
    return [
        ("".join(part[0] for part in group), "".join(part[1] for part in group), differs)
        for group, differs in groups
    ]


def _finest(change: Change) -> Iterable[Change]:
    """Split a change of a whole list, which is how release 0.2.0 stored any change within one."""
    if not (isinstance(change.before, list) and isinstance(change.after, list)):
        return [change]
    inner = changes(change.before, change.after)
    return [each.but(path=(*change.path, *each.path)) for each in inner] or [change]


def _of(change: Change, arguments: Any) -> Difference:
    label, item = visible(change.label).replace("\n", "\\n"), _item_around(change, arguments)
    before, after = change.before, change.after
    if change.moved is not None:
        note = f"moved from position {change.moved}:"
        return Difference(label, note=f"{note} {shorten(visible_json(after), _SHORT)}")
    if change.is_masked:
        return Difference(label, note="a masked value was replaced", item=item)
    if isinstance(before, str) and isinstance(after, str) and change.kind == "changed":
        parts = word_by_word(before, after)
        remarks = [*islice(filter(None, (_remark(*p[:2]) for p in parts if p[2])), _MOST_REMARKS)]
        if max(len(before), len(after)) > _SHORT:
            return Difference(label, passages=_passages(parts), item=item, remarks=remarks)
        was = _quoted([Piece(text, differs) for text, _, differs in parts])
        now = _quoted([Piece(text, differs) for _, text, differs in parts])
        return Difference(label, was, now, item=item, remarks=remarks)
    old, new = [Piece(visible_json(before))], [Piece(visible_json(after))]
    if change.kind == "added":
        return Difference(label, (), new, "added", item=item)
    if change.kind == "removed" and after is None:
        return Difference(label, old, (), "removed", item=item)
    note = "removed, so its default applies:" * (change.kind == "removed")
    return Difference(label, old, new, note, item=item)


def _quoted(pieces: list[Piece]) -> list[Piece]:
    """Write a short text as JSON. If all of it differs, marking it would add nothing."""
    escaped = (
        Piece(visible_json(text)[1:-1], is_marked and len(pieces) > 1) for text, is_marked in pieces
    )
    return [Piece('"'), *(piece for piece in escaped if piece.text), Piece('"')]


def _remark(old: str, new: str) -> str | None:
    """Name a few characters that changed, if they are white space or could be look-alikes."""
    start = _common(old, new)
    end = _common(old[start:][::-1], new[start:][::-1])
    gone, come = (text[start : len(text) - end] for text in (old, new))
    both = gone + come
    if len(both) > _MOST_NAMED or (both.isascii() and not both.isspace()):
        return None
    was, now = (" + ".join(map(_name, text)) for text in (gone, come))
    return (
        f"{was} became {now}"
        if was and now
        else f"{was or now} was {'removed' if was else 'added'}"
    )


def _common(one: str, other: str) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, one, other)))


def _name(char: str) -> str:
    controls = {"\n": "NEW LINE", "\r": "CARRIAGE RETURN", "\t": "TAB"}
    return controls.get(char) or unicodedata.name(char, f"U+{ord(char):04X}")


def _item_around(change: Change, arguments: Any) -> str:
    """Give the first other members of the innermost list item that has this change inside it."""
    value, members = arguments, []
    with suppress(LookupError, TypeError, ValueError):
        for step, following in zip(change.path, change.path[1:], strict=False):
            is_item = isinstance(value, list)
            value = value[int(step) if is_item else step]
            if is_item and isinstance(value, dict):
                members = [pair for pair in islice(value.items(), 4) if pair[0] != following]
    short = ((k, v) for k, v in members if not isinstance(v, dict | list))
    pairs = (f"{key} {visible_json(v[:_SHORT] if isinstance(v, str) else v)}" for key, v in short)
    return shorten(visible(", ".join(pairs)).replace("\n", "\\n"), _SHORT)


def _passages(parts: list[tuple[str, str, bool]]) -> list[Passage]:
    """Mark the words that differ between two texts, and leave out what is far from them."""
    passages: list[tuple[list[Piece], list[Piece]]] = [([], [])]

    def write(old: str, new: str, differs: bool = False) -> None:
        for side, text in zip(passages[-1], (old, new), strict=True):
            # A newline that differs needs a sign, or there would be nothing to mark.
            side += [Piece(text.replace("\n", "↵\n") if differs else text, differs)] * bool(text)

    for at, (old, new, differs) in enumerate(parts):
        head, tail = _head(old) * (at > 0), _tail(old) * (at < len(parts) - 1)
        if differs or len(old) <= len(head) + len(tail) + _CONTEXT_TOKENS:
            write(old, new, differs)
            continue
        if head:
            write(f"{head}…", f"{head}…")
        if head and tail:
            passages.append(([], []))
        if tail:
            write(f"…{tail}", f"…{tail}")
    return [Passage(*passage) for passage in passages]


def _head(text: str) -> str:
    return "".join(_TOKEN.findall(text[:_CONTEXT_CHARS])[:_CONTEXT_TOKENS]).rstrip(" ") or text[:1]


def _tail(text: str) -> str:
    return (
        "".join(_TOKEN.findall(text[-_CONTEXT_CHARS:])[-_CONTEXT_TOKENS:]).lstrip(" ") or text[-1:]
    )
