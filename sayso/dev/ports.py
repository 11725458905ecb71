"""Checking whether loopback ports are free or in use."""

import errno
import socket

from sayso.core.errors import ConfigError

LOOPBACK = "127.0.0.1"


def require_free(port: int, purpose: str, flag: str) -> None:
    """Raise `ConfigError`, which names `purpose` and `flag`, unless the port is free."""
    try:
        socket.create_server((LOOPBACK, port)).close()
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            cause = "is in use. Stop the program that holds it, or choose"
        else:
            cause = f"cannot be used ({error}). Choose"
        raise ConfigError(f"Port {port}, for {purpose}, {cause} another with {flag}.") from None


def is_listening(port: int) -> bool:
    try:
        socket.create_connection((LOOPBACK, port), timeout=1).close()
    except OSError:
        return False
    return True
