"""Estimating tokens without a tokenizer, and cutting text to fit."""

from collections.abc import Callable, Iterable
from typing import Any

from pydantic_ai.messages import BinaryContent, ModelMessage

CHARS_PER_TOKEN = 4
_TOKENS_PER_PART = 4
_TOKENS_PER_FILE = 1500


def tokens_in(content: Any) -> int:
    """Estimate the tokens of text, a file or JSON. Counting bytes allows for denser scripts."""
    if isinstance(content, BinaryContent):
        return _TOKENS_PER_FILE
    if isinstance(content, list):
        return sum(map(tokens_in, content))
    text = content if isinstance(content, str) else str(content or "")
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    return -(-size // CHARS_PER_TOKEN)


def tokens_of(messages: Iterable[ModelMessage]) -> int:
    fields = ("content", "args", "tool_name", "tool_call_id")
    return sum(
        _TOKENS_PER_PART + sum(tokens_in(getattr(part, name, None)) for name in fields)
        for message in messages
        for part in message.parts
    )


def cut(text: str, chars: int, why: str = "to fit your context window") -> str:
    """Keep `chars` characters, from the start and the end, and say that the middle is missing.

    The end of a long text often holds its point, such as a question or an error.
    """
    end, missing = chars // 4, len(text) - chars
    note = f"\n[{missing:,} of {len(text):,} characters are left out here, {why}.]\n"
    if missing <= len(note):
        return text
    return f"{text[: chars - end]}{note}{text[len(text) - end :]}"


def within(text: str, tokens: float) -> str:
    """Cut text to about this many tokens."""
    if tokens_in(text) <= tokens:
        return text
    most = int(tokens * CHARS_PER_TOKEN)
    return cut(text, largest(0, most, lambda chars: tokens_in(cut(text, chars)) <= tokens))


def largest(least: int, most: int, fits: Callable[[int], bool]) -> int:
    """Find the largest number from `least` to `most` that fits, or `least` if none does."""
    while least < most:
        middle = (least + most + 1) // 2
        least, most = (middle, most) if fits(middle) else (least, middle - 1)
    return least
