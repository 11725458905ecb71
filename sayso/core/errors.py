"""Errors whose message is fit to show. The API answers with `status`; the client raises them."""

from typing import Any, ClassVar


class SaysoError(Exception):
    """`extra` holds machine-readable detail, and becomes members of the problem document."""

    status: ClassVar[int] = 500

    def __init__(self, message: str, **extra: Any) -> None:
        super().__init__(message)
        self.extra = extra


class Unauthorized(SaysoError):
    status = 401


class Forbidden(SaysoError):
    status = 403


class NotFound(SaysoError):
    status = 404


class Conflict(SaysoError):
    status = 409


class TooLarge(SaysoError):
    status = 413


class Invalid(SaysoError):
    status = 422


class Unavailable(SaysoError):
    """Something is unreachable. Trying again is safe."""

    status = 503


class ConfigError(SaysoError):
    """A mistake in the config file, the settings or an agent's definition."""
