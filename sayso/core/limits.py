"""Limits on sizes, counts and times, and the checks that JSON is within them.

These limits are defined beside the code that they protect:

- A coding agent's event: 8 MiB.
- An MCP message or list of tools: 16 MiB, and 2 million values.
- A webhook decider's reply: 64 KiB.
- A shell line in a condition: 100,000 characters. An SQL query: 20,000.
- The config, once expanded: 300,000 values, and 4 million characters.
"""

import math
import re
from collections.abc import AsyncIterable
from typing import Any

from sayso.core.errors import Invalid, TooLarge
from sayso.core.json.exact import Number, write_json

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
MAX_NUMBER_CHARS = 1000
MAX_CALLS_PER_TURN = 128
MAX_TIMEOUT_SECONDS = 365 * 86400
MAX_RESULT_BYTES = 16 * 1024 * 1024
MAX_OBSERVATION_CHARS = 100_000
# As base64 this is 5 MB, which is the most that Anthropic takes for an image.
MAX_FILE_BYTES = 3_750_000
MAX_FILES = 8
MAX_CONVERSATION_FILES = 50
MAX_UNATTACHED_FILES = 40
"""How many files a person or an end user may have uploaded in a day, and not attached."""
MAX_UNATTACHED_SERVICE_FILES = 1000
UNATTACHED_HOURS = 24
MAX_CHAT_BYTES = 32 * 1024 * 1024
"""The most bytes of a body from a chat front end, which sends its files inline."""
# Anthropic takes an HTTP request of up to 32 MB, and limits the size of images if there are more
# than 20.
MAX_MODEL_FILE_BYTES = 15_000_000
MAX_MODEL_FILES = 20
"""How many of a conversation's files the model is sent."""
MAX_REPLY_BYTES = 8 * 1024 * 1024
MAX_REPLY_PARTS = 10_000
MAX_STREAM_BYTES = 64 * 1024 * 1024
"""The most bytes of a streamed reply, in which every few characters have their own SSE event."""
MAX_SERVICE_REPLY_BYTES = 4 * 1024 * 1024
"""The most bytes of a reply from Slack, a mail server's `token_url` or the identity provider."""
MAX_SAVED_BYTES = 128 * 1024 * 1024
"""The most bytes of a saved history, or of one line of an export or a checkpoint file."""
MAX_NOTE_CHARS = 10_000
MAX_PAGE_BYTES = 4 * 1024 * 1024
"""A page of a list ends early once it holds about this much."""
LISTED_CHARS = 10_000
"""How much of each run's input and output a list of runs includes."""
EVENT_CHARS = 10_000
"""How much of a message, a result or a model's words an event holds."""
TASK_CHARS = 2000
"""How much of a task, and of a model's last words, reviewers see."""
MAX_SECRETS = 1000
MAX_QUEUED_DECISIONS = 100
MAX_SIGNAL_BYTES = 256 * 1024
"""The most bytes of a signal that someone sends by hand, straight to Temporal."""
TURNS_SECONDS = 7200
"""The longest that one activity may spend on turns and on the read-only calls between them."""
MAX_CONTEXT_BYTES = 16 * 1024
MAX_FACTS_BYTES = 16 * 1024
MAX_FORM_BYTES = 64 * 1024
MAX_LEVELS = 5
"""How deeply agents may nest, counting the top agent as the first level."""
MAX_UNREAD_MESSAGES = 100
MAX_CHOICES = 25
MAX_CHOICE_CHARS = 200
CLAIM_WINDOW_SECONDS = 3600
"""How long an outside caller has to claim an approval, unless its rules have `claim_within`."""
REPORT_WINDOW_SECONDS = 3600
"""How long an outside caller then has to report the outcome, before it is recorded as unknown."""
GATEWAY_WAIT_SECONDS = 300
CALL_SECONDS = 1.5
"""How long to wait for an approved call to end, so that the voter can be told its outcome.

The command line, decision links and Slack's buttons wait for this long.
"""

# Exact arithmetic on 1e-999999999 would take minutes.
_LONG_EXPONENT = re.compile(r"[eE][-+]?0*[1-9]\d{3}")


def check_json(value: Any, what: str = "The arguments", most: int = MAX_BYTES) -> None:
    """Refuse a value that is too big or too deep, or that JSON parsers could read differently."""
    check_shape(value, what)
    size = len(write_json(value, ensure_ascii=False, separators=(",", ":")).encode())
    if size > most:
        limit = "1 MiB" if most == MAX_BYTES else f"{most // 1024} KiB"
        raise TooLarge(f"{what}: {size:,} bytes is over the limit of {limit}.")


async def read_within(chunks: AsyncIterable[bytes], most: int, too_large: Exception) -> bytes:
    """Join the chunks of a body, and raise `too_large` as soon as they pass `most` bytes."""
    body = bytearray()
    async for chunk in chunks:
        if len(body) + len(chunk) > most:
            raise too_large
        body += chunk
    return bytes(body)


def check_context(context: Any) -> None:
    if not isinstance(context, dict | None):
        raise Invalid('The context must be a JSON object, such as {"tenant": "acme"}.')
    check_json(context, "The context", MAX_CONTEXT_BYTES)


def check_shape(value: Any, what: str, max_depth: int = MAX_DEPTH) -> None:
    """Raise `Invalid` for deep nesting, an overlong or non-finite number, or a lone surrogate."""
    stack = [(value, 1)]
    while stack:
        item, depth = stack.pop()
        if isinstance(item, dict | list):
            if depth > max_depth:
                raise Invalid(f"{what}: nesting is deeper than the limit of {MAX_DEPTH}.")
            children = [*item, *item.values()] if isinstance(item, dict) else item
            stack.extend((child, depth + 1) for child in children)
        elif isinstance(item, Number) and _is_too_long(str(item)):
            limit = f"{MAX_NUMBER_CHARS:,} characters, and an exponent of three digits"
            raise Invalid(f"{what}: a number may have {limit}.")
        elif isinstance(item, float) and not math.isfinite(item):
            raise Invalid(f"{what}: {item} is not a finite number.")
        elif isinstance(item, str) and not item.isascii():
            try:
                item.encode()
            except UnicodeEncodeError:
                raise Invalid(f"{what}: text holds a lone surrogate, so is not Unicode.") from None


def _is_too_long(number: str) -> bool:
    return len(number) > MAX_NUMBER_CHARS or _LONG_EXPONENT.search(number) is not None
