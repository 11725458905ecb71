"""Why a model gave no usable reply, and whether asking again could help."""

import math
import re
from typing import Any

from pydantic_ai import exceptions

from sayso.core.masking.masks import scrub
from sayso.core.runs.run import Usage
from sayso.core.wording.text import shorten, well_formed

CONTEXT_FULL = (
    "The conversation has filled the model's context window. Have tools return less, split the "
    "task, or use a model with a larger window."
)

_PERMANENT = (exceptions.ModelQuotaExceededError, exceptions.ModelRequestRejectedError)
_UNUSABLE = (exceptions.ModelEmptyResponseError, exceptions.ModelInvalidResponseError)
_RETRYABLE_STATUSES = (408, 409, 425, 429)
_OUTAGES = ("ConnectionError", "TimeoutError", "TransportError")
# Pydantic AI does not know the words of llama.cpp, LM Studio or vLLM's later releases, and an
# adopted agent's errors may not pass through it at all.
_ABOUT_THE_WINDOW = re.compile(
    r"exceed\w*[ _](the )?(available |model's |maximum )*context[ _](size|window|limit|length)"
    r"|context length (of|is) only|maximum (context|model) length"
    r"|context_length_exceeded|prompt is too long",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:n_ctx\W+|(?:context|model) (?:length|size|window) (?:(?:is|of) (?:only )?|\()"
    r"|configured limit of |tokens allowed \(|\d(?: tokens)? > )(\d[\d,]{2,10})",
    re.IGNORECASE,
)
_TOKENS = re.compile(r"(\d[\d,]{2,10}) (?:input )?tokens")
MAY_BE_FULL = "Either the conversation has filled the context window"
_ABOUT_FILES = re.compile(r"\b(image|multi-?modal|pdf|file_data)", re.IGNORECASE)


class ModelFailure(Exception):
    """A model gave no usable reply. `retry_after` is the provider's requested wait, in seconds."""

    def __init__(
        self, message: str, retryable: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after
        self.usage: Usage | None = None
        """The tokens that were spent, if a reply came and could not be used."""


class UnusableReply(ModelFailure):
    """The reply was broken off, empty or unreadable.

    Each such reply costs tokens, so this failure gets fewer retries than an outage does.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message, retryable=True)


class ReplyTooLarge(ModelFailure):
    def __init__(self, limit: str) -> None:
        super().__init__(f"The model's reply is over the limit of {limit}, and was refused.")


class FilesRefused(ModelFailure):
    """The provider refused an image, a PDF or the prompt's size. Leaving files out may help."""


class ContextFull(ModelFailure):
    """The conversation does not fit the model's context window."""

    window: int | None = None
    """The size of the window in tokens, if the failure shows it."""
    is_guess = False
    prompt_tokens = 0
    """The size of the refused prompt, if the server said it."""


def as_context_full(error: ModelFailure) -> ContextFull | None:
    """Return the failure as a `ContextFull` if a shorter prompt may mend it.

    A server reports a reply that was cut at the window as it does one that was cut at its own limit
    on replies. That limit is a round number, so the counts tell the two apart.
    """
    full = error if isinstance(error, ContextFull) else None
    if (full and full.window) or not error.usage:
        return full
    is_at_limit = _is_round(error.usage.output_tokens) and not _is_round(error.usage.tokens)
    if is_at_limit or not (full or MAY_BE_FULL in str(error)):
        return None
    full = ContextFull(str(error))
    full.window, full.usage = error.usage.tokens, error.usage
    return full


def _is_round(tokens: int) -> bool:
    return tokens % 128 == 0 or tokens % 250 == 0


def failure_of(error: Exception, key: object) -> ModelFailure:
    """Convert a provider's exception. `key` is the API key, to be masked if the error quotes it."""
    causes = _causes(error)
    text = "; ".join(dict.fromkeys(map(_message, causes)))[:20_000]  # Masking megabytes is slow.
    text = shorten(scrub(well_formed(text), [key] if isinstance(key, str) else []), 2000)
    if all(isinstance(cause, _UNUSABLE) for cause in causes):
        return UnusableReply(text)
    waits = [getattr(cause, "retry_after", None) for cause in causes]
    wait = min((w for w in waits if w is not None and 0 <= w < math.inf), default=None)
    if overflows := [cause for cause in causes if _is_overflow(cause)]:
        others = (cause for cause in causes if cause not in overflows)
        full = ContextFull(text, any(map(_is_transient, others)), wait)
        said = " ".join(map(_said, overflows))
        full.window, full.prompt_tokens = _largest(_WINDOW, said) or None, _largest(_TOKENS, said)
        return full
    kind = FilesRefused if any(map(_is_about_files, causes)) else ModelFailure
    return kind(text, any(map(_is_transient, causes)), wait)


def _causes(error: Exception) -> list[Exception]:
    """List the errors behind a failure. A fallback model has one for each of its models."""
    if isinstance(error, ExceptionGroup):
        return [cause for member in error.exceptions for cause in _causes(member)]
    return [error]


def _is_transient(error: Exception) -> bool:
    if isinstance(error, _PERMANENT):
        return False
    if isinstance(status := getattr(error, "status_code", None), int):
        return status >= 500 or status in _RETRYABLE_STATUSES
    # An adopted agent raises its own SDK's errors, and those SDKs may not be installed.
    is_outage = any(kind.__name__.endswith(_OUTAGES) for kind in type(error).__mro__)
    return is_outage or isinstance(error, exceptions.ModelAPIError)


def _is_about_files(error: Exception) -> bool:
    status = getattr(error, "status_code", None)
    # Providers have no common status or code for a refused file. llama.cpp and Ollama answer 500.
    is_refusal = status in (400, 415, 422, 500)
    return status == 413 or (is_refusal and bool(_ABOUT_FILES.search(_said(error))))


def _is_overflow(error: Exception) -> bool:
    if isinstance(error, exceptions.ModelContextWindowExceededError):
        return True
    is_refusal = getattr(error, "status_code", None) in (400, 413, 422, 500)
    return is_refusal and bool(_ABOUT_THE_WINDOW.search(_said(error)))


def _largest(number: re.Pattern[str], text: str) -> int:
    return max((int(found.replace(",", "")) for found in number.findall(text)), default=0)


def _said(error: Exception) -> str:
    return str(getattr(error, "body", None) or error)[:20_000]


def _message(error: Exception) -> str:
    lead = f"{CONTEXT_FULL} " if _is_overflow(error) else ""
    if isinstance(error, exceptions.ModelHTTPError):
        said: Any = error.body
        for key in ("error", "message"):
            said = said.get(key, said) if isinstance(said, dict) else said
        return f"{lead}{error.model_name} answered {error.status_code}: {said or 'no message'}"
    if isinstance(error, exceptions.ModelAPIError):
        host = getattr(
            getattr(getattr(error.__cause__, "request", None), "url", None), "netloc", b""
        )
        where = f" at {host.decode()}" if host else ""
        return f"{lead}{error.model_name}{where}: {error.message}"
    if isinstance(error, exceptions.UserError):
        # Pydantic AI's advice about a missing key is for its own `Agent` class, so replace it.
        if unset := re.match(r"Set the `(\w+_API_KEY)` environment variable", error.message):
            return f"The model has no key. Set {unset[1]} for the worker, or give `api_key`."
        return error.message
    return f"{lead}{type(error).__name__}: {error}"
