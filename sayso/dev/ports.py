"""Listening on loopback, with a clear word when the port is taken."""

import errno
import socket

from sayso.core.errors import ConfigError

LOOPBACK = "127.0.0.1"


def listen(port: int, purpose: str, flag: str) -> socket.socket:
    """Open a listening socket. `purpose` and `flag` go into the error if that fails."""
    try:
        return socket.create_server((LOOPBACK, port), backlog=2048)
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
