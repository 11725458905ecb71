"""The inbox's cookies, and the signatures that bind a form to a cookie."""

import hashlib
import hmac
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

from fastapi import Request, Response

from sayso.runtime.runtime import Runtime


def get(runtime: Runtime, request: Request, name: str) -> str:
    return request.cookies.get(runtime.settings.cookie_name(name), "")


def put(runtime: Runtime, response: Response, name: str, value: str, seconds: int | None) -> None:
    name, secure = runtime.settings.cookie_name(name), runtime.settings.is_https
    # Lax, not Strict: a link in a chat message or an e-mail must find the person signed in.
    response.set_cookie(name, value, seconds, secure=secure, httponly=True, samesite="lax")


def zone_named(name: str) -> tzinfo:
    """Return the time zone that a browser reported, or UTC if there is none of that name."""
    try:
        return ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        return UTC


def sign(secret: str, message: str) -> str:
    """Sign `message` with a cookie's secret, to prove later that Sayso gave it to that browser."""
    key, text = (part.encode(errors="replace") for part in (secret, message))
    return hmac.new(key, text, hashlib.sha256).hexdigest()[:32]


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))
