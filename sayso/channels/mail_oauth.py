"""Access tokens for a mail server that takes OAuth in place of a password."""

import json
from contextlib import suppress

from pydantic import Field, SecretStr, field_validator

from sayso.channels import wording
from sayso.channels.base import ChannelError
from sayso.channels.network import reaching, retry_after
from sayso.core.addresses import check_private_url
from sayso.core.base import Input, JsonObject
from sayso.core.masking.masks import scrub
from sayso.core.wording.text import shorten


class OAuth(Input):
    """An application's credentials. Sayso fetches a token for each notice, by OAuth's client
    credentials grant.
    """

    token_url: str
    """The provider's token endpoint. `http://` is accepted only on loopback."""
    client_id: str = Field(min_length=1)
    """The application's id."""
    client_secret: SecretStr = Field(min_length=1)
    """The application's secret."""
    scope: str = Field(min_length=1)
    """The scope to ask for, such as `https://outlook.office365.com/.default`."""

    _keeps_the_secret_safe = field_validator("token_url")(check_private_url)

    async def access_token(self) -> str:
        """Fetch a new token, or raise `ChannelError`."""
        secret = self.client_secret.get_secret_value()
        form = {
            "grant_type": "client_credentials",
            "client_id": self.client_id,
            "client_secret": secret,
            "scope": self.scope,
        }
        async with (
            reaching("The `token_url`") as session,
            session.post(self.token_url, data=form, allow_redirects=False) as response,
        ):
            reply = _json_object(await response.read())
        if response.status == 200 and isinstance(token := reply.get("access_token"), str):
            return token
        said = ": ".join(str(reply[key]) for key in ("error", "error_description") if key in reply)
        cause = shorten(wording.one_line(scrub(said, [secret])), 300) or f"HTTP {response.status}"
        raise ChannelError(
            f"The `token_url` gave no access token ({cause}).",
            permanent=response.status in (400, 401),
            retry_after=retry_after(response.headers),
        )


def _json_object(body: bytes) -> JsonObject:
    with suppress(ValueError):
        if isinstance(value := json.loads(body), dict):
            return value
    return {}
