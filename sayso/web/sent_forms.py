"""Carrying a posted form across a redirect, so that no page is the response to a POST.

Back and Reload then never ask to send a form again. The form waits in the ledger, since the next
page may come from another API process. It is encrypted with a key that only the browser's cookie
gives, so the ledger cannot read it, and it needs no masking or erasure. That cookie outlasts a
sign-in that expires, and goes when the person signs out.
"""

import base64
import hmac
import json
from dataclasses import astuple, dataclass

from cryptography.fernet import Fernet, InvalidToken
from starlette.datastructures import QueryParams

from sayso.core.errors import BY_STATUS, Fault, SaysoError
from sayso.ledger.access.tokens import TYPED_FORM
from sayso.runtime.runtime import Runtime

COOKIE = "forms"
_SECONDS = 86400


@dataclass(frozen=True)
class SentForm:
    fields: QueryParams
    refusal: SaysoError | None = None


async def keep(runtime: Runtime, cookie: str, person: str, form: SentForm) -> str:
    """Store a form, and return the name under which to find it."""
    error = form.refusal
    refusal = error and [error.status, str(error), [*map(astuple, error.faults)], error.extra]
    sealed = _cipher(cookie, person).encrypt(
        json.dumps([form.fields.multi_items(), refusal]).encode()
    )
    return await runtime.ledger.links.create(TYPED_FORM, {"sealed": sealed.decode()}, _SECONDS)


async def find(runtime: Runtime, cookie: str, person: str, name: str) -> SentForm:
    """Return a stored form, or an empty one if it has expired or is someone else's."""
    link = await runtime.ledger.links.find(TYPED_FORM, name) if name else None
    try:
        fields, refusal = json.loads(
            _cipher(cookie, person).decrypt(link.data["sealed"] if link else "")
        )
    except InvalidToken:
        return SentForm(QueryParams())
    if refusal:
        status, message, faults, extra = refusal
        kind = BY_STATUS.get(status, SaysoError)
        refusal = kind(message, faults=[Fault(*fault) for fault in faults], **extra)
    return SentForm(QueryParams(fields), refusal)


def _cipher(cookie: str, person: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hmac.digest(cookie.encode(), person.encode(), "sha256")))
