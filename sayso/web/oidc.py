"""Signing in through an OpenID Connect provider: the code flow, with PKCE."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from joserfc.errors import JoseError

from sayso.config.sections import OidcOptions
from sayso.core.errors import Forbidden, Unavailable
from sayso.core.people import Principal
from sayso.core.text import shorten, visible

log = logging.getLogger(__name__)

# Microsoft Entra ID sends the second, "e-mail domain owner verified", in place of the first.
_PROOFS = ("email_verified", "xms_edov")


class Provider:
    def __init__(self, options: OidcOptions, redirect_uri: str) -> None:
        self._redirect_uri = redirect_uri
        self._issuer, self._trust_email = options.issuer, options.trust_email
        self._client: Any = OAuth().register(
            "provider",
            client_id=options.client_id,
            client_secret=options.client_secret.get_secret_value(),
            server_metadata_url=f"{options.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "timeout": 10},
        )

    async def begin(self) -> tuple[str, dict[str, str]]:
        """Return where to send the browser, and the `state`, `nonce` and verifier to keep."""
        with self._explaining():
            flow = await self._client.create_authorization_url(self._redirect_uri)
        return flow.pop("url"), flow

    async def verified_email(self, code: str, nonce: str, code_verifier: str) -> str:
        """Trade a code for an address. Authlib checks the ID token's signature and claims."""
        with self._explaining():
            token = await self._client.fetch_access_token(
                self._redirect_uri, code=code, code_verifier=code_verifier
            )
            claims = token["userinfo"] = await self._client.parse_id_token(token, nonce)
            if claims is None:
                raise Forbidden("The provider sent no ID token, so it did not say who you are.")
            sources = [claims]
            if not (_email(claims) and _proofs(claims)) and (
                "userinfo_endpoint" in self._client.server_metadata
            ):
                sources.append(await self._client.userinfo(token=token))
        email = next(filter(None, map(_email, sources)), None)
        if email is None:
            raise Forbidden("The provider did not give your e-mail address.")
        if not all(proof for source in sources for proof in _proofs(source)):
            raise Forbidden(f"The provider has not verified the address {email}.")
        for source in sources:
            # A proof holds only for the address that it came with.
            if _proofs(source) and (proven := _email(source)):
                return proven
        self._check_trusted(email, claims)
        return email

    def _check_trusted(self, email: str, claims: Mapping[str, Any]) -> None:
        """Refuse an address that came without proof, unless `trust_email` covers it."""
        unproven = f"The provider did not say that it has verified the address {email}."
        if not self._trust_email:
            raise Forbidden(
                f"{unproven} An admin can have it send `email_verified` or, with Microsoft Entra "
                "ID, `xms_edov`; or can set `oidc.trust_email`."
            )
        # Entra names a guest's home in `idp`, and that home may have chosen the guest's address.
        if "tid" in claims and str(claims["tid"]) not in str(claims.get("idp", claims["tid"])):
            raise Forbidden(f"{unproven} `oidc.trust_email` does not cover a tenant's guests.")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (AuthlibBaseError, JoseError) as error:
            cause = shorten(visible(str(error)), 300)
            log.warning("A sign-in through %s was refused: %s", self._issuer, cause)
            raise Forbidden(f"The provider's answer was not accepted ({cause}).") from None
        except (httpx2.HTTPError, ValueError, RuntimeError, KeyError, AttributeError) as error:
            log.warning("The provider at %s failed: %r", self._issuer, error)
            raise Unavailable(
                f"The provider at {self._issuer} did not answer as an OpenID Connect provider. "
                "Try again, or sign in with a token."
            ) from None


def _email(claims: Mapping[str, Any]) -> str | None:
    email = claims.get("email")
    return email if isinstance(email, str) else None


def _proofs(claims: Mapping[str, Any]) -> list[bool]:
    """List what the claims say of whether the address is verified. An unclear value says no."""
    # Providers send true, "true", "True", 1 and "1".
    values = (claims.get(name) for name in _PROOFS)
    return [str(value).lower() in ("true", "1") for value in values if value is not None]


def person_with(email: str, people: Mapping[str, Principal]) -> Principal:
    for person in people.values():
        # Only ASCII letters are folded: the Kelvin sign, for one, would become a "k".
        if person.email and person.email.encode().lower() == email.encode(errors="replace").lower():
            return person
    raise Forbidden(f"Nobody in the config has the address {email}. Ask an admin to add it.")
