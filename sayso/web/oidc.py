"""Signing in through an OpenID Connect provider: the code flow, with PKCE."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from joserfc.errors import JoseError

from sayso.config.sections import OidcOptions
from sayso.core.errors import Forbidden, Unavailable
from sayso.core.limits import MAX_SERVICE_REPLY_BYTES, read_within
from sayso.core.people.members import Account
from sayso.core.wording.text import shorten, visible

log = logging.getLogger(__name__)

_SCOPE = "openid email"
# The claims that say an e-mail address is verified. Microsoft Entra ID sends `xms_edov` ("e-mail
# domain owner verified") in place of `email_verified`.
_PROOFS = ("email_verified", "xms_edov")


class Provider:
    """The config's OpenID Connect provider, and the two halves of a sign-in through it."""

    def __init__(self, options: OidcOptions, redirect_uri: str) -> None:
        self.options, self._redirect_uri = options, redirect_uri
        self._issuer, self._trust_email = options.issuer, options.trust_email
        self._client: Any = OAuth().register(
            "provider",
            client_id=options.client_id,
            client_secret=options.client_secret.get_secret_value(),
            server_metadata_url=f"{options.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": _SCOPE,
                "code_challenge_method": "S256",
                "timeout": 10,
                "event_hooks": {"response": [_read_within_limit]},
            },
        )

    async def begin(self) -> tuple[str, dict[str, str]]:
        """Return where to send the browser, and the `state`, `nonce` and verifier to keep."""
        with self._explaining():
            # Dex and Okta send groups only if the `groups` scope is requested. Other providers
            # refuse an unknown scope, so request it only if the provider advertises it.
            offered = (await self._client.load_server_metadata()).get("scopes_supported") or ()
            scope = _SCOPE + " groups" * bool(self.options.groups and "groups" in offered)
            flow = await self._client.create_authorization_url(self._redirect_uri, scope=scope)
        return flow.pop("url"), flow

    async def account(self, code: str, nonce: str, code_verifier: str) -> Account:
        """Trade a code for an account. Authlib checks the ID token's signature and claims."""
        with self._explaining():
            token = await self._client.fetch_access_token(
                self._redirect_uri, code=code, code_verifier=code_verifier
            )
            claims = token["userinfo"] = await self._client.parse_id_token(token, nonce)
            if claims is None:
                raise Forbidden("The provider sent no ID token, so it did not say who you are.")
            sources = [claims]
            has_groups = not self.options.groups or self.options.groups_claim in claims
            is_whole = _email(claims) and _proofs(claims) and has_groups
            if not is_whole and "userinfo_endpoint" in self._client.server_metadata:
                sources.append(await self._client.userinfo(token=token))
        email = self._verified_email(sources)
        groups, fault = _groups(self.options.groups_claim, sources)
        if fault and self.options.groups:
            log.warning("%s came to sign in without groups. %s", visible(email), fault)
        return Account(self._issuer, str(claims["sub"]), email, groups, fault)

    def _verified_email(self, sources: Sequence[Mapping[str, Any]]) -> str:
        email = next(filter(None, map(_email, sources)), None)
        if email is None:
            raise Forbidden("The provider did not give your e-mail address.")
        if not all(proof for source in sources for proof in _proofs(source)):
            raise Forbidden(f"The provider has not verified the address {email}.")
        for source in sources:
            # A "verified" claim vouches only for the address in the same ID token or userinfo.
            if _proofs(source) and (proven := _email(source)):
                return proven
        self._check_trusted(email, sources[0])
        return email

    def _check_trusted(self, email: str, claims: Mapping[str, Any]) -> None:
        """Refuse an address that came without proof, unless `trust_email` covers it."""
        unproven = f"The provider did not say that it has verified the address {email}."
        if not self._trust_email:
            raise Forbidden(
                f"{unproven} An admin can have it send `email_verified` or, with Microsoft Entra "
                "ID, `xms_edov`; or can set `oidc.trust_email`."
            )
        # Entra names a guest's home tenant in `idp`. That tenant can set any address for the guest.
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


async def _read_within_limit(response: Any) -> None:
    """Read a response's body within the size limit, before Authlib reads it with no limit."""
    fault = ValueError(f"Its reply is over the limit of {MAX_SERVICE_REPLY_BYTES >> 20} MiB.")
    response._content = await read_within(response.aiter_bytes(), MAX_SERVICE_REPLY_BYTES, fault)


def _email(claims: Mapping[str, Any]) -> str | None:
    email = claims.get("email")
    return email if isinstance(email, str) else None


def _proofs(claims: Mapping[str, Any]) -> list[bool]:
    """Return each claim about whether the address is verified. An unclear value counts as False."""
    # Providers send true, "true", "True", 1 and "1".
    values = (claims.get(name) for name in _PROOFS)
    return [str(value).lower() in ("true", "1") for value in values if value is not None]


def _groups(claim: str, sources: Sequence[Mapping[str, Any]]) -> tuple[tuple[str, ...], str | None]:
    """Return the groups, or no groups and the reason. The claim must be a list of names."""
    given = next((source[claim] for source in sources if claim in source), None)
    if isinstance(given, list) and all(isinstance(name, str) for name in given):
        return tuple(given), None
    if given is not None:
        return (), f"The provider's claim `{claim}` is not a list of names, so no group counts."
    if any("_claim_names" in source or "hasgroups" in source for source in sources):
        return (), (
            "You are in too many groups for the provider to list them. An admin can have it send "
            "only those that are assigned to this application."
        )
    return (), f"The provider sent no claim `{claim}`, so your groups are unknown."
