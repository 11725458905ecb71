"""Checks of the URLs and signing keys in a config. None quotes the value, which may be secret."""

import base64
import ipaddress
import re
from urllib.parse import urlsplit


def check_url(url: str) -> str:
    """Raises ValueError unless it is an HTTP address."""
    host_of(url)
    return url


def host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        host = parts.hostname if parts.scheme in ("http", "https") and parts.port != 0 else None
        (host or "").encode("idna")
    except ValueError:
        host = None
    if not host or not url.isprintable() or " " in url:
        raise ValueError("must be a URL such as https://example.com/path")
    return host


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def signing_key(secret: str) -> bytes:
    """A Standard Webhooks key. The library would sign with a weak or mistyped one."""
    found = re.fullmatch(r"whsec_([A-Za-z0-9+/]+)={0,2}", secret)
    key = base64.b64decode(found[1] + "==") if found and len(found[1]) % 4 != 1 else b""
    if not 24 <= len(key) <= 64:
        raise ValueError(
            "must be whsec_ and the base64 of 24 to 64 bytes. "
            'Make one with: echo "whsec_$(openssl rand -base64 32)"'
        )
    return key
