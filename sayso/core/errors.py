"""Errors that users may read. The API answers with their `status`, and the client raises them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with some input."""

    kind: str
    """Pydantic's error type, such as `missing`, or a name of Sayso's in the same style."""
    field: str
    """The dotted path to the value. It is empty if the input as a whole is at fault."""
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class SaysoError(Exception):
    """An error to show to a user.

    Branch on its class, `code` and `faults`, never on its message. `extra` holds the other members
    of the API's problem document, including `code`.
    """

    status: ClassVar[int] = 500

    def __init__(self, message: str, *, faults: Sequence[Fault] = (), **extra: Any) -> None:
        super().__init__(message)
        self.faults = faults
        self.extra = extra

    @property
    def code(self) -> str:
        """The kind of refusal, such as `stale` or `spent`. Empty if the class alone is enough."""
        return str(self.extra.get("code", ""))


class Unauthorized(SaysoError):
    status = 401


class Forbidden(SaysoError):
    status = 403


class NotFound(SaysoError):
    status = 404


class Conflict(SaysoError):
    status = 409


class Erased(Conflict):
    """The run or request was erased."""


class TooLarge(SaysoError):
    status = 413


class Invalid(SaysoError):
    status = 422

    @classmethod
    def of(cls, *faults: Fault, **extra: Any) -> "Invalid":
        return cls("; ".join(map(str, faults)).replace(".; ", "; "), faults=faults, **extra)


class Unavailable(SaysoError):
    """Something is unreachable. Trying again is safe."""

    status = 503


class Unreadable(Unavailable):
    """Encrypted data cannot be read, because a key is missing or the ciphertext is damaged.

    Most work waits until that is mended. The check of an edit and a decider's opinion get only a
    few tries: if each lands on a worker without the key, the edit is refused, and the decider
    passes the request to people.
    """


class ConfigError(SaysoError):
    """A mistake in the config file, the settings or an agent's definition."""


_REFUSALS = (Unauthorized, Forbidden, NotFound, Conflict, TooLarge, Invalid, Unavailable)
BY_STATUS = {kind.status: kind for kind in _REFUSALS}
