"""Checks of the URLs in a config. No error quotes the URL, which may contain a secret."""

import ipaddress
from urllib.parse import urlsplit


def check_url(url: str) -> str:
    """Return the URL, or raise `ValueError` unless it is an HTTP address."""
    host_of(url)
    return url


def check_private_url(url: str) -> str:
    """Return the URL, or raise `ValueError` unless it uses HTTPS or a loopback host."""
    if not is_loopback(host_of(url)) and not url.startswith("https://"):
        raise ValueError("it must be an https:// URL; http:// is for loopback only")
    return url


def host_of(url: str) -> str:
    """Return the host of an HTTP or HTTPS URL. Raises `ValueError` for anything else."""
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
