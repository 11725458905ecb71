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


def failure_of(error: Exception, key: object) -> ModelFailure:
    """Convert a provider's exception. `key` is the API key, to be masked if the error quotes it."""
    causes = _causes(error)
    text = "; ".join(dict.fromkeys(map(_message, causes)))[:20_000]  # Masking megabytes is slow.
    text = shorten(scrub(well_formed(text), [key] if isinstance(key, str) else []), 2000)
    if all(isinstance(cause, _UNUSABLE) for cause in causes):
        return UnusableReply(text)
    waits = [getattr(cause, "retry_after", None) for cause in causes]
    wait = min((w for w in waits if w is not None and 0 <= w < math.inf), default=None)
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
    if status == 413 or isinstance(error, exceptions.ModelContextWindowExceededError):
        return True
    # Providers have no common status or code for a refused file. llama.cpp and Ollama answer 500.
    said = str(getattr(error, "body", ""))[:20_000]
    return status in (400, 415, 422, 500) and bool(_ABOUT_FILES.search(said))


def _message(error: Exception) -> str:
    full = isinstance(error, exceptions.ModelContextWindowExceededError)
    lead = f"{CONTEXT_FULL} " if full else ""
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
    return f"{type(error).__name__}: {error}"
