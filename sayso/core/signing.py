"""Signing the HTTP requests that Sayso posts, as the Standard Webhooks specification says."""

import base64
import re
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, SecretStr


def _key(secret: SecretStr) -> bytes:
    """Decode and check a secret. The library would accept a weak or mistyped secret."""
    found = re.fullmatch(r"whsec_([A-Za-z0-9+/]+)={0,2}", secret.get_secret_value())
    key = base64.b64decode(found[1] + "==") if found and len(found[1]) % 4 != 1 else b""
    if not 24 <= len(key) <= 64:
        raise ValueError(
            "must be whsec_ and the base64 of 24 to 64 bytes. "
            'Make one with: echo "whsec_$(openssl rand -base64 32)"'
        )
    return key


SigningSecret = Annotated[SecretStr, AfterValidator(lambda secret: _key(secret) and secret)]


def signed_headers(id: str, body: str, secret: SecretStr | None, now: datetime) -> dict[str, str]:
    """Make a message's headers, which have a signature if there is a secret."""
    from standardwebhooks import Webhook

    headers = {"webhook-id": id, "webhook-timestamp": str(int(now.timestamp()))}
    if secret:
        headers["webhook-signature"] = Webhook(_key(secret)).sign(id, now, body)
    return headers
