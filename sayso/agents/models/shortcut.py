"""Taking the words from a stream's plainest events, ahead of the provider's SDK.

Nearly every event of a stream holds one more word and nothing else, and parsing those is most of a
busy worker's work. So a run of them is read here, and the SDK later gets one event with all their
text. Any other event goes to the SDK as it came, and the reply is always the one that it builds.
"""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

_END = b"\n\n"


class _TextEvent(NamedTuple):
    head: bytes
    """The line that names the event, if it has one."""
    data: Any
    holder: dict[str, Any]
    """The object within `data` that has the text, under `key`."""
    key: str
    part: object
    """Tells which part of the reply the text belongs to."""

    @property
    def text(self) -> str:
        return str(self.holder[self.key])


class Shortcut:
    """Stands between one HTTP response and the SDK. `marks` are characters that may begin a tag."""

    def __init__(self, add: Callable[[str], None], marks: str) -> None:
        self._add, self._marks = add, frozenset(marks)
        self._is_between_events = True
        self._passed: _TextEvent | None = None
        """The event that the SDK got last, if it was plain text."""
        self._heard: str | None = None
        self._held: list[str] = []
        self._last_held: _TextEvent | None = None
        self._ahead = 0
        """How many characters have been added that Pydantic AI has yet to report."""

    def take(self, chunk: bytes) -> bytes:
        """Return the bytes that the SDK is to get now."""
        is_whole = self._is_between_events and chunk.endswith(_END)
        self._is_between_events = chunk.endswith(_END)
        events = self._text_events(chunk) if is_whole else []
        # Pydantic AI has reported the last text unchanged, so it is not inside a tag of thinking.
        passed = self._passed if self._passed and self._passed.text == self._heard else None
        if passed and events and all(event.part == passed.part for event in events):
            for event in events:
                self._held.append(text := event.text)
                self._last_held, self._ahead = event, self._ahead + len(text)
                self._add(text)
            return b""
        self._passed, self._heard = events[-1] if events else None, None
        return self.flush() + chunk

    def flush(self) -> bytes:
        """Return one event that has all the text that the SDK has not had."""
        if (last := self._last_held) is None:
            return b""
        last.holder[last.key] = "".join(self._held)
        self._held, self._last_held = [], None
        return last.head + b"data: " + json.dumps(last.data).encode() + _END

    def hear(self, text: str | None) -> None:
        """Take Pydantic AI's next event: its text, or None if it is of another kind."""
        self._heard = text
        if text:
            known, self._ahead = self._ahead, max(self._ahead - len(text), 0)
            self._add(text[known:])

    def _text_events(self, chunk: bytes) -> list[_TextEvent]:
        """Parse the chunk's events, or return none unless each is plain text."""
        events = []
        for written in chunk[: -len(_END)].split(_END):
            head, _, data = written.partition(b"data: ")
            try:
                event = _text_event(head, json.loads(data))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                return []
            if not (event and isinstance(text := event.holder[event.key], str)):
                return []
            if not self._marks.isdisjoint(text):
                return []
            events.append(event)
        return events


def _text_event(head: bytes, data: Any) -> _TextEvent | None:
    kind = data.get("type")
    if kind == "response.output_text.delta" and not data.get("logprobs"):
        return _TextEvent(head, data, data, "delta", (data["item_id"], data["content_index"]))
    if kind == "content_block_delta" and data["delta"]["type"] == "text_delta":
        return _TextEvent(head, data, data["delta"], "text", data["index"])
    if kind or data.get("error") or data.get("usage"):
        return None
    [choice] = data["choices"]
    delta = choice["delta"]
    others = (value for key, value in delta.items() if key not in ("content", "role"))
    if choice.get("finish_reason") or choice.get("logprobs") or any(others):
        return None
    return _TextEvent(head, data, delta, "content", None) if "content" in delta else None
